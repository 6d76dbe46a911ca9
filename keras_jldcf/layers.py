"""JL-DCF's layers. Feature maps are (B, H, W, C); a stacked map has B rows for RGB, then B rows for depth."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import (
    SerializableLayer,
    Shape,
    Tensor,
    build_layers,
    check_feature_map,
    check_feature_map_pair,
    check_stacked_map,
    register,
)

__all__ = ["CM", "CP", "FA", "DepthToGrey", "Stack", "Unstack"]


def create_conv(filters: int, kernel: int, name: str, rate: int = 1, **kwargs: Any) -> keras.layers.Conv2D:
    """A convolution with ReLU that keeps the size."""
    return keras.layers.Conv2D(
        filters, kernel, padding="same", dilation_rate=rate, activation="relu", name=name, **kwargs
    )


@register
class DepthToGrey(keras.layers.Layer):
    """Depth (B, H, W, 1) in any unit to a grey image (B, H, W, 3) in 0..255, min-max normalised, near dark.

    Neither unit nor polarity matters: a map is inverted if its middle and bottom are brighter than the rest. NaN and
    infinity are holes. So is 0, where it stands apart from the other values and isn't merely the end of their range.
    A hole takes the mean of the measurements beside it, or is far if there are none.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def build(self, shape: Shape) -> None:
        check_feature_map(self, shape)
        if shape[-1] != 1:
            raise ValueError(f"DepthToGrey layer {self.name!r} expects 1 channel, got shape {shape}")

    def call(self, depth: Tensor) -> Tensor:
        def reduce_pixels(reduce: Any, x: Tensor) -> Tensor:
            return reduce(x, axis=(1, 2), keepdims=True)

        def compute_range(valid: Tensor) -> tuple[Tensor, Tensor]:
            high = reduce_pixels(ops.max, ops.where(valid, depth, reduce_pixels(ops.min, depth)))
            low = reduce_pixels(ops.min, ops.where(valid, depth, high))
            return low, high - low

        depth = ops.cast(depth, "float32")
        finite = ops.abs(depth) < 1e30
        depth = ops.where(finite, depth, 0.0)
        low, span = compute_range(ops.not_equal(depth, 0))
        is_zero_valid = ops.logical_or(low <= 0.02 * span, span <= 0)
        valid = ops.logical_and(finite, ops.logical_or(ops.not_equal(depth, 0), is_zero_valid))
        low, span = compute_range(valid)
        weight = ops.cast(valid, "float32")
        grey = weight * (depth - low) / ops.maximum(span, 1e-20)

        rows, columns = (
            (ops.cast(ops.arange(side), "float32") + 0.5) / ops.cast(side, "float32") for side in ops.shape(depth)[1:3]
        )
        nearness = ops.reshape(rows * (4.5 - 4 * rows), (1, -1, 1, 1)) + ops.reshape(
            4 * columns * (1 - columns), (1, 1, -1, 1)
        )
        mean = reduce_pixels(ops.sum, grey) / ops.maximum(reduce_pixels(ops.sum, weight), 1)
        inverted = ops.cast(reduce_pixels(ops.mean, nearness * (grey - mean * weight)) > 0, "float32")
        grey = grey + inverted * (weight - 2 * grey)

        total, count = (ops.average_pool(x, 5, 1, "same") for x in (grey, weight))
        grey = 255 * (grey + (1 - weight) * (total + 1e-4) / (count + 1e-4))
        return ops.concatenate([grey] * 3, axis=-1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape[:3], 3)


@register
class Stack(keras.layers.Layer):
    """`[RGB map, depth map]` to one stacked map."""

    def build(self, shapes: list[Shape]) -> None:
        check_feature_map_pair(self, shapes)

    def call(self, pair: list[Tensor]) -> Tensor:
        return ops.concatenate(pair, axis=0)

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return (shapes[0][0] and 2 * shapes[0][0], *shapes[0][1:])


@register
class Unstack(keras.layers.Layer):
    """A stacked map to `[RGB map, depth map]`."""

    def build(self, shape: Shape) -> None:
        check_stacked_map(self, shape)

    def call(self, stacked: Tensor) -> list[Tensor]:
        return ops.split(stacked, 2, axis=0)

    def compute_output_shape(self, shape: Shape) -> list[Shape]:
        return [(shape[0] and shape[0] // 2, *shape[1:])] * 2


@register
class CP(SerializableLayer):
    """Compression: a 3 × 3 convolution with ReLU to `k` channels."""

    def __init__(self, k: int = 64, **kwargs: Any) -> None:
        super().__init__({"k": k}, **kwargs)
        self.conv = create_conv(k, 3, "conv", dtype=self.dtype_policy)

    def build(self, shape: Shape) -> None:
        check_feature_map(self, shape)
        self.conv.build(shape)

    def call(self, x: Tensor) -> Tensor:
        return self.conv(x)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return self.conv.compute_output_shape(shape)


@register
class CM(keras.layers.Layer):
    """Cross-modal fusion, rgb + depth + rgb · depth: from `[rgb, depth]` or their stacked map to (B, H, W, k)."""

    def build(self, shape: Any) -> None:
        (check_feature_map_pair if _is_pair(shape) else check_stacked_map)(self, shape)

    def call(self, features: Tensor | list[Tensor]) -> Tensor:
        rgb, depth = features if isinstance(features, list | tuple) else ops.split(features, 2, axis=0)
        return rgb + depth + rgb * depth

    def compute_output_shape(self, shape: Any) -> Shape:
        return shape[0] if _is_pair(shape) else (shape[0] and shape[0] // 2, *shape[1:])


def _is_pair(shape: Any) -> bool:
    return isinstance(shape[0], list | tuple)


@register
class FA(keras.layers.Layer):
    """Feature aggregation: an Inception module of four branches, each with a quarter of the channels."""

    def build(self, shape: Any) -> None:
        check_feature_map(self, shape, channel_multiple=4)
        k, dtype = shape[-1], self.dtype_policy
        self.point = create_conv(k // 4, 1, "point", dtype=dtype)
        self.reduce3, self.conv3 = (
            create_conv(k // 2, 1, "reduce3", dtype=dtype),
            create_conv(k // 4, 3, "conv3", dtype=dtype),
        )
        self.reduce5, self.conv5 = (
            create_conv(k // 4, 1, "reduce5", dtype=dtype),
            create_conv(k // 4, 5, "conv5", dtype=dtype),
        )
        self.pooled = create_conv(k // 4, 1, "pooled", dtype=dtype)
        for branch in ([self.point], [self.reduce3, self.conv3], [self.reduce5, self.conv5], [self.pooled]):
            build_layers(shape, *branch)

    def call(self, x: Tensor) -> Tensor:
        pooled = self.pooled(ops.max_pool(x, 3, 1, "same"))
        return ops.concatenate([self.point(x), self.conv3(self.reduce3(x)), self.conv5(self.reduce5(x)), pooled], -1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape
