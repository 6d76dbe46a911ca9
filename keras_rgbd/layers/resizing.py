"""Bilinear resizing of feature maps (B, H, W, C)."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers.base import SerializableLayer, Shape, Tensor, register


def resize(x: Tensor, size: tuple[Any, Any]) -> Tensor:
    """Resize bilinearly, unless the static size already equals `size`."""
    if all(isinstance(length, int) for length in size) and tuple(x.shape[1:3]) == tuple(size):
        return x
    return ops.cast(ops.image.resize(x, size), x.dtype)


@register
class ResizeLike(keras.layers.Layer):
    """Resize `x` bilinearly to the height and width of `reference`."""

    def call(self, x: Tensor, reference: Tensor) -> Tensor:
        return resize(x, ops.shape(reference)[1:3])

    def compute_output_shape(self, x_shape: Shape, reference_shape: Shape) -> Shape:
        return (x_shape[0], *reference_shape[1:3], x_shape[3])


@register
class ResizeToGrid(SerializableLayer):
    """Resize to a whole number of cells of `cell` pixels, keeping the aspect ratio as nearly as that allows.

    With `pixels`, the result has about that area, for any input size. Each cell then becomes `becomes` pixels wide.
    """

    def __init__(self, cell: int, pixels: int | None = None, becomes: int | None = None, **kwargs: Any) -> None:
        super().__init__({"cell": cell, "pixels": pixels, "becomes": becomes}, **kwargs)
        self.cell, self.pixels, self.becomes = cell, pixels, becomes or cell

    def size(self, height: Any, width: Any) -> tuple[Any, Any]:
        if isinstance(height, int) and isinstance(width, int):
            scale = (self.pixels / (height * width)) ** 0.5 if self.pixels else 1.0
            rows, columns = (max(round(length * scale / self.cell), 1) for length in (height, width))
        else:
            height, width = ops.cast(height, "float32"), ops.cast(width, "float32")
            scale = ops.sqrt(self.pixels / (height * width)) if self.pixels else 1.0
            rows, columns = (
                ops.cast(ops.maximum(ops.round(length * scale / self.cell), 1), "int32") for length in (height, width)
            )
        return rows * self.becomes, columns * self.becomes

    def call(self, x: Tensor) -> Tensor:
        return resize(x, self.size(*ops.shape(x)[1:3]))

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], *((None, None) if None in shape[1:3] else self.size(*shape[1:3])), shape[3])
