"""The pinhole camera, with OpenCV's two models of lens distortion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

_UNDISTORTION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-3)  # iterations, error in pixels


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point, in pixels of one image size.

    Attributes:
        distortion: k1, k2, p1, p2 and any further coefficients in OpenCV's order. Empty for an ideal lens.
        is_fisheye: whether `distortion` holds k1 to k4 of the equidistant model instead.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    is_fisheye: bool = False

    @property
    def focal(self) -> float:
        """The geometric mean of the two focal lengths, in pixels."""
        return math.sqrt(self.fx * self.fy)

    @property
    def matrix(self) -> np.ndarray:
        """The float64 (3, 3) camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @classmethod
    def centred(cls, focal: float, size: Sequence[int]) -> Camera:
        """Create a camera with square pixels and the principal point at the centre of an image of `size`."""
        return cls(focal, focal, (size[1] - 1) / 2, (size[0] - 1) / 2)

    @classmethod
    def from_fov(cls, degrees: float, size: Sequence[int]) -> Camera:
        """Create a centred camera with this horizontal field of view."""
        return cls.centred(size[1] / 2 / math.tan(math.radians(degrees) / 2), size)

    def resized(self, old_size: Sequence[int], new_size: Sequence[int]) -> Camera:
        """Return the camera of the same image, resized from `old_size` to `new_size`."""
        scale_y, scale_x = new_size[0] / old_size[0], new_size[1] / old_size[1]
        cx, cy = (self.cx + 0.5) * scale_x - 0.5, (self.cy + 0.5) * scale_y - 0.5
        return replace(self, fx=self.fx * scale_x, fy=self.fy * scale_y, cx=cx, cy=cy)

    def cropped(self, top: float, left: float) -> Camera:
        """Return the camera of a crop that starts at row `top` and column `left`."""
        return replace(self, cx=self.cx - left, cy=self.cy - top)

    def compute_fov(self, size: Sequence[int]) -> float:
        """Return the field of view along the wider axis of an image of `size`, in degrees, ignoring `distortion`."""
        half_extent = max(size[1] / self.fx, size[0] / self.fy) / 2
        return 2 * math.degrees(half_extent if self.is_fisheye else math.atan(half_extent))

    def unproject(self, u: ArrayLike, v: ArrayLike, z: ArrayLike) -> np.ndarray:
        """Return the undistorted points (..., 3), in the unit of `z`, at columns `u` and rows `v`. They broadcast."""
        u, v, z = np.broadcast_arrays(u, v, z)
        if not self.distortion or not z.size:
            return np.stack([(u - self.cx) * z / self.fx, (v - self.cy) * z / self.fy, z], axis=-1)
        pixels = np.stack([u, v], axis=-1, dtype=float).reshape(-1, 1, 2)
        undistort = cv2.fisheye.undistortPoints if self.is_fisheye else cv2.undistortPoints
        rays = undistort(pixels, self.matrix, np.array(self.distortion, float), criteria=_UNDISTORTION_CRITERIA)
        return np.concatenate([rays.reshape(*z.shape, 2) * z[..., None], z[..., None]], axis=-1)
