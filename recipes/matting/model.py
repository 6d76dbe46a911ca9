"""The alpha refiner: a small U-Net from an image and an approximate matte to the exact matte."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from safetensors.numpy import load_file


class DepthToSpace(layers.Layer):
    """(B, H, W, 4 C) to (B, 2 H, 2 W, C)."""

    def call(self, x: Any) -> Any:
        if keras.backend.backend() == "tensorflow":  # one LiteRT operator
            import tensorflow as tf

            return tf.nn.depth_to_space(x, 2)
        _, height, width, channels = x.shape
        x = ops.transpose(ops.reshape(x, (-1, width, 2, channels // 2)), (0, 2, 1, 3))
        return ops.reshape(x, (-1, 2 * height, 2 * width, channels // 4))


class ColourEvidence(layers.Layer):
    """Append to the input how much nearer each pixel's colour is to the local foreground's than to the background's.

    Convolutions take very long to learn this comparison. It adds two measures in about -1..1 at each of two scales.
    """

    def call(self, inputs: Any) -> Any:
        rgb, small = inputs[..., :3], ops.average_pool(inputs[..., :4], 4, 4)
        inside = 0.5 + 0.5 * ops.average_pool(small[..., 3:], 3, 1, "same")
        weights = [ops.square(ops.square(x)) + 1e-4 for x in (inside, 1 - inside)]
        weighted = ops.concatenate([x for weight in weights for x in (weight * small[..., :3], weight)], -1)
        near = ops.average_pool(weighted, 5, 1, "same")
        far = ops.average_pool(ops.average_pool(near, 7, 1, "same"), 7, 1, "same")
        means = [x[..., i : i + 3] / x[..., i + 3 : i + 4] for x in (near + 0.03 * far, far) for i in (0, 4)]
        contrasts = ops.square(ops.concatenate([means[0] - means[1], means[2] - means[3]], -1))
        distances = ops.square(ops.concatenate([rgb] * 4, -1) - _resize_like(ops.concatenate(means, -1), rgb))
        # With f and b the squared distances to the two means, and c that between them, the measures are
        # (b - f) / c, which is 2 alpha - 1 between two flat colours, and (b - f) / (b + f).
        numerators = _sum_channels(distances, [[-1, -1], [1, 1]])
        offsets = _sum_channels(contrasts, [[1, 0]]) + np.array([0.01, 0.005] * 2, "float32")
        denominators = _sum_channels(distances, [[0, 1], [0, 1]]) + _resize_like(offsets, rgb)
        return ops.concatenate([inputs, ops.clip(numerators / denominators, -2, 2)], -1)


def _resize_like(x: Any, reference: Any) -> Any:
    return ops.image.resize(x, reference.shape[1:3])


def _sum_channels(x: Any, weights: list[list[int]]) -> Any:
    """Sum each RGB triple, and combine the sums of each of two scales by `weights`: one convolution, which is fast."""
    return ops.conv(x, np.kron(np.eye(2), np.repeat(weights, 3, axis=0)).astype("float32")[None, None])


def _apply_conv_norm(x: Any, filters: int, name: str, stride: int = 1, relu: bool = True) -> Any:
    x = layers.Conv2D(filters, 3, stride, "same", use_bias=False, name=name)(x)
    x = layers.BatchNormalization(momentum=0.95, gamma_initializer="ones" if relu else "zeros", name=f"{name}_norm")(x)
    return layers.ReLU()(x) if relu else x


def _apply_residual_block(x: Any, name: str) -> Any:
    residual = _apply_conv_norm(x, x.shape[-1], f"{name}_a")
    return layers.ReLU()(x + _apply_conv_norm(residual, x.shape[-1], f"{name}_b", relu=False))


def _upsample(x: Any, filters: int, name: str, **options: Any) -> Any:
    return DepthToSpace()(layers.Conv2D(4 * filters, 1, name=name, **options)(x))


def _modulate(detail: Any, context: Any, name: str) -> Any:
    """Scale and shift `detail` by `context`, of half its size. Alpha is locally an affine function of colour."""
    scale = _upsample(context, detail.shape[-1], f"{name}_scale", bias_initializer="ones")
    return detail * scale + _upsample(context, detail.shape[-1], f"{name}_shift")


def build_refiner(height: int, width: int) -> keras.Model:
    """Build the network, of about 11,000 multiply-adds a pixel. `height` and `width` are multiples of 16.

    Its input is float32 (B, height, width, 5) in -1..1: RGB, the approximate matte, and a constant that is -1 if
    that matte is a saliency map and 1 if it is this network's own output at a lower resolution.
    Its output is (B, height, width, 1): the logit of alpha.
    """
    inputs = keras.Input((height, width, 5), name="inputs")
    full = ColourEvidence(dtype="float32")(inputs)
    half = layers.Conv2D(32, 4, 2, "same", activation="relu", kernel_initializer="he_normal", name="down2")(full)
    quarter = _apply_conv_norm(_apply_conv_norm(half, 48, "down4", stride=2), 48, "encode4")
    eighth = _apply_residual_block(_apply_conv_norm(quarter, 64, "down8", stride=2), "encode8")
    x = _apply_conv_norm(eighth, 96, "down16", stride=2)
    for index in range(3):
        x = _apply_residual_block(x, f"encode16_{index}")
    x = _apply_conv_norm(eighth + _upsample(x, 64, "up8"), 64, "decode8")
    x = _apply_conv_norm(_modulate(quarter, x, "up4"), 32, "decode4")
    x = _apply_conv_norm(_modulate(half, x, "up2"), 16, "decode2")
    x = _modulate(layers.Conv2D(8, 3, padding="same", name="detail")(full), x, "up1")
    x = layers.Conv2D(16, 1, activation="relu", name="decode1")(x)
    return keras.Model(inputs, layers.Conv2D(1, 1, dtype="float32", name="logit")(x), name="refiner")


def load_weights(model: keras.Model, path: Path) -> None:
    stored = load_file(path)
    for variable in model.weights:
        variable.assign(stored[variable.path])
