"""Depth predictions that are read from files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_rgbd.datasets.predictions import find_predictions, read_prediction
from keras_rgbd.errors import UserError
from keras_rgbd.files.arrays import read_array
from keras_rgbd.files.depth import read_depth
from keras_rgbd.resize import resize_array
from keras_rvtaf.datasets import Dataset, Sample

_PNG_STEP_METRES = 1 / 256  # KITTI's unit, the coarsest in common use


@dataclass(frozen=True)
class SavedPredictions:
    """A `Predict` function that reads files. `evaluate` decodes no images for it."""

    paths: Mapping[str, Sequence[Path]]
    depth_scale: float | None

    def __call__(self, sample: Sample, pixels: np.ndarray) -> np.ndarray:
        return self.read(sample)

    def read(self, sample: Sample, *, is_metric: bool = True) -> np.ndarray:
        """Return the prediction as float32 (h, w): metres, or any unit if not `is_metric`."""
        layout_scale = sample.scale if (sample.scale or 0) > 255 else None  # not that of 8-bit ground truth
        scale = (self.depth_scale or layout_scale) if is_metric else 1

        def read_file(path: Path) -> np.ndarray:
            values = read_depth(path, scale, prediction=True)
            if path.suffix.lower() == ".png" and not values.all() and "depth_scale" in read_array(path)[1]:
                values[values == 0] = values.max()  # `rvtaf predict` saves the sky as a hole
            return values

        def is_equivalent(values: np.ndarray, path: Path) -> bool:
            has_8_bit_scale = is_metric and (scale or 256) <= 255
            if not has_8_bit_scale and read_array(path)[0].dtype == np.uint8:  # a grey preview
                return True
            try:
                stored = resize_array(read_depth(path, scale, prediction=True), values.shape)
            except UserError:
                return False
            valid_mask = (stored > 0) & (values > 0)
            if not valid_mask.any():
                return np.array_equal(stored > 0, values > 0)
            values, stored = values[valid_mask], stored[valid_mask]
            if not is_metric:
                stored *= np.median(values / stored)
            return bool(np.isclose(stored, values, rtol=0.005, atol=_PNG_STEP_METRES).mean() > 0.98)

        return read_prediction(self.paths[sample.name], read_file, is_equivalent)


def saved_predictions(folder: str | Path, dataset: Dataset, depth_scale: float | None = None) -> SavedPredictions:
    """Return a `Predict` function for the files in `folder`. Raise unless every sample of `dataset` has one.

    A `.npy` file of floats holds metres. A PNG is read by its embedded scale, or else by `depth_scale`, or else by
    the scale of the layout's 16-bit ground truth.
    """
    return SavedPredictions(find_predictions(Path(folder), (sample.name for sample in dataset)), depth_scale)
