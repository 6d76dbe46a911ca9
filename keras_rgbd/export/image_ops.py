"""TensorFlow counterparts of `keras_rgbd.resize`, for `serve_bytes`. Maps are (H, W, C), without a batch axis."""

import tensorflow as tf

from keras_rgbd.geometry import Size
from keras_rgbd.layers import Tensor


def get_size(values: Tensor) -> Tensor:
    return tf.shape(values)[:2]


def resize_tensor(values: Tensor, size: Size | Tensor) -> Tensor:
    """Resize to float32 of `size`: by area along an axis that shrinks, and bilinearly along one that grows."""
    return tf.image.resize(tf.image.resize(values, tf.minimum(get_size(values), size), "area"), size)


def resize_pixels(pixels: Tensor, size: Size | Tensor) -> Tensor:
    """Like `resize_tensor`, rounded as the result of resizing a uint8 image is."""
    return tf.round(resize_tensor(pixels, size))


def resize_sparse_depth(depth: Tensor, size: Size) -> Tensor:
    """Resize (h, w, 1) depth so that its holes, which are 0, do not dilute the valid values."""
    reduced_size = tf.minimum(get_size(depth), size)
    total, fraction = (tf.image.resize(x, reduced_size, "area") for x in (depth, tf.cast(depth > 0, tf.float32)))
    return tf.image.resize(tf.math.divide_no_nan(total, fraction), size, "nearest")


def pad_by_reflection(values: Tensor, margin: int) -> Tensor:
    """Pad the height and width as OpenCV's filters do. `values` has a static size."""
    for axis, length in enumerate(values.shape[:2]):
        period = max(2 * length - 2, 1)
        indices = [min(index % period, -index % period) for index in range(-margin, length + margin)]
        values = tf.gather(values, indices, axis=axis)
    return values


def compute_local_mean(values: Tensor, radius: int) -> Tensor:
    return tf.nn.avg_pool2d(pad_by_reflection(values, radius)[None], 2 * radius + 1, 1, "VALID")[0]


def compute_local_max(values: Tensor, radius: int) -> Tensor:
    return tf.nn.max_pool2d(values[None], 2 * radius + 1, 1, "SAME")[0]


def compute_local_min(values: Tensor, radius: int) -> Tensor:
    return -compute_local_max(-values, radius)


def apply_guided_upsampling(values: Tensor, pixels: Tensor, radius: int, eps: float) -> Tensor:
    """Resize `values` (h, w, 1) to the size of `pixels` (H, W, 3), as `keras_rgbd.resize` does with these options."""
    size = get_size(pixels)

    def upsample() -> Tensor:
        grey = tf.round(tf.reduce_sum(tf.cast(pixels, tf.float32) * [0.299, 0.587, 0.114], -1, keepdims=True))
        guide = resize_pixels(grey, tuple(values.shape[:2]))
        mean_guide, mean_values, mean_square, mean_product = (
            compute_local_mean(x, radius) for x in (guide, values, guide * guide, guide * values)
        )
        variance = tf.maximum(mean_square - mean_guide * mean_guide, 0)
        slope = (mean_product - mean_guide * mean_values) / (variance + max(eps * 255**2, 0.01))
        offset = mean_values - slope * mean_guide
        slope, offset = (resize_tensor(compute_local_mean(x, radius), size) for x in (slope, offset))
        low, high = (resize_tensor(compute(values, radius), size) for compute in (compute_local_min, compute_local_max))
        return tf.minimum(tf.maximum(slope * grey + offset, low), high)

    return tf.cond(tf.reduce_all(size < get_size(values)), lambda: resize_tensor(values, size), upsample)
