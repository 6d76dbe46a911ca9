"""The one form in which estimated depth reaches a saliency model: in prediction, training and exports alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_rvtaf.inference.estimator import DepthEstimator


def encode_estimated_depth(metres: Any, log: Callable[[Any], Any] = np.log) -> Any:
    """Return log depth, in which a distant sky doesn't flatten the rest, offset so that no value is a hole.

    For a tensor, pass `keras.ops.log`.
    """
    return 6 + log(metres + 0.01)


def estimate_depth(estimator: DepthEstimator, pixels: np.ndarray) -> np.ndarray:
    """Return a saliency model's float32 (h, w) depth input for uint8 (H, W, 3) `pixels`."""
    return encode_estimated_depth(estimator.predict(pixels, scene="indoor").network_output)
