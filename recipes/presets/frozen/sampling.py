"""Batches of stored views and their cached features."""

import math
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import keras
import numpy as np

from keras_rgbd.geometry import Size
from recipes.presets.frozen.views import VIEW_SIZE
from recipes.presets.training.labelling import iterate_padded_batches
from recipes.presets.training.trainer import Batch, BatchSampler

type Views = dict[str, np.ndarray]

MAP_TARGETS = ("log", "valid", "sky", "not_sky")
DEPTH_BIN_EDGES = (1.2, 4.5)  # metres
TARGETS = (*MAP_TARGETS, "metric", "sharp", "scene")


def open_views(root: Path, name: str, preset: str) -> Views:
    """Map the arrays of "POOL", or of "POOL/pseudo" with model-made targets, for the views with `preset`'s features."""
    directory = root / "views" / name.split("/")[0]
    paths = [path for x in (directory, directory / preset, root / "views" / name) for path in x.glob("*.npy")]
    arrays = {path.stem: np.load(path, mmap_mode="r") for path in paths}  # a later file overrides an earlier one
    row_count = min(int(np.argmin(np.append(arrays["scale0"][:, 0, 0, 0] > 0, False))), *map(len, arrays.values()))
    return {key: array[:row_count] for key, array in arrays.items()}


def get_input_names(part: keras.Model) -> list[str]:
    """Return the names of the stored arrays that `decode_inputs` needs for the inputs of `part`."""
    names = [x.name for x in part.inputs]
    return names + [name.replace("map", "scale") for name in names if name != "image"]


def decode_inputs(sample: Batch) -> Batch:
    """Return the float32 image and feature maps in one view's arrays, or in a batch of them."""
    inputs = {name: x * sample[name.replace("map", "scale")] for name, x in sample.items() if name.startswith("map")}
    return inputs | ({"image": sample["image"].astype("float32")} if "image" in sample else {})


def predict_views(part: keras.Model, views: Views, batch_size: int = 8) -> Batch:
    """Return each output of `part` for every view."""
    names, row_count = get_input_names(part), len(views["log"])
    weights = [[x.value for x in group] for group in (part.trainable_variables, part.non_trainable_variables)]
    predict = jax.jit(lambda weights, batch: part.stateless_call(*weights, decode_inputs(batch), training=False)[0])
    outputs = [
        jax.device_get(predict(weights, {name: views[name][rows] for name in names}))
        for rows in iterate_padded_batches(row_count, batch_size)
    ]
    return jax.tree.map(lambda *batches: np.concatenate(batches)[:row_count], *outputs)


def create_view_sampler(
    pools: Sequence[Views], fractions: Sequence[float], names: Sequence[str], batch_size: int, size: Size
) -> BatchSampler:
    """Draw the arrays `names` and the targets, with images and targets subsampled to `size`.

    Batches are stratified by mean depth. Rare depths, which are close-ups and streets, are drawn more often.
    """
    rows = [(pool, row) for pool in pools for row in range(len(pool["log"]))]
    log_depths = np.array([_compute_mean_log_depth(pool["log"][row], pool["valid"][row]) for pool, row in rows])
    counts, order = [len(pool["log"]) for pool in pools], np.argsort(log_depths)
    weights = np.repeat(np.divide(fractions, counts), counts)
    bins = np.digitize(log_depths, np.log(DEPTH_BIN_EDGES))
    cumulative = np.cumsum((weights / np.sqrt(np.bincount(bins, weights)[bins]))[order])
    grid = np.ix_(*(((np.arange(n) + 0.5) * side / n).astype(int) for n, side in zip(size, VIEW_SIZE, strict=True)))

    def sample_batch(seed: int, _: int) -> Batch:
        quantiles = (np.arange(batch_size) + np.random.default_rng(seed).random(batch_size)) / batch_size
        chosen = [rows[index] for index in order[np.searchsorted(cumulative, quantiles * cumulative[-1])]]
        return {
            name: np.stack([pool[name][row][grid if name in ("image", *MAP_TARGETS) else ...] for pool, row in chosen])
            for name in (*names, *TARGETS)
        }

    return sample_batch


def _compute_mean_log_depth(log_depth: np.ndarray, valid_mask: np.ndarray) -> float:
    """A view without depth counts as a street."""
    values = log_depth[42::84, ::6][valid_mask[42::84, ::6]]
    return float(values.mean()) if values.size else math.log(15)


def flip_view(key: jax.Array, sample: Batch, size: int) -> tuple[Batch, Batch]:
    """Mirror half of the views. Mirrored feature maps are nearly those of the mirrored image."""
    is_flipped = jax.random.bernoulli(key)
    sample = {name: jnp.where(is_flipped, x[:, ::-1], x) if x.ndim > 1 else x for name, x in sample.items()}
    return decode_inputs(sample), {name: sample[name] for name in TARGETS}
