"""Camera calibrations: matrices, ROS `camera_info` YAML, and OpenCV's YAML, XML and JSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size, compute_aspect_distortion
from keras_rvtaf.camera.geometry import Camera

MAX_FILE_BYTES = 4 * 2**20
_MAX_ASPECT_DISTORTION = 0.01  # 848 x 480 is a scaled 1280 x 720
_COEFFICIENT_COUNTS = (4, 5, 8, 12, 14)

# Keys are compared in lower case and without underscores.
_MATRIX_KEYS = ("cameramatrix", "k", "mtx", "intrinsicmatrix", "intrinsics")
_DISTORTION_KEYS = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist", "d")
_PINHOLE_MODELS = ("plumbbob", "rationalpolynomial", "radtan", "none", "")
_FISHEYE_MODELS = ("equidistant", "fisheye")


@dataclass(frozen=True)
class Calibration:
    """A camera, and the image size that it was calibrated at, if that is recorded.

    Attributes:
        name: what messages call the calibration.
    """

    camera: Camera
    size: Size | None = None
    name: str = "intrinsics"

    def create_camera(self, size: Sequence[int]) -> Camera:
        """Return the camera for an image of `size`. Raise `UserError` if the calibration is for another shape."""
        camera, (height, width) = self.camera, size[:2]
        if self.size:
            if compute_aspect_distortion(self.size, size) > _MAX_ASPECT_DISTORTION:
                raise UserError(
                    f"{self.name} is for {self.size[1]} x {self.size[0]} pixels, and the image has another aspect "
                    f"ratio, {width} x {height}; use a calibration of this camera mode"
                )
            camera = camera.resized(self.size, size)
        # A value of 1 or less is a placeholder or a fraction of the size, in any image but a thumbnail.
        if not all(min(1, side / 8) < centre < side for centre, side in ((camera.cx, width), (camera.cy, height))):
            raise UserError(
                f"the principal point of {self.name}, {camera.cx:g},{camera.cy:g}, is not inside the image of "
                f"{width} x {height}; pass FX,FY,CX,CY in that order, in pixels of the upright image at this size"
            )
        return camera


def parse_intrinsics(intrinsics: ArrayLike, name: str = "intrinsics") -> Camera:
    """Convert (fx, fy, cx, cy), or a 3 x 3 camera matrix that may be flattened or transposed, to a `Camera`."""
    try:
        values = np.asarray(intrinsics, float).ravel()
    except TypeError, ValueError:
        values = np.empty(0)
    if values.size == 9:
        matrix = values.reshape(3, 3)
        matrix = matrix.T if matrix[2, :2].any() else matrix  # MATLAB and Open3D store it by column
        values = matrix[[0, 1, 0, 1], [0, 1, 2, 2]] if matrix[2].tolist() == [0, 0, 1] else values
    if values.size != 4 or not np.isfinite(values).all() or values[:2].min() <= 0:
        raise UserError(
            f"{name} must be positive FX,FY,CX,CY in pixels or a 3 x 3 camera matrix, got {values.tolist()[:12]}"
        )
    return Camera(*values.tolist())


def read_calibration(path: Path) -> Calibration:
    """Read the camera matrix, the distortion and the image size of a calibration file."""
    fields = {re.sub("[_ ]", "", str(key)).lower(): value for key, value in _read_document(path).items()}

    def get_numbers(*keys: str) -> np.ndarray:
        key = next((key for key in keys if key in fields), None)
        try:
            return np.empty(0) if key is None else _parse_numbers(fields[key])
        except TypeError, ValueError:
            raise UserError(f"{path}: the field {key} must hold numbers") from None

    if not (matrix := get_numbers(*_MATRIX_KEYS)).size:
        raise UserError(f"{path}: has no camera_matrix or K; pass the ROS or OpenCV calibration of one camera")
    camera = parse_intrinsics(matrix, f"{path}: the camera matrix")

    model = str(fields.get("distortionmodel", "")).strip().lower().replace("_", "")
    if model not in _PINHOLE_MODELS + _FISHEYE_MODELS:
        raise UserError(
            f"{path}: distortion_model must be plumb_bob, rational_polynomial or equidistant, "
            f"got {fields['distortionmodel']!r}"
        )
    is_fisheye = model in _FISHEYE_MODELS or get_numbers("fisheyemodel").any()
    coefficients = get_numbers(*_DISTORTION_KEYS)
    if is_fisheye and not coefficients[4:].any():  # ROS drivers pad the four with a zero
        coefficients = coefficients[:4]
    if is_fisheye or coefficients.any():
        counts = (4,) if is_fisheye else _COEFFICIENT_COUNTS
        if coefficients.size not in counts or not np.isfinite(coefficients).all():
            raise UserError(
                f"{path}: expected {' or '.join(map(str, counts))} finite distortion coefficients, "
                f"got {coefficients.tolist()[:14]}"
            )
        camera = replace(camera, distortion=tuple(coefficients.tolist()), is_fisheye=bool(is_fisheye))

    dimensions = [*get_numbers("imagewidth", "width"), *get_numbers("imageheight", "height")]
    dimensions = dimensions or [*get_numbers("imagesize", "resolution", "cameraresolution")]
    has_size = len(dimensions) == 2 and all(1 <= side < np.inf for side in dimensions)
    return Calibration(camera, (int(dimensions[1]), int(dimensions[0])) if has_size else None, str(path))


def _read_document(path: Path) -> dict[Any, Any]:
    """Parse a YAML, XML or JSON file into nested dictionaries, lists and scalars."""
    import yaml

    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{path}: is larger than the limit of {MAX_FILE_BYTES // 2**20} MB for a calibration")
        text = content.decode("utf-8-sig", "replace").strip()
        document: Any
        if text.startswith("<"):
            root = ElementTree.fromstring(text)
            document = {node.tag: node.findtext("data", node.text or "") for node in root}
        elif text.startswith("{"):
            document = json.loads(re.sub(r"(?m)^\s*//.*", "", text))  # OpenCV writes comments
        else:
            # OpenCV's directive, %YAML:1.0, is not valid YAML. BaseLoader ignores its tags, and runs no code.
            document = next(yaml.load_all(re.sub(r"\A%YAML.*", "", text), yaml.BaseLoader), None)
    except OSError as error:
        raise UserError(f"{path}: can't be read ({error.strerror}); check the path and its permissions") from error
    except (yaml.YAMLError, ElementTree.ParseError, json.JSONDecodeError) as error:
        raise UserError(f"{path}: is not valid YAML, XML or JSON ({' '.join(str(error).split())[:120]})") from error
    return document if isinstance(document, dict) else {}


def _parse_numbers(field: Any) -> np.ndarray:
    """Flatten a number, a nested list, a string of numbers or a matrix with the key `data` to float64 (N,)."""
    field = field.get("data") if isinstance(field, dict) else field
    return np.asarray(field.split() if isinstance(field, str) else field, float).ravel()
