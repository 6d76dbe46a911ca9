"""Normalised inverse depth, which ControlNet and 3-D photo tools read."""

import numpy as np

from keras_rvtaf.inference.creative.surfaces import DepthView

_MIN_RANGE = 0.05  # of the nearest inverse depth; normalising less would amplify the noise of a flat wall


def compute_disparity_range(view: DepthView, has_sky: bool) -> tuple[float, float]:
    """Return the inverse depths that become 0 and 1. With a sky, 0 is infinity, so distant surfaces stay above it."""
    nearest = 1 / float(view.depth.min())
    farthest = 0.0 if has_sky else 1 / float(view.depth.max(where=view.surface_mask, initial=1 / nearest))
    return min(farthest, (1 - _MIN_RANGE) * nearest), nearest


def compute_disparity(view: DepthView, farthest: float, nearest: float) -> np.ndarray:
    """Return float32 (H, W) inverse depth, with `farthest` at 0 and `nearest` at 1. It is 0 outside the surfaces."""
    disparity = np.float32(1 / (nearest - farthest)) / view.depth
    disparity -= np.float32(farthest / (nearest - farthest))
    disparity *= view.surface_mask
    return np.clip(disparity, 0, 1, out=disparity)
