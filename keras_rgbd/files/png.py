"""PNG encoding. One fixed row filter and ISA-L's deflate make it several times as fast as Pillow's or OpenCV's."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from isal import isal_zlib
from PIL.PngImagePlugin import PngInfo, putchunk

from keras_rgbd.files.outputs import write_atomically

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by channel count
_UP_FILTER = 2
_STRIP_BYTES = 2**20  # stays in the CPU's cache, and below libpng's limit on the size of a chunk
_METRES_PER_INCH = 0.0254


def write_png(
    path: str | Path,
    values: np.ndarray,
    text: Mapping[str, str] | None = None,
    icc: bytes | None = None,
    dpi: tuple[float, float] | None = None,
) -> None:
    """Save uint8 or uint16 (H, W) grey, (H, W, 3) RGB or (H, W, 4) RGBA `values`, with the `text` fields."""
    height, width, channel_count = np.atleast_3d(values).shape
    info = PngInfo()
    if icc:
        info.add(b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(icc))
    if dpi:
        info.add(b"pHYs", struct.pack(">2IB", *(round(value / _METRES_PER_INCH) for value in dpi), 1))
    for key, value in (text or {}).items():
        info.add_text(key, value)
    header = struct.pack(">2I5B", width, height, 8 * values.itemsize, _COLOUR_TYPES[channel_count], 0, 0, 0)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        putchunk(file, b"IHDR", header)
        for chunk_type, content, _ in info.chunks:
            putchunk(file, chunk_type, content)
        for data in filter(None, _compress_rows(values)):
            putchunk(file, b"IDAT", data)
        putchunk(file, b"IEND")


def _compress_rows(values: np.ndarray) -> Iterator[bytes]:
    """Yield the zlib stream of the filtered rows, a strip at a time."""
    compressor, row_length = isal_zlib.compressobj(2), values[0].nbytes
    previous_row, step = np.zeros(row_length, np.uint8), max(1, _STRIP_BYTES // row_length)
    for top in range(0, len(values), step):
        strip = values[top : top + step]
        big_endian = strip.astype(">u2" if values.itemsize == 2 else "u1", order="C", casting="equiv", copy=False)
        rows = big_endian.reshape(len(strip), -1).view(np.uint8)
        filtered = np.empty((len(rows), 1 + row_length), np.uint8)
        filtered[:, 0], filtered[0, 1:], previous_row = _UP_FILTER, rows[0] - previous_row, rows[-1]
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
        yield compressor.compress(filtered.data)
    yield compressor.flush()
