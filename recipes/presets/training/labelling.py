"""The teacher's labels for the students: dense depth, and the kind of scene."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from keras_rgbd.geometry import Size
from keras_rvtaf.layers.confidence import LOGIT_SCALE
from recipes.presets.data.pools import LOG_MIN_DEPTH, LOG_STEP, POOL_SIZE, SCENES, SKY, Pool
from recipes.presets.training.losses import SKY_THRESHOLD
from recipes.presets.training.trainer import Trainer

LABELLED_POOLS = ("duts-val", "duts", "pairs", "photos")


def iterate_padded_batches(row_count: int, batch_size: int) -> Iterator[np.ndarray]:
    """Yield (batch_size,) row indices that cover `row_count` rows. The last row repeats to fill the last batch."""
    for start in range(0, row_count, batch_size):
        yield np.minimum(np.arange(start, start + batch_size), row_count - 1)


def resize_batch(batch: Any, size: int | Size) -> jax.Array:
    """Resize (B, H, W, C) to float32 with `size` as its height and width."""
    height, width = (size, size) if isinstance(size, int) else size
    return jax.image.resize(jnp.asarray(batch, "float32"), (len(batch), height, width, batch.shape[-1]), "linear")


def sum_window(x: jax.Array, radius: int) -> jax.Array:
    """Sum (B, H, W) over the square of pixels within `radius`, as float32."""
    for window in ((1, 2 * radius + 1, 1), (1, 1, 2 * radius + 1)):
        x = jax.lax.reduce_window(x.astype("float32"), 0.0, jax.lax.add, window, (1, 1, 1), "SAME")
    return x


def snap_to_outline(log_depth: jax.Array, mask: jax.Array, radius: int = 2) -> jax.Array:
    """Refill log depth (B, H, W) within `radius` of a bool mask's outline from farther pixels on the same side."""
    result = log_depth
    for side in (mask, ~mask):
        interior = sum_window(~side, radius) == 0
        count = sum_window(interior, 3 * radius)
        filled = sum_window(log_depth * interior, 3 * radius) / count
        result = jnp.where(side & ~interior & (count > 0), filled, result)
    return result


def fit_scene_classifier(
    embeddings: np.ndarray, scenes: np.ndarray, scene_count: int = len(SCENES)
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a class-balanced logistic regression to unit vectors (N, C), on the rows whose scene index isn't -1.

    Returns the kernel and the bias of `SceneClassifier`: logits are `LOGIT_SCALE * (embeddings @ kernel + bias)`.
    """
    x, y = jnp.asarray(LOGIT_SCALE * embeddings[scenes >= 0]), scenes[scenes >= 0]
    weights, adam = jnp.asarray(1 / scene_count / np.bincount(y)[y]), optax.adam(3e-3)

    def compute_loss(parameters: Any, x: jax.Array) -> jax.Array:
        losses = optax.softmax_cross_entropy_with_integer_labels(x @ parameters[0] + parameters[1], y)
        return weights @ losses + 2e-3 * jnp.sum(parameters[0] ** 2)

    @jax.jit
    def run_step(parameters: Any, moments: Any, x: jax.Array) -> Any:
        updates, moments = adam.update(jax.grad(compute_loss)(parameters, x), moments)
        return optax.apply_updates(parameters, updates), moments

    parameters = jnp.zeros((x.shape[1], scene_count)), jnp.zeros(scene_count)
    moments = adam.init(parameters)
    for _ in range(400):
        parameters, moments = run_step(parameters, moments, x)
    return np.asarray(parameters[0]), np.asarray(parameters[1]) / LOGIT_SCALE


@jax.jit
def _encode_labels(depth: jax.Array, mask: jax.Array) -> jax.Array:
    log_depth = snap_to_outline(resize_batch(jnp.log(depth), POOL_SIZE)[..., 0], mask)
    codes = jnp.maximum(jnp.round((log_depth - LOG_MIN_DEPTH) / LOG_STEP), 1)
    return jnp.where(log_depth > math.log(SKY_THRESHOLD), SKY, codes).astype("uint16")


def write_pseudo_labels(root: Path, teacher: Trainer, size: int, batch_size: int) -> None:
    """Write depth codes (pseudo.npy) and scene probabilities (scene.npy) into each of `LABELLED_POOLS`."""

    def label_rows(pool: Pool, labels: np.ndarray, has_masks: bool, rows: np.ndarray) -> np.ndarray:
        mask = pool.label[rows] > 127 if has_masks else np.zeros((batch_size, POOL_SIZE, POOL_SIZE), bool)
        outputs = teacher.predict(resize_batch(pool.rgb[rows], size))
        labels[rows] = _encode_labels(outputs["depth"], mask)
        return np.asarray(outputs["summary"])

    embeddings, scenes = [], []
    for name in LABELLED_POOLS:
        pool = Pool.open(root / "pools" / name)
        labels = np.lib.format.open_memmap(root / "pools" / name / "pseudo.npy", "w+", "uint16", pool.label.shape)
        with ThreadPoolExecutor(4) as executor:
            batches = iterate_padded_batches(len(labels), batch_size)
            parts = executor.map(partial(label_rows, pool, labels, name.startswith("duts")), batches)
            embeddings.append(np.concatenate(list(parts))[: len(labels)])
        scenes.append(pool.attributes[:, 3].astype("int32"))
    kernel, bias = fit_scene_classifier(np.concatenate(embeddings), np.concatenate(scenes))
    probabilities = np.asarray(jax.nn.softmax(LOGIT_SCALE * (np.concatenate(embeddings) @ kernel + bias)))
    parts_by_pool = np.split(probabilities, np.cumsum([len(x) for x in scenes])[:-1])
    for name, part in zip(LABELLED_POOLS, parts_by_pool, strict=True):
        np.save(root / "pools" / name / "scene.npy", part)
