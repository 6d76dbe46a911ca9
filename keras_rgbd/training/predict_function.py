"""Running a Keras model on single samples, between epochs."""

import threading
from collections.abc import Callable
from typing import Any

import keras
import numpy as np


def make_predict_function(model: keras.Model, retrace: bool = True) -> Callable[[Any], Any]:
    """Return a thread-safe function from one sample's inputs to its outputs, both without a batch axis.

    Args:
        retrace: discard an earlier trace, which may hold constants that have changed since.
    """
    lock = threading.Lock()
    model.make_predict_function(force=retrace)

    def predict(inputs: Any) -> Any:
        batch = keras.tree.map_structure(lambda array: np.asarray(array, np.float32)[None], inputs)
        with lock:
            return keras.tree.map_structure(lambda array: array[0], model.predict_on_batch(batch))

    return predict
