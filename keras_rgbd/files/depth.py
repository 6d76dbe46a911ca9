"""Reading and writing depth maps. In memory, depth is float32 of shape (H, W), and 0 is a hole."""

import math
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.files.arrays import (
    ARRAY_SUFFIXES,
    convert_image_to_array,
    extract_single_channel,
    read_array,
    reshape_to_channels,
)
from keras_rgbd.files.png import write_png

DEPTH_SUFFIXES = ARRAY_SUFFIXES

# The text fields of a written PNG. The scale is stored units per metre, or the word "relative".
_SCALE_FIELD, _FORMAT_FIELD = "depth_scale", "depth_format"
_FORMAT_VERSION = "1"
_RELATIVE = "relative"

_UINT16_MAX, _FLOAT16_MAX = 65535, 65504
_BACKGROUND_THRESHOLD = 1e9  # Blender writes 1e10 where a ray hits nothing, other renderers the largest float
_MAX_MEDIAN_METRES, _NEAR_METRES = 80, 20


def read_depth(path: str | Path, scale: float | None = None, *, prediction: bool = False) -> np.ndarray:
    """Read a depth file as float32 (H, W) metres, with 0 for the invalid values of `zero_invalid_depth`.

    Args:
        scale: Stored units per metre. Integers require it; floats default to metres. The scale embedded in a PNG
            from `write_depth_png` takes precedence.
        prediction: Whether the file is a model's output, which has no holes. Floats are then metres whatever
            `scale` is, and the largest integer is a valid depth.
    """
    path = Path(path)
    values, fields = read_array(path)
    stored = _require_single_channel(values, path)
    if prediction and stored.dtype.kind == "f" and scale != 1:
        scale = None
    if _SCALE_FIELD in fields:
        scale = _read_embedded_scale(fields, path)
    elif scale is not None or stored.dtype.kind != "f":
        _validate_scale(scale, stored, path)
    metres = stored.astype(np.float32) if prediction else zero_invalid_depth(stored)
    if scale is not None:
        return np.divide(metres, np.float32(scale), out=metres)
    if _is_too_far_for_metres(metres):
        median = np.median(metres[metres > 0])
        unit, unit_scale = ("centimetres", 100) if median < 500 else ("millimetres", 1000)
        fix = "save predictions in metres" if prediction else f"pass {format_option('depth_scale', unit_scale)}"
        raise UserError(
            f"{path}: its median is {median:.4g}, which suggests {unit}, not metres; {fix} "
            f"(if it is in metres, pass {format_option('depth_scale', 1)})"
        )
    return metres


def read_raw_depth(source: str | Path | np.ndarray | Image.Image) -> np.ndarray:
    """Read depth or disparity in any unit, as float32 (H, W) that is positive except at its holes (0)."""
    if isinstance(source, str | Path):
        stored = _require_single_channel(read_array(Path(source))[0], source)
    else:
        array = convert_image_to_array(source) if isinstance(source, Image.Image) else np.asarray(source)
        stored = _require_single_channel(reshape_to_channels(array, "the depth map"), "the depth map")
    values = zero_invalid_depth(stored)
    if values.max() >= _UINT16_MAX // 2:  # normalised to all 16 bits, so the largest value is valid
        values[stored == np.float32(_UINT16_MAX)] = _UINT16_MAX
    if stored.dtype.kind in "ub":
        return values
    valid_mask = np.abs(stored) < np.float32(_BACKGROUND_THRESHOLD)
    negative = stored[valid_mask & (stored < 0)]
    if negative.size and negative.min() < negative.max():  # a signed scale, not one sentinel for holes
        shifted = stored.astype(np.float32) - np.float32(negative.min()) * np.float32(1.001)
        return np.where(valid_mask, shifted, np.float32(0))
    return values


def zero_invalid_depth(stored: np.ndarray) -> np.ndarray:
    """Return a float32 copy of `stored` with 0 for NaN, negative and saturated values and a render's background."""
    with np.errstate(over="ignore"):
        values = stored.astype(np.float32, order="C")
    if values.size and not (values.min() >= 0 and values.max() < _FLOAT16_MAX):
        valid_mask = (values >= 0) & (values < _BACKGROUND_THRESHOLD) & (values != _UINT16_MAX)
        if stored.dtype.kind == "f":
            valid_mask &= values != _FLOAT16_MAX
        values[~valid_mask] = 0
    return values


