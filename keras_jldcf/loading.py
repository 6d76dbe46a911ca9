"""Loading a saliency model in Keras."""

from pathlib import Path

import keras

from keras_jldcf.model import JLDCF, build_jldcf
from keras_jldcf.presets import DEFAULT_PRESET, REGISTRY
from keras_rgbd.loading import load_keras_model


def load_model(source: str | Path = DEFAULT_PRESET, *, compile: bool = True, freeze: bool = True) -> keras.Model:
    """Load a preset, a run directory or a .keras file as a functional model like those of `build_jldcf`.

    Args:
        compile: restore the optimiser, losses and metrics of a file that was saved with them.
        freeze: freeze a preset's backbone and batch normalisation, which a few steps on small batches would ruin.
    """
    return load_keras_model(source, REGISTRY, JLDCF, build_jldcf, compile, freeze)
