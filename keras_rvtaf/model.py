"""RVTAF, from "Residual Vision Transformer and Adaptive Fusion Autoencoders for Monocular Depth Estimation"."""

import re
from collections.abc import Sequence

import keras

# Importing the builder registers every class that a saved, compiled model refers to.
import keras_rvtaf.metrics  # noqa: F401
from keras_rgbd.backbones import check_backbone_arguments
from keras_rgbd.errors import UserError
from keras_rgbd.layers import ResizeLike, Tensor, attach_metadata
from keras_rgbd.model import TaskModel, is_functional, parse_input_shape, require_single_channel
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf import encoders
from keras_rvtaf.layers import FUSIONS, DeepASPP, DepthHead, Upconv
from keras_rvtaf.layers.experts import RoomExpertBlend

_EDGE_LAYER_NAME = re.compile(r"srb[123]|skip[12]|fusion[12]|upconv[012]|head")


@keras.saving.register_keras_serializable("keras_rvtaf")
class RVTAF(TaskModel):
    """A functional model from (B, H, W, 3) RGB in 0..255 to (B, H, W, 1) metres. `build_rvtaf` creates it."""

    task, default_input_size = "depth", (480, 640)
    float32_layer_names = (
        "card",
        "grid",
        "decoded_grid",
        "normalise",
        "coarse",
        "room_coarse",
        "room_blend",
        "head",
        "depth",
    )

    @classmethod
    def get_graph_tensors(cls, model: keras.Model) -> tuple[Tensor, Tensor]:
        if not is_functional(model):
            images = keras.Input((None, None, 3), name="image")
            return images, require_single_channel(model, model(images))
        if len(model.inputs) != 1 or model.inputs[0].shape[3:] != (3,):
            shapes = [x.shape for x in model.inputs]
            raise UserError(f"{model.name} must take one image batch (batch, height, width, 3), but takes {shapes}")
        return model.inputs[0], require_single_channel(
            model, model.outputs[0] if len(model.outputs) == 1 else model.outputs
        )

    @property
    def head(self) -> DepthHead | None:
        """The layer called "head", which sets the range. A model that was composed by hand may have none."""
        return next((x for x in self.layers if isinstance(x, DepthHead) and x.name == "head"), None)

    @property
    def backbone_layers(self) -> list[keras.Layer]:
        return super().backbone_layers or [x for x in self.layers if encoders.PAPER_LAYER_NAME.fullmatch(x.name)]

    @property
    def edge_layers(self) -> list[keras.Layer]:
        """The layers finer than stride 8, in a model whose "coarse" layer can change the depth without them."""
        has_coarse_output = any(layer.name == "coarse" for layer in self.layers)
        return [layer for layer in self.layers if has_coarse_output and _EDGE_LAYER_NAME.fullmatch(layer.name)]


