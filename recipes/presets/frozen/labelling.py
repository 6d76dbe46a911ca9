"""Model-made depth for the views that have none."""

import math
from pathlib import Path

import jax
import jax.numpy as jnp
import keras
import numpy as np

from recipes.presets.frozen.sampling import open_views, predict_views
from recipes.presets.frozen.views import MASK_POOLS, VIEW_SIZE
from recipes.presets.training.labelling import resize_batch, snap_to_outline
from recipes.presets.training.losses import SKY_THRESHOLD

RAMP_RADIUS = 7  # pixels: half a patch, over which the coarse estimate blurs a discontinuity


@jax.jit
def _create_targets(coarse_depth: jax.Array, mask: jax.Array) -> dict[str, jax.Array]:
    log_depth = snap_to_outline(resize_batch(jnp.log(coarse_depth), VIEW_SIZE)[..., 0], mask, RAMP_RADIUS)
    is_sky = log_depth > math.log(SKY_THRESHOLD)
    return {"log": log_depth, "valid": ~is_sky, "sky": is_sky}


def write_pseudo_labels(root: Path, pool_name: str, preset: str, bottleneck: keras.Model) -> None:
    """Write the targets "POOL/pseudo": the bottleneck's depth, made sharp at the object's outline if there is one."""
    views, has_masks = open_views(root, pool_name, preset), pool_name in MASK_POOLS
    coarse_depth, directory = predict_views(bottleneck, views)["depth"], root / "views" / pool_name / "pseudo"
    directory.mkdir(exist_ok=True)
    files = {
        name: np.lib.format.open_memmap(directory / f"{name}.npy", "w+", views[name].dtype, views[name].shape)
        for name in ("log", "valid", "sky")
    }
    for row, depth in enumerate(coarse_depth):
        for name, (target,) in jax.device_get(
            _create_targets(depth[None], views["sky"][row, None] & has_masks)
        ).items():
            files[name][row] = target
    np.save(directory / "sharp.npy", np.full(len(coarse_depth), has_masks, "float32"))
