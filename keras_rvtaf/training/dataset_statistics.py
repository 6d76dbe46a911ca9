"""Statistics of a depth data set, computed before training starts. No Keras import."""

import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.geometry import Size
from keras_rgbd.training.data.preflight import scan_samples, split_dataset
from keras_rvtaf.datasets import Dataset, Sample
from keras_rvtaf.evaluation.protocols import get_kb_crop_slices


def read_frame(sample: Sample, kb_crop: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of `sample.read`, or KITTI's 352 × 1216 crop of it, which then counts as the whole frame."""
    return _apply_kb_crop(sample, *sample.read(), kb_crop)


def _apply_kb_crop(
    sample: Sample, image: np.ndarray, depth: np.ndarray, kb_crop: bool
) -> tuple[np.ndarray, np.ndarray]:
    try:
        window = get_kb_crop_slices(depth.shape) if kb_crop else np.s_[:, :]
    except UserError as error:
        raise UserError(f"{sample.image}: {error}") from None
    return image[window], depth[window]


def get_normalised_focal_length(sample: Sample, size: Size) -> float | None:
    """Return the focal length, normalised as in `ModelMetadata`, of a sample whose whole image has `size`."""
    return sample.focal / math.sqrt(size[0] * size[1]) if sample.focal else None


def compute_focal_scale(sample: Sample, size: Size, reference: float | None) -> float:
    """Return the factor from metres at the normalised focal length `reference` to the sample's. 1 if one is unknown."""
    focal_length = get_normalised_focal_length(sample, size)
    return focal_length / reference if focal_length and reference else 1.0


class _SampleStatistics(NamedTuple):
    size: Size
    normalised_focal_length: float | None
    hole_fraction: float
    percentiles: np.ndarray | None  # the 0.1th, 50th and 99.9th percentiles of depth, in metres


def _compute_sample_statistics(sample: Sample, kb_crop: bool) -> _SampleStatistics:
    image, depth = sample.read()
    focal_length = get_normalised_focal_length(sample, (image.shape[0], image.shape[1]))
    image, depth = _apply_kb_crop(sample, image, depth, kb_crop)
    values = depth[depth > 0]
    percentiles = np.percentile(values[:: values.size // 20_000 + 1], (0.1, 50, 99.9)) if values.size else None
    return _SampleStatistics((image.shape[0], image.shape[1]), focal_length, 1 - values.size / depth.size, percentiles)


@dataclass(frozen=True)
class DatasetStatistics:
    """Validated training and validation data, with statistics of the training samples that were decoded.

    Attributes:
        frame_size: their most common size.
        normalised_focal_length: their median before any crop, as in `ModelMetadata`. None if no sample has one.
        near, median, far: their depth in metres, without outliers.
        hole_fraction: the fraction of their pixels without depth.
        decoded_count, empty_count: the number of those samples, and of those among them with no valid pixel.
    """

    training_data: Dataset
    validation_data: Dataset
    frame_size: Size
    normalised_focal_length: float | None
    near: float
    median: float
    far: float
    hole_fraction: float
    decoded_count: int
    empty_count: int

    @property
    def max_depth(self) -> float:
        """A model range in metres that suits the data: the data set's own, or else 1.1 × `far`."""
        return self.training_data.max_depth or float(f"{1.1 * self.far:.3g}")

    def __str__(self) -> str:
        return (
            f"{len(self.training_data)} training and {len(self.validation_data)} validation pairs, "
            f"mostly {self.frame_size[0]} x {self.frame_size[1]}"
            f"\nDepth {self.near:.3g} to {self.far:.3g} m, median {self.median:.3g} m, {self.hole_fraction:.1%} holes, "
            f"{self.empty_count} empty maps, in the {self.decoded_count} pairs decoded"
        )


def compute_dataset_statistics(
    data: Dataset, val: Dataset | None = None, *, kb_crop: bool = False, check_all: bool = False
) -> DatasetStatistics:
    """Split and validate the data. A missing or corrupt file, or an image in both parts, raises `UserError`."""

    def scan_dataset(dataset: Dataset) -> list[_SampleStatistics]:
        rows = scan_samples(dataset, lambda sample: _compute_sample_statistics(sample, kb_crop), check_all)
        if all(row.percentiles is None for row in rows):
            raise UserError(
                f"{dataset.source}: its depth maps are all holes; "
                f"check {format_option('depth_scale')} and {format_option('max_depth')}"
            )
        return rows

    training_data, validation_data = split_dataset(data, val)
    rows = scan_dataset(training_data)
    scan_dataset(validation_data)
    percentiles = np.array([row.percentiles for row in rows if row.percentiles is not None])
    focal_lengths = [row.normalised_focal_length for row in rows if row.normalised_focal_length]
    return DatasetStatistics(
        training_data,
        validation_data,
        frame_size=statistics.mode(row.size for row in rows),
        normalised_focal_length=statistics.median(focal_lengths) if focal_lengths else None,
        near=float(np.percentile(percentiles[:, 0], 2)),
        median=float(np.median(percentiles[:, 1])),
        far=float(np.percentile(percentiles[:, 2], 98)),
        hole_fraction=statistics.fmean(row.hole_fraction for row in rows),
        decoded_count=len(rows),
        empty_count=len(rows) - len(percentiles),
    )
