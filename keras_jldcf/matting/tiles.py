"""Square tiles that cover a sparse mask, so that the cost of a step follows the length of an outline."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np


class Tile(NamedTuple):
    """A square of an image, which may extend past its borders."""

    top: int
    left: int
    size: int

    def extract(self, image: np.ndarray) -> np.ndarray:
        """Copy the tile out of an (H, W) or (H, W, C) `image`, which is reflected at its borders."""
        inner = self.get_image_view(image)
        top, left = max(-self.top, 0), max(-self.left, 0)
        bottom, right = self.size - top - inner.shape[0], self.size - left - inner.shape[1]
        return cv2.copyMakeBorder(inner, top, bottom, left, right, cv2.BORDER_REFLECT | cv2.BORDER_ISOLATED)

    def get_image_view(self, image: np.ndarray) -> np.ndarray:
        """Return the part of `image` that the tile covers."""
        return image[max(self.top, 0) : self.top + self.size, max(self.left, 0) : self.left + self.size]

    def remove_padding(self, values: np.ndarray, image: np.ndarray) -> np.ndarray:
        """Return the part of (size, size) `values` that matches `get_image_view(image)`."""
        return values[max(-self.top, 0) : image.shape[0] - self.top, max(-self.left, 0) : image.shape[1] - self.left]


def cover_mask(mask: np.ndarray, size: int, margin: int) -> Iterator[Tile]:
    """Yield tiles such that every non-zero pixel of (H, W) `mask` is at least `margin` pixels inside one of them."""
    stride = size - 2 * margin
    for top in _cover_indices(mask.max(axis=1), stride):
        for left in _cover_indices(mask[max(top, 0) : top + stride].max(axis=0), stride):
            yield Tile(top - margin, left - margin, size)


def _cover_indices(values: np.ndarray, length: int) -> Iterator[int]:
    """Yield the starts of the fewest disjoint ranges of `length` that hold every non-zero element of `values`."""
    indices = np.flatnonzero(values)
    while indices.size:
        yield int(indices[0])
        indices = indices[indices >= indices[0] + length]
