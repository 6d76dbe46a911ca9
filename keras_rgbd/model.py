"""The base class of both models: a functional `keras.Model` whose saved file suffices to resume and export."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import keras

from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size
from keras_rgbd.layers import CardHolder, ResizeToGrid, Tensor, get_layer_name
from keras_rgbd.registry.metadata import ModelMetadata

PAPER_LEARNING_RATE = 1e-4
_CHECKPOINT_LAYER_NAME = re.compile(r"(encoder\.layer|features|blocks|layer\d)\.\d[\w.]*")


@dataclass
class LearningRateState:
    """The `peak` of the schedule that set the optimiser's rate to `current`. A resumed schedule needs both."""

    peak: float
    current: float


class TaskModel(keras.Model):
    """A functional model that records its training size, and saves which of its nested layers are frozen.

    Attributes:
        default_input_size: the input size of an untrained model that accepts any size.
        float32_layer_names: layers that compute in float32 when `train` uses mixed precision.
    """

    task: ClassVar[Literal["depth", "saliency"]]
    default_input_size: ClassVar[Size]
    float32_layer_names: ClassVar[tuple[str, ...]]

    learning_rate_state: LearningRateState | None = None
    _frame_size: Size | None = None

    @classmethod
    def get_graph_tensors(cls, model: keras.Model) -> tuple[Any, Any]:
        """Return the symbolic inputs and outputs of `model`, in the structure that this task uses."""
        raise NotImplementedError

    @classmethod
    def from_model(cls, model: keras.Model) -> Self:
        """Return `model` as an instance of this class that shares its layers, adding metadata if it has none."""
        holder = find_metadata_layer(model)
        if holder and holder.metadata.task != cls.task:
            raise UserError(f"{model.name} is a {holder.metadata.task} model, but a {cls.task} model is required")
        if isinstance(model, cls):
            return model
        inputs, outputs = cls.get_graph_tensors(model)
        if holder is None:
            size = get_static_size(inputs)
            metadata = ModelMetadata(cls.task, size or cls.default_input_size)
            holder = CardHolder(metadata.to_dict(), has_input_size=size is not None)
            outputs = {**outputs, cls.task: holder(outputs[cls.task])} if isinstance(outputs, dict) else holder(outputs)
        return cls(inputs, outputs, name=model.name)

    @property
    def backbone_layers(self) -> list[keras.Layer]:
        """The layers that `freeze_backbone` freezes."""
        return [layer for layer in self.layers if layer.name in ("backbone", "backbone_depth")]

    @property
    def resizes_input(self) -> bool:
        """Whether the network resizes every image to one working area."""
        return any(isinstance(layer, ResizeToGrid) and layer.pixels for layer in self.layers)

    def freeze_backbone(self) -> None:
        """Exclude the backbone, or the paper's encoder, from training. Call it before `compile`."""
        for layer in self.backbone_layers:
            layer.trainable = False

    def freeze_batch_norm(self) -> None:
        """Fix the weights and statistics of every batch normalisation layer. Call it before `compile`."""
        for layer in flatten_layers(self):
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.trainable = False

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if training and not self.resizes_input and (holder := find_metadata_layer(self)):
            size = get_static_size(self.inputs) or self._frame_size or get_static_size(inputs)
            holder.has_input_size = size is not None
            if size:
                holder.metadata = replace(holder.metadata, input_size=(size[0], size[1]))
        return super().call(inputs, training=training, mask=mask)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        # A dataset of random crops states the size of the whole frames, which is the size to predict at.
        frame_size = getattr(x, "frame_size", None)
        if frame_size != self._frame_size:
            self._frame_size, self.train_function = frame_size, None
        return super().fit(x, *args, **kwargs)

    def compile(self, optimizer: Any = "rmsprop", *args: Any, **kwargs: Any) -> None:
        super().compile(optimizer, *args, **kwargs)
        # An optimiser passed by name has no rate of the user's, so `WarmupCosine` peaks at the papers' rate.
        is_named = isinstance(optimizer, str)
        self.learning_rate_state = (
            LearningRateState(PAPER_LEARNING_RATE, get_learning_rate(self.optimizer)) if is_named else None
        )

    def get_compile_config(self) -> dict[str, Any]:
        config, state = super().get_compile_config(), self.learning_rate_state
        return {**config, "learning_rate_state": [state.peak, state.current]} if state else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        arguments = keras.saving.deserialize_keras_object(config)
        state = arguments.pop("learning_rate_state", None)
        self.compile(**arguments)
        self.optimizer.build(self.trainable_variables)
        self.learning_rate_state = LearningRateState(*state) if state else None

    def get_config(self) -> dict[str, Any]:
        # Keras stores `trainable` only for the layers of a functional graph, and not for their sublayers.
        frozen = [path for path, layer in _walk_layers(self) if not layer.trainable]
        return {**super().get_config(), "frozen_layers": frozen}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        frozen = set(map(get_layer_name, config.pop("frozen_layers")))
        config = _map_config(config, _convert_layer_name)
        model = super().from_config(config, custom_objects)
        for path, layer in _walk_layers(model):
            if layer.trainable == (path in frozen):
                layer.trainable = path not in frozen
        return model