def zero_depth_outside_range(metres: np.ndarray, near: float | None, far: float | None) -> np.ndarray:
    """Set float32 (H, W) `metres` to 0, in place, below `near` and above `far`."""
    if near:
        cv2.threshold(metres, float(np.nextafter(np.float32(near), np.float32(0))), 0, cv2.THRESH_TOZERO, metres)
    if far:
        cv2.threshold(metres, far, 0, cv2.THRESH_TOZERO_INV, metres)
    return metres


def write_depth_png(path: str | Path, metres: np.ndarray, max_depth: float | None = None) -> None:
    """Save (H, W) `metres` as a 16-bit PNG with its scale embedded. Holes are stored as 0.

    The unit is the millimetre, or 1/256 m if `max_depth` or a value exceeds 65 m. It doubles from there until the
    largest value fits.
    """
    values = np.asarray(metres)
    if values.dtype != np.float32 or not (values.min() >= 0 and (largest := float(values.max())) < _FLOAT16_MAX):
        values = zero_invalid_depth(values)
        largest = float(values.max())
    largest = max(largest, max_depth or 0)
    scale = 1000.0 if largest <= 65 else 256.0
    while largest * scale > _UINT16_MAX - 1:
        scale /= 2
    stored = cv2.addWeighted(values, scale, values, 0, 0, dtype=cv2.CV_16U)  # scales and rounds in one pass
    np.maximum(stored, values > 0, out=stored)
    write_png(path, stored, {_FORMAT_FIELD: _FORMAT_VERSION, _SCALE_FIELD: f"{scale:.17g}"})


def write_relative_png(path: str | Path, values: np.ndarray) -> None:
    """Save unitless (H, W) depth in 0..1 as a 16-bit PNG of 1..65534, tagged so that it is never read as metres."""
    if values.dtype != np.float32 or not (values.min() >= 0 and values.max() <= 1):
        values = np.nan_to_num(np.clip(values, 0, 1, dtype=np.float32), copy=False, nan=-1)  # NaN becomes a hole
    stored = cv2.addWeighted(values, _UINT16_MAX - 2, values, 0, 1, dtype=cv2.CV_16U)  # rounds, and saturates at 0
    write_png(path, stored, {_FORMAT_FIELD: _FORMAT_VERSION, _SCALE_FIELD: _RELATIVE})


def _validate_scale(scale: float | None, stored: np.ndarray, path: Path) -> None:
    if scale is None:
        raise UserError(
            f"{path}: holds integers in an unknown unit; pass {format_option('depth_scale')} in units per metre: "
            "1000 for millimetres, 256 for KITTI, 5000 for TUM"
        )
    if not 0 < scale < math.inf:
        raise UserError(f"{path}: the depth scale must be positive, got {scale}; pass units per metre, such as 1000")
    if scale < 1 and (stored.dtype.kind != "f" or _is_too_far_for_metres(zero_invalid_depth(stored))):
        raise UserError(
            f"{path}: the depth scale is stored units per metre, and {scale:g} looks like metres per unit; "
            f"pass {1 / scale:g}"
        )
    if stored.dtype.itemsize == 1 and scale > 255:
        raise UserError(
            f"{path}: has only 8 bits, so at {scale:g} units per metre every depth is under 1 m; "
            f"use the 16-bit original, or pass this file's own {format_option('depth_scale')}"
        )


def _is_too_far_for_metres(values: np.ndarray) -> bool:
    """Return whether most valid `values` exceed any model's range, and few are near, as they would be below a sky."""
    valid_count = np.count_nonzero(values > 0)
    return bool(
        np.count_nonzero(values > _MAX_MEDIAN_METRES) > 0.5 * valid_count
        and np.count_nonzero(values > _NEAR_METRES) > 0.9 * valid_count
    )


def _read_embedded_scale(fields: dict[str, str], path: Path) -> float:
    if fields[_SCALE_FIELD] == _RELATIVE:
        raise UserError(f"{path}: holds relative depth, which has no unit; use a depth map in metres")
    with suppress(ValueError):
        if fields.get(_FORMAT_FIELD) == _FORMAT_VERSION and 0 < (scale := float(fields[_SCALE_FIELD])) < math.inf:
            return scale
    raise UserError(f"{path}: its {_SCALE_FIELD} field is in an unknown format. Upgrade keras-rgbd to read it.")


def _require_single_channel(values: np.ndarray, name: object) -> np.ndarray:
    channel = extract_single_channel(values)
    if channel is None:
        raise UserError(f"{name}: is a colour image, not a depth map; use the grey or 16-bit original")
    return channel
