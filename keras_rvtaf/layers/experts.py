"""Blending a general coarse estimate with that of an expert for rooms."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import Shape, Tensor, register

ROOM_RANGE_FRACTION = 0.05  # of the model's range: 10 m of 200


@register
class RoomExpertBlend(keras.layers.Layer):
    """Blend two coarse logit maps (B, h, w, 1) into one, by how much a global embedding (B, 1, 1, C) resembles a room.

    The sigmoid of `coarse` and of the result is a fraction of the model's range; that of `room_coarse` is a fraction of
    `ROOM_RANGE_FRACTION` of it. The room expert's weight is at most `max_weight`, because in a room the mean of the two
    estimates is more accurate than either.
    """

    def __init__(self, max_weight: float = 0.6, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.max_weight = max_weight
        self.gate = keras.layers.Conv2D(1, 1, activation="sigmoid", name="gate", dtype="float32")

    def build(self, coarse_shape: Shape, room_coarse_shape: Shape, embedding_shape: Shape) -> None:
        self.gate.build(embedding_shape)

    def call(self, coarse: Tensor, room_coarse: Tensor, embedding: Tensor) -> Tensor:
        fraction = ROOM_RANGE_FRACTION * ops.sigmoid(room_coarse) + 1e-6
        return coarse + self.max_weight * self.gate(embedding) * (ops.log(fraction / (1 - fraction)) - coarse)

    def compute_output_shape(self, coarse_shape: Shape, room_coarse_shape: Shape, embedding_shape: Shape) -> Shape:
        return coarse_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "max_weight": self.max_weight}
