"""Surface normals from depth."""

import cv2
import numpy as np

from keras_rvtaf.inference.creative.surfaces import DOWN, RIGHT, DepthView, SurfaceGrid, detect_steps, split_pairs

_GRID_PIXEL_COUNT = 240 * 320  # a network's depth has no finer curvature
_SMOOTHING_STEP_COUNT = 30  # a Gaussian of 1.4% of the side, which hides the ripple of a network's patches
_OUTLINE_WEIGHT = 0.02  # beside a discontinuity, what remains of its ramp distorts the slope
_STRIP_PIXELS = 2**18
_FACING_CAMERA = np.array([0, 0, -1], np.float32)


def compute_normals(view: DepthView) -> np.ndarray:
    """Return float32 (H, W, 3) unit normals on the visible side, with x right, y down and z forward.

    The sky and any bars face the camera: (0, 0, -1).
    """
    grid = view.reduce(_GRID_PIXEL_COUNT)
    normals = grid.upsample(_estimate_normals(grid))
    if not view.surface_mask.all():
        np.copyto(normals, _FACING_CAMERA, where=~view.surface_mask[..., None])
    step = max(1, _STRIP_PIXELS // normals.shape[1])
    for top in range(0, len(normals), step):
        _normalise_vectors(normals[top : top + step])
    return normals


def encode_normals(normals: np.ndarray, is_red_left: bool = False) -> np.ndarray:
    """Return uint8 (H, W, 3) RGB in OpenGL's convention: red faces right, green up, and blue the camera.

    With `is_red_left`, red faces left, as in the maps on which ControlNet 1.1 was trained.
    """
    scales = np.array([-1 if is_red_left else 1, -1, -1]) * 127.5
    return cv2.convertScaleAbs(cv2.transform(normals, np.column_stack([np.diag(scales), np.full(3, 127.5)])))


def _estimate_normals(grid: SurfaceGrid) -> np.ndarray:
    """Return float32 (h, w, 3) normals. No difference and no average crosses a discontinuity."""
    rows, columns = np.indices(grid.depth.shape, np.float32)
    rays = grid.camera.unproject(columns, rows, np.float32(1)).astype(np.float32)
    points = rays * grid.depth[..., None]
    links = {
        offset: np.repeat(~detect_steps(grid.inverse_depth, offset)[..., None], 3, axis=2).astype(np.float32)
        for offset in (RIGHT, DOWN)
    }
    tangents = []
    for axis, (offset, is_linked) in enumerate(links.items()):
        first, second = split_pairs(points, offset)
        difference, tangent = (second - first) * is_linked, np.zeros_like(points)
        for side in split_pairs(tangent, offset):
            side += difference
        tangent /= grid.depth[..., None]
        tangent[..., axis] += 1e-8  # a pixel with no linked neighbour faces the camera
        tangents.append(tangent * np.float32(grid.camera.focal))
    normals = np.cross(tangents[1], tangents[0])  # not yet of unit length, so that a ripple averages to zero
    is_near_outline = cv2.dilate(grid.outline_mask.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    normals[is_near_outline] *= _OUTLINE_WEIGHT

    for is_linked in links.values():
        is_linked *= 0.25
    for _ in range(_SMOOTHING_STEP_COUNT):
        for offset, conductance in links.items():
            first, second = split_pairs(normals, offset)
            flow = (second - first) * conductance
            first += flow
            second -= flow
    _normalise_vectors(normals)
    # A few pixels enclosed by discontinuities have no neighbours to average with.
    return cv2.copyTo(cv2.medianBlur(normals, 5), is_near_outline.view(np.uint8), normals)


def _normalise_vectors(vectors: np.ndarray) -> None:
    """Scale float32 (h, w, 3) `vectors` to unit length, in place."""
    lengths = np.sqrt(cv2.transform(vectors * vectors, np.ones((1, 3)))).reshape(vectors.shape[:2])
    vectors /= cv2.merge([np.maximum(lengths, np.float32(1e-18))] * 3)
