"""Saliency prediction and its results. No Keras import."""
