"""DINOv2 (Oquab et al. 2023) for any aspect ratio, with the layer names of its `transformers` checkpoints."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.backbones.checkpoint import normalise_images
from keras_rgbd.layers import (
    SerializableLayer,
    Shape,
    Tensor,
    build_layers,
    compute_attention,
    gelu,
    get_layer_name,
    register,
)

PATCH_SIZE = 14
POSITION_GRID_SIZE = 37  # the height and width of the position embedding
VARIANTS = {"dinov2_small": (384, 12), "dinov2_base": (768, 12), "dinov2_large": (1024, 24)}
"""The width and the number of blocks of each variant."""


def _compute_bicubic_weights(size: Any) -> Tensor:
    """Return the (size, 37) matrix that resamples a position embedding axis with PyTorch's cubic (a = -0.75)."""
    centres = (ops.cast(ops.arange(size), "float32") + 0.5) * (POSITION_GRID_SIZE / ops.cast(size, "float32")) - 0.5
    taps = ops.arange(-2, POSITION_GRID_SIZE + 2, dtype="float32")
    d = ops.abs(centres[:, None] - taps[None])
    near, far = (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3
    weights = ops.where(d <= 1, near, ops.where(d < 2, far, 0.0))
    first, last = (ops.sum(edge, axis=1, keepdims=True) for edge in (weights[:, :3], weights[:, -3:]))
    return ops.concatenate([first, weights[:, 3:-3], last], axis=1)


@register
class Embeddings(SerializableLayer):
    """Normalised images (B, 14h, 14w, 3) to tokens (B, 1 + hw, width): the class token, then the patches by rows."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__({"width": width}, **kwargs)
        self.width = width
        self.project = keras.layers.Conv2D(
            width, PATCH_SIZE, PATCH_SIZE, name=get_layer_name("patch_embeddings.projection"), dtype=self.dtype_policy
        )

    def build(self, shape: Shape) -> None:
        self.project.build(shape)
        self.token = self.add_weight((1, 1, self.width), "random_normal", name="cls_token")
        self.table = self.add_weight(
            (1 + POSITION_GRID_SIZE**2, self.width), "random_normal", name="position_embeddings"
        )

    def call(self, images: Tensor) -> Tensor:
        patches = self.project(images)
        _, rows, columns, _ = ops.shape(patches)
        table = ops.convert_to_tensor(self.table)
        row_weights, column_weights = (
            ops.cast(_compute_bicubic_weights(size), table.dtype) for size in (rows, columns)
        )
        positions = ops.reshape(
            ops.matmul(row_weights, ops.reshape(table[1:], (POSITION_GRID_SIZE, -1))),
            (rows, POSITION_GRID_SIZE, self.width),
        )
        positions = ops.matmul(
            ops.reshape(ops.swapaxes(positions, 1, 2), (-1, POSITION_GRID_SIZE)), ops.transpose(column_weights)
        )
        positions = ops.swapaxes(ops.reshape(positions, (rows, self.width, columns)), 1, 2)
        patches = ops.reshape(patches + positions[None], (-1, rows * columns, self.width))
        return ops.concatenate([ops.zeros_like(patches[:, :1]) + (self.token + table[:1]), patches], axis=1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], None, self.width)


@register
class DinoBlock(SerializableLayer):
    """A pre-norm transformer block with layer scale, on tokens (B, N, width)."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__({"width": width}, **kwargs)
        self.width = width

        def create_dense(units: int, name: str) -> keras.layers.Dense:
            return keras.layers.Dense(units, name=get_layer_name(name), dtype=self.dtype_policy)

        self.norm1, self.norm2 = (
            keras.layers.LayerNormalization(epsilon=1e-6, name=name, dtype=self.dtype_policy)
            for name in ("norm1", "norm2")
        )
        self.query, self.key, self.value = (
            create_dense(width, f"attention.attention.{name}") for name in ("query", "key", "value")
        )
        self.merge = create_dense(width, "attention.output.dense")
        self.widen, self.narrow = create_dense(4 * width, "mlp.fc1"), create_dense(width, "mlp.fc2")

    def build(self, shape: Shape) -> None:
        build_layers(
            shape, self.norm1, self.query, self.key, self.value, self.merge, self.norm2, self.widen, self.narrow
        )
        self.scale1, self.scale2 = (
            self.add_weight((self.width,), "ones", name=get_layer_name(f"layer_scale{index}.lambda1"))
            for index in (1, 2)
        )

    def call(self, x: Tensor) -> Tensor:
        y = self.norm1(x)
        x = x + self.merge(compute_attention(self.query(y), self.key(y), self.value(y), self.width // 64)) * self.scale1
        return x + self.narrow(gelu(self.widen(self.norm2(x)))) * self.scale2

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@register
class TokenGrid(keras.layers.Layer):
    """Tokens (B, 1 + hw, C) of images (B, 14h, 14w, 3) to a map (B, h, w, C) and the class token (B, 1, 1, C)."""

    def call(self, tokens: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        _, height, width, _ = ops.shape(images)
        grid = ops.reshape(tokens[:, 1:], (-1, height // PATCH_SIZE, width // PATCH_SIZE, tokens.shape[-1]))
        return grid, ops.expand_dims(tokens[:, :1], 1)

    def compute_output_shape(self, tokens_shape: Shape, images_shape: Shape) -> tuple[Shape, Shape]:
        batch, _, channels = tokens_shape
        return (batch, None, None, channels), (batch, 1, 1, channels)


def build_dinov2(variant: str, name: str = "backbone") -> keras.Model:
    """The normalised maps after each quarter of the blocks, at stride 14, then the last class token as a 1 × 1 map.

    The height and width of the input are multiples of 14.
    """
    images, (width, block_count) = keras.Input((None, None, 3)), VARIANTS[variant]
    x = Embeddings(width, name="embeddings")(normalise_images(images))
    norm, features = keras.layers.LayerNormalization(epsilon=1e-6, name="layernorm"), []
    for block in range(block_count):
        x = DinoBlock(width, name=get_layer_name(f"encoder.layer.{block}"))(x)
        if (block + 1) % (block_count // 4) == 0:
            grid, token = TokenGrid()(norm(x), images)
            features.append(grid)
    return keras.Model(images, [*features, token], name=name)
