"""Reading images as upright 8-bit RGB, and writing them."""

import io
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from keras_rgbd.errors import UserError, escape_control_characters
from keras_rgbd.files.colour import HLG, PQ, convert_to_sdr
from keras_rgbd.files.decoding import (
    DECODER_ERRORS,
    buffer_stream,
    check_size,
    create_corrupt_error,
    decode_jpeg,
    open_file,
    open_image,
)
from keras_rgbd.files.image_metadata import (
    CameraTags,
    apply_exif_orientation,
    get_dpi,
    get_orientation,
    parse_camera_tags,
    read_tags,
)
from keras_rgbd.files.outputs import write_atomically
from keras_rgbd.files.png import write_png

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm", ".pnm"}
)

# In a preview: a panel's longest side and its margin, in pixels, and the margin's RGB colour.
PANEL_SIZE, PANEL_MARGIN, BACKGROUND_COLOUR = 960, 8, (24, 24, 28)


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """An image's pixels and metadata.

    Attributes:
        pixels: uint8 (H, W, 3), upright RGB.
        alpha: uint8 (H, W), or None for an opaque image.
        icc: The ICC profile of `pixels`. None means sRGB.
        name: The name of the image in messages.
        dpi: The (horizontal, vertical) dots per inch, if the file states them.
        camera_tags: What the file states about its camera.
    """

    pixels: np.ndarray
    alpha: np.ndarray | None = None
    icc: bytes | None = None
    name: str = "the image"
    dpi: tuple[float, float] | None = None
    camera_tags: CameraTags = CameraTags()  # noqa: RUF009 (frozen)


ImageLike = str | os.PathLike | bytes | BinaryIO | Image.Image | np.ndarray | DecodedImage


def read_image(source: ImageLike) -> DecodedImage:
    """Decode a path, a pipe, a binary file object, a file's bytes, a PIL image or an array.

    An array is (H, W) or (H, W, 1) grey, (H, W, 3) RGB or (H, W, 4) RGBA, and holds 0..255, floats in 0..1, or
    uint16 in 0..65535. It is copied, so the caller may reuse its buffer.
    """
    if isinstance(source, DecodedImage):
        return source
    if isinstance(source, str | os.PathLike):
        with open_file(Path(source)) as file:
            return _decode_file(file, str(source))
    if isinstance(source, bytes):
        return _decode_file(io.BytesIO(source), "the image")
    if isinstance(source, Image.Image):
        return _convert_pillow_image(source, str(getattr(source, "filename", "") or "the image"))
    if hasattr(source, "__array__"):
        return _convert_array(np.asarray(source))
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        name = str(getattr(source, "name", "the stream"))
        return _decode_file(buffer_stream(cast(BinaryIO, source), name), name)
    raise UserError(f"a {type(source).__name__} is not an image; pass a path, a binary file, a PIL image or an array")


def write_image(
    path: str | Path,
    pixels: np.ndarray,
    icc: bytes | None = None,
    dpi: tuple[float, float] | None = None,
    quality: int = 90,
) -> None:
    """Save uint8 (H, W) grey, (H, W, 3) RGB or (H, W, 4) RGBA `pixels` in the format that the suffix names.

    A JPEG whose `quality` exceeds 90 has no chroma subsampling.
    """
    if Path(path).suffix.lower() == ".png":
        write_png(path, pixels, icc=icc, dpi=dpi)
        return
    with write_atomically(path) as temporary_path:
        subsampling = "4:4:4" if quality > 90 else "4:2:0"
        if Path(path).suffix == ".jpg" and pixels.shape[2:] == (3,) and not (icc or dpi):  # avoids Pillow's copy
            pixels = np.ascontiguousarray(pixels)
            temporary_path.write_bytes(simplejpeg.encode_jpeg(pixels, quality, "RGB", subsampling.replace(":", "")))
            return
        Image.fromarray(pixels).save(
            temporary_path, quality=quality, subsampling=subsampling, icc_profile=icc, dpi=dpi or (0, 0)
        )


def convert_colour_profile(pixels: np.ndarray, source_icc: bytes | None, target_icc: bytes | None) -> np.ndarray:
    """Convert uint8 (H, W, 3) RGB between ICC profiles. None means sRGB; so does a profile that can't be parsed."""
    if source_icc == target_icc:
        return pixels
    from PIL import ImageCms

    source, target = (io.BytesIO(icc) if icc else ImageCms.createProfile("sRGB") for icc in (source_icc, target_icc))
    try:
        transform = ImageCms.buildTransform(source, target, "RGB", "RGB")
    except ImageCms.PyCMSError:
        return pixels
    return np.asarray(transform.apply(Image.fromarray(pixels)))


