"""The vision transformer that runs on a feature map's patches."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import (
    SerializableLayer,
    Shape,
    Tensor,
    build_layers,
    check_feature_map,
    compute_attention,
    gelu,
    register,
)


@register
class ViTBlock(SerializableLayer):
    """Eq. 8 to 11 on tokens (B, N, width): attention with no output projection, then an MLP twice as wide."""

    def __init__(self, width: int, heads: int, **kwargs: Any) -> None:
        super().__init__({"width": width, "heads": heads}, **kwargs)
        self.heads = heads
        self.norm1, self.norm2 = (
            keras.layers.LayerNormalization(epsilon=1e-5, name=name, dtype=self.dtype_policy)
            for name in ("norm1", "norm2")
        )
        self.qkv = keras.layers.Dense(3 * width, use_bias=False, name="qkv", dtype=self.dtype_policy)
        self.widen = keras.layers.Dense(2 * width, name="widen", dtype=self.dtype_policy)
        self.narrow = keras.layers.Dense(width, name="narrow", dtype=self.dtype_policy)

    def build(self, shape: Shape) -> None:
        build_layers(shape, self.norm1, self.qkv)
        build_layers(shape, self.norm2, self.widen, self.narrow)

    def call(self, x: Tensor) -> Tensor:
        query, key, value = ops.split(self.qkv(self.norm1(x)), 3, axis=-1)
        x = x + compute_attention(query, key, value, self.heads)
        return x + self.narrow(gelu(self.widen(self.norm2(x))))

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@register
class PatchViT(SerializableLayer):
    """Split a map into patches, run `blocks` transformer blocks on them at `width`, and reassemble them.

    Keeps the shape. Dimensions that aren't multiples of `patch` are padded with zeros, then cropped.
    """

    def __init__(self, blocks: int, width: int = 1024, heads: int = 16, patch: int = 5, **kwargs: Any) -> None:
        super().__init__({"blocks": blocks, "width": width, "heads": heads, "patch": patch}, **kwargs)
        if width % heads:
            raise ValueError(f"PatchViT's width must be a multiple of heads ({heads}), got {width}")
        self.patch = patch
        self.embed = keras.layers.Dense(width, name="embed", dtype=self.dtype_policy)
        self.blocks = [ViTBlock(width, heads, name=f"block{i}", dtype=self.dtype_policy) for i in range(blocks)]

    def build(self, shape: Any) -> None:
        check_feature_map(self, shape)
        patch_length = self.patch**2 * shape[-1]
        self.restore = keras.layers.Dense(patch_length, name="restore", dtype=self.dtype_policy)
        build_layers((shape[0], None, patch_length), self.embed, *self.blocks, self.restore)

    def call(self, x: Tensor) -> Tensor:
        _, height, width, _ = ops.shape(x)
        p, channels = self.patch, x.shape[-1]
        rows, columns = (height + p - 1) // p, (width + p - 1) // p
        x = ops.pad(x, [[0, 0], [0, rows * p - height], [0, columns * p - width], [0, 0]])
        x = ops.swapaxes(ops.reshape(x, (-1, p, columns, p * channels)), 1, 2)
        x = self.embed(ops.reshape(x, (-1, rows * columns, p * p * channels)))
        for block in self.blocks:
            x = block(x)
        x = ops.swapaxes(ops.reshape(self.restore(x), (-1, columns, p, p * channels)), 1, 2)
        return ops.reshape(x, (-1, rows * p, columns * p, channels))[:, :height, :width]

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape
