"""A shallow depth of field, rendered in linear light as layers of equal blur.

A layer holds only its own pixels, and the result is divided by the layers' total coverage. So the subject's colours
never reach its background, and what the subject hides is filled by the background around it.
"""

import math

import cv2
import numpy as np

from keras_rgbd.parallel import thread_map
from keras_rgbd.resize import resize_array
from keras_rvtaf.inference.creative.surfaces import DepthView, SurfaceGrid

_GRID_PIXEL_COUNT = 768 * 1024  # blur is rendered at no more than this size; what is in focus keeps its own pixels
_MAX_RADIUS = 0.018  # of a disc, as a fraction of the image's side
_LAYER_RATIO = 1.4  # between the radii of consecutive layers
_SHARP_DEFOCUS, _MIN_FULL_DEFOCUS = 0.1, 0.4  # defocus is 1 - focus depth / depth, as for a thin lens
_MAX_FOREGROUND_RADIUS = 0.6  # of `_MAX_RADIUS`
_OUTLINE_MARGIN = 0.006  # how far the depth's outline may lie inside the subject's, as a fraction of the side
_HIGHLIGHT_LEVEL, _HIGHLIGHT_GAIN = 200, 14.0  # small lights above this level were brighter than the file can store

_GAMMA = 2.2
_LINEAR_LEVELS = (np.arange(256, dtype=np.float32) / 255) ** _GAMMA


def render_bokeh(pixels: np.ndarray, view: DepthView, focus_depth: float) -> np.ndarray:
    """Return uint8 (H, W, 3) `pixels`, blurred in front of and behind `focus_depth`, in the unit of `view`."""
    if pixels[view.window].shape != pixels.shape:
        result = pixels.copy()
        result[view.window] = render_bokeh(pixels[view.window], view.crop_to_window(), focus_depth)
        return result
    grid = view.reduce(_GRID_PIXEL_COUNT)
    side = math.sqrt(grid.depth.size)
    max_radius = max(_MAX_RADIUS * side, 1)
    radii = max_radius * _compute_blur_fraction(grid, focus_depth)
    light = _convert_to_linear(resize_array(pixels, radii.shape), radii, max_radius)

    trusted_mask = _select_unmixed_pixels(grid, radii, max(2, round(_OUTLINE_MARGIN * side)))
    background = np.zeros((*radii.shape, 4), np.float32)
    for window, layer in _blur_layers(light, np.maximum(radii, 0), trusted_mask & (radii > -1), max_radius):
        background[window] = layer + background[window] * _get_transparency(layer)
    background = _fill_gaps(background)
    foreground = np.zeros_like(background)
    for window, layer in _blur_layers(light, -radii, radii < 0, max_radius, include_sharp=False):
        foreground[window] += layer
    foreground /= np.maximum(foreground[..., 3:], 1)
    transparency = _get_transparency(foreground)

    sharpness = np.clip(1 - np.abs(radii), 0, 1) * transparency[..., 0]
    weights = grid.upsample(cv2.convertScaleAbs(sharpness, alpha=255))
    weights = cv2.blur(weights, (1 + 2 * round(math.sqrt(weights.size) / 1200),) * 2)
    behind, blurred = (
        resize_array(_convert_to_levels(image), pixels.shape)
        for image in (background, foreground + background * transparency)
    )
    # blurred + weight · (pixels - behind), in two parts because uint8 has no sign
    weights = cv2.merge([weights] * 3)
    blurred = cv2.add(blurred, cv2.multiply(cv2.subtract(pixels, behind), weights, scale=1 / 255))
    return cv2.subtract(blurred, cv2.multiply(cv2.subtract(behind, pixels), weights, scale=1 / 255))


def _compute_blur_fraction(grid: SurfaceGrid, focus_depth: float) -> np.ndarray:
    """Return float32 (h, w) blur as a fraction of the largest: 0 in focus, and negative in front of it."""
    defocus = 1 - np.float32(focus_depth) * grid.inverse_depth
    defocus[(grid.inverse_depth == 0) & (focus_depth >= grid.view.depth.max())] = 0  # the sky is in focus
    full_defocus = float(np.clip(np.percentile(np.abs(defocus[::4, ::4]), 90), _MIN_FULL_DEFOCUS, 1))
    fraction = (defocus - np.clip(defocus, -_SHARP_DEFOCUS, _SHARP_DEFOCUS)) / (full_defocus - _SHARP_DEFOCUS)
    return np.clip(fraction, -_MAX_FOREGROUND_RADIUS, 1)


