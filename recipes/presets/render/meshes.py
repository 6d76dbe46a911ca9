"""Procedural meshes, as vertex and index arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import atan2, cos, hypot, pi, sin, sqrt

import numpy as np

WORLD_RADIUS = 280.0
type Vector = tuple[float, float, float]


VERTEX = np.dtype(
    [("position", "f4", 3), ("normal", "f2", 4), ("uv", "f4", 2), ("colour", "u1", 4), ("extra", "f2", 2)]
)
KEEP, REPLACE, MULTIPLY, CUTOUT = range(4)  # extra[1]: what a part's Material does to the vertex's own material


@dataclass
class Model:
    """A placeable model: `mesh` and `coarse` index its two levels of detail."""

    name: str
    size: Vector
    mesh: int
    coarse: int
    role: str = ""
    elevation: float = 0.0
    top: Sequence[float] | None = None  # y, x0, x1, z0, z1 of a surface that things can stand on


def normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def make_mesh(points: np.ndarray, faces: np.ndarray, shade: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Return vertices, smooth wherever faces share them, and indices."""
    normals = np.zeros(points.shape)
    a, b, c = (points[faces[:, i]] for i in range(3))
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    vertices = np.zeros(len(points), VERTEX)
    vertices["position"], vertices["normal"][:, :3] = points, normalise_vectors(normals)
    vertices["colour"][:, :3], vertices["extra"] = 255 * np.asarray(shade), (-1, MULTIPLY)
    return vertices, faces.astype(np.uint32).ravel()


def triangulate_grids(points: np.ndarray, closed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate a stack of point grids (count, rows, columns, 3); `closed` joins the last column to the first."""
    index = np.arange(points.size // 3).reshape(points.shape[:3])
    if closed:
        index = np.concatenate([index, index[..., :1]], -1)
    a, b, c, d = index[:, :-1, :-1], index[:, :-1, 1:], index[:, 1:, 1:], index[:, 1:, :-1]
    return points.reshape(-1, 3), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def make_lathe(profile: Sequence[tuple[float, float]], sides: int = 24) -> tuple[np.ndarray, np.ndarray]:
    """Spin (radius, y) points about the y axis; a repeated point makes a crease."""
    radius, y = np.array(profile).T[..., None]
    angle = np.arange(sides) * 2 * pi / sides
    return triangulate_grids(
        np.stack(np.broadcast_arrays(radius * np.cos(angle), y, radius * np.sin(angle)), -1)[None], True
    )


def make_cube() -> tuple[np.ndarray, np.ndarray]:
    face = np.array([[[0.5, u, v] for v in (-0.5, 0.5)] for u in (-0.5, 0.5)])
    return triangulate_grids(
        np.array([np.roll(face * sign, axis, -1) for axis in range(3) for sign in (1, -1)]) + [0, 0.5, 0]
    )


def make_gable() -> tuple[np.ndarray, np.ndarray]:
    """A pitched roof with its ridge along x."""
    slopes = [[[(x, 0, z), (x, 1, 0)] for x in (-0.5, 0.5)] for z in (-0.5, 0.5)]
    ends = [[[(x, 0, z), (x, 1, 0)] for z in (-0.5, 0.5)] for x in (-0.5, 0.5)]
    return triangulate_grids(np.array([*slopes, *ends, [[(x, 0, z) for z in (-0.5, 0.5)] for x in (-0.5, 0.5)]], float))


def make_tubes(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Six-sided tapering tubes from rows of (start xyz, start radius, end xyz, end radius)."""
    ends = segments.reshape(-1, 2, 1, 4)
    axis = normalise_vectors(ends[:, 1:, :, :3] - ends[:, :1, :, :3])
    side = normalise_vectors(np.cross(axis, [0.8, 0.01, 0.6]))
    angle = (np.arange(6) * pi / 3)[:, None]
    return triangulate_grids(
        ends[..., :3] + ends[..., 3:] * (side * np.cos(angle) + np.cross(axis, side) * np.sin(angle)), True
    )


def make_leaves(
    rng: np.random.Generator, stems: np.ndarray, along: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Diamond-shaped leaves, each reaching from a stem point along a vector."""
    across = normalise_vectors(np.cross(along, rng.normal(size=along.shape))) * width / 2
    corners = np.stack([stems, stems + 0.4 * along + across, stems + 0.4 * along - across, stems + along], 1)
    shade = rng.uniform(0.65, 1, (len(stems), 1)) * rng.uniform(0.9, 1, (len(stems), 3))
    return make_mesh(*triangulate_grids(corners.reshape(-1, 2, 2, 3)), np.repeat(shade, 4, 0))


def grow_branches(rng: np.random.Generator) -> np.ndarray:
    """Return the tubes of a tree about 8 m tall, thickest first."""
    segments, spread = [], rng.uniform(0.5, 0.9)
    tips = [(np.array([0, -0.4, 0.0]), np.array([0, 1.0, 0]), rng.uniform(2.2, 3.6), rng.uniform(0.11, 0.24))]
    for level in range(5):
        parents, tips = tips, []
        for start, heading, length, radius in parents:
            middle = start + (heading + rng.normal(0, 0.05, 3)) * length / 2
            end = start + heading * length
            segments += [[*start, radius, *middle, 0.85 * radius], [*middle, 0.85 * radius, *end, 0.7 * radius]]
            for child in range(4 if level == 0 else 3):
                turn = normalise_vectors(
                    heading + normalise_vectors(rng.normal(size=3)) * spread * (1.2 if child else 0.5) + [0, 0.12, 0]
                )
                tips.append(
                    (middle if child == 2 and level else end, turn, length * rng.uniform(0.55, 0.8), 0.55 * radius)
                )
    return np.array(segments)


class Terrain:
    """A disc of rolling ground, level at the origin, with hills of height about 1 at its rim."""

    RINGS, SIDES = 90, 128

    def __init__(self, rng: np.random.Generator) -> None:
        radius = WORLD_RADIUS * np.linspace(0, 1, self.RINGS)[:, None] ** 2
        angle = np.arange(self.SIDES) * 2 * pi / self.SIDES
        x, z = radius * np.cos(angle), radius * np.sin(angle)
        y = np.zeros_like(x)
        for wavelength in np.geomspace(25, 500, 14):
            heading, phase = rng.uniform(0, 2 * pi, 2)
            y += wavelength / 1100 * np.sin((x * cos(heading) + z * sin(heading)) * 2 * pi / wavelength + phase)
        self.heights = (y - y[0, 0]) * radius / (radius + 25) + 0.55 * (radius / WORLD_RADIUS) ** 2
        self.mesh = make_mesh(*triangulate_grids(np.stack([x, self.heights, z], -1)[None], True))

    def get_height(self, x: float, z: float) -> float:
        ring = min(sqrt(hypot(x, z) / WORLD_RADIUS) * (self.RINGS - 1), self.RINGS - 1.001)
        side = (atan2(z, x) / (2 * pi) + 1) * self.SIDES
        i, j, u, v = int(ring), int(side), ring % 1, side % 1
        a, b, c, d = (self.heights.item(i + di, (j + dj) % self.SIDES) for di in (0, 1) for dj in (0, 1))
        return (a + (b - a) * v) * (1 - u) + (c + (d - c) * v) * u
