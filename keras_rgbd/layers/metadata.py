"""The pass-through layer that stores a model's metadata in its config."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers.base import Tensor, register
from keras_rgbd.registry.metadata import ModelMetadata


@register
class CardHolder(keras.layers.Layer):
    """Returns its input, and stores the model's metadata in its config so that every saved file has it.

    Args:
        card: the result of `ModelMetadata.to_dict`.
        has_input_size: False if the training size is unknown, so that the metadata's `input_size` is a placeholder.
    """

    def __init__(self, card: dict[str, Any], has_input_size: bool = True, **kwargs: Any) -> None:
        super().__init__(**{"name": "card", "dtype": "float32", **kwargs})
        self.metadata = ModelMetadata.from_dict(card)
        self.has_input_size = has_input_size

    def call(self, x: Tensor) -> Tensor:
        return ops.convert_to_tensor(x)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "card": self.metadata.to_dict(), "has_input_size": self.has_input_size}


def get_metadata(model: keras.Model) -> ModelMetadata:
    return model.get_layer("card").metadata


def set_metadata(model: keras.Model, metadata: ModelMetadata) -> None:
    holder = model.get_layer("card")
    holder.metadata, holder.has_input_size = metadata, True


def attach_metadata(x: Tensor, metadata: ModelMetadata) -> Tensor:
    """Attach `metadata` to a functional graph at the tensor `x`."""
    return CardHolder(metadata.to_dict())(x)
