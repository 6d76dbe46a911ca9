"""Reading and writing ground-truth masks and predicted saliency maps."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.files.arrays import ARRAY_SUFFIXES, extract_single_channel, read_array
from keras_rgbd.files.png import write_png

MASK_SUFFIXES = ARRAY_SUFFIXES


def read_mask(path: str | Path) -> np.ndarray:
    """Read a ground-truth mask as bool (H, W).

    The object is where the 8-bit grey value exceeds 128, or where the alpha does, if it varies. In a mask of only two
    values or colours (0 and 1, black and red), it is the brighter one.
    """
    values = _read_as_uint8(Path(path))
    levels = values[..., 3] if values.shape[2] == 4 and np.ptp(values[..., 3]) else extract_single_channel(values)
    is_coloured = levels is None
    if levels is None:
        levels = np.asarray(Image.fromarray(values).convert("L"))
    unique_levels = np.flatnonzero(cv2.calcHist([levels], [0], None, [256], [0, 256])).tolist()
    if len(unique_levels) == 2 and (is_coloured or unique_levels[0] <= 128):
        return levels == unique_levels[1]
    if unique_levels == [1]:
        return levels == 1
    if is_coloured or unique_levels == [0, 1, 255] or 0 < unique_levels[-1] <= 128:
        content = "several colours" if is_coloured else f"the values {', '.join(map(str, unique_levels[:6]))}"
        raise UserError(f"{path}: has {content}, so the object is ambiguous; save it as white (255) on black (0)")
    return levels > 128


def read_map(path: str | Path) -> np.ndarray:
    """Read a predicted saliency map as uint8 (H, W), without normalisation. Floats are probabilities in 0..1."""
    levels = extract_single_channel(_read_as_uint8(Path(path)))
    if levels is None:
        raise UserError(f"{path}: is a colour image, not a saliency map; save the map in grey")
    return np.ascontiguousarray(levels)


def write_mask(path: str | Path, probability: np.ndarray) -> None:
    """Save (H, W) `probability` in 0..1 as an 8-bit PNG in 0..255, without normalisation."""
    write_png(path, convert_to_uint8(probability))


def convert_to_uint8(probability: np.ndarray) -> np.ndarray:
    """Return `probability` in 0..1 as uint8 in 0..255, of the same shape."""
    levels = np.clip(probability, 0, 1, dtype=np.float32)
    levels *= 255
    return np.rint(levels, out=levels).astype(np.uint8)


def _read_as_uint8(path: Path) -> np.ndarray:
    values = read_array(path)[0]
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    minimum, maximum = float(values.min()), float(values.max())
    if values.dtype.kind == "f" and minimum > -1e-3 and maximum < 1 + 1e-3:
        return convert_to_uint8(values)
    if minimum >= 0 and maximum <= 255 and np.array_equal(values, np.rint(values)):
        return values.astype(np.uint8)
    if values.dtype == np.uint16:
        return convert_to_uint8(values / np.float32(65535))
    raise UserError(f"{path}: has values from {minimum:g} to {maximum:g}; save floats in 0..1, or integers in 0..255")
