"""Loading a depth model in Keras."""

from pathlib import Path

import keras

from keras_rgbd.loading import load_keras_model
from keras_rvtaf.model import RVTAF, build_rvtaf
from keras_rvtaf.presets import DEFAULT_PRESET, REGISTRY


def load_model(source: str | Path = DEFAULT_PRESET, *, compile: bool = True, freeze: bool = True) -> keras.Model:
    """Load a preset, a run directory or a .keras file as a functional model like those of `build_rvtaf`.

    Args:
        compile: restore the optimiser, losses and metrics of a file that was saved with them.
        freeze: freeze a preset's backbone and batch normalisation, which a few steps on small batches would ruin.
    """
    return load_keras_model(source, REGISTRY, RVTAF, build_rvtaf, compile, freeze)
