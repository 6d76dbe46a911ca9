"""The salient object benchmarks' metrics as Keras metrics, and the NumPy functions behind `jldcf evaluate`."""

from typing import Any

import keras
from keras import ops

from keras_jldcf.evaluation.metrics import Scores, Summary, s_measure, score, summarise
from keras_rgbd.errors import UserError
from keras_rgbd.layers import Tensor

__all__ = ["SaliencyMetric", "Scores", "Summary", "s_measure", "saliency_metrics", "score", "summarise"]

METRIC_NAMES = ("s_measure", "max_f", "mean_f", "mae")
_BETA_SQUARED = 0.3
_LEVEL_COUNT = 256
_EPSILON = 1e-20


def _sum_pixels(values: Tensor) -> Tensor:
    return ops.sum(values, axis=(1, 2), keepdims=True)


def _compute_moments(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean of `values` (B, H, W) where `weights` is 1, and their deviations from it (0 elsewhere)."""
    mean = _sum_pixels(values * weights) / ops.maximum(_sum_pixels(weights), 1)
    return mean, (values - mean) * weights


def _compute_s_measure(prediction: Tensor, mask: Tensor) -> Tensor:
    """Return the structure measure (B,) of Fan et al. (2017), from two float32 (B, H, W) tensors in 0..1."""
    pixel_count, area = _sum_pixels(ops.ones_like(mask)), _sum_pixels(mask)
    total = 0.0
    for values, weights in ((prediction, mask), (1 - prediction, 1 - mask)):  # the object term
        mean, deviations = _compute_moments(values, weights)
        deviation = ops.sqrt(_sum_pixels(deviations**2) / ops.maximum(_sum_pixels(weights) - 1, 1))
        total += _sum_pixels(weights) * 2 * mean / (mean**2 + 1 + deviation)

    top, left = (
        ops.cast(index <= ops.round(_sum_pixels(index * mask) / ops.maximum(area, 1)), "float32")
        for index in (ops.cumsum(ops.ones_like(mask), axis) - 1 for axis in (1, 2))
    )
    for block in (top * left, top * (1 - left), (1 - top) * left, (1 - top) * (1 - left)):  # the region term
        (x, dx), (y, dy) = _compute_moments(prediction, block), _compute_moments(mask, block)
        numerator, denominator = 4 * x * y * _sum_pixels(dx * dy), (x**2 + y**2) * _sum_pixels(dx**2 + dy**2)
        total += _sum_pixels(block) * ops.where(denominator > 0, numerator / (denominator + _EPSILON), 1.0)

    mean = _sum_pixels(prediction) / pixel_count
    result = ops.where(area == 0, 1 - mean, ops.where(area == pixel_count, mean, ops.relu(total / (2 * pixel_count))))
    return result[:, 0, 0]


def _compute_f_curves(levels: Tensor, mask: Tensor) -> Tensor:
    """Return the F-measure (B, 256) at each threshold, from `levels` (B, H, W) in 0..255 and a mask of 0 and 1."""
    batch_size = ops.shape(levels)[0]
    bins = ops.cast(255 - levels, "int32") + _LEVEL_COUNT * ops.reshape(ops.arange(batch_size), (-1, 1, 1))
    true_count, predicted_count = (
        ops.cumsum(ops.reshape(histogram, (-1, _LEVEL_COUNT)), axis=1)
        for histogram in (
            ops.segment_sum(ops.ravel(weights), ops.ravel(bins), _LEVEL_COUNT * batch_size)
            for weights in (mask, ops.ones_like(mask))
        )
    )
    area = true_count[:, -1:]
    return (1 + _BETA_SQUARED) * true_count / (_BETA_SQUARED * area + predicted_count + _EPSILON)


@keras.saving.register_keras_serializable("keras_jldcf")
class SaliencyMetric(keras.metrics.Metric):
    """One benchmark metric, with the conventions of `jldcf evaluate`, at the network's resolution.

    The mask and the prediction are (B, H, W, 1) in 0..1. Each prediction is quantised to 8 bits and min-max normalised.

    Args:
        name: s_measure, max_f, mean_f or mae.
    """

    def __init__(self, name: str = "s_measure", dtype: str = "float32") -> None:
        if name not in METRIC_NAMES:
            raise UserError(f"name must be one of {', '.join(METRIC_NAMES)}, got {name!r}")
        super().__init__(name=name, dtype=dtype)
        self.total = self.add_variable((_LEVEL_COUNT if name.endswith("_f") else 1,), "zeros", name="total")
        self.count = self.add_variable((), "zeros", name="count")
        self._direction = "down" if name == "mae" else "up"  # for callbacks with mode="auto"

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        levels = ops.round(255 * ops.cast(y_pred, "float32")[..., 0])
        mask = ops.cast(ops.reshape(ops.cast(y_true, "float32"), ops.shape(levels)) > 0.5, "float32")
        low, high = (reduce(levels, axis=(1, 2), keepdims=True) for reduce in (ops.min, ops.max))
        levels = ops.where(high > low, 255 * (levels - low) / ops.maximum(high - low, 1), levels)
        if self.name == "mae":
            values = ops.mean(ops.abs(levels / 255 - mask), axis=(1, 2))[:, None]
        elif self.name == "s_measure":
            values = _compute_s_measure(levels / 255, mask)[:, None]
        else:
            values = _compute_f_curves(ops.floor(levels), mask)
        weights = ops.ones_like(values[:, :1])
        if sample_weight is not None:
            weights *= ops.reshape(ops.cast(sample_weight, "float32"), (-1, 1))
        self.total.assign_add(ops.sum(values * weights, axis=0))
        self.count.assign_add(ops.sum(weights))

    def result(self) -> Tensor:
        means = ops.divide_no_nan(self.total, self.count)
        return ops.max(means) if self.name == "max_f" else ops.mean(means)


def saliency_metrics(*names: str) -> list[SaliencyMetric]:
    """Return the named metrics, or all four, for `model.compile(metrics=...)`."""
    return [SaliencyMetric(name) for name in names or METRIC_NAMES]
