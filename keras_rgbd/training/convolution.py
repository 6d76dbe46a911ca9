"""Faster gradients of convolutions for TensorFlow's own CPU kernels, which it uses wherever oneDNN is off."""

import functools
from collections.abc import Callable

import keras
import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from keras_rgbd.model import flatten_layers

_MAX_FILTER_COUNT, _MIN_PIXEL_COUNT = 128, 64 * 64  # beyond these, `Conv2DBackpropFilter` is as fast


def replace_convolution_gradients(model: keras.Model) -> None:
    """Make the spatial convolutions of `model` that keep their input's size use `convolve`, unless oneDNN is on."""
    for layer in [] if IsMklEnabled() else flatten_layers(model):
        if (
            type(layer) is keras.layers.Conv2D
            and (layer.strides, layer.padding, layer.groups, layer.data_format) == ((1, 1), "same", 1, "channels_last")
            and all(length % 2 and length > 1 for length in layer.kernel_size)
        ):
            layer.convolution_op = functools.partial(
                convolve, dilation_rate=layer.dilation_rate, is_trainable=layer.trainable
            )


def convolve(
    inputs: tf.Tensor, kernel: tf.Tensor, dilation_rate: tuple[int, int] = (1, 1), is_trainable: bool = True
) -> tf.Tensor:
    """Convolve `inputs` (B, H, W, C) with `kernel` (rows, columns, C, F), both odd, to (B, H, W, F).

    The inputs' gradient is itself a convolution, and the forward kernel computes it up to three times as fast as
    `Conv2DBackpropInput`. `Conv2DBackpropFilter` copies every input patch, which takes most of its time if F is small.
    """
    inputs, kernel = tf.convert_to_tensor(inputs), tf.convert_to_tensor(kernel)
    run_convolution = functools.partial(tf.nn.convolution, padding="SAME", dilations=dilation_rate)
    uses_products = (
        is_trainable
        and tuple(dilation_rate) == (1, 1)
        and kernel.shape[-1] <= _MAX_FILTER_COUNT
        and inputs.shape.is_fully_defined()
        and inputs.shape[1] * inputs.shape[2] >= _MIN_PIXEL_COUNT
    )

    @tf.custom_gradient
    def attach_gradients(outputs: tf.Tensor, x: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def compute_gradients(gradient: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
            input_gradient = run_convolution(gradient, tf.transpose(tf.reverse(weights, [0, 1]), [0, 1, 3, 2]))
            if uses_products:
                return None, input_gradient, _compute_kernel_gradient(x, gradient, weights.shape)
            return gradient, input_gradient, None

        return outputs, compute_gradients

    return attach_gradients(run_convolution(tf.stop_gradient(inputs), kernel), inputs, kernel)


def _compute_kernel_gradient(inputs: tf.Tensor, gradient: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
    """Return the gradient of a kernel of `shape` as one matrix product for each tap.

    With both maps padded to one size and flattened, the inputs that a tap reads are a contiguous range of rows.
    """
    rows, columns, channel_count, filter_count = shape
    inputs = tf.pad(inputs, [[0, 0], [rows // 2] * 2, [columns // 2] * 2, [0, 0]])
    gradient = tf.pad(gradient, [[0, 0], [0, rows - 1], [0, columns - 1], [0, 0]])
    offsets = [row * inputs.shape[2] + column for row in range(rows) for column in range(columns)]
    inputs, gradient = tf.reshape(inputs, (-1, channel_count)), tf.reshape(gradient, (-1, filter_count))
    length = inputs.shape[0] - offsets[-1]
    gradient = gradient[:length]
    taps = [tf.matmul(tf.slice(inputs, (offset, 0), (length, -1)), gradient, transpose_a=True) for offset in offsets]
    return tf.reshape(tf.stack(taps), shape)
