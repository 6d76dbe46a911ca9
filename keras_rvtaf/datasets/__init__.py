"""Depth datasets in their published layouts. Every layout becomes a `Dataset` of `Sample`s."""

from keras_rvtaf.datasets.loading import load_dataset
from keras_rvtaf.datasets.sample import Dataset, Sample

__all__ = ["Dataset", "Sample", "load_dataset"]
