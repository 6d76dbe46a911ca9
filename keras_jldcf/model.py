"""JL-DCF, from "Joint Learning and Densely-Cooperative Fusion Framework for RGB-D Salient Object Detection"."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

# Importing the builder registers every class that a saved, compiled model refers to.
import keras_jldcf.losses
import keras_jldcf.metrics  # noqa: F401
from keras_jldcf.layers import CM, CP, FA, DepthToGrey, Stack, Unstack
from keras_jldcf.side_paths import build_lightweight_side_paths, build_paper_side_paths
from keras_rgbd.backbones import check_backbone_arguments
from keras_rgbd.errors import UserError
from keras_rgbd.layers import ResizeLike, ResizeToGrid, Tensor, attach_metadata
from keras_rgbd.model import TaskModel, copy_model, is_functional, parse_input_shape, require_single_channel
from keras_rgbd.registry.metadata import ModelMetadata

PAPER_BACKBONES = ("resnet101", "resnet50", "vgg16")
_INPUT_NAMES = {3: "rgb", 1: "depth"}  # by the number of channels


@keras.saving.register_keras_serializable("keras_jldcf")
class JLDCF(TaskModel):
    """A functional model with a dict of inputs and a dict of probability maps. `build_jldcf` creates it.

    A single mask is the target of every output, and a plain list of metrics then applies to "saliency" alone.
    """

    task, default_input_size = "saliency", (320, 320)
    float32_layer_names = ("card", "grey", "half", "coarse", "coarse_of_depth", "final")

    @classmethod
    def get_graph_tensors(cls, model: keras.Model) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        if is_functional(model):
            inputs = {_INPUT_NAMES.get(x.shape[-1], ""): x for x in model.inputs}
            if "" in inputs or len(inputs) != len(model.inputs):
                shapes = [x.shape for x in model.inputs]
                raise UserError(f"{model.name} must take RGB (3 channels), depth (1) or both, but takes {shapes}")
            if all(name == x.name for name, x in inputs.items()):
                outputs = model.outputs[0] if len(model.outputs) == 1 else model.output
            else:
                inputs = {name: keras.Input(x.shape[1:], name=name) for name, x in inputs.items()}
                structure = model.inputs[0] if len(inputs) == 1 else model.input
                outputs = model(keras.tree.pack_sequence_as(structure, list(inputs.values())))
        else:
            inputs = {name: keras.Input((None, None, count), name=name) for count, name in _INPUT_NAMES.items()}
            outputs = model(inputs)
        outputs = dict(outputs) if isinstance(outputs, dict) and "saliency" in outputs else {"saliency": outputs}
        require_single_channel(model, outputs["saliency"])
        return dict(sorted(inputs.items(), reverse=True)), outputs

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if isinstance(inputs, list | tuple):  # as `TFLiteConverter.from_keras_model` passes them
            inputs = {tensor.name: x for tensor, x in zip(self.inputs, inputs, strict=True)}
        return super().call(inputs, training=training, mask=mask)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        self._has_metrics_by_output = isinstance(kwargs.get("metrics"), dict)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Any:
        masks = y if keras.tree.is_nested(y) else dict.fromkeys(y_pred, y)
        return super().compute_loss(x, masks, y_pred, sample_weight, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Any]:
        if not keras.tree.is_nested(y):
            y, y_pred = (dict.fromkeys(y_pred, y), y_pred) if self._has_metrics_by_output else (y, y_pred["saliency"])
        return super().compute_metrics(x, y, y_pred, sample_weight)


def build_jldcf(
    backbone: str | keras.Model = "resnet101",
    *,
    weights: str | None = None,
    input_shape: Sequence[int | None] = (320, 320),
    fusion: str = "cm",
    modalities: str = "rgbd",
    joint: bool = True,
    width: int = 64,
    k: int | None = None,
) -> JLDCF:
    """Build a model from an image and its depth to saliency. The defaults are the paper's network.

    It takes {"rgb": (B, H, W, 3) in 0..255, "depth": (B, H, W, 1) in any unit}, and returns probabilities in 0..1:
    {"saliency": (B, H, W, 1), "coarse_rgb" and "coarse_depth": (B, H / 16, W / 16, 1) on the paper's backbones}.

    Args:
        backbone: the paper's "resnet101" or "vgg16", or "resnet50". Or, with narrow side paths, "dinov2_small",
            "dinov2_base", "dinov2_large", "mobilenetv3", or a model from RGB images in 0..255 to a list of feature
            maps, finest first.
        weights: "pretrained" or "imagenet" loads a named backbone's public weights; None leaves them random.
        input_shape: (height, width) or (height, width, 3). A dimension that is None is dynamic.
        fusion: "cm" for the paper's cross-modal module, or "concat".
        modalities: "rgbd"; or "rgb" or "depth" for a model with that one input and one coarse map.
        joint: one backbone for both inputs. False builds one for each (the paper's SL-DCF).
        width: the first layer's channels in VGG and ResNet, which scales them and their side paths.
        k: the decoder's channels, a multiple of 4. By default `width`.
    """
    k = k or width
    check_backbone_arguments(backbone, weights)
    input_height, input_width = parse_input_shape(input_shape)
    for name, value, choices in (
        ("fusion", fusion, ("cm", "concat")),
        ("modalities", modalities, ("rgbd", "rgb", "depth")),
    ):
        if value not in choices:
            raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}")
    if k < 4 or k % 4:
        raise ValueError(f"k, which defaults to width, must be a multiple of 4, got {k}")
    if weights and backbone in PAPER_BACKBONES and width != 64:
        raise ValueError(f"The ImageNet weights require width=64, got {width}: pass weights=None for a narrow model")

    names = ["rgb", "depth"] if modalities == "rgbd" else [modalities]
    inputs = {name: keras.Input((input_height, input_width, 3 if name == "rgb" else 1), name=name) for name in names}
    images = {name: DepthToGrey(name="grey")(x) if name == "depth" else x for name, x in inputs.items()}
    first = names[0]
    images[first] = attach_metadata(
        images[first],
        ModelMetadata(
            "saliency", (input_height or JLDCF.default_input_size[0], input_width or JLDCF.default_input_size[1])
        ),
    )

    def build_compressed_maps(*input_names: str, suffix: str = "") -> list[Tensor]:
        """Return CP1 to CP6 of one input, or of both as stacked maps."""
        compressors = [CP(k, name=f"cp{side}{suffix}") for side in range(1, 7)]
        selected = {name: images[name] for name in input_names}
        if isinstance(backbone, str) and backbone in PAPER_BACKBONES:
            streams = [build_paper_side_paths(_stack_maps(*selected.values()), backbone, width, bool(weights), suffix)]
        else:
            if len(selected) == 2:  # depth has less detail, and goes through a lightweight backbone at half the size
                selected["depth"] = ResizeToGrid(2, becomes=1, name="half")(selected["depth"])
            own_backbone = copy_model(backbone) if suffix and isinstance(backbone, keras.Model) else backbone
            streams = build_lightweight_side_paths(selected, own_backbone, bool(weights), suffix)
        return [_stack_maps(*map(cp, maps)) for cp, *maps in zip(compressors, *streams, strict=True)]

    if len(images) == 1:
        fused = build_compressed_maps(first)
        coarse = [_create_logit_layer("coarse")(fused[-1])]
    else:
        if joint:
            compressed = build_compressed_maps(*names)
            coarse = Unstack(dtype="float32")(_create_logit_layer("coarse")(compressed[-1]))
        else:
            streams = build_compressed_maps("rgb"), build_compressed_maps("depth", suffix="_depth")
            compressed = [_stack_maps(*pair) for pair in zip(*streams, strict=True)]
            coarse = [
                _create_logit_layer("coarse")(streams[0][-1]),
                _create_logit_layer("coarse_of_depth")(streams[1][-1]),
            ]
        fused = [_fuse_modalities(x, fusion, side) for side, x in enumerate(compressed, 1)]

    final = ResizeLike(dtype="float32")(_create_logit_layer("final")(_build_decoder(fused)), images[first])
    logits = {"saliency": final} | {f"coarse_{name}": x for name, x in zip(names, coarse, strict=True)}
    outputs = {name: layers.Activation("sigmoid", name=name, dtype="float32")(x) for name, x in logits.items()}
    return JLDCF(inputs, outputs, name="jldcf")


def _stack_maps(x: Tensor, depth: Tensor = None) -> Tensor:
    """Return `x`, or `x` and `depth` as a stacked map of the size of `x`."""
    return x if depth is None else Stack()([x, ResizeLike()(depth, x)])


def _create_logit_layer(name: str) -> layers.Conv2D:
    return layers.Conv2D(1, 1, kernel_initializer=keras.initializers.RandomNormal(0, 0.01), name=name, dtype="float32")


def _fuse_modalities(stacked: Tensor, fusion: str, side: int) -> Tensor:
    if fusion == "cm":
        return CM(name=f"cm{side}")(stacked)
    return layers.Conv2D(stacked.shape[-1], 1, name=f"concat{side}")(layers.Concatenate()(Unstack()(stacked)))


def _build_decoder(fused: list[Tensor]) -> Tensor:
    """The dense decoder: FA5 reads CM5 and CM6, and every other FA its own CM and all the deeper FAs."""
    aggregated: list[Tensor] = []
    for side in (5, 4, 3, 2, 1):
        x = fused[side - 1]
        deeper = [ResizeLike()(y, x) for y in aggregated or fused[5:]]
        aggregated.append(FA(name=f"fa{side}")(layers.Add()([x, *deeper])))
    return aggregated[-1]
