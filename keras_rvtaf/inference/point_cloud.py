"""Coloured point clouds from depth maps."""

import math
from pathlib import Path

import cv2
import numpy as np

from keras_rgbd.files.outputs import write_atomically
from keras_rgbd.resize import limit_size
from keras_rvtaf.camera import Camera

_EDGE_PIXELS = 480 * 640  # edges are found at no more than this size, whatever size the map was enlarged to
_MAX_SLOPE = math.tan(math.radians(75))  # a narrow band that turns further than this from the camera is a ramp
_MAX_RAY_SLOPE = math.tan(math.radians(80))
_MAX_RAMP_WIDTH = 0.04  # as a fraction of the image's side
_MIN_STEP = 1.04  # the ratio of depths across the smallest edge
_CHUNK_SIZE = 2**18  # points handled at a time
_VERTEX = np.dtype([("position", "<f4", 3), ("colour", "u1", 3)])


def build_point_cloud(
    depth: np.ndarray, pixels: np.ndarray, camera: Camera, mask: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return one point for each pixel, except for holes and for flying pixels between foreground and background.

    Args:
        depth: (H, W) distance along the camera's axis. Holes are 0 or not finite.
        pixels: uint8 (H, W, 3) RGB.
        camera: The camera at that size.
        mask: bool (H, W), the pixels to include; by default, all.

    Returns:
        Points, float32 (N, 3) in the unit of `depth` with x right, y down and z forward; and colours, uint8 (N, 3).
    """
    keep = np.isfinite(depth) & (depth > 0)
    keep &= ~detect_flying_pixels(depth, keep, camera)
    if mask is not None:
        keep &= mask.astype(bool)
    point_count = np.count_nonzero(keep)
    points, colours = np.empty((point_count, 3), np.float32), np.empty((point_count, 3), np.uint8)
    offset, step = 0, max(1, _CHUNK_SIZE // depth.shape[1])
    for top in range(0, depth.shape[0], step):
        rows = slice(top, top + step)
        v, u = np.nonzero(keep[rows])
        points[offset : offset + len(u)] = camera.unproject(u, v + top, depth[rows][keep[rows]])
        colours[offset : offset + len(u)] = pixels[rows].reshape(-1, 3).compress(keep[rows].ravel(), axis=0)
        offset += len(u)
    if camera.is_fisheye:  # depth along the axis is undefined for rays at 90° or more to it
        is_ahead = np.hypot(points[:, 0], points[:, 1]) < _MAX_RAY_SLOPE * points[:, 2]
        return points[is_ahead], colours[is_ahead]
    return points, colours


def write_ply(
    path: str | Path,
    points: np.ndarray,
    colours: np.ndarray,
    unit: str = "metres",
    axes: str = "x right, y down, z forward from the camera",
) -> None:
    """Write float32 (N, 3) points and uint8 (N, 3) RGB colours as a binary PLY whose header names the unit and axes."""
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment unit: {unit}",
        f"comment axes: {axes}",
        f"element vertex {len(points)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "end_header\n",
    ]
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write("\n".join(header).encode("ascii"))
        for start in range(0, len(points), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            vertices = np.empty(len(points[chunk]), _VERTEX)
            vertices["position"], vertices["colour"] = points[chunk], colours[chunk]
            file.write(vertices.data)


def detect_flying_pixels(depth: np.ndarray, valid_mask: np.ndarray, camera: Camera) -> np.ndarray:
    """Return bool (H, W): the pixels of (H, W) `depth` on the ramps that interpolation makes of discontinuities.

    The slope alone would also select a distant floor. But inverse depth has one slope all over a plane, however it
    slants, so an edge is a narrow ridge in that slope, and a top-hat filter finds it.
    """
    size = limit_size(depth.shape, max(depth.shape) * math.sqrt(_EDGE_PIXELS / depth.size))
    small = np.nan_to_num(cv2.resize(np.where(valid_mask, depth, np.nan).astype(np.float32, copy=False), size[::-1]))
    camera = camera.resized(depth.shape, size)

    inverse = np.divide(1, small, out=np.full_like(small, np.nan), where=small > 0)
    padded = np.pad(inverse, 1, "edge")
    slope_x = np.nan_to_num(np.abs(np.diff(padded[1:-1], axis=1))) * camera.fx
    slope_y = np.nan_to_num(np.abs(np.diff(padded[:, 1:-1], axis=0))) * camera.fy
    slope = np.hypot(np.maximum(slope_x[:, 1:], slope_x[:, :-1]), np.maximum(slope_y[1:], slope_y[:-1]))

    window = np.ones((max(7, round(_MAX_RAMP_WIDTH * math.sqrt(small.size))) | 1,) * 2, np.uint8)
    steep = cv2.morphologyEx(slope, cv2.MORPH_TOPHAT, window) * small > _MAX_SLOPE
    stepped = cv2.dilate(small, window) * cv2.dilate(np.nan_to_num(inverse), window) > _MIN_STEP
    flying = (steep & stepped).view(np.uint8)
    return cv2.resize(flying, depth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
