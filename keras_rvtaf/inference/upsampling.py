"""Upsampling a network's depth to the image's size, with its discontinuities moved to the image's edges.

Away from discontinuities the result is bilinear, so the image's texture never reaches a smooth surface. Near one, each
pixel is assigned to the near or the far surface, by the network's value and by which surface its colour resembles. A
map whose edges are all wide ramps holds neither surface's value near an edge, so it gets a guided filter instead.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from keras_rgbd.resize import apply_guided_upsampling, resize_array, resize_coordinates, sample_bilinear

_STRIP_PIXELS = 2**19  # full-size work is done in strips, so that its temporaries stay small
MIN_SHARPNESS = 0.4  # see `_measure_sharpness`
GUIDED_FILTER_OPTIONS: dict[str, Any] = {"radius": 4, "eps": 1e-3}

# The ramp to the sky, in pixels of the network's map.
MAX_RAMP_WIDTH = 10
MIN_RAMP_SLOPE = 0.12  # in log depth over two pixels
FILL_RADII, FILL_PRIOR = (16, 8, 4, 2), 0.05


@dataclass(frozen=True)
class EdgeSettings:
    """How edges are refined. Lengths are in pixels of the network's map.

    Attributes:
        radius: how far from a discontinuity the two surfaces' values are taken.
        colour_radius: half the side of the window in which their colours are estimated.
        min_step: the smallest discontinuity, in log depth. Refinement is complete at twice this step.
        prior_sigma: the uncertainty of the edge's position in the map.
        prior_weight: the log-odds of the far surface, from one side of the edge to the other.
        max_evidence: the most log-odds that colour can add. Below half of `prior_weight`, it only moves the edge.
        colour_noise: the standard deviation of colour, out of 255, that is never evidence.
    """

    radius: int = 2
    colour_radius: int = 2
    min_step: float = 0.05
    prior_sigma: float = 0.7
    prior_weight: float = 16.0
    max_evidence: float = 4.0
    colour_noise: float = 15.0


DEPTH_EDGES = EdgeSettings()
SKY_EDGES = EdgeSettings(
    radius=6, colour_radius=10, prior_sigma=3.0, prior_weight=14.0, max_evidence=6.5, colour_noise=10.0
)


def upsample_depth(depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Resize positive float32 (h, w) `depth` to a new (H, W) map for uint8 (H, W, 3) `pixels` of the same view."""
    if _measure_sharpness(np.log(depth)) >= MIN_SHARPNESS:
        return snap_edges(depth, pixels)
    result = apply_guided_upsampling(depth, pixels, **GUIDED_FILTER_OPTIONS)
    return result.copy() if result is depth else result


def _measure_sharpness(log_depth: np.ndarray) -> float:
    """Return the fraction of the steepest edges' rise that lies within one pixel: 1 for a step, 0.2 for a slope."""
    narrow, wide = (
        cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))[::3, ::3] for side in (3, 11)
    )
    is_steep = narrow >= np.quantile(narrow, 0.98)
    return float(narrow[is_steep].sum() / (wide[is_steep].sum() + 1e-6))


def snap_edges(depth: np.ndarray, pixels: np.ndarray, settings: EdgeSettings = DEPTH_EDGES) -> np.ndarray:
    """Like `upsample_depth`, but bilinear wherever there is no discontinuity, however smooth the map is."""
    height, width = pixels.shape[:2]
    result = resize_array(depth, (height, width))
    if height <= depth.shape[0] and width <= depth.shape[1]:
        return result.copy()
    log_depth = np.log(depth)
    near, far, strength = _detect_discontinuities(log_depth, settings)
    if not strength.any():
        return result
    smoothed = cv2.GaussianBlur(log_depth, (0, 0), settings.prior_sigma)
    geometry = cv2.merge([near, far, strength, smoothed])
    discriminant = _fit_colour_discriminant(log_depth, (near + far) / 2, _shrink_image(pixels, depth.shape), settings)
    edge_mask = resize_array((strength > 0).astype(np.uint8) * 255, (height, width))

    step = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, step):
        indices = np.flatnonzero(edge_mask[top : top + step] > 0) + top * width
        rows = indices // width
        x = resize_coordinates(indices - rows * width, width, depth.shape[1])
        y = resize_coordinates(rows, height, depth.shape[0])
        near, far, strength, smoothed = sample_bilinear(geometry, x, y).T
        weights, colours = sample_bilinear(discriminant, x, y).T, pixels.reshape(-1, 3).take(indices, axis=0).T
        evidence = weights[0] * colours[0] + weights[1] * colours[1] + weights[2] * colours[2] + weights[3]
        prior = settings.prior_weight * ((smoothed - near) / np.maximum(far - near, 1e-6) - 0.5)
        log_odds = prior + np.clip(evidence, -settings.max_evidence, settings.max_evidence)
        refined = np.exp(near + (far - near) * (0.5 + 0.5 * np.tanh(log_odds / 2)))
        result.ravel()[indices] += strength * (refined - result.take(indices))
    return result