def _map_config(config: Any, convert: Callable[[Any], Any]) -> Any:
    """Return a copy of a nested Keras config, with `convert` applied to each node before its children."""
    config = convert(config)
    if isinstance(config, dict):
        return {key: _map_config(value, convert) for key, value in config.items()}
    return type(config)(_map_config(value, convert) for value in config) if type(config) in (list, tuple) else config


def _convert_layer_name(node: Any) -> Any:
    """Rename the built-in backbones' layers for this backend, wherever a config refers to them."""
    return get_layer_name(node) if isinstance(node, str) and _CHECKPOINT_LAYER_NAME.fullmatch(node) else node


def _replace_dtype_policy(node: Any) -> Any:
    return "float32" if isinstance(node, dict) and node.get("class_name") == "DTypePolicy" else node


def _walk_layers(parent: keras.Layer, prefix: str = "") -> Iterator[tuple[str, keras.Layer]]:
    """Yield each nested layer, parents first, with a path that survives saving: names in a graph, else indices."""
    is_graph = isinstance(parent, keras.Model) and hasattr(parent, "operations")
    for index, layer in enumerate(parent._flatten_layers(include_self=False, recursive=False)):
        path = f"{prefix}{layer.name if is_graph else index}"
        yield path, layer
        yield from _walk_layers(layer, f"{path}/")


def flatten_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer` and every layer nested in it, parents first."""
    return layer._flatten_layers()


def find_metadata_layer(model: keras.Model) -> CardHolder | None:
    return next((layer for layer in model.layers if isinstance(layer, CardHolder)), None)


def get_static_size(images: Any) -> Size | None:
    """Return the height and width of the first (B, H, W, C) tensor in `images`, or None if either is dynamic."""
    height, width = keras.tree.flatten(images)[0].shape[-3:-1]
    return (height, width) if isinstance(height, int) and isinstance(width, int) else None


def get_learning_rate(optimizer: keras.optimizers.Optimizer) -> float:
    return float(keras.ops.convert_to_numpy(optimizer.learning_rate))


def parse_input_shape(input_shape: Sequence[int | None]) -> tuple[int | None, int | None]:
    """Return the height and width in a builder's `input_shape`, which is (H, W) or (H, W, 3)."""
    if not isinstance(input_shape, Sequence) or len(input_shape) < 2 or tuple(input_shape[2:]) not in ((), (3,)):
        raise ValueError(f"input_shape must be (height, width) or (height, width, 3), got {input_shape!r}")
    return input_shape[0], input_shape[1]


def is_functional(model: keras.Model) -> bool:
    return bool(getattr(model, "inputs", None))


def require_single_channel(model: keras.Model, output: Tensor) -> Tensor:
    """Return `output`, an output of `model`, if it is one (B, H, W, 1) tensor."""
    shape = keras.tree.map_structure(lambda tensor: tensor.shape, output)
    if keras.tree.is_nested(output) or len(shape) != 4 or shape[-1] != 1:
        raise UserError(f"{model.name} must return one map of shape (batch, height, width, 1), but returns {shape}")
    return output


@contextlib.contextmanager
def use_float32_policy() -> Iterator[None]:
    """Create layers in float32, whatever the global dtype policy is."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)


def copy_model[M: keras.Model](model: M) -> M:
    """Return an uncompiled float32 copy of `model` with its own variables."""
    classes = {type(layer).__name__: type(layer) for layer in flatten_layers(model)}
    config = _map_config(keras.saving.serialize_keras_object(model), _replace_dtype_policy)
    config.pop("compile_config", None)
    with use_float32_policy():  # the config comes from a live model, so its `Lambda` layers are trusted
        copy = keras.saving.deserialize_keras_object(config, classes, safe_mode=False)
    copy.set_weights(model.get_weights())
    return copy