def build_rvtaf(
    backbone: str | keras.Model | None = None,
    *,
    weights: str | None = "pretrained",
    input_shape: Sequence[int | None] = (None, None),
    vit_positions: str = "00023",
    fusion: str | type[keras.layers.Layer] = "afm",
    width: int | None = None,
    vit_width: int = 1024,
    max_depth: float = 10.0,
    working_pixels: int | None = None,
    confidence: bool = False,
    scene_count: int = 1,
    room_expert: bool = False,
    encoder: str | keras.Model | None = None,
) -> RVTAF:
    """Build a model from (B, H, W, 3) RGB in 0..255 to (B, H, W, 1) metres. The defaults are the paper's network.

    Args:
        backbone: None for the paper's encoder; "dinov2_small", "dinov2_base", "dinov2_large", "mobilenetv3",
            "resnet50", "resnet101" or "vgg16"; or a model from such images to a list of feature maps, finest first.
        weights: "pretrained" or "imagenet" loads a named backbone's public weights; None leaves them random.
        input_shape: (height, width) or (height, width, 3). A dimension that is None is dynamic.
        vit_positions: five digits, the number of transformer blocks at each stage of the paper's encoder.
        fusion: "afm", "sff", "seafm", "secfm", or a layer class that is called on `[skip, decoded]`, two maps of
            one shape, and returns a third.
        width: the number of channels of the finest feature map, a multiple of 4. The paper's 64, or 8 on a backbone.
        vit_width: the width of the paper's transformers, a multiple of 16.
        max_depth: the largest depth that the model can predict, in metres.
        working_pixels: the area to which each image is resized for the backbone. None keeps its size.
        confidence: add the uncertainty and the scene classifier, which `all_outputs` exposes. Requires `backbone`.
        scene_count: the scene classifier's number of classes. 1 is a binary classifier.
        room_expert: add a second bottleneck for rooms, which a gate on the whole image blends in. Requires `backbone`.
        encoder: a synonym of `backbone`.
    """
    if backbone is not None and encoder is not None:
        raise ValueError("encoder is a synonym of backbone: pass only one of them")
    backbone = encoder if backbone is None else backbone
    has_backbone = backbone is not None
    width = width or (8 if has_backbone else 64)
    check_backbone_arguments(backbone, weights)
    for is_valid, message in (
        (re.fullmatch(r"\d{5}", str(vit_positions)), f"vit_positions must be five digits, got {vit_positions!r}"),
        (callable(fusion) or fusion in FUSIONS, f"fusion must be one of {list(FUSIONS)}, got {fusion!r}"),
        (width >= 4 and width % 4 == 0, f"width must be a multiple of 4, got {width}"),
        (max_depth > 0, f"max_depth must be a positive number of metres, got {max_depth}"),
        (has_backbone or not (confidence or working_pixels), "confidence and working_pixels require a backbone"),
        (has_backbone or not room_expert, "room_expert requires a backbone"),
    ):
        if not is_valid:
            raise ValueError(message)
    fusion_class = FUSIONS[fusion] if isinstance(fusion, str) else fusion

    input_height, input_width = parse_input_shape(input_shape)
    inputs = keras.Input((input_height, input_width, 3), name="image")
    metadata = ModelMetadata(
        "depth",
        (input_height or RVTAF.default_input_size[0], input_width or RVTAF.default_input_size[1]),
        supports_transposed_input=not (input_height or input_width),
        max_depth=max_depth,
    )
    images = attach_metadata(inputs, metadata)
    if backbone is None:
        encoded = encoders.build_cnn_vit_encoder(images, width, str(vit_positions), vit_width)
    else:
        encoded = encoders.build_backbone_encoder(images, width, backbone, bool(weights), working_pixels)

    x, fused, coarse = encoded.bottleneck, {}, None
    if has_backbone:  # its features predict a coarse logit, so that the decoder only has to correct it
        coarse = _create_coarse_layer("coarse")(x)
    if room_expert and encoded.build_bottleneck:
        room_coarse = _create_coarse_layer("room_coarse")(encoded.build_bottleneck("room_"))
        coarse = RoomExpertBlend(name="room_blend")(coarse, room_coarse, encoded.global_embedding)
    for level in (3, 2, 1):  # eq. 13 to 15
        skip = encoded.skips[level - 1]
        x = Upconv(skip.shape[-1], name=f"upconv{level}")(x, skip)
        x = fused[level] = fusion_class(name=f"fusion{level}")([skip, x])
        if level == 3:
            x = DeepASPP(name="aspp")(x)
    x = Upconv(width // 2, name="upconv0")(x, encoded.image)

    head = DepthHead(max_depth, scene_count, name="head")
    features = [x, fused[2], encoded.global_embedding] if confidence else [x]
    metres = (head(features, coarse) if has_backbone else head(features))[0]
    return RVTAF(inputs, ResizeLike(name="depth", dtype="float32")(metres, inputs), name="rvtaf")


def _create_coarse_layer(name: str) -> keras.layers.Layer:
    return keras.layers.Conv2DTranspose(1, 4, 2, "same", kernel_initializer="zeros", name=name)


def all_outputs(model: keras.Model) -> keras.Model:
    """Return the same network with a dict of outputs: "depth", and the head's others if it has `confidence`.

    Those are "uncertainty", "scene" and "summary", as `DepthHead` describes them.
    """
    model = RVTAF.from_model(model)
    extras = keras.tree.flatten(model.head.output)[1:] if model.head else []
    named_extras = dict(zip(("uncertainty", "scene", "summary"), extras, strict=False))
    return keras.Model(model.inputs[0], {"depth": model.outputs[0], **named_extras})
