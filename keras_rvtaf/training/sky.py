"""Recalibrating the depth from which a pixel is sky, on procedural landscapes.

Training on data without sky shrinks all far depths, and the sky falls below its threshold although it is still the
farthest region. In the head's logits that shrinkage is nearly linear, and the same for real and procedural skies. So
the threshold keeps its position between the ground and the sky of a few procedural images.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import keras
import numpy as np
from scipy.special import expit, logit

from keras_rgbd.geometry import Size
from keras_rgbd.layers import get_metadata, set_metadata

type RunNetwork = Callable[[np.ndarray], np.ndarray]
"""From an (H, W, 3) image at the model's input size to the network's (H, W, 1) metres."""

_LANDSCAPE_COUNT = 2
_ZENITH, _HAZE, _CLOUD = (60, 115, 205), (195, 215, 235), (240, 240, 245)
_TREES, _GRASS = (45, 70, 40), (105, 125, 60)


def _create_noise(size: Size, rng: np.random.Generator, persistence: float) -> np.ndarray:
    """Return (H, W) fractal noise of unit variance, in which each octave has `persistence` of the last's amplitude."""
    octaves = (
        cv2.resize(rng.normal(size=(2**i, 2**i)), size[::-1], interpolation=cv2.INTER_CUBIC) for i in range(2, 9)
    )
    noise = np.sum([persistence**index * octave for index, octave in enumerate(octaves)], axis=0)
    return noise / noise.std()


def render_landscape(size: Size, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a uint8 (H, W, 3) image of clouds above trees and a field, and the bool (H, W) mask of its sky."""
    rows = np.linspace(0, 1, size[0])[:, None, None]
    horizon = rng.uniform(0.55, 0.75)
    clouds, outline, texture = (_create_noise(size, rng, persistence)[..., None] for persistence in (0.5, 0.7, 1.1))
    sky = _ZENITH + np.subtract(_HAZE, _ZENITH) * rows / horizon
    sky = sky + (_CLOUD - sky) * np.clip(0.6 * clouds + rng.uniform(-0.3, 0.5), 0, 1)
    land = np.where(rows > horizon, _GRASS, _TREES) * (1 + 0.2 * texture)
    sky_mask = rows < horizon - 0.1 + 0.03 * outline
    return np.where(sky_mask, sky, land).clip(0, 255).astype(np.uint8), sky_mask[..., 0]


def _measure_logits(model: keras.Model, run_network: RunNetwork) -> tuple[float, float, float]:
    """Return the head's logit on the landscapes' ground, at the model's `sky_depth`, and on their sky."""
    metadata, rng = get_metadata(model), np.random.default_rng(0)
    medians = []
    for _ in range(_LANDSCAPE_COUNT):
        image, sky_mask = render_landscape(metadata.input_size, rng)
        metres = run_network(image)[..., 0]
        medians.append([np.median(metres[~sky_mask]), metadata.sky_depth, np.median(metres[sky_mask])])
    ground, threshold, sky = logit(np.clip(np.array(medians) / metadata.max_depth, 1e-6, 1 - 1e-6)).mean(axis=0)
    return float(ground), float(threshold), float(sky)


def measure_threshold_position(model: keras.Model, run_network: RunNetwork) -> float | None:
    """Return where `sky_depth` lies between the ground (0) and the sky (1). None if the model finds no such sky."""
    if not get_metadata(model).sky_depth:
        return None
    ground, threshold, sky = _measure_logits(model, run_network)
    return (threshold - ground) / (sky - ground) if ground < threshold < sky else None


def restore_threshold_position(model: keras.Model, run_network: RunNetwork, position: float, min_depth: float) -> None:
    """Lower `sky_depth` to `position`, from `measure_threshold_position`, but not below `min_depth` metres."""
    metadata = get_metadata(model)
    if metadata.sky_depth and metadata.max_depth:
        ground, _, sky = _measure_logits(model, run_network)
        sky_depth = max(metadata.max_depth * float(expit(ground + position * (sky - ground))), min_depth)
        if sky > ground and sky_depth < metadata.sky_depth:
            set_metadata(model, replace(metadata, sky_depth=sky_depth))
