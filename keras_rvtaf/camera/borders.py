"""Detecting the uniform bars of letterboxed images and screenshots."""

import numpy as np

type Window = tuple[slice, slice]
"""The rows and the columns of a region."""

_SAMPLE_COUNT = 128  # pixels tested along each line
_TOLERANCE = 6  # the deviation from a bar's colour, out of 255, that compression causes
_MAX_BLACK_LEVEL = 24
_MIN_THICKNESS = 0.02  # as a fraction of the side; thinner borders don't affect the result
_MIN_CONTENT = 0.2  # likewise
_RINGING_LINES = 3  # next to the content, compression and resampling disturb this many lines of a bar


def detect_content_window(pixels: np.ndarray) -> Window:
    """Return the region of a uint8 (H, W, 3) image inside its bars, which is all of it if there are none.

    A bar is a band of one neutral colour along a whole side, which ends in a straight edge. A night sky or a white
    backdrop has no such edge. Bars that are not black must also be an opposite pair of equal thickness.
    """
    rows = _detect_content_range(pixels)
    columns = _detect_content_range(pixels[rows].swapaxes(0, 1))
    if columns != slice(0, pixels.shape[1]):  # the corners of a frame hide the edge of its other two bars
        rows = _detect_content_range(pixels[:, columns])
    return rows, columns


def _detect_content_range(pixels: np.ndarray) -> slice:
    """Return the rows between the top bar and the bottom bar."""
    height, width = pixels.shape[:2]
    samples = pixels[:, :: max(1, width // _SAMPLE_COUNT)]
    (top, is_top_black), (bottom, is_bottom_black) = _measure_bar(samples), _measure_bar(samples[::-1])
    if abs(top - bottom) > _RINGING_LINES + 0.01 * height:
        top, bottom = top * is_top_black, bottom * is_bottom_black
    return slice(top, height - bottom) if height - top - bottom >= _MIN_CONTENT * height else slice(0, height)


def _measure_bar(samples: np.ndarray) -> tuple[int, bool]:
    """Return the thickness in rows of the bar at the top of uint8 (H, w, 3) samples, and whether it is black."""
    first_row = samples[0].astype(np.int16)
    colour = first_row[len(first_row) // 2]
    if np.ptp(colour) > 2 * _TOLERANCE or np.abs(first_row - colour).max() > 2 * _TOLERANCE:
        return 0, False
    is_black = bool(colour.max() <= _MAX_BLACK_LEVEL)
    deviation = np.abs(samples[..., 1].astype(np.int16) - colour[1])
    content_fraction = (deviation > _TOLERANCE).mean(axis=1)
    # Subtitles and player controls may cover part of a black bar, so the edge is where most of a row differs.
    thickness = int(np.argmax(content_fraction > (0.5 if is_black else 0.85)))
    if thickness < max(_MIN_THICKNESS * len(samples), _RINGING_LINES + 1):
        return 0, False
    # A JPEG block rings for up to 8 lines, more weakly than the content that causes it.
    contrast = np.median(deviation[thickness : thickness + 9], axis=1)
    thickness += int(np.argmax(contrast > min(contrast.max() / 2, 3 * _TOLERANCE)))
    edge_contrast = np.median(deviation[thickness : thickness + 2].max(axis=0))
    outer_contrast = np.quantile(deviation[thickness - _RINGING_LINES], 0.85)
    is_uniform = np.quantile(content_fraction[:thickness], 0.6) < 0.02
    return (thickness, is_black) if is_uniform and edge_contrast > max(3 * outer_contrast, _TOLERANCE) else (0, False)
