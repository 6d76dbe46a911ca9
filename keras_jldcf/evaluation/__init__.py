"""Evaluation of saliency maps on a dataset. No Keras import."""

from keras_jldcf.evaluation.scoring import Predict, evaluate, saved_predictions

__all__ = ["Predict", "evaluate", "saved_predictions"]