def is_animation(image: Image.Image) -> bool:
    """Return whether `image` has several frames in time. The pages of a TIFF and the views of an MPO don't count."""
    return image.format in ("GIF", "WEBP", "PNG", "AVIF") and getattr(image, "is_animated", False)


def _decode_file(file: BinaryIO, name: str) -> DecodedImage:
    image = open_image(file, name)
    decoded = _convert_pillow_image(image, name, decode_jpeg(image, file, name))
    if is_animation(image):
        message = f"{name}: is animated, and only its first frame is used; predict_video reads every frame"
        warnings.warn(escape_control_characters(message), stacklevel=3)
    return decoded


def _convert_pillow_image(image: Image.Image, name: str, pixels: np.ndarray | None = None) -> DecodedImage:
    """Combine the metadata of `image` with its `pixels`, which are decoded here unless they are passed."""
    check_size(image.height, image.width, name)
    icc, alpha = image.info.get("icc_profile") or None, None
    if pixels is None:
        pixels, alpha = _decode_pixels(image, icc, name)
    if (nclx := image.info.get("nclx_profile")) and nclx["transfer_characteristics"] in (PQ, HLG):  # an HDR HEIF
        signal = pixels * np.uint16(257)
        pixels, icc = convert_to_sdr(signal, nclx["transfer_characteristics"], nclx["color_primaries"]), None
    tags = read_tags(image)  # after decoding, which rotates a TIFF and removes its orientation tag
    orientation, camera_tags = get_orientation(tags), parse_camera_tags(tags)
    return DecodedImage(
        pixels=apply_exif_orientation(pixels, orientation),
        alpha=apply_exif_orientation(alpha, orientation) if alpha is not None and alpha.min() < 255 else None,
        icc=icc if icc and icc[16:20] == b"RGB " else None,  # a grey or CMYK profile can't describe RGB pixels
        name=name,
        dpi=get_dpi(image, orientation),
        camera_tags=camera_tags,
    )


def _decode_pixels(image: Image.Image, icc: bytes | None, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Return uint8 (h, w, 3) RGB as stored, and uint8 (h, w) alpha or None."""
    try:
        image.load()
    except DECODER_ERRORS as error:
        raise create_corrupt_error(name) from error
    if image.mode == "CMYK" and icc:
        image = _convert_cmyk_to_srgb(image, icc, name)
    elif image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        image = Image.fromarray(_scale_uint16(np.asarray(image)))
    elif image.mode in ("I", "F"):
        image = Image.fromarray(_convert_to_uint8(np.asarray(image), name))
    if image.has_transparency_data:
        rgba = np.asarray(image if image.mode == "RGBA" else image.convert("RGBA"))
        return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB")), None


def _convert_cmyk_to_srgb(image: Image.Image, icc: bytes, name: str) -> Image.Image:
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(icc), ImageCms.createProfile("sRGB"), "CMYK", "RGB")
    except ImageCms.PyCMSError as error:
        raise UserError(f"{name}: is CMYK, but its ICC profile is not a valid CMYK one; export it as RGB") from error
    return transform.apply(image)


def _convert_array(array: np.ndarray) -> DecodedImage:
    name = "the array"
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (1, 3, 4)):
        raise UserError(
            f"{name}: has shape {array.shape}; pass (H, W), (H, W, 3) RGB or (H, W, 4) RGBA, or a list for several"
        )
    check_size(array.shape[0], array.shape[1], name)
    array = _convert_to_uint8(array, name)
    if array.shape[2:] == (3,):
        return DecodedImage(array.copy(), name=name)
    return _convert_pillow_image(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array), name)


def _convert_to_uint8(array: np.ndarray, name: str) -> np.ndarray:
    """Scale `array` to 0..255 if its dtype and values determine its range."""
    if array.dtype == np.uint8:
        return array
    hint = "pass uint8 in 0..255, or floats in 0..1"
    if array.dtype.kind not in "uif":
        raise UserError(f"{name}: has dtype {array.dtype}; {hint}")
    minimum, maximum = array.min(), array.max()
    if array.dtype.kind == "u" and array.itemsize == 2 and maximum > 255:
        return _scale_uint16(array)
    if array.dtype.kind == "f" and minimum >= 0 and maximum <= 1:
        return np.rint(array * np.float32(255)).astype(np.uint8)
    if minimum >= 0 and 16 <= maximum <= 255:  # a lower maximum suggests a 0..1 image that overshoots, or a depth map
        return np.rint(array).astype(np.uint8)
    raise UserError(f"{name}: the range of its {array.dtype} values, {minimum:g} to {maximum:g}, is ambiguous; {hint}")


def _scale_uint16(array: np.ndarray) -> np.ndarray:
    return np.rint(np.arange(65536) / 257).astype(np.uint8)[array]
