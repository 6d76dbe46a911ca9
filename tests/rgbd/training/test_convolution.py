import numpy as np
import pytest
import tensorflow as tf

from keras_rgbd.training.convolution import convolve


@pytest.mark.parametrize(
    ("size", "kernel_size", "rate"),
    [((65, 70), (3, 3), 1), ((64, 67), (5, 3), 1), ((9, 8), (3, 5), 1), ((65, 70), (7, 7), 2)],
)
def test_outputs_and_gradients_equal_those_of_tensorflow(size, kernel_size, rate):
    rng = np.random.default_rng(0)
    inputs, kernel, upstream = (
        tf.constant(rng.normal(size=shape), "float32") for shape in ((2, *size, 3), (*kernel_size, 3, 4), (2, *size, 4))
    )
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([inputs, kernel])
        actual = convolve(inputs, kernel, (rate, rate))
        expected = (
            tf.nn.conv2d(inputs, kernel, 1, "SAME") if rate == 1 else tf.nn.atrous_conv2d(inputs, kernel, rate, "SAME")
        )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    gradients = (tape.gradient(outputs, [inputs, kernel], upstream) for outputs in (actual, expected))
    for actual_gradient, expected_gradient in zip(*gradients, strict=True):
        np.testing.assert_allclose(actual_gradient, expected_gradient, atol=2e-3)
