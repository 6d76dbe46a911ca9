"""The salient object in a photo, from its colour and depth."""

from typing import TYPE_CHECKING

from keras_rgbd.lazy import lazy_names

if TYPE_CHECKING:
    from keras_jldcf.datasets import load_dataset as load_dataset
    from keras_jldcf.detector import Saliency as Saliency
    from keras_jldcf.detector import SaliencyDetector as SaliencyDetector
    from keras_jldcf.loading import load_model as load_model
    from keras_jldcf.losses import SaliencyLoss as SaliencyLoss
    from keras_jldcf.measuring import measure as measure
    from keras_jldcf.model import build_jldcf as build_jldcf
    from keras_jldcf.serving import export as export
    from keras_jldcf.training import fine_tune as fine_tune
    from keras_jldcf.training import train as train

_MODULES = {
    "Saliency": ".detector",
    "SaliencyDetector": ".detector",
    "SaliencyLoss": ".losses",
    "build_jldcf": ".model",
    "export": ".serving",
    "fine_tune": ".training",
    "load_dataset": ".datasets",
    "load_model": ".loading",
    "measure": ".measuring",
    "train": ".training",
}
__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
