"""Calibrating a depth preset on validation data: which scenes get metres, and the width of the 90% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
from scipy.special import softmax

from keras_rgbd.geometry import Size
from keras_rgbd.resize import resize_array
from keras_rgbd.training.predict_function import make_predict_function
from keras_rvtaf import load_dataset
from keras_rvtaf.model import all_outputs
from keras_rvtaf.training.adaptation import COVERAGE, fit_interval
from recipes.presets.data.pools import CANONICAL_FOCAL, SCENES

LIST_BY_SCENE = {"room": "rooms.txt", "closeup": "closeups.txt", "street": "outdoor.txt"}
MIN_METRIC_D1 = 0.6  # for scenes other than rooms, which every preset exists to measure
PIXELS_PER_FRAME = 2000


@dataclass(frozen=True)
class ValidationErrors:
    """One list's errors at `PIXELS_PER_FRAME` random valid pixels of each frame.

    Attributes:
        log_errors: (frame_count, PIXELS_PER_FRAME), log(predicted / true depth) with the focal length given.
        error_scales: the same shape; the uncalibrated uncertainty.
        log_focal_scales: (frame_count, 1), log(true / assumed focal length).
        other_probabilities: (frame_count, 1), the classifier's probability that the scene is not a room.
    """

    log_errors: np.ndarray
    error_scales: np.ndarray
    log_focal_scales: np.ndarray
    other_probabilities: np.ndarray

    def compute_d1(self, is_focal_known: bool) -> float:
        errors = self.log_errors if is_focal_known else self.log_errors - self.log_focal_scales
        return float(np.mean(np.abs(errors) < math.log(1.25)))


@dataclass(frozen=True)
class Calibration:
    """`interval` is the uncertainty's (gain, floor). The other fields are as in `ModelMetadata`."""

    interval: np.ndarray
    metric_scenes: tuple[int, ...]
    metric_scenes_without_focal: tuple[int, ...]
    focal_uncertainty: float
    scene_uncertainty: float


def measure_errors(model: keras.Model, size: Size, list_directory: Path) -> dict[str, ValidationErrors]:
    """Run an uncalibrated model at `size` on each list of `LIST_BY_SCENE`, whose rows have a focal length."""
    predict, rng, errors_by_scene = make_predict_function(all_outputs(model)), np.random.default_rng(0), {}
    for scene, list_name in LIST_BY_SCENE.items():
        rows = []
        for sample in load_dataset(list_directory / list_name, depth_scale=1000):
            if sample.focal is None:
                raise ValueError(f"{list_name}: {sample.image} has no focal length")
            image, ground_truth = sample.read()
            indices = rng.choice(np.flatnonzero(ground_truth), PIXELS_PER_FRAME)
            outputs = predict(resize_array(image, size))
            depth, error_scale = (
                resize_array(outputs[name], ground_truth.shape).ravel()[indices] for name in ("depth", "uncertainty")
            )
            log_focal_scale = np.log([sample.focal / math.sqrt(image[..., 0].size) / CANONICAL_FOCAL])
            log_errors = np.log(depth / ground_truth.ravel()[indices]) + log_focal_scale
            rows.append((log_errors, error_scale, log_focal_scale, 1 - softmax(outputs["scene"])[:1]))
        errors_by_scene[scene] = ValidationErrors(*map(np.stack, zip(*rows, strict=True)))
    return errors_by_scene


def _fit_scene_uncertainty(lists: Sequence[ValidationErrors], interval: np.ndarray) -> float:
    """Return the `scene_uncertainty` that covers 90% of `lists`, with equal weight each whatever their frame counts."""
    required = [
        (x.log_errors**2 - (interval[0] * x.error_scales + interval[1]) ** 2) / np.maximum(x.other_probabilities, 1e-3)
        for x in lists
    ]
    pixel_count = max(x.size for x in required)
    return math.sqrt(max(np.quantile([np.resize(x.T, pixel_count) for x in required], COVERAGE), 0))


def calibrate(errors_by_scene: dict[str, ValidationErrors]) -> Calibration:
    """Fit the interval on the rooms, and what other scenes add to it on the other lists.

    Prints each list's δ1 and coverage. A list other than the rooms is left out of the fit that it is scored with.
    """
    rooms = errors_by_scene["room"]
    others = {scene: errors for scene, errors in errors_by_scene.items() if scene != "room"}
    gain, floor = interval = fit_interval(np.abs(rooms.log_errors).ravel(), rooms.error_scales.ravel())
    for scene, errors in errors_by_scene.items():
        added = _fit_scene_uncertainty([x for name, x in others.items() if name != scene], interval)
        variance = (gain * errors.error_scales + floor) ** 2 + errors.other_probabilities * added**2
        coverage = np.mean(errors.log_errors**2 <= variance)
        known, assumed = errors.compute_d1(True), errors.compute_d1(False)
        print(f"{scene}: δ1 {known:.3f}, or {assumed:.3f} without the focal length; coverage {coverage:.3f}")

    def select_scenes(is_focal_known: bool) -> tuple[int, ...]:
        scores = {scene: errors.compute_d1(is_focal_known) for scene, errors in errors_by_scene.items()}
        return tuple(SCENES.index(scene) for scene, d1 in scores.items() if d1 >= MIN_METRIC_D1 or scene == "room")

    log_focal_scales = np.concatenate([x.log_focal_scales for x in errors_by_scene.values()])
    return Calibration(
        interval,
        select_scenes(True),
        select_scenes(False),
        round(float(np.quantile(np.abs(log_focal_scales), COVERAGE)), 3),
        round(_fit_scene_uncertainty(list(others.values()), interval), 3),
    )
