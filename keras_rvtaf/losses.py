"""The scale-invariant log loss (eq. 24 of the paper), and its variant for models that predict the sky."""

import math
from typing import Any

import keras
from keras import ops

MIN_DEPTH = 1e-3
"""Metres. Predictions are clamped to at least this before the logarithm."""

_SKY_MARGIN, _SKY_WEIGHT = 1.0, 0.1  # the margin is in units of the head's logit


def compute_masked_mean(values: Any, valid_mask: Any) -> Any:
    """Return the mean (B,) of each image's `values` (B, ...) where `valid_mask`; 0 for an image with no valid pixel."""
    axes = tuple(range(1, len(values.shape)))
    pixel_count = ops.sum(ops.cast(valid_mask, values.dtype), axis=axes)
    return ops.sum(ops.where(valid_mask, values, 0.0), axis=axes) / ops.maximum(pixel_count, 1.0)


def has_valid_pixel(valid_mask: Any) -> Any:
    """Return (B,): 1.0 for each image of `valid_mask` (B, ...) that has a valid pixel, else 0.0."""
    return ops.cast(ops.any(valid_mask, axis=tuple(range(1, len(valid_mask.shape)))), "float32")


def match_rank(ground_truth: Any, prediction: Any) -> Any:
    """Add to `ground_truth` (B, H, W) the channel axis of `prediction` (B, H, W, 1), to prevent broadcasting."""
    return ops.expand_dims(ground_truth, -1) if len(ground_truth.shape) < len(prediction.shape) else ground_truth


@keras.saving.register_keras_serializable("keras_rvtaf")
class SILogLoss(keras.losses.Loss):
    """mean(e²) - alpha · mean(e)² of e = ln(prediction / ground truth), over the valid pixels of each image.

    Ground truth and prediction are (B, H, W, 1) metres. Ground truth that is 0, negative or not finite is a hole.
    The batch's loss is the mean over the images that have a valid pixel, and 0 if none has.

    Args:
        alpha: in 0..1. At 0 the loss is the squared log error; at 1 it ignores each image's scale.
    """

    def __init__(self, alpha: float = 0.5, name: str = "silog_loss", dtype: str = "float32", **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype, **kwargs)
        self.alpha = alpha

    def call(self, y_true: Any, y_pred: Any) -> Any:
        y_true = match_rank(y_true, y_pred)
        valid_mask = ops.logical_and(y_true > 0, ops.isfinite(y_true))
        error = ops.log(ops.maximum(y_pred, MIN_DEPTH)) - ops.log(ops.where(valid_mask, y_true, 1.0))
        losses = compute_masked_mean(ops.square(error), valid_mask) - self.alpha * ops.square(
            compute_masked_mean(error, valid_mask)
        )
        # Keras divides by the batch size, empty images included.
        return ops.divide_no_nan(losses, ops.mean(has_valid_pixel(valid_mask)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alpha": self.alpha}


@keras.saving.register_keras_serializable("keras_rvtaf")
class SkyRetentionLoss(SILogLoss):
    """`SILogLoss`, plus a penalty on sky pixels that approach the threshold `sky_depth` from above.

    No sensor measures the sky, so nothing else stops training from moving it to the depth of the surfaces below it. A
    pixel is sky if its ground truth is a hole and its prediction is at least `sky_depth`.

    Args:
        sky_depth, max_depth: as in the model's metadata, in metres.
    """

    def __init__(self, sky_depth: float, max_depth: float, alpha: float = 0.5, **kwargs: Any) -> None:
        super().__init__(alpha, **kwargs)
        self.sky_depth, self.max_depth = sky_depth, max_depth

    def call(self, y_true: Any, y_pred: Any) -> Any:
        y_true = match_rank(y_true, y_pred)
        is_hole = ops.logical_not(ops.logical_and(y_true > 0, ops.isfinite(y_true)))
        logit = ops.log(ops.maximum(y_pred, MIN_DEPTH)) - ops.log(ops.maximum(self.max_depth - y_pred, MIN_DEPTH))
        excess = logit - math.log(self.sky_depth / (self.max_depth - self.sky_depth))
        penalty = ops.where(ops.logical_and(is_hole, excess >= 0), ops.square(ops.relu(_SKY_MARGIN - excess)), 0.0)
        return super().call(y_true, y_pred) + _SKY_WEIGHT * ops.mean(penalty, axis=(1, 2, 3))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sky_depth": self.sky_depth, "max_depth": self.max_depth}
