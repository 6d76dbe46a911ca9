"""What the readers of images, depth maps and masks share: opening a file, the size limit, and the image decoders."""

import io
import re
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from keras_rgbd.errors import UserError

MAX_PIXELS = 64 * 2**20
MAX_STREAM_BYTES = 512 * 2**20
DECODER_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, LookupError, TypeError, struct.error)

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_PILLOW_LOCK = threading.RLock()  # warning filters and Pillow's list of formats are global
_MAX_JPEG_PADDING_BYTES = 64  # webcams leave a few unused bytes before a marker


def check_size(height: int, width: int, name: object) -> None:
    """Raise `UserError` if the image or map `name` has no pixels, or more than `MAX_PIXELS`."""
    if height * width == 0:
        raise UserError(f"{name}: has no pixels; pass an image of at least 1 x 1")
    if height * width > MAX_PIXELS:
        raise _create_size_error(name)


def create_corrupt_error(name: object) -> UserError:
    return UserError(f"{name}: is truncated or corrupt; copy or export the file again")


def create_access_error(path: Path, error: OSError) -> UserError:
    return UserError(f"{path}: can't be read ({error.strerror}); check the path and its permissions")


def open_file(path: Path) -> BinaryIO:
    """Open `path` as a seekable binary file. A pipe is read into memory."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise create_access_error(path, error) from error
    if file.seekable():
        return file
    with file:
        return buffer_stream(file, path)


def buffer_stream(stream: BinaryIO, name: object) -> BinaryIO:
    """Read the rest of `stream`, up to `MAX_STREAM_BYTES`, into a seekable file in memory."""
    buffer = io.BytesIO()
    while chunk := stream.read(2**20):
        buffer.write(chunk)
        if buffer.tell() > MAX_STREAM_BYTES:
            raise UserError(f"{name}: exceeds the limit of {MAX_STREAM_BYTES // 2**20} MiB for a stream; pass a file")
    buffer.seek(0)
    return buffer


@contextmanager
def suppress_pillow_warnings() -> Iterator[None]:
    with _PILLOW_LOCK, warnings.catch_warnings(action="ignore"):
        yield


def open_image(
    file: BinaryIO, name: object, suggested_formats: str = "JPEG, PNG, WebP, TIFF or HEIC"
) -> ImageFile.ImageFile:
    """Parse the header of `file` and check its size. The content determines the format, whatever the suffix."""
    try:
        header = file.read(8)
        with suppress_pillow_warnings():
            if header[4:] == b"ftyp":
                import pillow_heif

                pillow_heif.register_heif_opener()
            image = Image.open(file, formats=("AVIF", "HEIF") if header[4:] == b"ftyp" else _PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise _create_size_error(name) from error
    except UnidentifiedImageError as error:
        cause = "is not an image in a supported format" if header else "is empty"
        raise UserError(f"{name}: {cause}; use {suggested_formats}") from error
    except DECODER_ERRORS as error:
        raise create_corrupt_error(name) from error
    if isinstance(image, TiffImageFile) and image.tag_v2.get(ExifTags.Base.NewSubfileType) == 1:
        raise UserError(f"{name}: starts with a thumbnail, as camera raw files do; export it as JPEG or plain TIFF")
    check_size(image.height, image.width, name)
    return image


def decode_jpeg(image: Image.Image, file: BinaryIO, name: object) -> np.ndarray | None:
    """Decode `image`, opened from `file`, as uint8 (H, W, 3) RGB as stored, if it is a conforming JPEG.

    Pillow ignores libjpeg's reports of corrupt data, and returns wrong pixels. Here they raise `UserError`.

    Returns:
        None if Pillow must decode it: another format, CMYK, or a harmless deviation from the standard.
    """
    if image.format not in ("JPEG", "MPO"):
        return None
    file.seek(0)
    data = file.read()
    try:
        # Some encoders omit the end marker. A truncated scan is still reported.
        pixels = simplejpeg.decode_jpeg(data + b"\xff\xd9", "RGB", fastdct=False, fastupsample=False, strict=True)
    except ValueError as error:
        if _is_corrupt_jpeg(str(error), data):
            raise create_corrupt_error(name) from error
        return None
    return None if image.mode == "CMYK" else pixels


def _is_corrupt_jpeg(message: str, data: bytes) -> bool:
    """Return whether libjpeg's `message` about the file `data` means that pixels are wrong."""
    match = re.search(r"(\d+) extraneous bytes before marker 0x(..)", message)
    if not match:
        return message.startswith(("Corrupt JPEG data", "Premature end")) and "ICC" not in message
    byte_count, marker = int(match[1]), bytes.fromhex("ff" + match[2])
    # Padding is short, or all zeros. Anything else is scan data that a desynchronised decoder never reached.
    return byte_count > _MAX_JPEG_PADDING_BYTES and bytes(byte_count) + marker not in data


def _create_size_error(name: object) -> UserError:
    return UserError(f"{name}: exceeds the limit of {MAX_PIXELS // 10**6} megapixels; downscale it first")
