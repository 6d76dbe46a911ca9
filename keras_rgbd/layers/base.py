"""Type aliases, registration and the base class of the custom layers."""

from typing import Any

import keras

Tensor = Any

Shape = tuple[int | None, ...]

register = keras.saving.register_keras_serializable(package="keras_rgbd")


def get_layer_name(checkpoint_name: str) -> str:
    """Return the name of the layer that checkpoints call `checkpoint_name`. PyTorch forbids dots in parameter names."""
    return checkpoint_name.replace(".", "-") if keras.backend.backend() == "torch" else checkpoint_name


def get_weight_path(variable: keras.Variable) -> str:
    """Return the path that checkpoints key `variable` by, which is the same on every backend."""
    return variable.path.replace("-", ".")


def build_layers(shape: Shape, *layers: keras.layers.Layer) -> Shape:
    """Build layers that run one after another on an input of `shape`, and return the last one's output shape."""
    for layer in layers:
        layer.build(shape)
        shape = layer.compute_output_shape(shape)
    return shape


class SerializableLayer(keras.layers.Layer):
    """A layer whose config holds `arguments`, those of its subclass's constructor."""

    def __init__(self, arguments: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._arguments = tuple(arguments.items())

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **dict(self._arguments)}
