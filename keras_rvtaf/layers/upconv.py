"""The decoder's upsampling step."""

from typing import Any

from keras import ops

from keras_rgbd.layers import SerializableLayer, Shape, Tensor, batch_norm, check_feature_map, register


@register
class Upconv(SerializableLayer):
    """Eq. 17: double the size by nearest neighbour, then 3 × 3 convolution, batch norm and ReLU.

    Repeated pixels meet neighbouring taps of the kernel, so those taps are summed first and applied as one 4 × 4
    transposed convolution. That is exact, and costs 4/9 as much. With the optional input `like`, the result is
    cropped to its size, which is one pixel less where the encoder rounded an odd dimension up.
    """

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__({"filters": filters}, **kwargs)
        self.filters = filters
        self.norm = batch_norm("norm", dtype=self.dtype_policy)

    def build(self, x_shape: Shape, like_shape: Shape | None = None) -> None:
        check_feature_map(self, x_shape)
        if like_shape is not None:
            check_feature_map(self, like_shape)
            if any(x and like and like > 2 * x for x, like in zip(x_shape[1:3], like_shape[1:3], strict=True)):
                raise ValueError(f"Upconv layer {self.name!r} can only double {x_shape}, but `like` is {like_shape}")
        self.kernel = self.add_weight((3, 3, x_shape[-1], self.filters), "glorot_uniform", name="kernel")
        self.norm.build(self.compute_output_shape(x_shape, like_shape))

    def call(self, x: Tensor, like: Tensor = None, training: bool | None = None) -> Tensor:
        kernel = ops.swapaxes(self.kernel, 2, 3)
        for axis in (0, 1):
            before, centre, after = ops.split(kernel, 3, axis=axis)
            kernel = ops.concatenate([after, centre + after, before + centre, before], axis=axis)
        x = ops.conv_transpose(x, kernel, strides=2, padding="same")
        if like is not None:
            _, height, width, _ = ops.shape(like)
            x = x[:, :height, :width]
        return ops.relu(self.norm(x, training=training))

    def compute_output_shape(self, x_shape: Shape, like_shape: Shape | None = None) -> Shape:
        height, width = like_shape[1:3] if like_shape else (length and 2 * length for length in x_shape[1:3])
        return (x_shape[0], height, width, self.filters)
