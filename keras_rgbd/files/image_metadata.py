"""The EXIF and XMP tags of an image. As in a viewer, a tag that can't be parsed counts as absent."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import ExifTags, Image

from keras_rgbd.files.decoding import DECODER_ERRORS, suppress_pillow_warnings
from keras_rgbd.geometry import Size

_MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # by FocalPlaneResolutionUnit
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # the argument of `cv2.flip`, by EXIF orientation
_TAG_NAMES = ExifTags.TAGS | {
    0xA002: "PixelXDimension",  # the names in the EXIF standard and in XMP
    0xA003: "PixelYDimension",
    0x920E: "FocalPlaneXResolution",  # TIFF/EP's numbers, which some cameras write
    0x9210: "FocalPlaneResolutionUnit",
}


@dataclass(frozen=True)
class CameraTags:
    """What a file states about its camera, unchecked against its pixels. A number is positive, or None if absent.

    Attributes:
        focal_length_35mm: The 35 mm equivalent focal length, in millimetres.
        focal_length_mm: The lens's true focal length.
        sensor_pixels_per_mm: The focal-plane resolution, in pixels of `recorded_size`.
        recorded_size: EXIF's (PixelYDimension, PixelXDimension). It may be the transpose of the upright size.
        digital_zoom: EXIF's DigitalZoomRatio.
        is_cropped: Whether XMP records a crop in Lightroom or Camera Raw.
        projection: XMP's GPano:ProjectionType in lower case, such as "equirectangular".
        is_panorama: Whether the file has a `projection`, or the mark of an iPhone's sweep panorama.
        make: The camera's maker, or "".
        model: The camera's model, or "".
        lens_model: The lens's name, or "".
    """

    focal_length_35mm: float | None = None
    focal_length_mm: float | None = None
    sensor_pixels_per_mm: float | None = None
    recorded_size: Size | None = None
    digital_zoom: float | None = None
    is_cropped: bool = False
    projection: str | None = None
    is_panorama: bool = False
    make: str = ""
    model: str = ""
    lens_model: str = ""


def read_tags(image: Image.Image) -> dict[str, Any]:
    """Return the XMP and EXIF tags of `image` by name, without namespaces. EXIF takes precedence."""
    exif: dict[int, Any] = {}
    with suppress(*DECODER_ERRORS), suppress_pillow_warnings():
        exif.update(image.getexif())
        exif.update(image.getexif().get_ifd(ExifTags.IFD.Exif))
    xmp = parse_xmp(image.info.get("xmp") or b"")
    if image.format in ("HEIF", "TIFF"):
        xmp.pop("Orientation", None)  # these decoders rotate the pixels themselves
    return xmp | {_TAG_NAMES[tag]: value for tag, value in exif.items() if tag in _TAG_NAMES}


def get_orientation(tags: dict[str, Any]) -> int:
    """Return the EXIF orientation in `tags`, in 1..8."""
    orientation = _parse_positive_number(tags.get("Orientation"))
    return int(orientation) if orientation and 1 <= orientation <= 8 else 1


def apply_exif_orientation(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Return a stored (h, w) or (h, w, C) array as a viewer displays it under the EXIF `orientation`."""
    if orientation == 1:
        return stored
    pixel_bytes: np.ndarray = np.ascontiguousarray(np.atleast_3d(stored)).view(np.uint8)  # OpenCV lacks some dtypes
    if orientation > 4:
        pixel_bytes = cv2.transpose(pixel_bytes)
    if orientation in _FLIP_CODES:
        pixel_bytes = cv2.flip(pixel_bytes, _FLIP_CODES[orientation])
    return np.atleast_3d(pixel_bytes).view(stored.dtype).reshape(*pixel_bytes.shape[:2], *stored.shape[2:])


def parse_camera_tags(tags: dict[str, Any]) -> CameraTags:
    """Convert the result of `read_tags` to numbers in stated units."""

    def get_number(name: str) -> float | None:
        return _parse_positive_number(tags.get(name))

    def get_text(name: str) -> str:
        return str(tags.get(name, "")).strip("\0 ")

    height, width = get_number("PixelYDimension"), get_number("PixelXDimension")
    resolution = get_number("FocalPlaneXResolution")
    unit = _MILLIMETRES_PER_UNIT.get(int(get_number("FocalPlaneResolutionUnit") or 2))
    focal_length_35mm = get_number("FocalLengthIn35mmFilm")
    projection = get_text("ProjectionType").lower() or None
    return CameraTags(
        focal_length_35mm=None if focal_length_35mm == 65535 else focal_length_35mm,
        focal_length_mm=get_number("FocalLength"),
        sensor_pixels_per_mm=resolution / unit if resolution and unit else None,
        recorded_size=(math.ceil(height), math.ceil(width)) if height and width else None,
        digital_zoom=get_number("DigitalZoomRatio"),
        is_cropped=get_text("HasCrop").lower() == "true",
        projection=projection,
        is_panorama=projection is not None or get_number("CustomRendered") == 6,
        make=get_text("Make"),
        model=get_text("Model"),
        lens_model=get_text("LensModel") or get_text("Lens"),
    )


def get_dpi(image: Image.Image, orientation: int) -> tuple[float, float] | None:
    """Return the (horizontal, vertical) dots per inch of the upright image, if the file states them."""
    horizontal, vertical = map(_parse_positive_number, image.info.get("dpi", (None, None)))
    if not horizontal or not vertical or not 1 < horizontal < 65536 or not 1 < vertical < 65536:
        return None  # Pillow reports 1 for a TIFF without a resolution, and JPEG stores 16 bits
    return (vertical, horizontal) if orientation > 4 else (horizontal, vertical)


def parse_xmp(packet: bytes | str) -> dict[str, str]:
    """Return the simple properties, which XMP stores as either attributes or elements."""
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \n") if isinstance(packet, bytes) else packet)
    except ElementTree.ParseError, TypeError, ValueError, LookupError:
        return {}
    return {
        name.rpartition("}")[2]: value.strip()
        for element in root.iter()
        for name, value in [(element.tag, element.text), *element.items()]
        if value
    }


def _parse_positive_number(value: Any) -> float | None:
    """Parse an EXIF number or an XMP rational such as "50/1"."""
    numerator, _, denominator = value.partition("/") if isinstance(value, str) else (value, "", "")
    try:
        number = float(numerator) / float(denominator or 1)
    except TypeError, ValueError, ZeroDivisionError:
        return None
    return number if 0 < number < math.inf else None
