"""Batch normalisation, alone and after a convolution."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers.base import SerializableLayer, Shape, Tensor, build_layers, register


@register
class ConvNorm(SerializableLayer):
    """Convolution, batch norm and, unless `relu` is false, ReLU."""

    def __init__(
        self, filters: int, kernel: int = 3, stride: int = 1, rate: int = 1, relu: bool = True, **kwargs: Any
    ) -> None:
        super().__init__({"filters": filters, "kernel": kernel, "stride": stride, "rate": rate, "relu": relu}, **kwargs)
        self.relu = relu
        self.conv = keras.layers.Conv2D(
            filters, kernel, stride, "same", dilation_rate=rate, use_bias=False, name="conv", dtype=self.dtype_policy
        )
        self.norm = batch_norm("norm", dtype=self.dtype_policy)

    def build(self, shape: Shape) -> None:
        build_layers(shape, self.conv, self.norm)

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        x = self.norm(self.conv(x), training=training)
        return ops.relu(x) if self.relu else x

    def compute_output_shape(self, shape: Shape) -> Shape:
        return self.conv.compute_output_shape(shape)


def batch_norm(name: str, **kwargs: Any) -> keras.layers.BatchNormalization:
    """Batch norm with the constants that both papers and the pretrained backbones were trained with."""
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name, **kwargs)


def standardise(x: Tensor, name: str) -> Tensor:
    """Bring each channel of a pretrained backbone's features to zero mean and unit variance."""
    return batch_norm(f"standard_{name}", center=False, scale=False)(x)
