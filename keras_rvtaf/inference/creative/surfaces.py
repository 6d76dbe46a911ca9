"""A reduced copy of a depth map in which every discontinuity is one step, and the way back to full resolution."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from keras_rgbd.geometry import Size
from keras_rgbd.resize import limit_size, resize_array, resize_coordinates
from keras_rvtaf.camera import Camera
from keras_rvtaf.inference.point_cloud import detect_flying_pixels

type Offset = tuple[int, int]
"""Rows down and columns right, each 0 or 1, from a pixel to its neighbour."""

RIGHT, DOWN, DIAGONAL = (0, 1), (1, 0), (1, 1)

_MIN_STEP = 0.04  # the smallest discontinuity, as a fraction of the depth
_MIN_STEP_TO_SLOPE = 3  # a discontinuity is this many times the difference between the next two pixels
_MAX_RAMP_RADIUS = 0.015  # as a fraction of the image's side
_MIN_RAMP_RATIO = 1.2  # between the depths at a ramp's two ends; a lower ramp is the curve of one object
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class DepthView:
    """What the creative formats need of a result.

    Attributes:
        depth: positive float32 (H, W), in any unit.
        surface_mask: bool (H, W), False for the sky and any bars. `depth` is at its maximum there.
        camera: the camera at that size.
        window: the region inside any bars.
    """

    depth: np.ndarray
    surface_mask: np.ndarray
    camera: Camera
    window: tuple[slice, slice] = np.s_[0:, 0:]

    def crop_to_window(self) -> DepthView:
        depth, surface_mask = (np.ascontiguousarray(array[self.window]) for array in (self.depth, self.surface_mask))
        return DepthView(depth, surface_mask, self.camera.cropped(self.window[0].start, self.window[1].start))

    def reduce(self, max_pixel_count: int) -> SurfaceGrid:
        """Sample the view on a grid of at most `max_pixel_count` pixels."""
        size = self.depth.shape
        return self.sample(limit_size(size, max(size) * math.sqrt(max_pixel_count / self.depth.size)))

    def sample(self, size: Size) -> SurfaceGrid:
        """Sample the view on a grid of `size`, interpolating only where that creates no point between two surfaces."""
        nearest, mask = (
            cv2.resize(array, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            for array in (self.depth, self.surface_mask.view(np.uint8))
        )
        interpolated, surface_mask = cv2.resize(self.depth, size[::-1]), mask.view(bool)
        depth = np.where(np.abs(interpolated - nearest) < _MIN_STEP / 4 * nearest, interpolated, nearest)
        camera = self.camera.resized(self.depth.shape, size)
        inverse_depth = np.where(surface_mask, 1 / depth, np.float32(0))
        flying_mask = _select_ramps(depth, detect_flying_pixels(depth, surface_mask, camera)) & surface_mask
        return SurfaceGrid(_snap_ramps(inverse_depth, flying_mask), camera, self)


@dataclass(frozen=True, eq=False)
class SurfaceGrid:
    """A view on a grid, with each flying pixel moved to one of the two surfaces beside it.

    Attributes:
        inverse_depth: float32 (h, w), and 0 outside the surfaces. It is linear across any plane.
        camera: the camera at that size.
    """

    inverse_depth: np.ndarray
    camera: Camera
    view: DepthView

    @cached_property
    def depth(self) -> np.ndarray:
        """float32 (h, w). Outside the surfaces, it is twice their maximum."""
        surface_mask = self.inverse_depth > 0
        minimum = self.inverse_depth[surface_mask].min() if surface_mask.any() else 1
        return 1 / np.where(surface_mask, self.inverse_depth, np.float32(minimum / 2))

    @cached_property
    def outline_mask(self) -> np.ndarray:
        """bool (h, w): the pixels on either side of a discontinuity."""
        outline_mask = np.zeros(self.inverse_depth.shape, bool)
        for offset in (RIGHT, DOWN):
            steps = detect_steps(self.inverse_depth, offset)
            for side in split_pairs(outline_mask, offset):
                side |= steps
        return outline_mask

    def upsample(self, values: np.ndarray) -> np.ndarray:
        """Resize (h, w) or (h, w, C) `values` to a new array of the view's size, without mixing two surfaces.

        Beside a discontinuity, a pixel copies the one of its four grid neighbours that is closest to it in depth.
        """
        size, (height, width) = self.view.depth.shape, values.shape[:2]
        if size == (height, width):
            return values.copy()
        result = resize_array(values, size)
        band_mask = resize_array(self.outline_mask.view(np.uint8) * np.uint8(255), size) > 64
        indices = np.flatnonzero(band_mask)
        rows, columns = np.divmod(indices, size[1])
        top = resize_coordinates(rows, size[0], height).astype(np.int32)
        left = resize_coordinates(columns, size[1], width).astype(np.int32)
        bottom, right = np.minimum(top + 1, height - 1), np.minimum(left + 1, width - 1)
        neighbours = np.stack([row * width + column for row in (top, bottom) for column in (left, right)], axis=1)
        target = self.view.surface_mask.take(indices) / self.view.depth.take(indices)
        closest = np.abs(self.inverse_depth.take(neighbours) - target[:, None]).argmin(axis=1)
        sources = neighbours[np.arange(len(indices)), closest]
        result.reshape(-1, *values.shape[2:])[indices] = values.reshape(-1, *values.shape[2:]).take(sources, axis=0)
        return result


def split_pairs(array: np.ndarray, offset: Offset) -> tuple[np.ndarray, np.ndarray]:
    """Return two views of (h, w, ...) `array`: every pixel that has a neighbour at `offset`, and that neighbour."""
    rows, columns = offset
    return array[: array.shape[0] - rows, : array.shape[1] - columns], array[rows:, columns:]


def detect_steps(inverse_depth: np.ndarray, offset: Offset) -> np.ndarray:
    """Return whether a discontinuity lies within each pair of `split_pairs(inverse_depth, offset)`.

    A distant floor also has large differences, but they are equal from one pair to the next.
    """
    first, second = split_pairs(inverse_depth, offset)
    if not first.size:
        return np.zeros(first.shape, bool)
    (rows, columns), difference = offset, np.abs(second - first)
    padded = np.pad(difference, ((rows, rows), (columns, columns)), "edge")
    slope = np.minimum(*split_pairs(padded, (2 * rows, 2 * columns)))
    is_step = (difference > _MIN_STEP * np.minimum(first, second)) & (difference > _MIN_STEP_TO_SLOPE * slope)
    return is_step | ((first > 0) != (second > 0))


def _compute_ramp_radius(size: tuple[int, ...]) -> int:
    return max(2, round(_MAX_RAMP_RADIUS * math.sqrt(math.prod(size))))


def _select_ramps(depth: np.ndarray, flying_mask: np.ndarray) -> np.ndarray:
    """Return `flying_mask` without its low ramps, and without the gaps that would divide one ramp into several."""
    radius = _compute_ramp_radius(depth.shape)
    window = np.ones((2 * radius + 1,) * 2, np.uint8)
    is_high = cv2.dilate(depth, window) > _MIN_RAMP_RATIO * cv2.erode(depth, window)
    return cv2.morphologyEx((flying_mask & is_high).view(np.uint8), cv2.MORPH_CLOSE, np.ones((radius | 1,) * 2)).view(
        bool
    )


def _snap_ramps(inverse_depth: np.ndarray, flying_mask: np.ndarray) -> np.ndarray:
    """Grow the near and the far surface through `flying_mask`, and give each pixel the closer of the two values."""
    near, far = inverse_depth.copy(), np.where(inverse_depth > 0, inverse_depth, np.float32(np.inf))
    mask = flying_mask.view(np.uint8)
    for _ in range(2 * _compute_ramp_radius(inverse_depth.shape)):
        cv2.copyTo(cv2.dilate(near, _SQUARE), mask, near)
        cv2.copyTo(cv2.erode(far, _SQUARE), mask, far)
    snapped = np.where(near - inverse_depth <= inverse_depth - far, near, np.minimum(far, inverse_depth))
    return np.where(flying_mask, np.maximum(cv2.medianBlur(snapped, 5), np.minimum(far, inverse_depth)), snapped)
