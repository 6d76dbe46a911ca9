"""Rectangles of an image: the caller's bounding box, and the window that the network is shown."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size

MIN_BOX_SIDE = 4  # in pixels


class Box(NamedTuple):
    """A rectangle in pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_size(cls, size: Sequence[int]) -> Self:
        return cls(0, 0, size[1], size[0])

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> Self:
        """Return the bounds of bool (H, W) `mask`. Their area is 0 if it is empty."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(left, top, left + width, top + height)

    @property
    def size(self) -> Size:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def area(self) -> int:
        return math.prod(self.size)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def expand(self, fraction: float) -> Box:
        """Add `fraction` of the longer side on every side."""
        margin = round(fraction * max(self.size))
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def unite(self, other: Box) -> Box:
        return Box(*map(min, self[:2], other[:2], strict=True), *map(max, self[2:], other[2:], strict=True))

    def intersect(self, other: Box) -> Box:
        return Box(*map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True))

    def project(self, window: Box, size: Sequence[int]) -> Box:
        """Return this box in the pixels of an array of `size` that shows `window`, rounded outwards."""
        (height, width), (rows, columns) = window.size, size[:2]
        return Box(
            (self.left - window.left) * columns // width,
            (self.top - window.top) * rows // height,
            math.ceil((self.right - window.left) * columns / width),
            math.ceil((self.bottom - window.top) * rows / height),
        )


def resolve_bounding_box(coordinates: Sequence[float], size: Size, image_name: str) -> Box:
    """Validate (x0, y0, x1, y1) for an image of `size`, and clip it: detectors' boxes often overshoot a little."""
    try:
        box = Box(*(round(float(x)) for x in coordinates))
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"bounding_box must be four finite numbers (x0, y0, x1, y1), got {coordinates!r}") from error
    if min(box.size) < MIN_BOX_SIDE:
        raise UserError(
            f"{image_name}: the bounding box must be x0, y0, x1, y1 in pixels, with x1 and y1 at least {MIN_BOX_SIDE} "
            f"above x0 and y0, got {tuple(box)}"
        )
    clipped = box.intersect(Box.from_size(size))
    if 2 * clipped.area < box.area:
        raise UserError(
            f"{image_name}: the bounding box {tuple(box)} lies {'mostly ' if clipped.area else ''}outside the image, "
            f"which is {size[1]} pixels wide and {size[0]} high"
        )
    return clipped


def keep_objects_in_box(probability: np.ndarray, box: Box) -> np.ndarray:
    """Return float32 (h, w) `probability` without the objects that lie mostly outside `box`, in its own pixels."""
    labels: np.ndarray = cv2.connectedComponents((probability > 0.5).view(np.uint8))[1]
    inside_areas = np.bincount(labels[box.slices].ravel(), minlength=labels.max() + 1)
    inside_areas[0] = 0
    is_neighbour = (2 * inside_areas < np.bincount(labels.ravel())) & (inside_areas < inside_areas.max())
    is_neighbour[0] = False
    is_removed = cv2.dilate(is_neighbour[labels].view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    return np.where(is_removed & (is_neighbour[labels] | (labels == 0)), np.float32(0), probability)
