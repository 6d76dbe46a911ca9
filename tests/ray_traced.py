"""A scene whose depth and normals are exact: a ball on a floor, before a slanted wall, below the sky."""

from types import SimpleNamespace

import numpy as np

from keras_rvtaf.camera import Camera
from keras_rvtaf.inference.creative.surfaces import DepthView

BALL_CENTRE, BALL_RADIUS = np.array([0.2, 0.1, 3.0]), 0.55
FLOOR_NORMAL, WALL_NORMAL = np.array([0, -1.0, 0]), np.array([0.28, 0, -0.96])
FLOOR_DISTANCE, WALL_DISTANCE, WALL_TOP = 1.0, 8.0, -2.0


def trace_scene(size=(480, 640)):
    """Return the `view`, the (H, W, 3) `normals`, and bool masks of the `ball`, `floor`, `wall` and `sky`."""
    focal = 0.9 * size[1]
    rows, columns = np.indices(size)
    rays = np.dstack([(columns - (size[1] - 1) / 2) / focal, (rows - (size[0] - 1) / 2) / focal, np.ones(size)])
    with np.errstate(invalid="ignore", divide="ignore"):
        a, b = (rays * rays).sum(axis=2), rays @ BALL_CENTRE
        ball = (b - np.sqrt(b * b - a * (BALL_CENTRE @ BALL_CENTRE - BALL_RADIUS**2))) / a
        floor, wall = -FLOOR_DISTANCE / (rays @ FLOOR_NORMAL), -WALL_DISTANCE / (rays @ WALL_NORMAL)
    wall[wall * rays[..., 1] < WALL_TOP] = np.inf
    hits = np.stack([ball, floor, wall, np.full(size, 125.0)])
    hits[~(hits > 0)] = np.inf
    depth, masks = hits.min(axis=0), hits.argmin(axis=0) == np.arange(4)[:, None, None]
    ball_normals = (rays * depth[..., None] - BALL_CENTRE) / BALL_RADIUS
    normals = np.select(masks[..., None], [ball_normals, FLOOR_NORMAL, WALL_NORMAL, np.array([0, 0, -1.0])])
    view = DepthView(depth.astype("float32"), ~masks[3], Camera.centred(focal, size))
    return SimpleNamespace(
        view=view, normals=normals, **dict(zip(("ball", "floor", "wall", "sky"), masks, strict=True))
    )


def create_view(depth):
    return DepthView(np.float32(depth), np.ones(depth.shape, bool), Camera.centred(max(depth.shape), depth.shape))