def _select_unmixed_pixels(grid: SurfaceGrid, radii: np.ndarray, margin: int) -> np.ndarray:
    """Return bool (h, w), False beside an outline, where a pixel may have the other surface's colour."""
    kernel = _create_disc(margin).astype(bool).view(np.uint8)
    is_behind_outline = cv2.dilate(grid.outline_mask.view(np.uint8), kernel).view(bool)
    is_behind_outline &= radii - cv2.erode(radii, kernel) > 1.5
    is_sharp_rim = (radii < 1) & (cv2.dilate(radii, np.ones((5, 5), np.uint8)) > 2.5)
    return ~(is_behind_outline | is_sharp_rim)


def _blur_layers(
    light: np.ndarray, radii: np.ndarray, mask: np.ndarray, max_radius: float, include_sharp: bool = True
) -> list[tuple[tuple[slice, slice], np.ndarray]]:
    """Divide the pixels in `mask` between layers by their `radii`, and blur each layer with its own disc.

    Returns:
        From the largest radius to 0: a window of the image, and float32 premultiplied RGBA for that window.
    """
    layer_count = 1 + math.ceil(math.log(max_radius, _LAYER_RATIO) * 0.8)
    layer_radii = [0, *np.geomspace(1, max_radius, layer_count)]
    positions = np.interp(radii, layer_radii, range(len(layer_radii))).astype(np.float32)
    positions[~mask] = -1

    def blur_layer(index: int) -> tuple[tuple[slice, slice], np.ndarray] | None:
        weights = np.maximum(1 - np.abs(positions - index), 0)
        left, top, width, height = cv2.boundingRect((weights > 0).view(np.uint8))
        if not width:
            return None
        margin = math.ceil(layer_radii[index]) + 1
        window = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
        layer = light[window] * cv2.merge([weights[window]] * 4)
        return window, cv2.filter2D(layer, -1, _create_disc(layer_radii[index])) if index else layer

    indices = reversed(range(0 if include_sharp else 1, len(layer_radii)))
    return [layer for layer in thread_map(blur_layer, indices) if layer]


def _create_disc(radius: float) -> np.ndarray:
    """Return a float32 antialiased disc that sums to 1."""
    offsets = np.arange(-math.ceil(radius - 0.5), math.ceil(radius - 0.5) + 1, dtype=np.float32)
    disc = np.clip(np.float32(radius + 0.5) - np.hypot(offsets, offsets[:, None]), 0, 1)
    return disc / disc.sum()


def _get_transparency(layer: np.ndarray) -> np.ndarray:
    return cv2.merge([np.clip(1 - layer[..., 3], 0, 1)] * 4)


def _fill_gaps(layer: np.ndarray) -> np.ndarray:
    """Return premultiplied RGBA `layer` as opaque. Where it has almost no coverage, its surroundings fill in."""
    height, width = layer.shape[:2]
    if height * width > 1:
        surroundings = _fill_gaps(resize_array(layer, ((height + 3) // 4, (width + 3) // 4)))
        layer = cv2.scaleAdd(resize_array(surroundings, (height, width)), 0.003, layer)
    return layer / cv2.merge([np.maximum(layer[..., 3], 1e-9)] * 4)


def _convert_to_linear(pixels: np.ndarray, radii: np.ndarray, max_radius: float) -> np.ndarray:
    """Return float32 (h, w, 4) opaque linear light for uint8 (h, w, 3) `pixels`, with small highlights amplified."""
    brightness = np.maximum.reduce(cv2.split(pixels))
    line = np.ones((1, 2 * round(max_radius * 0.8) + 1), np.uint8)  # a light is short in both directions
    contrast = np.minimum(*(cv2.morphologyEx(brightness, cv2.MORPH_TOPHAT, kernel) for kernel in (line, line.T)))
    saturation = np.maximum(brightness.astype(np.float32) - _HIGHLIGHT_LEVEL, 0) / (255 - _HIGHLIGHT_LEVEL)
    spread = np.minimum(np.abs(radii) * (2 / max_radius), 1)  # a light that is nearly sharp would only be clipped
    gain = 1 + _HIGHLIGHT_GAIN * (saturation * spread) ** 2 * np.clip(contrast.astype(np.float32) / 100 - 0.4, 0, 1)
    return cv2.merge([*(cv2.LUT(channel, _LINEAR_LEVELS) * gain for channel in cv2.split(pixels)), np.ones_like(gain)])


def _convert_to_levels(light: np.ndarray) -> np.ndarray:
    """Return uint8 (h, w, 3) for float32 (h, w, 4) opaque linear light."""
    return cv2.convertScaleAbs(
        np.maximum(cv2.cvtColor(light, cv2.COLOR_RGBA2RGB), 0) ** np.float32(1 / _GAMMA), alpha=255
    )
