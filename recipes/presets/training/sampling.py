"""Drawing batches from a weighted mix of pools."""

import math
from pathlib import Path

import numpy as np

from recipes.presets.data.pools import LOG_MIN_DEPTH, LOG_STEP, NOT_SKY, POOL_SIZE, SCENES, UNKNOWN, Pool
from recipes.presets.training.trainer import Batch, BatchSampler


def allocate_batch(batch_size: int, is_saliency: bool) -> Batch:
    map_names = ["label", "pseudo", "unrelated"] if is_saliency else ["label"]
    shape = (batch_size, POOL_SIZE, POOL_SIZE)
    batch = {
        "rgb": np.empty((*shape, 3), "uint8"),
        "attributes": np.empty((batch_size, 4), "float32"),
        "scene": np.empty((batch_size, len(SCENES)), "float32"),
    }
    return batch | {name: np.empty(shape, "uint16") for name in map_names}


def compute_mean_codes(pool: Pool) -> np.ndarray:
    """Return each sample's mean depth code, (N,). One without depth counts as a street."""
    codes = np.array(pool.label[:, 28::56, ::4])
    valid_mask = (codes != UNKNOWN) & (codes < NOT_SKY)
    default = (math.log(15) - LOG_MIN_DEPTH) / LOG_STEP
    return ((codes * valid_mask).sum((1, 2)) + default) / (valid_mask.sum((1, 2)) + 1)


def create_sampler(
    root: Path, fractions: dict[str, float], batch_sizes: dict[int, int], is_saliency: bool
) -> BatchSampler:
    """Batches are stratified by depth: batch norm subtracts a batch's mean, whose noise would enter the scale."""
    pools = [Pool.open(root / "pools" / name.split("/")[0], *name.split("/")[1:]) for name in fractions]
    weights = [pool.attributes[:, 2].astype("float64") for pool in pools]
    if is_saliency:  # small objects are harder, and are sampled twice as often
        pseudo_depth = Pool.open(root / "pools/duts", "pseudo").label
        strata = pools[0].label[:, ::16, ::16].mean((1, 2))
        weights = [1.0 + (strata < 0.15 * 255)]
    else:
        strata = np.concatenate([compute_mean_codes(pool) for pool in pools])
    order = np.argsort(strata)
    cumulative = np.cumsum(
        np.concatenate([f * x / x.sum() for f, x in zip(fractions.values(), weights, strict=True)])[order]
    )
    samples = [(pool, index) for pool in pools for index in range(len(pool.attributes))]

    def sample_batch(seed: int, size: int) -> Batch:
        batch_size = batch_sizes[size]
        rng, batch = np.random.default_rng(seed), allocate_batch(batch_size, is_saliency)
        quantiles = (rng.permutation(batch_size) + rng.random(batch_size)) / batch_size
        for row, choice in enumerate(order[np.searchsorted(cumulative, quantiles * cumulative[-1])]):
            pool, index = samples[choice]
            for name in ("rgb", "label", "attributes", "scene"):
                batch[name][row] = getattr(pool, name)[index]
            if is_saliency:
                batch["pseudo"][row] = pseudo_depth[index]
        if is_saliency:
            batch["unrelated"][:] = batch["pseudo"][::-1]
        return batch

    return sample_batch
