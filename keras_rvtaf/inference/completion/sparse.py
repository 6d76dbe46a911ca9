"""Fitting predicted depth to a few hundred anchors: measurements spread over the image.

The log ratio of measured to predicted depth is interpolated over position, predicted depth and colour, so that a
correction stops at the prediction's edges. One anchor sets the scale, and linear trends let two correct the range.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from keras_rgbd.resize import limit_size, resize_array, resize_coordinates, sample_bilinear
from keras_rvtaf.inference.completion.kriging import compute_distances, interpolate_values
from keras_rvtaf.inference.completion.local_fit import fit_local_lines

MAX_ANCHOR_COUNT = 512

# Chosen on validation data. Positions are in units of the square root of the image's area, and colours in 0..1.
_FEATURE_WEIGHTS = np.array([1.0, 1.2, 0.6, 0.1, 0.5, 0.5], np.float32)  # x, y, log depth, Y, Cr, Cb
_TREND_WEIGHTS = np.array([0.3, 0.7, 0.7], np.float32)  # x, y, log depth
_NOISE = 3e-4
_OUTLIER_NOISE = 0.1  # added at an outlier score of 1
_GRID_CELL_COUNT = 7000  # the correction is evaluated on a grid of about this size
_NEIGHBOUR_COUNT = 7
_OUTLIER_FACTOR = 7.0  # times the median disagreement between neighbours
_OUTLIER_LIMITS = (0.2, 1.1)  # of that threshold, in log depth


@dataclass(frozen=True)
class AnchorFit:
    """The result of `fit_anchors`.

    Attributes:
        log_depth: float32 (h, w), the corrected map in log metres.
        inlier_mask: bool (N,), the anchors that their neighbours or the corrected map support.
        roughness: (N,) for each anchor, the change of log ratio to its nearest one over the root of their distance.
    """

    log_depth: np.ndarray
    inlier_mask: np.ndarray
    roughness: np.ndarray


def select_anchors(indices: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Return at most `MAX_ANCHOR_COUNT` of the flat pixel `indices` of an image of `size`, evenly spread."""
    if len(indices) <= MAX_ANCHOR_COUNT:
        return indices
    candidates = np.random.default_rng(0).choice(indices, min(len(indices), 8 * MAX_ANCHOR_COUNT), replace=False)
    rows, columns = np.divmod(candidates, size[1])
    cell_size = max(1, round(math.sqrt(math.prod(size) / MAX_ANCHOR_COUNT)))
    is_first_in_cell = np.zeros(len(candidates), bool)
    is_first_in_cell[np.unique(rows // cell_size * size[1] + columns // cell_size, return_index=True)[1]] = True
    return candidates[np.argsort(~is_first_in_cell, kind="stable")[:MAX_ANCHOR_COUNT]]


def sample_pixels(array: np.ndarray, indices: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Interpolate a float32 map at the flat pixel `indices` of an image of `size` that shows the same view."""
    rows, columns = np.divmod(indices, size[1])
    x, y = resize_coordinates(columns, size[1], array.shape[1]), resize_coordinates(rows, size[0], array.shape[0])
    return sample_bilinear(array, x, y)


def fit_anchors(log_depth: np.ndarray, pixels: np.ndarray, indices: np.ndarray, log_metres: np.ndarray) -> AnchorFit:
    """Correct float32 (h, w) `log_depth` by (N,) `log_metres` at the flat `indices` of uint8 (H, W, 3) `pixels`."""
    size = pixels.shape[:2]
    log_ratios = log_metres - sample_pixels(log_depth, indices, size)
    if len(indices) == 1:
        return AnchorFit(log_depth + log_ratios, np.ones(1, bool), np.empty(0))

    grid = _describe_grid(log_depth, pixels)
    anchors = sample_pixels(grid, indices, size)
    anchors[:, 2] = log_metres - log_ratios
    centre = anchors.mean(axis=0)
    anchors, queries = anchors - centre, grid.reshape(-1, len(centre)) - centre
    outlier_scores, roughness = _compare_neighbours(anchors[:, :2], log_metres, log_ratios)
    median_ratio = np.median(log_ratios)
    correction = interpolate_values(
        anchors * _FEATURE_WEIGHTS,
        anchors[:, :3] * _TREND_WEIGHTS,
        log_ratios - median_ratio,
        _NOISE + _OUTLIER_NOISE * np.minimum(outlier_scores, 5) ** 6,
        queries * _FEATURE_WEIGHTS,
        queries[:, :3] * _TREND_WEIGHTS,
    ).reshape(grid.shape[:2])

    # Upsampled as a local linear function of the prediction, the correction keeps the prediction's edges.
    grid_depth = np.ascontiguousarray(grid[..., 2])
    slope, _ = fit_local_lines(grid_depth, correction, np.ones_like(correction), ridge=1e-3)
    offset = resize_array(correction + median_ratio - slope * grid_depth, log_depth.shape)
    corrected = log_depth * (1 + resize_array(slope, log_depth.shape)) + offset
    window = np.ones((3, 3), np.uint8)  # at an edge, a measurement may be on either surface
    near, far = (sample_pixels(extreme(corrected, window), indices, size) for extreme in (cv2.erode, cv2.dilate))
    inlier_mask = (outlier_scores < 1) | (np.maximum(near - log_metres, log_metres - far) < _OUTLIER_LIMITS[0])
    return AnchorFit(corrected, inlier_mask, roughness[inlier_mask])


def _describe_grid(log_depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return float32 (rows, columns, 6): the x, y, log depth, Y, Cr and Cb of a coarse grid over the image."""
    height, width = pixels.shape[:2]
    side = math.sqrt(height * width)
    row_count, column_count = limit_size((height, width), max(height, width) * math.sqrt(_GRID_CELL_COUNT) / side)
    small = cv2.resize(pixels, (2 * column_count, 2 * row_count))
    grid = np.empty((row_count, column_count, 6), np.float32)
    grid[..., 0] = resize_coordinates(np.arange(column_count), column_count, width) / side
    grid[..., 1] = resize_coordinates(np.arange(row_count), row_count, height)[:, None] / side
    grid[..., 2] = cv2.resize(log_depth, (column_count, row_count))
    grid[..., 3:] = cv2.cvtColor(resize_array(small, grid.shape), cv2.COLOR_RGB2YCrCb) / np.float32(255)
    return grid


def _compare_neighbours(
    positions: np.ndarray, log_metres: np.ndarray, log_ratios: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each anchor's outlier score, which is 1 at the threshold, and its `AnchorFit.roughness`.

    A neighbour supports an anchor if it has the same ratio to the prediction, or if it is close and has the same
    depth, as on an object that the prediction missed. Two must do so where there are enough, as outliers can pair up.
    """
    neighbour_count = min(_NEIGHBOUR_COUNT, len(positions) - 1)
    neighbours, distances = _find_neighbours(positions, neighbour_count)
    ratio_differences = np.abs(log_ratios[neighbours] - log_ratios[:, None])
    depth_differences = np.abs(log_metres[neighbours] - log_metres[:, None])
    disagreement = np.sort(np.minimum(ratio_differences, depth_differences + 2 * distances))
    disagreement = disagreement[:, int(neighbour_count >= 4)]
    threshold = np.clip(_OUTLIER_FACTOR * np.median(disagreement), *_OUTLIER_LIMITS)
    roughness = ratio_differences[:, 0] / np.sqrt(distances[:, 0] + 1e-3)
    has_majority = np.median(disagreement) < threshold / 2 and len(positions) > 2
    return disagreement / threshold * has_majority, roughness


def _find_neighbours(positions: np.ndarray, neighbour_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and the distances, (N, neighbour_count), of each position's nearest others, in order."""
    all_distances, rows = compute_distances(positions, positions), np.arange(len(positions))
    all_distances[rows, rows] = np.inf
    neighbours, distances = [], []
    for _ in range(neighbour_count):  # several times as fast as `np.argpartition` for so few
        neighbours.append(nearest := all_distances.argmin(axis=1))
        distances.append(all_distances[rows, nearest])
        all_distances[rows, nearest] = np.inf
    return np.column_stack(neighbours), np.column_stack(distances)
