"""Deciding which camera an image has, and whether a model's metres hold for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from keras_rgbd.errors import UserError
from keras_rgbd.files.image_metadata import CameraTags
from keras_rgbd.files.images import DecodedImage
from keras_rgbd.geometry import Size, compute_aspect_distortion
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf.camera.borders import Window, detect_content_window
from keras_rvtaf.camera.geometry import Camera
from keras_rvtaf.camera.options import CameraOptions

type CameraSource = Literal["options", "exif", "model"]

DEFAULT_FOV = 63.0  # degrees along the longer side, for a model that records no camera
MAX_FOV = 130.0  # degrees along the longer side; wider lenses are fisheyes
MAX_ASPECT_RATIO = 4.5  # KITTI's frames are 3.3:1
MAX_ASSUMED_ASPECT_RATIO = 2.5  # no camera takes wider frames, so the image is a crop or a panorama of unknown width
_CROP_TOLERANCE = 0.02  # the change of log aspect ratio that resizing or in-camera lens correction explains
_FILM_DIAGONAL_MM = math.hypot(36, 24)


@dataclass(frozen=True)
class CameraSelection:
    """The camera of one image.

    Attributes:
        camera: in pixels of the whole image.
        source: "options", "exif", or "model" where the model's own camera is assumed.
        window: the region inside any bars, which is what the camera recorded.
        is_cropped: whether EXIF's focal length was ignored, because the image was cropped after it was recorded.
        is_panorama: whether the projection is one that `camera` does not describe.
        mismatch: why the model's metres don't hold for this geometry, as a clause; None if they do.
    """

    camera: Camera
    source: CameraSource
    window: Window
    is_cropped: bool = False
    is_panorama: bool = False
    mismatch: str | None = None

    def resized(self, old_size: Sequence[int], new_size: Sequence[int]) -> CameraSelection:
        """Return the selection for the same image, resized from `old_size` to `new_size`."""
        rows, columns = (
            slice(part.start * new // old, -(-part.stop * new // old))
            for part, old, new in zip(self.window, old_size, new_size, strict=True)
        )
        return replace(self, camera=self.camera.resized(old_size, new_size), window=(rows, columns))


def select_camera(image: DecodedImage, options: CameraOptions, metadata: ModelMetadata) -> CameraSelection:
    """Take the camera from `options`, else from the image's tags, else assume the one in `metadata`."""
    rows, columns = window = detect_content_window(image.pixels)
    size = rows.stop - rows.start, columns.stop - columns.start
    tags = image.camera_tags
    try:
        # A calibration is in pixels of the whole frame. The other options describe what lies inside the bars.
        is_calibrated = options.intrinsics is not None
        camera = options.create_camera(image.pixels.shape[:2] if is_calibrated else size)
    except UserError as error:
        raise UserError(f"{image.name}: {error}") from None

    source: CameraSource = "options"
    is_cropped = False
    if camera is None:
        # Tags that match the whole frame were recorded with it: the bars then cover part of the view.
        frame_size = size if _matches_recorded_shape(tags, size) and tags.recorded_size else image.pixels.shape[:2]
        focal = _compute_exif_focal(tags, frame_size)
        is_cropped = bool(focal) and (tags.is_cropped or not _matches_recorded_shape(tags, frame_size))
        if focal and not is_cropped:
            camera, source = Camera.centred(focal, size), "exif"
        else:
            camera, source = Camera.centred(_assume_focal(metadata, size), size), "model"
    mismatch = "it is a panorama" if tags.is_panorama else _describe_mismatch(camera, source, size, metadata)
    if not is_calibrated:
        camera = camera.cropped(-rows.start, -columns.start)
    return CameraSelection(camera, source, window, is_cropped, tags.is_panorama, mismatch)


def _matches_recorded_shape(tags: CameraTags, size: Size) -> bool:
    """Whether `size` has the aspect ratio of the size in `tags`, in either orientation. True if there is none."""
    if not tags.recorded_size:
        return True
    return compute_aspect_distortion((min(size), max(size)), sorted(tags.recorded_size)) <= _CROP_TOLERANCE


def _compute_exif_focal(tags: CameraTags, size: Size) -> float | None:
    """Return the focal length in pixels of the whole frame at `size`, or None if `tags` give no plausible one."""
    if tags.focal_length_35mm:
        focal = tags.focal_length_35mm * math.hypot(*size) / _FILM_DIAGONAL_MM
    elif tags.focal_length_mm and tags.sensor_pixels_per_mm:
        resize_factor = max(size) / max(tags.recorded_size or size)
        focal = tags.focal_length_mm * tags.sensor_pixels_per_mm * resize_factor * max(tags.digital_zoom or 1, 1)
    else:
        return None
    return focal if 0.1 < focal / max(size) < 100 else None


def _assume_focal(metadata: ModelMetadata, size: Size) -> float:
    if metadata.normalised_focal_length:
        return metadata.normalised_focal_length * math.sqrt(size[0] * size[1])
    return max(size) / 2 / math.tan(math.radians(DEFAULT_FOV / 2))


def _describe_mismatch(camera: Camera, source: CameraSource, size: Size, metadata: ModelMetadata) -> str | None:
    aspect_ratio = max(size) / min(size)
    if compute_aspect_distortion(metadata.input_size, size) > math.log(1.25):  # else it is the model's own shape
        if aspect_ratio > MAX_ASPECT_RATIO:
            return f"its aspect ratio, {aspect_ratio:.1f}:1, is beyond the model's limit of {MAX_ASPECT_RATIO}:1"
        # A sweep panorama records the focal length of its lens, so EXIF doesn't settle this.
        if aspect_ratio > MAX_ASSUMED_ASPECT_RATIO and source != "options":
            return f"it is a {aspect_ratio:.1f}:1 strip or panorama, whose field of view is unknown"
    if (fov := camera.compute_fov(size)) > MAX_FOV:
        return f"its field of view, {fov:.0f}°, is beyond the model's limit of {MAX_FOV:.0f}°"
    return None
