"""Saliency datasets: directories paired by stem, and list files such as JL-DCF's `.lst`."""

from keras_jldcf.datasets.loading import load_dataset
from keras_jldcf.datasets.sample import Dataset, Sample

__all__ = ["Dataset", "Sample", "load_dataset"]
