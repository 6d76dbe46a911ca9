"""The encoder's convolutional blocks."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import ConvNorm, SerializableLayer, Shape, Tensor, build_layers, check_feature_map, register


class _Bottleneck(SerializableLayer):
    """1 × 1 to `inner` channels, 3 × 3, and 1 × 1 to `filters`: the branch that eq. 6 and 7 share."""

    def build_branch(self, shape: Shape, inner: int, filters: int, stride: int) -> None:
        self.reduce = ConvNorm(inner, 1, name="reduce", dtype=self.dtype_policy)
        self.spatial = ConvNorm(inner, 3, stride, name="spatial", dtype=self.dtype_policy)
        self.expand = ConvNorm(filters, 1, relu=False, name="expand", dtype=self.dtype_policy)
        build_layers(shape, self.reduce, self.spatial, self.expand)

    def apply_branch(self, x: Tensor, training: bool | None) -> Tensor:
        for layer in (self.reduce, self.spatial, self.expand):
            x = layer(x, training=training)
        return x

    def compute_output_shape(self, shape: Shape) -> Shape:
        return self.expand.compute_output_shape(
            self.spatial.compute_output_shape(self.reduce.compute_output_shape(shape))
        )


@register
class SRB(_Bottleneck):
    """Subsampled residual block (eq. 4 to 6): to `filters` channels at 1 / `stride` of the size, rounded up.

    The branch halves the input's channels. An image has too few to halve, so it goes through `filters` / 2.
    """

    def __init__(self, filters: int, stride: int = 2, **kwargs: Any) -> None:
        super().__init__({"filters": filters, "stride": stride}, **kwargs)
        self.filters, self.stride = filters, stride
        self.shortcut = keras.layers.Conv2D(filters, 1, name="shortcut", dtype=self.dtype_policy)

    def build(self, shape: Any) -> None:
        check_feature_map(self, shape, min_channels=2)
        inner = (self.filters if shape[-1] == 3 else shape[-1]) // 2
        self.build_branch(shape, inner, self.filters, self.stride)
        self.shortcut.build(shape)

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        pooled = ops.max_pool(x, self.stride, self.stride, "same") if self.stride > 1 else x
        return ops.relu(self.shortcut(pooled) + self.apply_branch(x, training))


@register
class RB(_Bottleneck):
    """Residual block (eq. 7). Keeps the shape."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def build(self, shape: Any) -> None:
        check_feature_map(self, shape, min_channels=2)
        self.build_branch(shape, shape[-1] // 2, shape[-1], 1)

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        return x + self.apply_branch(x, training)
