"""Weighted linear regression in every window of a map: a guided filter that tolerates holes."""

import cv2
import numpy as np

from keras_rgbd.resize import resize_array

_WINDOW = (5, 5)
_WINDOW_SIGMA = 0.7  # in cells
_PRIOR_WEIGHT = 0.02  # where a window holds less weight than this, the fit fades to 0


def fit_local_lines(
    guide: np.ndarray, values: np.ndarray, weights: np.ndarray, ridge: float, cell_size: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slope, in -1..1, and the offset of `values` against `guide` around each cell of a grid.

    Args:
        guide: float32 (h, w).
        values: float32 (h, w), finite.
        weights: float32 (h, w), the number of measurements in each pixel.
        ridge: the variance of `guide` below which the slope is drawn to 0.
        cell_size: the side of a cell in pixels. The results are (h, w) divided by it, rounded up.
    """
    grid_size = -(-guide.shape[0] // cell_size), -(-guide.shape[1] // cell_size)

    def average(array: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(resize_array(array, grid_size), _WINDOW, _WINDOW_SIGMA)

    weight, weighted_guide = average(weights), weights * guide
    normaliser = 1 / (weight + 1e-12)
    mean_guide, mean_value = average(weighted_guide) * normaliser, average(weights * values) * normaliser
    variance = np.abs(average(weighted_guide * guide) * normaliser - mean_guide * mean_guide)
    covariance = average(weighted_guide * values) * normaliser - mean_guide * mean_value
    slope = np.clip(covariance / (variance + ridge), -1, 1)
    confidence = weight / (weight + _PRIOR_WEIGHT / cell_size**2)
    return slope * confidence, (mean_value - slope * mean_guide) * confidence
