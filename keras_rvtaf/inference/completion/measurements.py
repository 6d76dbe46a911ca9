"""Converting the points and sensor maps that users pass to measured maps, and checking their units."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.files.alignment import check_aligned, resize_to_image
from keras_rgbd.files.depth import read_depth
from keras_rgbd.geometry import Size

type KnownPoints = np.ndarray | Sequence[Sequence[float]]
"""(N, 3) rows of x, y and metres."""
type SensorDepth = str | os.PathLike | np.ndarray
"""A depth file, or an (h, w) array."""

_MAX_SCALE_ERROR = 25  # a metric prediction is never this far off, but a value in centimetres is
_MAX_DISAGREEMENT = 25  # likewise between two measurements' ratios to the prediction
_UNIT_HINTS = {1000: "millimetres", 100: "centimetres"}


def rasterise_points(known: KnownPoints, size: Size) -> np.ndarray:
    """Return the measured map of `known` for an image of `size`. Of several points in one pixel, the nearest counts.

    An array comes from a sensor, so its rows without a depth or outside the image are skipped. In a list, they are
    mistakes, and raise `UserError`.
    """
    try:
        points = np.asarray(known if hasattr(known, "__array__") else list(known), np.float64)
    except TypeError, ValueError:
        raise UserError(f"{format_option('known')} must hold rows of three numbers: x, y and metres") from None
    if points.size and (points.ndim > 2 or points.shape[-1:] != (3,)):
        raise UserError(f"{format_option('known')} must have shape (N, 3), as x, y and metres, got {points.shape}")
    x, y, metres = points.reshape(-1, 3).T
    has_depth = (metres > 1e-6) & (metres < 1e9)
    is_inside = (x >= 0) & (x < size[1]) & (y >= 0) & (y < size[0])
    if not hasattr(known, "__array__"):
        if not has_depth.all():
            raise UserError(f"a known depth must be a positive number of metres, got {metres[~has_depth][0]:g}")
        if not is_inside.all():
            raise create_outside_error(x[~is_inside][0], y[~is_inside][0], size)
    is_valid = has_depth & is_inside
    indices = y[is_valid].astype(np.intp) * size[1] + x[is_valid].astype(np.intp)
    measured = np.zeros(size, np.float32)
    measured.put(indices, np.inf)
    np.minimum.at(measured.ravel(), indices, metres[is_valid].astype(np.float32))
    return measured


def create_outside_error(x: float, y: float, size: Sequence[int]) -> UserError:
    return UserError(f"pixel {x:g},{y:g} is outside the image of {size[1]} x {size[0]}; pass X, then Y")


def rasterise_sensor_depth(sensor_depth: SensorDepth, size: Size, depth_scale: float | None = None) -> np.ndarray:
    """Return the measured map of a depth file or array that shows the same view as an image of `size`.

    `depth_scale` is the stored units per metre. Each pixel of a smaller map is one measurement, at its centre.
    """
    if isinstance(sensor_depth, str | os.PathLike):
        name, metres = Path(sensor_depth), read_depth(Path(sensor_depth), depth_scale)
    else:
        name, metres = Path("sensor_depth"), _convert_to_metres(np.asarray(sensor_depth), depth_scale)
    if metres.shape[0] >= size[0] or metres.shape[1] >= size[1]:
        return resize_to_image(metres, size, name)
    check_aligned(metres, size, name)
    rows, columns = ((2 * np.arange(old) + 1) * new // (2 * old) for old, new in zip(metres.shape, size, strict=True))
    measured = np.zeros(size, np.float32)
    measured[np.ix_(rows, columns)] = metres
    return measured


def _convert_to_metres(array: np.ndarray, depth_scale: float | None) -> np.ndarray:
    if array.ndim < 2 or array.shape[2:] not in ((), (1,)) or not array.size or array.dtype.kind not in "uif":
        raise UserError(f"sensor_depth must be an (h, w) array of numbers, got {array.dtype} of shape {array.shape}")
    if depth_scale is None and array.dtype.kind != "f":
        raise UserError(f"sensor_depth holds {array.dtype} values; pass metres, or depth_scale=1000 for millimetres")
    if depth_scale is not None and not 1 <= depth_scale < math.inf:
        raise UserError(f"depth_scale must be the stored units per metre, such as 1000, got {depth_scale:g}")
    stored = array.reshape(array.shape[:2])
    is_valid = (stored > 0) & (stored < (np.iinfo(stored.dtype).max if stored.dtype.kind == "u" else np.inf))
    return np.where(is_valid, stored, 0).astype(np.float32, order="C", copy=False) / np.float32(depth_scale or 1)


def validate_measurements(metres: np.ndarray, predicted: np.ndarray, is_metric: bool) -> None:
    """Raise `UserError` if (N,) measured `metres` contradict each other, or `predicted` depth that `is_metric`."""
    log_ratios = np.log(metres / predicted)
    median = float(np.median(log_ratios))
    if np.median(np.abs(log_ratios - median)) > math.log(_MAX_DISAGREEMENT * (1 if is_metric else 2)) / 2:
        low, high = log_ratios.argmin(), log_ratios.argmax()
        raise UserError(
            f"the measured depths {metres[low]:g} and {metres[high]:g} disagree "
            f"{math.exp(log_ratios[high] - log_ratios[low]):.0f}-fold, given the scene; check that all are in metres"
        )
    if is_metric and abs(median) > math.log(_MAX_SCALE_ERROR):
        units_per_metre = min(_UNIT_HINTS, key=lambda factor: abs(math.log(factor) - median))
        hint = f"is it in {_UNIT_HINTS[units_per_metre]}? Pass metres" if median > 0 else "check its unit and scale"
        raise UserError(
            f"the measured depth is {np.median(metres):g} m where the scene is about {np.median(predicted):.2g} m "
            f"away; {hint}"
        )
