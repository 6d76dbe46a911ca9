"""Finished images from an RGBA cut-out: cropped, on a background, or previewed."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from numbers import Real
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageOps

from keras_jldcf.inference.boxes import Box
from keras_rgbd.errors import UserError
from keras_rgbd.files.images import (
    BACKGROUND_COLOUR,
    PANEL_MARGIN,
    DecodedImage,
    ImageLike,
    check_size,
    convert_colour_profile,
    read_image,
)
from keras_rgbd.geometry import Size
from keras_rgbd.resize import limit_size, resize_array

type BackgroundLike = ImageLike | Sequence[int]
type Background = DecodedImage | Literal["blur"]  # a colour is an image of one pixel

MAX_CROP_MARGIN = 1.0
_MIN_VISIBLE_ALPHA = 0.1  # fainter pixels don't count towards the object's bounds
_BLUR_SIZE, _BLUR_SIGMA = 400, 6.0  # the longest side at which the background is blurred, and the blur at that size
_CHEQUER_SIZE = 12


def resolve_background(background: BackgroundLike) -> Background:
    """Parse "blur", a CSS colour or an (r, g, b) in 0..255; or else read an image."""
    if isinstance(background, str) and background.lower() == "blur":
        return "blur"
    if isinstance(background, str):
        background = _parse_colour_or_path(background)
    if isinstance(background, tuple | list) or getattr(background, "ndim", None) == 1:
        colour = np.asarray(background)
        if colour.shape != (3,) or colour.dtype.kind not in "iu" or colour.min() < 0 or colour.max() > 255:
            raise UserError(f"a background colour must be three integers (r, g, b) in 0..255, got {background!r}")
        return DecodedImage(colour.astype(np.uint8).reshape(1, 1, 3))
    return read_image(background)  # type: ignore[arg-type]


def validate_crop_margin(crop_margin: float) -> float:
    if not isinstance(crop_margin, Real) or not 0 <= crop_margin <= MAX_CROP_MARGIN:
        raise UserError(
            f"the crop margin must be a fraction of the object's size in [0, {MAX_CROP_MARGIN:g}], "
            f"got {crop_margin!r}. A typical value is 0.05."
        )
    return crop_margin


def find_crop_window(alphas: Iterable[np.ndarray], crop_margin: float, image_name: str) -> Box:
    """Return the object's bounds over all (H, W) `alphas` in 0..1, plus `crop_margin` of their longer side."""
    validate_crop_margin(crop_margin)
    boxes = [box for alpha in alphas if (box := Box.from_mask(alpha > _MIN_VISIBLE_ALPHA)).area]
    if not boxes:
        raise UserError(f"{image_name}: no salient object was found, so there is nothing to crop to")
    window = reduce(Box.unite, boxes).expand(crop_margin)
    check_size(*window.size, f"{image_name} with its margin")
    return window


def crop_to_window(array: np.ndarray, window: Box, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """Return `window` of an (H, W, C) `array`. By default it is 0 outside the array."""
    inner = window.intersect(Box.from_size(array.shape))
    if inner == window:
        return np.ascontiguousarray(array[window.slices])
    left, top, right, bottom = (abs(a - b) for a, b in zip(window, inner, strict=True))
    return cv2.copyMakeBorder(array[inner.slices], top, bottom, left, right, border | cv2.BORDER_ISOLATED)


def render_background(background: Background, image: DecodedImage, matte: np.ndarray, window: Box) -> Image.Image:
    """Return an RGB backdrop of the size of `window`, in `image`'s colour profile."""
    if background != "blur":
        return _fit_background(background, window.size, image.icc).copy()
    blurred = resize_array(_blur_background(image.pixels, matte), matte.shape)
    return Image.fromarray(crop_to_window(blurred, window, cv2.BORDER_REFLECT))


def composite_cutout(rgba: np.ndarray, backdrop: Image.Image) -> np.ndarray:
    """Paste uint8 (H, W, 4) `rgba` on `backdrop`, in place, and return it as uint8 (H, W, 3)."""
    cutout = Image.fromarray(rgba)
    backdrop.paste(cutout, mask=cutout)
    return np.array(backdrop)


def render_preview(pixels: np.ndarray, rgba: np.ndarray) -> np.ndarray:
    """Return uint8 (H, W, 3) `pixels` beside their (H, W, 4) cut-out on a chequerboard, as uint8 RGB."""
    height, width = pixels.shape[:2]
    odd_row, odd_column = (np.arange(side) // _CHEQUER_SIZE % 2 == 1 for side in (height, width))
    chequerboard = Image.fromarray(255 - np.uint8(32) * (odd_row[:, None] ^ odd_column)).convert("RGB")
    margin = PANEL_MARGIN
    preview = cv2.copyMakeBorder(
        pixels, margin, margin, margin, width + 2 * margin, cv2.BORDER_CONSTANT, value=BACKGROUND_COLOUR
    )
    preview[margin:-margin, -margin - width : -margin] = composite_cutout(rgba, chequerboard)
    return preview


def _parse_colour_or_path(text: str) -> tuple[int, ...] | Path:
    try:
        return ImageColor.getrgb(text)
    except ValueError:
        if text and Path(text).exists():
            return Path(text)
    raise UserError(f"background must be a colour such as white or '#rrggbb', blur, or an image file, got {text!r}")


@lru_cache(maxsize=1)  # a video has one background for all frames
def _fit_background(background: DecodedImage, size: Size, icc: bytes | None) -> Image.Image:
    """Scale `background` to cover `size`, in the colour profile `icc`. Its transparent parts are white."""
    backdrop = Image.fromarray(convert_colour_profile(background.pixels, background.icc, icc))
    if background.alpha is not None:
        backdrop.paste("white", mask=Image.fromarray(~background.alpha))
    return (
        backdrop.resize(size[::-1], Image.Resampling.NEAREST)
        if backdrop.size == (1, 1)
        else ImageOps.fit(backdrop, size[::-1])
    )


def _blur_background(pixels: np.ndarray, matte: np.ndarray) -> np.ndarray:
    """Blur a reduced copy of `pixels` without the object, whose colours would otherwise form a halo around it."""
    size = limit_size(pixels.shape, _BLUR_SIZE)
    sigma = _BLUR_SIGMA * max(size) / _BLUR_SIZE
    weight = (resize_array(matte, size) == 0).astype(np.float32)[..., None] + 1e-6
    weighted = cv2.GaussianBlur(np.dstack([resize_array(pixels, size) * weight, weight]), (0, 0), sigma)
    return np.rint(weighted[..., :3] / weighted[..., 3:]).astype(np.uint8)
