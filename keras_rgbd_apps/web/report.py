"""The text that the page shows for an image: its scale, and each reading with its interval."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from keras_rgbd_apps.web.downloads import list_downloads
from keras_rgbd_apps.web.session import ImageSession
from keras_rgbd_apps.web.settings import Pixel, Settings
from keras_rvtaf import Depth
from keras_rvtaf.inference.visualisation import apply_colour_map

type Reading = dict[str, str]
"""A "value", and a "detail" that is its interval or the reason that it has none."""

# The depths of nearby points err together. At this distance, as a fraction of their depth, they may err oppositely.
_DECORRELATION_DISTANCE = 0.25
_OUTLINE_RADIUS = 0.02  # how far from its true position an outline may be, as a fraction of the image's side


def build_report(session: ImageSession, settings: Settings) -> dict[str, Any]:
    """Return everything but the views that the page shows, ready for JSON."""
    (depth, fit_error), (height, width) = session.fit_depth(settings), session.image.pixels.shape[:2]
    errors = dict(settings.errors)
    if fit_error:
        errors["known"] = f"Not applied: {fit_error}."
    elif depth.completion and (count := sum(not depth.completion.measured[y, x] for x, y, _ in settings.known)):
        errors["known"] = f"{count} of these points were ignored: on the sky, or contradicted by the others."
    readings = {name: _read_point(depth, point) for name, point in zip("AB", settings.points, strict=False)}
    if depth.is_metric and len(readings) == 2 and all(depth.surface_mask[y, x] for x, y in settings.points):
        readings["distance"] = _format_reading(*compute_distance_interval(depth, *settings.points[:2]))
    if measurement := session.get_measurement(settings):
        uncertainty = _get_uncertainty(depth, measurement.mask)
        for name in ("distance", "width", "height"):
            metres = getattr(measurement, name)
            readings[f"object-{name}"] = _format_reading(metres, _compute_interval(metres, uncertainty))

    low, high = depth.get_display_range()
    stem, focus_point = Path(session.image.name).stem, session.get_focus_point(settings)
    return {
        "isMetric": depth.is_metric,
        "scale": _describe_scale(depth, settings),
        "canDeclareRoom": settings.is_room or not (session.predict_depth(settings).is_metric or depth.is_panorama),
        "camera": _describe_camera(depth, width),
        "verticalTangent": height / 2 / depth.camera.fy,
        "legend": {
            "labels": [f"{_format_metres(low)} m", f"{_format_metres(high)} m"] if depth.is_metric else ["Near", "Far"],
            "colours": apply_colour_map(np.linspace([0], [1], 12).T, 0, 1)[0].tolist(),
        },
        "readings": readings,
        "focusPoint": dict(zip("xy", focus_point, strict=True)),
        "downloads": {
            name: {"label": download.label, "filename": stem + download.ending}
            for name, download in list_downloads(session, settings).items()
        },
        "errors": errors,
    }


def compute_distance_interval(depth: Depth, a: Pixel, b: Pixel) -> tuple[float, tuple[float, float] | None]:
    """Return the metres between two pixels, and their interval if the model has an uncertainty."""
    (point_a, point_b), distance = (depth.point(*pixel) for pixel in (a, b)), depth.distance(a, b)
    error_a, error_b = (_get_uncertainty(depth, (y, x)) for x, y in (a, b))
    if error_a is None or error_b is None:
        return distance, None
    opposed = np.linspace(-1, 1, 21) * min(1, distance / (_DECORRELATION_DISTANCE * min(point_a[2], point_b[2])))
    steps_a, steps_b = np.r_[-1, 1, opposed][:, None], np.r_[-1, 1, -opposed][:, None]
    distances = np.linalg.norm(point_a * np.exp(steps_a * error_a) - point_b * np.exp(steps_b * error_b), axis=1)
    return distance, (float(distances.min()), float(distances.max()))


def _get_uncertainty(depth: Depth, index: Any) -> float | None:
    has_uncertainty = depth.completion or depth.network_uncertainty is not None
    return float(np.median(depth.uncertainty[index])) if has_uncertainty else None


def _read_point(depth: Depth, pixel: Pixel) -> Reading:
    x, y = pixel
    if not depth.surface_mask[y, x]:
        return {"value": "Sky" if depth.sky_mask[y, x] else "Border", "detail": "no depth"}
    if not depth.is_metric:
        return {"value": "No metres", "detail": "scale unknown"}
    metres = float(depth.metres[y, x])
    if not (interval := _compute_interval(metres, _get_uncertainty(depth, (y, x)))):
        return _format_reading(metres, None)
    # Beside an outline, the pixel may belong to either surface.
    radius = round(_OUTLINE_RADIUS * math.sqrt(depth.metres.size))
    window = np.s_[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]
    candidates = np.append(depth.metres[window][depth.surface_mask[window]], interval)
    return _format_reading(metres, (candidates.min(), candidates.max()))


def _compute_interval(metres: float, uncertainty: float | None) -> tuple[float, float] | None:
    return None if uncertainty is None else (metres * math.exp(-uncertainty), metres * math.exp(uncertainty))


def _format_reading(metres: float, interval: tuple[float, float] | None) -> Reading:
    detail = f"{'–'.join(map(_format_metres, interval))} m" if interval else "this model has no interval"
    return {"value": f"≈ {_format_metres(metres)} m", "detail": detail}


def _format_metres(metres: float) -> str:
    return f"{metres:.{2 if metres < 10 else 1 if metres < 100 else 0}f}"


def _describe_scale(depth: Depth, settings: Settings) -> str:
    if depth.completion:
        count = np.count_nonzero(depth.completion.measured)
        return f"Estimated metres, fitted to {count} known {'point' if count == 1 else 'points'}."
    if depth.is_metric:
        return f"Estimated metres, from the image alone{', as a room' if settings.is_room else ''}."
    hint = "" if depth.is_panorama else " Add a known depth to get them."
    return f"No metres, because {depth.non_metric_reason}.{hint}"


def _describe_camera(depth: Depth, width: int) -> str:
    source = {"options": "as given", "exif": "from EXIF", "model": "assumed"}[depth.camera_source]
    return f"{2 * math.degrees(math.atan(width / 2 / depth.camera.fx)):.0f}° {source}"
