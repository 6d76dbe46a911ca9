"""The options by which users describe a camera."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from keras_rgbd.errors import UserError
from keras_rvtaf.camera.calibration import Calibration, parse_intrinsics, read_calibration
from keras_rvtaf.camera.geometry import Camera

type IntrinsicsLike = ArrayLike | str | os.PathLike | Camera | Calibration

_MIN_FOCAL_RATIO = 0.3  # focal length over the shorter side; 118° along that side is wider than any lens but a fisheye


@dataclass(frozen=True)
class CameraOptions:
    """At most one description of the camera, for the upright image at its own size.

    Attributes:
        focal: the focal length in pixels.
        fov: the horizontal field of view in degrees.
        intrinsics: (fx, fy, cx, cy) in pixels, a 3 x 3 camera matrix, a `Camera`, or the path of a calibration file.
            It is parsed once, and stored as a `Calibration`.
    """

    focal: float | None = None
    fov: float | None = None
    intrinsics: IntrinsicsLike | None = None

    def __post_init__(self) -> None:
        names = [name for name, value in vars(self).items() if value is not None]
        if len(names) > 1:
            raise UserError(f"{' and '.join(names)} each describe the camera; pass only one of them")
        if self.focal is not None and not 0 < self.focal < math.inf:
            raise UserError(f"focal must be a positive number of pixels, got {self.focal:g}")
        if self.fov is not None and not math.pi < self.fov < 180:
            raise UserError(f"fov must be between 3.2 and 180 degrees (not radians), got {self.fov:g}")
        if self.intrinsics is not None:
            object.__setattr__(self, "intrinsics", _create_calibration(self.intrinsics))

    def create_camera(self, size: Sequence[int]) -> Camera | None:
        """Return the camera for an image of `size`, or None if no option is set."""
        if self.fov is not None:
            return Camera.from_fov(self.fov, size)
        if self.focal is not None:
            camera = Camera.centred(self.focal, size)
        elif isinstance(self.intrinsics, Calibration):
            camera = self.intrinsics.create_camera(size)
        else:
            return None
        height, width = size[:2]
        if (focal := min(camera.fx, camera.fy)) < _MIN_FOCAL_RATIO * min(height, width) and not camera.is_fisheye:
            raise UserError(
                f"a focal length of {focal:g} is too short for {width} x {height} pixels and looks like millimetres; "
                "pass pixels (millimetres x image width / sensor width), or the field of view"
            )
        return camera


def _create_calibration(intrinsics: IntrinsicsLike) -> Calibration:
    if isinstance(intrinsics, Calibration):
        return intrinsics
    if isinstance(intrinsics, str | os.PathLike):
        return read_calibration(Path(intrinsics))
    return Calibration(intrinsics if isinstance(intrinsics, Camera) else parse_intrinsics(intrinsics))
