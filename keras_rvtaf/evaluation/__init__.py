"""Evaluation of depth predictions on a dataset. No Keras import."""

from keras_rvtaf.evaluation.saved import saved_predictions
from keras_rvtaf.evaluation.scoring import Predict, evaluate

__all__ = ["Predict", "evaluate", "saved_predictions"]
