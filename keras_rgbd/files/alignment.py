"""Depth maps and masks that may be stored at another resolution than their image."""

from pathlib import Path

import numpy as np

from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size


def check_aligned(values: np.ndarray, size: Size, path: Path) -> None:
    """Raise `UserError` if the aspect ratio of (H, W) `values`, read from `path`, differs from that of `size`."""
    (height, width), (image_height, image_width) = values.shape, size
    if abs(width - height * image_width / image_height) > max(0.02 * width, 1):
        raise UserError(
            f"{path}: it is {height} x {width}, but its image is {image_height} x {image_width} when upright. "
            "Crop or rotate them to show the same view."
        )


def resize_to_image(values: np.ndarray, size: Size, path: Path) -> np.ndarray:
    """Resize (H, W) `values`, read from `path`, to the image's `size` by nearest neighbour, which mixes no values."""
    if values.shape == size:
        return values
    check_aligned(values, size, path)
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(values.shape, size, strict=True))
    return values[np.ix_(rows, columns)]
