"""Scoring any source of saliency maps on a dataset."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from keras_jldcf.datasets import Dataset, Sample
from keras_jldcf.evaluation.metrics import Scores, Summary, score, summarise
from keras_rgbd.datasets.predictions import find_predictions, read_prediction
from keras_rgbd.files.masks import read_map, read_mask
from keras_rgbd.parallel import score_samples
from keras_rgbd.resize import resize_array

type Predict = Callable[[Sample], np.ndarray]
"""From a sample to a uint8 saliency map of any height and width. Called on several threads."""


def evaluate(dataset: Dataset, predict: Predict) -> tuple[dict[str, Any], Summary]:
    """Score predictions, resized to their masks. Images with an empty mask count, as in the benchmarks.

    Returns:
        `images`, `skipped` and the nine metrics; and the summary, which also has the curves.
    """

    def score_sample(sample: Sample) -> Scores:
        ground_truth = read_mask(sample.mask)
        return score(resize_array(predict(sample), ground_truth.shape), ground_truth)

    summary = summarise(score_samples(score_sample, dataset))
    return {"images": summary.images, "skipped": dataset.skipped, **summary.metrics}, summary


def saved_predictions(folder: str | Path, dataset: Dataset) -> Predict:
    """Return a `Predict` function for the files in `folder`. Raise unless every sample of `dataset` has one."""
    paths = find_predictions(Path(folder), (sample.name for sample in dataset))
    return lambda sample: read_prediction(paths[sample.name], read_map, _is_equivalent)


def _is_equivalent(levels: np.ndarray, path: Path) -> bool:
    """Return whether the map at `path` is uint8 `levels` up to rounding, with or without min-max normalisation."""
    stored = resize_array(read_map(path), levels.shape)
    normalised = cv2.normalize(levels, np.empty_like(levels), 0, 255, cv2.NORM_MINMAX)
    return any(cv2.norm(stored, candidate, cv2.NORM_INF) <= 2 for candidate in (levels, normalised))
