"""Fitting a trained model's head to new data: its range, its scale, its uncertainty and its metric scenes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from scipy.special import expit, logit

from keras_rgbd.layers import get_metadata, set_metadata
from keras_rgbd.resize import resize_array
from keras_rgbd.training.predict_function import make_predict_function
from keras_rvtaf.layers.confidence import LOGIT_SCALE, compute_scene_score
from keras_rvtaf.model import all_outputs

COVERAGE = 0.9


def _update_metadata(model: keras.Model, **changes: Any) -> None:
    set_metadata(model, replace(get_metadata(model), **changes))


def rescale_depth(model: keras.Model, factor: float) -> None:
    """Multiply the model's depth by about `factor`: exactly where it is far below the range. The sky stays the sky."""
    head = model.get_layer("head")
    head.logit.bias.assign(head.logit.bias + math.log(factor))
    if sky_depth := get_metadata(model).sky_depth:
        shifted = head.max_depth * expit(logit(sky_depth / head.max_depth) + math.log(factor))
        _update_metadata(model, sky_depth=float(shifted))


def set_max_depth(model: keras.Model, max_depth: float) -> None:
    """Make the model's range cover `max_depth` metres, with about the same predictions. Call it before `compile`.

    A model whose sky lies beyond `max_depth` is left unchanged. In any other the range becomes `max_depth`, and no
    depth is reserved for the sky.
    """
    if max_depth <= (get_metadata(model).sky_depth or 0):
        return
    head = model.get_layer("head")
    _update_metadata(model, max_depth=float(max_depth), sky_depth=None)
    rescale_depth(model, head.max_depth / max_depth)
    head.max_depth = float(max_depth)


def fit_scale(model: keras.Model, pairs: Sequence[tuple[np.ndarray, np.ndarray]], max_depth: float | None) -> None:
    """Rescale the model so that its median error is 0, after `set_max_depth` unless `max_depth` is None.

    Args:
        pairs: for each frame, the model's present output and its target, both (N,) metres at the model's camera.
    """
    head = model.get_layer("head")
    old_range = head.max_depth
    if max_depth:
        set_max_depth(model, max_depth)

    def compute_logit(metres: np.ndarray, depth_range: float) -> np.ndarray:
        return logit(np.clip(metres / depth_range, 1e-6, 1 - 1e-6))

    if pairs:
        shifts = [np.median(compute_logit(y, head.max_depth) - compute_logit(x, old_range)) for x, y in pairs]
        rescale_depth(model, math.exp(np.median(shifts)) * head.max_depth / old_range)


def fit_scene_classifier(
    model: keras.Model, images: Iterable[np.ndarray], held_out: Iterable[tuple[np.ndarray, np.ndarray]] | None = None
) -> None:
    """Fit which scenes a fine-tuned preset reports metres for, and its 90% interval. Other models are left unchanged.

    A classifier that already accepts 90% of the images is kept. Otherwise it is replaced by one that accepts images
    which resemble these, so that a model tuned on streets no longer reports metres for rooms.

    Args:
        images: training images, each (H, W, 3) in 0..255. A hundred are enough.
        held_out: pairs of such an image and its (h, w) ground truth in metres at the model's camera; holes are 0.
    """
    head = model.get_layer("head")
    if not head.has_confidence:
        return
    predict, dense = make_predict_function(all_outputs(model)), head.scene_classifier.dense
    outputs = [predict(image) for image in images]
    logits, embeddings = (np.stack([x[name] for x in outputs]) for name in ("scene", "summary"))
    accepted_scenes = get_metadata(model).metric_scenes_without_focal
    scores = keras.ops.convert_to_numpy(compute_scene_score(logits, accepted_scenes))
    kernel, bias = dense.kernel.numpy(), dense.bias.numpy()
    if np.mean(scores > 0) >= 0.9:
        bias[list(accepted_scenes)] += max(1 - np.percentile(scores, 1), 0) / LOGIT_SCALE
    else:  # class 0 becomes these images, and the other classes' logits sum to a constant log-odds of 0
        centroid = embeddings.mean(0) / np.linalg.norm(embeddings.mean(0))
        kernel[:], bias[:] = 0, -math.log(max(len(bias) - 1, 1)) / LOGIT_SCALE
        kernel[:, 0], bias[0] = centroid, -0.5 * np.percentile(embeddings @ centroid, 2)
        _update_metadata(model, metric_scenes=(0,), metric_scenes_without_focal=(0,))
    dense.set_weights([kernel, bias])
    _update_metadata(model, focal_uncertainty=0.0, scene_uncertainty=0.0)  # the data's camera and scenes are known
    calibrate_uncertainty(model, held_out or ())


def calibrate_uncertainty(model: keras.Model, held_out: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Fit the uncertainty's gain and floor on `held_out`, which is as in `fit_scene_classifier`."""
    predict, calibration = make_predict_function(all_outputs(model)), model.get_layer("head").calibration
    gain, floor = calibration.numpy()
    errors, error_scales = [], []
    for image, ground_truth in held_out:
        outputs, ground_truth = predict(image), np.asarray(ground_truth).reshape(ground_truth.shape[:2])
        indices = np.flatnonzero(ground_truth > 0)[:: max(np.count_nonzero(ground_truth) // 5000, 1)]
        depth, uncertainty = (
            resize_array(outputs[name], ground_truth.shape).ravel()[indices] for name in ("depth", "uncertainty")
        )
        errors.append(np.abs(np.log(depth / ground_truth.ravel()[indices])))
        error_scales.append((uncertainty - floor) / gain)
    if sum(map(len, errors)):
        calibration.assign(fit_interval(np.concatenate(errors), np.concatenate(error_scales)))


def fit_interval(errors: np.ndarray, error_scales: np.ndarray) -> np.ndarray:
    """Return the (gain, floor) of the narrowest gain · error_scales + floor that exceeds 90% of `errors`, both (N,)."""
    offsets = np.median(error_scales) * np.geomspace(0.05, 4, 20)
    candidates = [np.quantile(errors / (error_scales + offset), COVERAGE) * np.array([1, offset]) for offset in offsets]
    return min(candidates, key=lambda pair: pair[0] * error_scales.mean() + pair[1])
