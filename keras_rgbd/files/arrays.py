"""The values in a depth map or mask file, exactly as they are stored."""

import re
import tokenize
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import PREFIXES as TIFF_SIGNATURES
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from keras_rgbd.errors import UserError
from keras_rgbd.files.decoding import (
    DECODER_ERRORS,
    check_size,
    create_corrupt_error,
    decode_jpeg,
    open_file,
    open_image,
    suppress_pillow_warnings,
)
from keras_rgbd.files.image_metadata import apply_exif_orientation, get_orientation, parse_xmp, read_tags
from keras_rgbd.files.outputs import write_atomically

ARRAY_SUFFIXES = frozenset({".png", ".pgm", ".pfm", ".tif", ".tiff", ".npy", ".exr", ".bmp", ".jpg", ".jpeg", ".webp"})

_NETPBM_HEADER = re.compile(rb"P[1-6Ff](?:\s|#.*+)++(\d+)(?:\s|#.*+)++(\d+)\s")
_MAX_JPEG_CHROMA_NOISE = 16  # levels of 255


def read_array(path: Path) -> tuple[np.ndarray, dict[Any, Any]]:
    """Return a file's upright (H, W, C) values in their stored dtype, and its text fields.

    The content determines the format, and the size is checked from the header.
    """
    with open_file(path) as file:
        try:
            values, fields = _decode_file(file, path)
        except UserError:
            raise
        except (*DECODER_ERRORS, tokenize.TokenError, cv2.error) as error:
            raise create_corrupt_error(path) from error
        except MemoryError as error:
            raise UserError(f"{path}: is too large for the available memory; downscale it first") from error
    return reshape_to_channels(values, path), fields


def write_array(path: str | Path, values: np.ndarray) -> None:
    """Save `values` in NumPy's `.npy` format."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, values)


def convert_image_to_array(image: Image.Image) -> np.ndarray:
    """Return the upright (H, W) or (H, W, C) values of `image`, with a palette's colours looked up."""
    image.load()
    orientation = get_orientation(read_tags(image))
    if image.mode in ("P", "PA", "LA", "CMYK", "YCbCr"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return apply_exif_orientation(np.asarray(image), orientation)


def reshape_to_channels(values: np.ndarray, name: object) -> np.ndarray:
    """Return `values` as (H, W, C) with C in 1, 3 or 4. Leading batch and channel axes of length 1 are dropped."""
    shape = _resolve_shape(values.shape, values.dtype, name)
    return values.reshape(shape).astype(values.dtype.newbyteorder("="), copy=False)


def extract_single_channel(values: np.ndarray) -> np.ndarray | None:
    """Return (H, W) from grey (H, W, C) `values`, or None if they are in colour. uint8 may have JPEG's noise."""
    first = values[..., 0]
    for other in np.moveaxis(values[..., 1:3], -1, 0):
        if values.dtype == np.uint8:
            if cv2.norm(first, other, cv2.NORM_INF) > _MAX_JPEG_CHROMA_NOISE:
                return None
        elif not np.array_equal(first, other, equal_nan=True):
            return None
    return first


def _resolve_shape(stored_shape: tuple[int, ...], dtype: np.dtype, name: object) -> tuple[int, ...]:
    """Return the (H, W, C) of one numeric map within the size limit, or raise `UserError`."""
    shape = stored_shape
    while len(shape) > 2 and shape[0] == 1 and shape[2:] not in ((1,), (3,), (4,)):
        shape = shape[1:]
    if len(shape) == 2:
        shape = (*shape, 1)
    if len(shape) != 3 or shape[2] not in (1, 3, 4) or min(shape) < 1 or dtype.kind not in "buif":
        raise UserError(f"{name}: has dtype {dtype} and shape {stored_shape}; pass one numeric (H, W) map")
    check_size(shape[0], shape[1], name)
    return shape


def _decode_file(file: BinaryIO, path: Path) -> tuple[np.ndarray, dict[Any, Any]]:
    header = file.read(4096)
    file.seek(0)
    if header.startswith(np.lib.format.MAGIC_PREFIX):
        return _read_npy(file, path), {}
    if header.startswith(b"PK"):
        raise UserError(f"{path}: is a ZIP archive, such as np.savez or torch.save writes; save one array with np.save")
    if header.startswith(b"v/1\x01"):
        from keras_rgbd.files.exr import read_exr

        return read_exr(file, path), {}
    if match := _NETPBM_HEADER.match(header):  # Pillow would rescale a PGM by its maximum value
        check_size(int(match[2]), int(match[1]), path)
        return _decode_with_opencv(file), {}
    if header.startswith(tuple(TIFF_SIGNATURES)) and (values := _read_deep_tiff(file, path)) is not None:
        return values, {}
    file.seek(0)
    image = open_image(file, path, "PNG, TIFF, PGM, PFM, EXR or NPY")
    # Pillow keeps only the high byte of a 16-bit PNG with several channels.
    is_deep_png = image.format == "PNG" and image.tile[0].args in ("LA;16B", "RGB;16B", "RGBA;16B")
    values = _decode_with_opencv(file) if is_deep_png else decode_jpeg(image, file, path)
    if values is None:
        return convert_image_to_array(image), image.info
    return apply_exif_orientation(values, get_orientation(read_tags(image))), image.info


def _read_npy(file: BinaryIO, path: Path) -> np.ndarray:
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0)(
        file
    )
    _resolve_shape(shape, dtype, path)
    file.seek(0)
    return np.load(file, allow_pickle=False)


def _read_deep_tiff(file: BinaryIO, path: Path) -> np.ndarray | None:
    """Return the upright values of a TIFF with more than 8 bits a sample, of which Pillow reads only some layouts."""
    header = file.read(16)
    tags = ImageFileDirectory_v2(header if b"+" in header[2:4] else header[:8])  # "+" marks a BigTIFF
    file.seek(tags.next)
    with suppress_pillow_warnings():
        tags.load(file)
        if max(tags.get(ExifTags.Base.BitsPerSample, [1])) <= 8:
            return None
        check_size(tags[ExifTags.Base.ImageLength], tags[ExifTags.Base.ImageWidth], path)
        check_size(tags.get(ExifTags.Base.TileLength, 1), tags.get(ExifTags.Base.TileWidth, 1), path)
        xmp = {} if ExifTags.Base.Orientation in tags else parse_xmp(tags.get(ExifTags.Base.XMLPacket, b""))
    return apply_exif_orientation(_decode_with_opencv(file), get_orientation(xmp))  # OpenCV applies TIFF's own tag


def _decode_with_opencv(file: BinaryIO) -> np.ndarray:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    file.seek(0)
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("OpenCV can't decode the file")
    return values if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]]
