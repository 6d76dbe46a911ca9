"""Fixed augmented views of a pool's samples, stored so that their tokens can be cached."""

from functools import partial
from pathlib import Path

import jax
import numpy as np

from recipes.presets.data.pools import NOT_SKY, SCENES, SKY, UNKNOWN, Pool
from recipes.presets.training.augmentation import augment_depth_sample, decode_log_depth

VIEW_SIZE = (252, 336)
MASK_POOLS = ("duts",)  # their label is an object's mask, not depth


def order_samples(weights: np.ndarray, view_count: int) -> np.ndarray:
    """Return (view_count,) sample indices, of which every prefix follows `weights` (N,) with the fewest repeats."""
    repeat_count = int(view_count * weights.max() / weights.sum()) + 2
    phases = np.random.default_rng(0).random((len(weights), 1))
    arrival_times = (np.arange(repeat_count) + phases) / weights[:, None]
    return np.argsort(arrival_times, axis=None)[:view_count] // repeat_count


def _resize_sample(key: jax.Array, sample: dict[str, jax.Array]) -> tuple[jax.Array, dict[str, jax.Array]]:
    codes = jax.image.resize(sample["label"], VIEW_SIZE, "nearest")
    image = jax.image.resize(sample["rgb"].astype("float32"), (*VIEW_SIZE, 3), "linear")
    return image, {"log": decode_log_depth(codes), "valid": (codes != UNKNOWN) & (codes < NOT_SKY)}


def write_views(root: Path, pool_name: str, view_count: int | None) -> None:
    """Write `view_count` augmented views to ROOT/views/POOL, or with None each sample once, without augmentation.

    image.npy is (N, *VIEW_SIZE, 3) uint8; the other files are the targets of `augment_depth_sample`. For a
    pool of `MASK_POOLS`, the target "sky" holds the object's mask until `write_pseudo_labels` overrides it.
    """
    pool, directory = Pool.open(root / "pools" / pool_name), root / "views" / f"{pool_name}.partial"
    directory.mkdir(parents=True, exist_ok=True)
    make_view = jax.jit(partial(augment_depth_sample, size=VIEW_SIZE) if view_count else _resize_sample)
    indices = order_samples(pool.attributes[:, 2], view_count) if view_count else np.arange(len(pool.rgb))
    files: dict[str, np.ndarray] = {}
    for row, index in enumerate(indices):
        label = pool.label[index]
        sample = {
            "rgb": pool.rgb[index],
            "label": np.where(label > 127, SKY, UNKNOWN).astype("uint16") if pool_name in MASK_POOLS else label,
            "attributes": pool.attributes[index],
            "scene": (np.arange(len(SCENES)) == pool.attributes[index, 3]).astype("float32"),
        }
        image, targets = jax.device_get(make_view(jax.random.key(row), sample))
        for name, value in (targets | {"image": image.round().astype("uint8")}).items():
            if name not in files:
                shape = (len(indices), *value.shape)
                files[name] = np.lib.format.open_memmap(directory / f"{name}.npy", "w+", value.dtype, shape)
            files[name][row] = value
    directory.rename(directory.with_suffix(""))
