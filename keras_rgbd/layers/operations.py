"""Stateless tensor operations that export to every format."""

import functools
from collections.abc import Callable

import keras
from keras import ops

from keras_rgbd.layers.base import Tensor


def compute_attention(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Multi-head scaled dot-product attention on (B, N, C) tensors, with no tensor above rank 4."""
    tokens, width = ops.shape(query)[1], query.shape[-1]
    if fused_attention := _find_fused_attention(query, heads):
        q, k, v = (ops.reshape(x, (-1, tokens, heads, width // heads)) for x in (query, key, value))
        return ops.reshape(fused_attention(q, k, v), (-1, tokens, width))

    def split_heads(x: Tensor, axes: tuple[int, ...]) -> Tensor:
        return ops.transpose(ops.reshape(x, (-1, tokens, heads, width // heads)), axes)

    scores = ops.matmul(split_heads(query * (width // heads) ** -0.5, (0, 2, 1, 3)), split_heads(key, (0, 2, 3, 1)))
    weights = (
        ops.ones_like(scores) if scores.shape[-1] == 1 else ops.softmax(scores)
    )  # Keras warns about a single token
    mixed = ops.matmul(weights, split_heads(value, (0, 2, 1, 3)))
    return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, tokens, width))


def _find_fused_attention(query: Tensor, heads: int) -> Callable[..., Tensor] | None:
    """Return the backend's fused kernel for (B, N, heads, C / heads) tensors, if it has one for `query` (B, N, C).

    PyTorch has one on every device, and JAX has cuDNN's. Elsewhere XLA fuses the plain operations.
    """
    if keras.backend.backend() == "torch":
        return ops.dot_product_attention
    if keras.backend.backend() == "jax" and keras.backend.standardize_dtype(query.dtype) == "bfloat16":
        import jax

        if jax.default_backend() == "gpu" and query.shape[1] > 64 and query.shape[2] == 64 * heads:
            return functools.partial(jax.nn.dot_product_attention, implementation="cudnn")
    return None


def gelu(x: Tensor) -> Tensor:
    """Exact GELU. Keras's own is written with erfc, which ONNX lacks."""
    return x * 0.5 * (1.0 + ops.erf(x * 0.7071067811865476))
