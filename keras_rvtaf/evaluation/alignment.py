"""Aligning a prediction that has no unit to its ground truth."""

import math

import numpy as np

ALIGNMENTS = ("median", "disparity")


def align_median(depth: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    """Scale (N,) `depth` so that its median is that of (N,) `ground_truth`, and return metres."""
    valid_mask = np.isfinite(depth)
    median = np.median(depth[valid_mask]) if valid_mask.any() else 0
    return depth * (np.median(ground_truth[valid_mask]) / median) if median > 0 else depth


def align_disparity(disparity: np.ndarray, ground_truth: np.ndarray, max_depth: float) -> np.ndarray:
    """Fit the scale and shift of (N,) `disparity` to 1 / `ground_truth` by least squares, and return metres.

    The fit can cross zero, so depth is capped at `max_depth`, or at the farthest ground truth if that is infinite.
    Non-finite disparities are excluded from the fit, and give NaN.
    """
    valid_mask = np.isfinite(disparity)
    depth = np.full(disparity.shape, np.nan)
    if valid_mask.any():
        source, target = disparity[valid_mask].astype(np.float64), 1 / ground_truth[valid_mask].astype(np.float64)
        source -= source.mean()
        scale = (source * target).sum() / (np.square(source).sum() or 1)
        limit = max_depth if math.isfinite(max_depth) else float(ground_truth.max())
        depth[valid_mask] = 1 / np.maximum(scale * source + target.mean(), 1 / limit)
    return depth


def increases_with_depth(prediction: np.ndarray, ground_truth: np.ndarray) -> bool:
    """Return whether (N,) `prediction` is larger on the far half of (N,) `ground_truth` than on the near half."""
    valid_mask = np.isfinite(prediction)
    by_distance = prediction[valid_mask][np.argsort(ground_truth[valid_mask])]
    half = len(by_distance) // 2
    return bool(half and np.median(by_distance[-half:]) > np.median(by_distance[:half]))
