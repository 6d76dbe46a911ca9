"""Converting video frames and HDR images to 8-bit BT.709 RGB. Integer codes are those of ITU-T H.273."""

import functools
from typing import TYPE_CHECKING

import cv2
import numpy as np

from keras_rgbd.errors import UserError

if TYPE_CHECKING:
    from av import VideoFrame

BT709, UNSPECIFIED, BT2020 = 1, 2, 9  # as primaries or as a matrix; the first two also as a transfer function
PQ, HLG = 16, 18  # transfer functions
_RESERVED, _BT601, _YCGCO, _CONSTANT_LUMINANCE = 3, 6, 8, 10  # matrices
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG

_REFERENCE_WHITE_NITS = 203  # the HDR luminance that equals SDR's white, from BT.2408
_KNEE = 0.7  # linear light above this fraction of reference white is compressed
_BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_P3_TO_BT709 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
_GAMUT_MATRICES = {BT2020: _BT2020_TO_BT709, UNSPECIFIED: _BT2020_TO_BT709, 12: _P3_TO_BT709}  # by primaries
_STRIP_PIXELS = 2**16  # float32 temporaries of this size stay in the processor's cache


def convert_frame_to_rgb(frame: VideoFrame, height: int, width: int, name: object) -> np.ndarray:
    """Return `frame` of the video `name` as uint8 (`height`, `width`, 3) SDR RGB. Its colour tags are overwritten."""
    matrix, transfer, primaries = frame.colorspace, frame.color_trc, frame.color_primaries
    if matrix in (UNSPECIFIED, _RESERVED):  # players assume BT.709 for HD, and BT.601 below it
        is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
        matrix = BT2020 if primaries == BT2020 else BT709 if is_hd else _BT601
    if matrix > _CONSTANT_LUMINANCE:
        raise UserError(
            f"{name}: uses the unsupported colour matrix {matrix} (ICtCp is 14, Dolby Vision 15); export it as BT.709"
        )
    # FFmpeg's scaler rejects several valid tags, and is only asked to apply a matrix that it knows.
    is_custom_matrix = matrix in (_YCGCO, _CONSTANT_LUMINANCE)
    frame.colorspace = BT709 if is_custom_matrix else matrix
    frame.color_trc = frame.color_primaries = UNSPECIFIED
    is_standard_gamut = transfer not in (PQ, HLG) and primaries != BT2020
    if is_custom_matrix:
        signal = _apply_custom_matrix(frame.reformat(width, height, "yuv444p16le"), matrix)
    elif is_standard_gamut:
        return frame.to_ndarray(width=width, height=height, format="rgb24")
    else:
        signal = frame.to_ndarray(width=width, height=height, format="rgb48le")
    if is_standard_gamut:
        return cv2.convertScaleAbs(signal, alpha=1 / 257)
    return convert_to_sdr(signal, transfer, primaries)


def convert_to_sdr(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert uint16 (H, W, 3) RGB in 0..65535 to uint8 BT.709. HDR's highlights are compressed, keeping their hue."""
    pixels = np.empty(signal.shape, np.uint8)
    row_count = max(1, _STRIP_PIXELS // signal.shape[1])
    for top in range(0, len(signal), row_count):
        light = _build_decoding_table(transfer).take(signal[top : top + row_count])
        if transfer == HLG:  # BT.2100's system gamma of 1.2, for a display of 1000 nits
            gain = cv2.transform(light, _BT2020_LUMINANCE) ** 0.2 * (1000 / _REFERENCE_WHITE_NITS)
            light *= cv2.merge([gain] * 3)
        if primaries in _GAMUT_MATRICES:
            light = cv2.transform(light, _GAMUT_MATRICES[primaries])
        if transfer in (PQ, HLG):
            peak = np.maximum(functools.reduce(np.maximum, cv2.split(light)), _KNEE)
            light *= cv2.merge([(1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)) / peak] * 3)
        pixels[top : top + row_count] = _build_encoding_table().take((light.clip(0, 1) * 65535).astype(np.uint16))
    return pixels


@functools.cache
def _build_decoding_table(transfer: int) -> np.ndarray:
    """Return float32 linear light by 16-bit signal. Reference white is 1, except in HLG, whose peak is 1."""
    signal = np.linspace(0, 1, 65536)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
        light = nits / _REFERENCE_WHITE_NITS
    elif transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        light = signal**2.4  # BT.1886
    return light.astype(np.float32)


@functools.cache
def _build_encoding_table() -> np.ndarray:
    """Return the uint8 BT.1886 signal by 16-bit linear light."""
    return np.rint(255 * np.linspace(0, 1, 65536) ** (1 / 2.4)).astype(np.uint8)


def _apply_custom_matrix(frame: VideoFrame, matrix: int) -> np.ndarray:
    """Convert a 16-bit 4:4:4 `frame` in YCgCo or BT.2020 constant luminance to uint16 (H, W, 3) RGB."""
    black, luma_span, chroma_span = (0, 65535, 65535) if frame.color_range == _FULL_RANGE else (4096, 56064, 57344)
    planes: list[np.ndarray] = [plane.astype(np.float32) for plane in cv2.split(frame.to_ndarray())]
    luma = (planes[0] - black) / luma_span
    first, second = ((plane - 32768) / chroma_span for plane in planes[1:])
    if matrix == _YCGCO:
        red, green, blue = luma - first + second, luma + first, luma - first - second
    else:
        blue = luma + np.maximum(first, 0) * 1.5816 + np.minimum(first, 0) * 1.9404
        red = luma + np.maximum(second, 0) * 0.9936 + np.minimum(second, 0) * 1.7184
        light = (_invert_oetf(luma) - 0.2627 * _invert_oetf(red) - 0.0593 * _invert_oetf(blue)) / 0.6780
        green = np.where(light < 0.018, 4.5 * light, 1.099 * np.abs(light) ** 0.45 - 0.099)
    return np.rint(cv2.merge([red, green, blue]).clip(0, 1) * 65535).astype(np.uint16)


def _invert_oetf(signal: np.ndarray) -> np.ndarray:
    """Return the linear light of a BT.709 or BT.2020 camera `signal`."""
    return np.where(signal < 0.081, signal / 4.5, (np.abs(signal + 0.099) / 1.099) ** (1 / 0.45))
