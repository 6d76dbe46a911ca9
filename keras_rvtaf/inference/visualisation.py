"""Colour-mapped previews of depth. Near is bright and far is dark, on a logarithmic scale if the range is positive."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from keras_rgbd.files.images import BACKGROUND_COLOUR, PANEL_MARGIN, PANEL_SIZE
from keras_rgbd.resize import limit_size, resize_array, resize_sparse_depth

_FLOAT32 = np.finfo(np.float32)
_MIN_WIDTH = 320  # of a preview, in pixels, so that the labels fit
TEXT_COLOUR, _HOLE_COLOUR = (228, 228, 232), (128, 128, 128)

# Index 0 is a hole; 1 to 255 run from near to far. Inferno's darkest end is left out: it hides detail.
_COLOUR_MAP = cv2.applyColorMap(np.linspace([250], [36], 256).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1].copy()
_COLOUR_MAP[0] = _HOLE_COLOUR

_load_font = cache(ImageFont.load_default)


def apply_colour_map(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Colour a (H, W) map as uint8 (H, W, 3) RGB. A value's colour depends on `low` and `high` alone.

    Holes are grey: values that aren't finite and, if `low` is above 0, those of 0 or less.
    """
    values = np.asarray(values, np.float32)
    valid_mask = cv2.inRange(values, float(_FLOAT32.tiny if low > 0 else _FLOAT32.min), float(_FLOAT32.max))
    index = cv2.convertScaleAbs(_normalise_values(values, low, high), alpha=254, beta=1)
    return cv2.applyColorMap(cv2.bitwise_and(index, valid_mask), _COLOUR_MAP)


def render_preview(pixels: np.ndarray, values: np.ndarray, low: float, high: float, unit: str | None) -> np.ndarray:
    """Return uint8 (H, W, 3) `pixels` beside (H, W) `values`, above a colour bar from `low` to `high`, as uint8 RGB.

    The bar is labelled in `unit`, such as "m", or with "near" and "far" if that is None.
    """
    size = limit_size(pixels.shape, PANEL_SIZE)
    return _compose_panels(
        [resize_array(pixels, size), apply_colour_map(resize_array(values, size), low, high)], (), low, high, unit
    )


def render_panels(items: Sequence[tuple[str, np.ndarray]], low: float, high: float, unit: str | None) -> np.ndarray:
    """Return a row of titled panels above a colour bar, as uint8 RGB.

    Each of `items` is a title and a uint8 (H, W, 3) image or a (H, W) map, which is resized to the first one's size.
    With a `unit`, a map's zeros are holes.
    """
    size = limit_size(items[0][1].shape, PANEL_SIZE)

    def render_panel(image: np.ndarray) -> np.ndarray:
        if image.ndim == 3:
            return resize_array(image, size)
        if unit is None:
            return apply_colour_map(resize_array(image.astype(np.float32), size), low, high)
        depth = resize_sparse_depth(image, size)
        return apply_colour_map(np.where(depth > 0, depth, np.nan), low, high)

    return _compose_panels([render_panel(image) for _, image in items], [title for title, _ in items], low, high, unit)


def _normalise_values(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return the positions of float32 (H, W) `values` on the colour bar, in 0..1. That of NaN is undefined."""
    low, high = float(low), float(high)
    if high <= low:
        return np.full(values.shape, 0.5, np.float32)
    positions = np.clip(values, low, high)
    if low > 0:
        positions, low, high = cv2.log(positions), math.log(low), math.log(high)
    positions -= low
    positions *= 1 / (high - low)
    return positions


def _compose_panels(
    images: Sequence[np.ndarray], titles: Sequence[str], low: float, high: float, unit: str | None
) -> np.ndarray:
    height, width = images[0].shape[:2]
    row_width = len(images) * (width + PANEL_MARGIN) - PANEL_MARGIN
    total_width = max(row_width + 2 * PANEL_MARGIN, _MIN_WIDTH)
    lefts = [(total_width - row_width) // 2 + index * (width + PANEL_MARGIN) for index in range(len(images))]
    font_size = min(max(round(total_width / 75), 12), 24)
    top = 2 * font_size + PANEL_MARGIN if titles else PANEL_MARGIN

    canvas = np.empty((top + height + 4 * font_size, total_width, 3), np.uint8)
    canvas[0] = BACKGROUND_COLOUR
    canvas[1:] = canvas[0].copy()  # whole rows are copied much faster than pixels
    for left, image in zip(lefts, images, strict=True):
        canvas[top : top + height, left : left + width] = image
    for left, title in zip(lefts, titles, strict=False):
        _draw_label(canvas, title, font_size, left + width // 2, (top - font_size) // 2 - 1)
    _draw_colour_bar(canvas[top + height :], font_size, float(low), float(high), unit)
    return canvas


def _draw_colour_bar(strip: np.ndarray, font_size: int, low: float, high: float, unit: str | None) -> None:
    """Draw the bar and its labels on the uint8 RGB `strip` below the panels."""
    width = strip.shape[1]
    bar_width = max(round(0.6 * width), _MIN_WIDTH - 6 * font_size)
    left, top, bottom = (width - bar_width) // 2, font_size, round(1.8 * font_size)
    strip[top:bottom, left : left + bar_width] = resize_array(_COLOUR_MAP[1:].reshape(1, -1, 3), (1, bar_width))
    labels = (
        [(0.0, "near"), (1.0, "far")] if unit is None else _compute_ticks(low, high, unit, 4.5 * font_size / bar_width)
    )
    for position, label in labels:
        x = left + round(position * (bar_width - 1))
        strip[bottom : bottom + font_size // 4 + 1, x] = TEXT_COLOUR
        _draw_label(strip, label, font_size, x, bottom + font_size // 3)


def _draw_label(canvas: np.ndarray, text: str, font_size: int, centre: int, top: int) -> None:
    """Draw `text` on uint8 RGB `canvas`, centred on the column `centre` as far as the canvas's edges allow."""
    label = _render_label(text, font_size)[:, : canvas.shape[1]]
    left = max(0, min(centre - label.shape[1] // 2, canvas.shape[1] - label.shape[1]))
    region = canvas[top : top + len(label), left : left + label.shape[1]]
    np.maximum(region, label, out=region)


@lru_cache(maxsize=1024)
def _render_label(text: str, font_size: int) -> np.ndarray:
    """Return `text` on the background colour as uint8 RGB. Most labels recur from image to image."""
    font = _load_font(font_size)
    label = Image.new("RGB", (math.ceil(font.getlength(text)) + 1, round(1.4 * font_size)), BACKGROUND_COLOUR)
    ImageDraw.Draw(label).text((0, 0), text, TEXT_COLOUR, font)
    return np.asarray(label)


def _compute_ticks(low: float, high: float, unit: str, spacing: float) -> list[tuple[float, str]]:
    """Return positions and labels for both ends, then for the roundest values that stay `spacing` apart."""
    decades = [10.0**power for power in range(math.floor(math.log10(max(high, 1e-6))), -3, -1)][:4]
    values = [low, high, *(digit * decade for digit in (1, 2, 5, 3, 4, 6, 8, 7, 1.5, 2.5) for decade in decades)]
    ticks: list[tuple[float, str]] = []
    for value, position in zip(
        values, _normalise_values(np.array([values], np.float32), low, high)[0].tolist(), strict=True
    ):
        if all(abs(position - other) >= spacing for other, _ in ticks):
            ticks.append((position, f"{float(f'{value:.3g}'):g} {unit}"))
    return ticks
