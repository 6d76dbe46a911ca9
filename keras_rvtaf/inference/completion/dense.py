"""Fitting depth to any number of measurements from coarse to fine, at a cost that does not depend on that number."""

import itertools
import math

import cv2
import numpy as np

from keras_rgbd.resize import resize_array
from keras_rvtaf.inference.completion.local_fit import fit_local_lines

_RIDGE = 1e-4
_SUSPECT_RATIO = 1.15  # a measurement that differs this much from the fit is checked against its neighbours
_SUPPORT_RATIO = 1.09
_MIN_SUPPORT = 5  # of the 25 cells around it, its own included


def refine_depth(log_depth: np.ndarray, measured: np.ndarray, max_cell_size: float, min_cell_size: int) -> np.ndarray:
    """Return float32 (h, w) `log_depth`, corrected towards a measured map of at least that size.

    The correction is fitted in cells whose side, in pixels of `log_depth`, halves at each step.
    """
    weights = resize_array((measured > 0).astype(np.float32), log_depth.shape)
    targets = np.log((resize_array(measured, log_depth.shape) + 1e-20) / (weights + 1e-20))
    weights *= measured.size / log_depth.size
    cell_size = 2 ** round(math.log2(max(max_cell_size, 1)))
    while cell_size >= min_cell_size:
        slope, offset = fit_local_lines(log_depth, targets - log_depth, weights, _RIDGE, cell_size)
        log_depth = log_depth * resize_array(1 + slope, log_depth.shape) + resize_array(offset, log_depth.shape)
        cell_size //= 2
    return log_depth


def smooth_gaps(depth: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Return float32 (H, W) `depth` drawn towards the nearby values of a measured map. `depth` is overwritten."""
    valid_mask = (measured > 0).view(np.uint8)
    for _ in range(2):
        depth = cv2.medianBlur(cv2.copyTo(measured, valid_mask, depth), 5)
    return depth


def detect_outliers(measured: np.ndarray, indices: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return those of a measured map's flat `indices` that neither (H, W) `depth` nor nearby measurements support."""
    ratios = measured.take(indices) / depth.take(indices)
    suspects = indices[(ratios > _SUSPECT_RATIO) | (ratios < 1 / _SUSPECT_RATIO)]
    width, cell_size = measured.shape[1], math.ceil(math.sqrt(measured.size / len(indices)) - 0.5)
    cells = np.zeros([-(-side // cell_size) + 4 for side in measured.shape], np.float32)  # one measurement in each

    def get_corners(indices: np.ndarray) -> np.ndarray:
        rows = indices // width
        return rows // cell_size * cells.shape[1] + (indices - rows * width) // cell_size

    if cell_size == 1:
        cells[2:-2, 2:-2] = measured
    else:
        cells.put(get_corners(indices) + (2 * cells.shape[1] + 2), measured.take(indices))
    corners, values = get_corners(suspects), measured.take(suspects)
    low, high, support = values / _SUPPORT_RATIO, values * _SUPPORT_RATIO, np.zeros(len(suspects), np.uint8)
    for row, column in itertools.product(range(5), repeat=2):
        neighbours = cells.take(corners + (row * cells.shape[1] + column))
        support += (neighbours > low) & (neighbours < high)
    return suspects[support < _MIN_SUPPORT]
