"""The depth benchmarks' metrics as Keras metrics, for `fit`."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_rgbd.errors import UserError
from keras_rvtaf.losses import MIN_DEPTH, compute_masked_mean, has_valid_pixel, match_rank


def _create_delta_formula(ratio: float) -> Callable[..., Any]:
    return lambda g, p, mean: mean(ops.cast(ops.maximum(p / g, g / p) < ratio, "float32"))


def _compute_silog(g: Any, p: Any, mean: Callable[[Any], Any]) -> Any:
    error = ops.log(p / g)
    return 100 * ops.sqrt(ops.maximum(mean(ops.square(error)) - ops.square(mean(error)), 0.0))


# Each takes the ground truth g, the prediction p, and the mean over an image's valid pixels.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "d1": _create_delta_formula(1.25),
    "d2": _create_delta_formula(1.25**2),
    "d3": _create_delta_formula(1.25**3),
    "abs_rel": lambda g, p, mean: mean(ops.abs(p - g) / g),
    "sq_rel": lambda g, p, mean: mean(ops.square(p - g) / g),
    "rmse": lambda g, p, mean: ops.sqrt(mean(ops.square(p - g))),
    "rmse_log": lambda g, p, mean: ops.sqrt(mean(ops.square(ops.log(p / g)))),
    "log10": lambda g, p, mean: mean(ops.abs(ops.log(p / g))) / math.log(10),
    "silog": _compute_silog,
}


@keras.saving.register_keras_serializable("keras_rvtaf")
class DepthMetric(keras.metrics.Mean):
    """One metric, computed for each image and averaged over the images that have a valid pixel.

    Ground truth and prediction are (B, H, W, 1) metres. Ground truth is valid strictly between `min_depth` and
    `max_depth`, and the prediction is clamped to that range.

    Args:
        name: d1, d2, d3, abs_rel, sq_rel, rmse, rmse_log, log10 or silog.
    """

    def __init__(
        self, name: str = "d1", min_depth: float = MIN_DEPTH, max_depth: float | None = None, dtype: str = "float32"
    ) -> None:
        if name not in _FORMULAS:
            raise UserError(f"name must be one of {', '.join(_FORMULAS)}, got {name!r}")
        super().__init__(name=name, dtype=dtype)
        self.min_depth, self.max_depth = min_depth, max_depth
        self._direction = "up" if name in ("d1", "d2", "d3") else "down"  # for callbacks with mode="auto"

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        prediction = ops.cast(y_pred, "float32")
        ground_truth = match_rank(ops.cast(y_true, "float32"), prediction)
        limit = self.max_depth or math.inf
        valid_mask = ops.logical_and(ground_truth > self.min_depth, ground_truth < limit)
        values = _FORMULAS[self.name](
            ops.where(valid_mask, ground_truth, 1.0),
            ops.clip(prediction, self.min_depth, limit),
            lambda x: compute_masked_mean(x, valid_mask),
        )
        weights = has_valid_pixel(valid_mask)
        super().update_state(values, weights if sample_weight is None else weights * ops.cast(sample_weight, "float32"))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "min_depth": self.min_depth, "max_depth": self.max_depth}


def depth_metrics(*names: str, min_depth: float = MIN_DEPTH, max_depth: float | None = None) -> list[DepthMetric]:
    """Return the named metrics, or all nine, for `model.compile(metrics=...)`."""
    return [DepthMetric(name, min_depth, max_depth) for name in names or _FORMULAS]
