"""Choosing the depth at which a bokeh is sharp."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from keras_rgbd.errors import UserError, format_option
from keras_rvtaf.inference.creative.surfaces import DepthView

_GRID_PIXEL_COUNT = 120 * 160
_MIN_OBJECT_AREA = 0.03  # as a fraction of the image
_MARGIN = 0.1  # the fraction of each side in which no subject is sought
_OBJECT_DEPTH_RATIO = 1.3  # from the front of one object to its back
_MIN_PROTRUSION = 1.1  # the ratio of the depth on both sides of an object to its own
_MAX_FRONTAL_SLOPE = math.tan(math.radians(35))
_FOCUS_RADIUS = 0.004  # of the window around a focus point, as a fraction of the image's side


def find_focus_point(view: DepthView) -> tuple[int, int]:
    """Return an (x, y) pixel at the typical depth of the nearest large object, or the centre if there is none.

    An object faces the camera, or stands in front of something on both sides. The floor and side walls do neither.
    """
    grid = view.reduce(_GRID_PIXEL_COUNT)
    (height, width), inverse_depth, depth = view.depth.shape, grid.inverse_depth, grid.depth
    left, right = np.minimum.accumulate(inverse_depth, 1), np.minimum.accumulate(inverse_depth[:, ::-1], 1)[:, ::-1]
    slope = np.hypot(*(cv2.Sobel(np.log(depth), -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))))
    is_frontal = slope * grid.camera.focal < _MAX_FRONTAL_SLOPE
    candidate_mask = (inverse_depth > 0) & (is_frontal | (inverse_depth > _MIN_PROTRUSION * np.maximum(left, right)))
    row_margin, column_margin = (round(_MARGIN * side) for side in depth.shape)
    candidate_mask &= np.pad(
        np.ones(np.subtract(depth.shape, (2 * row_margin, 2 * column_margin)), bool), [[row_margin], [column_margin]]
    )

    for front in np.quantile(depth[candidate_mask], np.linspace(0, 1, 41)) if candidate_mask.any() else ():
        slab_mask = candidate_mask & (depth >= front) & (depth <= _OBJECT_DEPTH_RATIO * front)
        label_count, labels, stats, _ = cv2.connectedComponentsWithStats(slab_mask.view(np.uint8))
        areas = stats[1:, cv2.CC_STAT_AREA]
        if label_count > 1 and areas.max() >= _MIN_OBJECT_AREA * depth.size:
            object_mask = labels == 1 + areas.argmax()
            clearance = cv2.distanceTransform(np.pad(object_mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
            deviation = np.abs(np.log(depth / np.median(depth[object_mask])))
            row, column = np.unravel_index(np.argmax(clearance / (deviation + 0.02)), depth.shape)
            return int((column + 0.5) * width / depth.shape[1]), int((row + 0.5) * height / depth.shape[0])
    return width // 2, height // 2


def measure_focus_depth(view: DepthView, focus_point: Sequence[float] | None = None) -> float:
    """Return the depth around the pixel `focus_point`, (x, y), or by default around `find_focus_point`'s."""
    height, width = view.depth.shape
    try:
        x, y = map(float, find_focus_point(view) if focus_point is None else focus_point)
    except TypeError, ValueError:
        raise UserError(f"{format_option('focus_point')} must be two numbers, x and y, got {focus_point!r}") from None
    if not (0 <= x < width and 0 <= y < height):
        raise UserError(
            f"{format_option('focus_point')} {x:g},{y:g} is outside the image of {width} x {height}; pass X, then Y"
        )
    radius = round(_FOCUS_RADIUS * math.sqrt(height * width))
    window = view.depth[max(int(y) - radius, 0) : int(y) + radius + 1, max(int(x) - radius, 0) : int(x) + radius + 1]
    return float(np.quantile(window, 0.5, method="lower"))
