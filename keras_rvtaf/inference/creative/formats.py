"""The creative formats as files, and as the frames of a video."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from keras_rgbd.errors import UserError
from keras_rgbd.files.images import write_image
from keras_rgbd.files.results import OutputFormat
from keras_rvtaf.inference.creative.bokeh import render_bokeh
from keras_rvtaf.inference.creative.disparity import compute_disparity, compute_disparity_range
from keras_rvtaf.inference.creative.focus import measure_focus_depth
from keras_rvtaf.inference.creative.mesh import build_mesh, encode_glb
from keras_rvtaf.inference.creative.normals import encode_normals

if TYPE_CHECKING:
    from keras_rvtaf.inference.result import Depth

_BOKEH_QUALITY = 95
_VIDEO_DECAY, _MAX_VIDEO_CHANGE = 0.9, 0.5


def build_creative_formats(focus_point: Sequence[float] | None = None) -> dict[str, OutputFormat[Depth]]:
    """Return these formats' rows of the table of output formats."""

    def write_bokeh(depth: Depth, path: Path) -> None:
        write_image(path, depth.bokeh(focus_point), depth.photo.icc, depth.photo.dpi, _BOKEH_QUALITY)

    return {
        "disparity": OutputFormat(
            ".disparity.png", lambda depth, path: write_image(path, cv2.convertScaleAbs(depth.disparity, alpha=255))
        ),
        "normals": OutputFormat(".normals.png", lambda depth, path: write_image(path, encode_normals(depth.normals))),
        "normals-controlnet": OutputFormat(
            ".normals-controlnet.png",
            lambda depth, path: write_image(path, encode_normals(depth.normals, is_red_left=True)),
        ),
        "glb": OutputFormat(".glb", lambda depth, path: path.write_bytes(create_glb(depth))),
        "bokeh": OutputFormat(".bokeh.jpg", write_bokeh),
    }


def create_glb(depth: Depth) -> bytes:
    """Return the mesh as a binary glTF file. Its unit is the metre, or without metres, the median depth."""
    depth.require_camera_model()
    mesh = build_mesh(depth.view)
    if not len(mesh.faces):
        raise UserError(f"{depth.photo.name}: shows only sky, so there is no surface to make a mesh of")
    if not depth.is_metric:
        mesh.vertices[:] /= np.median(-mesh.vertices[:, 2])
    return encode_glb(mesh, depth.photo)


def create_frame_renderers(focus_point: Sequence[float] | None = None) -> dict[str, Callable[[Depth], np.ndarray]]:
    """Return, by format, the functions that render one video's consecutive frames as uint8 (H, W, 3) RGB.

    The range of the disparity and the depth in focus change gradually, so that neither flickers.
    """
    range_filter, focus_filter = _RunningAverage(), _RunningAverage()

    def render_disparity(depth: Depth) -> np.ndarray:
        limits = range_filter.update(*compute_disparity_range(depth.view, bool(depth.sky_mask.any())))
        return cv2.cvtColor(cv2.convertScaleAbs(compute_disparity(depth.view, *limits), alpha=255), cv2.COLOR_GRAY2RGB)

    def render_bokeh_frame(depth: Depth) -> np.ndarray:
        (inverse_depth,) = focus_filter.update(1 / measure_focus_depth(depth.view, focus_point))
        return render_bokeh(depth.photo.pixels, depth.view, 1 / inverse_depth)

    return {
        "disparity": render_disparity,
        "normals": lambda depth: encode_normals(depth.normals),
        "normals-controlnet": lambda depth: encode_normals(depth.normals, is_red_left=True),
        "bokeh": render_bokeh_frame,
    }


class _RunningAverage:
    """Averages inverse depths over frames. It restarts after a large change, as at a cut."""

    def __init__(self) -> None:
        self._average: np.ndarray | None = None

    def update(self, *values: float) -> list[float]:
        current, average = np.array(values), self._average
        if average is not None and np.abs(current - average).max() < _MAX_VIDEO_CHANGE * max(*current, *average):
            current = _VIDEO_DECAY * average + (1 - _VIDEO_DECAY) * current
        self._average = current
        return current.tolist()
