"""The description of a scene: its parts, materials, lighting and cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import atan2, cos, pi, radians, sin, sqrt, tan
from typing import NamedTuple

import numpy as np

from recipes.presets.render.meshes import Vector

ROOM, CLOSE_UP, OUTDOORS = range(3)
WORLD_TILED, STRETCHED, LOCAL_TILED = range(3)  # how a surface texture lies on a part
type Bounds = tuple[float, float, float, float, float, float]  # x0 x1 y0 y1 z0 z1
WHITE: Vector = (1.0, 1.0, 1.0)


class Material(NamedTuple):
    """A part's material. With layer -1 a model keeps its own."""

    red: float = 1.0
    green: float = 1.0
    blue: float = 1.0
    layer: float = -1
    span_u: float = 1.0
    span_v: float = 1.0
    mapping: float = WORLD_TILED
    gloss: float = 0.1
    glow: float = 0.0
    mottle: float = 0.1


@dataclass
class Camera:
    position: Vector
    yaw: float  # it looks along (sin yaw, 0, cos yaw)
    pitch: float  # up is positive
    roll: float = 0.0
    focal: float = 1.0
    aspect: float = 1.0

    @property
    def tangents(self) -> tuple[float, float]:
        """Tangents of half the horizontal and vertical fields of view."""
        return sqrt(self.aspect) / (2 * self.focal), 1 / (2 * self.focal * sqrt(self.aspect))

    def compute_axes(self) -> np.ndarray:
        """Rows: right, up, forward."""
        sy, cy, sp, cp, sr, cr = (f(angle) for angle in (self.yaw, self.pitch, self.roll) for f in (sin, cos))
        right, up = np.array([-cy, 0, sy]), np.array([-sy * sp, cp, -cy * sp])
        return np.array([cr * right + sr * up, cr * up - sr * right, [sy * cp, sp, cy * cp]])

    def compute_matrix(self, near: float, far: float) -> np.ndarray:
        axes = self.compute_axes()
        right, up, forward = np.column_stack([axes, -axes @ self.position])
        z = (forward * (far + near) - [0, 0, 0, 2 * far * near]) / (far - near)
        return np.array([right / self.tangents[0], up / self.tangents[1], z, forward])


@dataclass
class Lighting:
    """One shadowed key light (the sun, or a lamp if `lamp` is set), an unshadowed fill lamp, ambient light and haze."""

    sun: Vector = (0.3, 0.8, 0.52)  # unit vector towards it
    lamp: Vector | None = None
    key: Vector = WHITE
    fill_position: Vector = (0, 2, 0)
    fill: Vector = (0, 0, 0)
    reach: float = 3.0  # metres at which a lamp has fallen to half
    above: Vector = (0.4, 0.4, 0.4)
    below: Vector = (0.2, 0.2, 0.2)
    zenith: Vector = (0.2, 0.4, 1.0)
    horizon: Vector = WHITE
    clouds: float = 0.0
    haze: float = 0.0  # per metre
    centre: Vector = (0, 0, 0)  # of the region that gets the sun's shadows
    radius: float = 45.0
    softness: float = 1.0  # shadow-map texels

    def compute_shadow_matrix(self) -> np.ndarray:
        if self.lamp:
            return Camera(self.lamp, 0, -pi / 2, focal=0.5 / tan(radians(76))).compute_matrix(0.1, 30)
        axes = Camera(self.centre, atan2(-self.sun[0], -self.sun[2]), -np.arcsin(self.sun[1])).compute_axes()
        rows = np.column_stack([axes, -axes @ self.centre]) / [[self.radius], [self.radius], [2 * self.radius + 20]]
        return np.vstack([rows, [0, 0, 0, 1]])


@dataclass
class LocalFrame:
    """A local frame on the ground; along a wall, x runs along it and z points into the room."""

    x: float
    z: float
    yaw: float
    length: float = 0.0

    def to_world(self, x: float, y: float, z: float) -> Vector:
        s, c = sin(self.yaw), cos(self.yaw)
        return self.x + c * x + s * z, y, self.z - s * x + c * z


@dataclass
class Scene:
    kind: int
    parts: list[tuple[float, ...]] = field(
        default_factory=list
    )  # mesh, coarse, diagonal, height, place, scale, angles, look
    light: Lighting = field(default_factory=Lighting)
    near: float = 0.05


def scale_vector(colour: Sequence[float], factor: float) -> Vector:
    return colour[0] * factor, colour[1] * factor, colour[2] * factor


def compute_bounds(position: Vector, size: Vector, yaw: float, margin: float = 0.0) -> Bounds:
    s, c = abs(sin(yaw)), abs(cos(yaw))
    x, y, z = position
    dx, dz = (c * size[0] + s * size[2]) / 2 + margin, (s * size[0] + c * size[2]) / 2 + margin
    return x - dx, x + dx, y, y + size[1], z - dz, z + dz