def upsample_mask(mask: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Resize a bool (h, w) sky mask to bool (H, W), along the edges of uint8 (H, W, 3) `pixels`."""
    return snap_edges(np.where(mask, np.float32(2), np.float32(1)), pixels, SKY_EDGES) > np.sqrt(np.float32(2))


def separate_sky(depth: np.ndarray, sky_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split a network's float32 (h, w) `depth`, which rises to its bool (h, w) `sky_mask` in a ramp, at that ramp.

    Returns:
        The depth with the surfaces continued smoothly through the ramp and the sky, so that upsampling makes no halo,
        and the sky's mask extended to the middle of the ramp.
    """

    def dilate(mask: np.ndarray, radius: int) -> np.ndarray:
        return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)

    log_depth = np.log(depth)
    is_steep = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > MIN_RAMP_SLOPE
    ramp_mask = dilate(sky_mask, 1) | (dilate(sky_mask, MAX_RAMP_WIDTH) & is_steep)
    weights = (~ramp_mask).astype(np.float32)
    fill = ((weights * log_depth).sum() + log_depth.min()) / (weights.sum() + 1)
    for radius in FILL_RADII:  # each average of the surfaces fades to the wider one where it covers none
        weighted_sum, weight = (cv2.blur(array, (2 * radius + 1,) * 2) for array in (weights * log_depth, weights))
        fill = (weighted_sum + FILL_PRIOR * fill) / (weight + FILL_PRIOR)
    surfaces = np.where(ramp_mask, np.minimum(log_depth, fill), log_depth)
    midpoint = np.maximum((log_depth.max() + surfaces) / 2, surfaces + MIN_RAMP_SLOPE)
    return np.exp(surfaces), sky_mask | (log_depth > midpoint)


def _shrink_image(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resize quickly to float32 (h, w, 3): the statistics of a window need no exact average of each pixel."""
    doubled = cv2.resize(pixels, (2 * size[1], 2 * size[0]), interpolation=cv2.INTER_LINEAR)
    return resize_array(doubled, size).astype(np.float32)


def _detect_discontinuities(log_depth: np.ndarray, settings: EdgeSettings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the minimum and the maximum around each pixel, and in 0..1 how clearly a step lies between them.

    The range of a slope doubles with the window, and that of a step stays the same.
    """
    margin = 2 * settings.radius
    window, inside = np.ones((margin + 1, margin + 1), np.uint8), np.s_[margin:-margin, margin:-margin]
    padded = np.pad(log_depth, margin, "reflect", reflect_type="odd")  # slopes continue past the border
    near, far = cv2.erode(padded, window), cv2.dilate(padded, window)
    step = (2 * (far - near) - (cv2.dilate(far, window) - cv2.erode(near, window)))[inside]
    return cv2.erode(log_depth, window), cv2.dilate(log_depth, window), np.clip(step / settings.min_step - 1, 0, 1)


def _fit_colour_discriminant(
    log_depth: np.ndarray, midpoint: np.ndarray, colours: np.ndarray, settings: EdgeSettings
) -> np.ndarray:
    """Return (h, w, 4) weights whose dot product with (R, G, B, 1) is the log-odds of lying beyond `midpoint`.

    In each window, colour is regressed on log depth. The residual variance discounts textured surfaces.
    """

    def average(array: np.ndarray) -> np.ndarray:
        return cv2.blur(array, (2 * settings.colour_radius + 1,) * 2)

    channels, mean_depth = cv2.split(colours), average(log_depth)
    depth_variance = np.maximum(average(log_depth * log_depth) - mean_depth * mean_depth, 1e-4)
    means = [average(channel) for channel in channels]
    slopes = [
        (average(channel * log_depth) - mean * mean_depth) / depth_variance
        for channel, mean in zip(channels, means, strict=True)
    ]
    colour_variance = sum(average(channel * channel) for channel in channels) - sum(mean * mean for mean in means)
    residual_variance = np.maximum(colour_variance - sum(slope * slope for slope in slopes) * depth_variance, 0)
    gain = 2 * np.sqrt(depth_variance) / (residual_variance / 3 + settings.colour_noise**2)
    offset = midpoint - mean_depth
    bias = -sum(slope * (mean + slope * offset) for slope, mean in zip(slopes, means, strict=True))
    return cv2.merge([gain * term for term in (*slopes, bias)])
