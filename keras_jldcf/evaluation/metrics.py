"""The salient object benchmarks' metrics, with the conventions of PySODMetrics.

A prediction has only 256 levels, so all but the weighted F-measure follow from how often each level falls positives
background and on foreground. Nothing is shared between calls: images can be scored on several threads.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import cv2
import numpy as np

from keras_rgbd.errors import UserError

_EPS = float(np.spacing(1))
_BETA_SQUARED = 0.3
_BLUR = cv2.getGaussianKernel(7, 5, cv2.CV_64F)
_SEARCH_RADIUS = 4  # the blur reads 3 pixels along each axis, so what it reads is at most √18 from the foreground


@dataclass(frozen=True, eq=False)
class Scores:
    """One image's scores. Each curve is float64 (256,), from threshold 255 down to 0."""

    s_measure: float
    adaptive_f: float
    weighted_f: float
    adaptive_e: float
    mae: float
    precision: np.ndarray
    recall: np.ndarray
    f_curve: np.ndarray
    e_curve: np.ndarray


@dataclass(frozen=True, eq=False)
class Summary(Scores):
    """The mean of each score and curve over a number of images."""

    images: int

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics that papers report. Maxima and means are those of the averaged curves."""
        return {
            "s_measure": self.s_measure,
            "max_f": float(self.f_curve.max()),
            "mean_f": float(self.f_curve.mean()),
            "adaptive_f": self.adaptive_f,
            "weighted_f": self.weighted_f,
            "max_e": float(self.e_curve.max()),
            "mean_e": float(self.e_curve.mean()),
            "adaptive_e": self.adaptive_e,
            "mae": self.mae,
        }


def score(prediction: np.ndarray, ground_truth: np.ndarray) -> Scores:
    """Score a uint8 (H, W) prediction, min-max normalised, against a bool (H, W) ground truth."""
    levels, normalised = _normalise_min_max(prediction, ground_truth)
    counts = _compute_histograms(prediction, ground_truth)
    # The last threshold is the adaptive one; the 256 before it make the curves.
    steps = (255 * levels).astype(np.uint8)
    positives = [np.cumsum(np.bincount(steps, histogram, minlength=256)[::-1]) for histogram in counts]
    adaptive = counts[:, levels >= min(2 * normalised.mean(), 1)].sum(axis=1)
    false_positives, true_positives = np.column_stack([positives, adaptive])
    background, foreground = counts.sum(axis=1)

    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    recall = true_positives / max(foreground, 1)
    f = (1 + _BETA_SQUARED) * precision * recall / np.where(true_positives > 0, _BETA_SQUARED * precision + recall, 1)
    e = _compute_e_measure(true_positives, false_positives, foreground, background)
    return Scores(
        s_measure=_compute_s_measure(prediction, ground_truth, levels, normalised),
        adaptive_f=float(f[-1]),
        weighted_f=_compute_weighted_f(normalised, ground_truth) if foreground else 0.0,
        adaptive_e=float(e[-1]),
        mae=float(counts[0] @ levels + counts[1] @ (1 - levels)) / ground_truth.size,
        precision=precision[:-1],
        recall=recall[:-1],
        f_curve=f[:-1],
        e_curve=e[:-1],
    )


def s_measure(prediction: np.ndarray, ground_truth: np.ndarray) -> float:
    """The structure measure alone, for the same arguments as `score`."""
    return _compute_s_measure(prediction, ground_truth, *_normalise_min_max(prediction, ground_truth))


def summarise(scores: Iterable[Scores]) -> Summary:
    """Average images' scores, holding only their running sum."""
    image_count = 0
    totals: dict[str, Any] = {}
    for image_scores in scores:
        image_count += 1
        totals = {name: totals.get(name, 0) + value for name, value in vars(image_scores).items()}
    if not image_count:
        raise UserError("there are no images to score; check the data's path and layout")
    return Summary(**{name: total / image_count for name, total in totals.items()}, images=image_count)


def _normalise_min_max(prediction: np.ndarray, ground_truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value in 0..1 of each of the 256 levels, and of each pixel. A constant map isn't normalised."""
    if (prediction.dtype, ground_truth.dtype, prediction.ndim) != (
        np.uint8,
        bool,
        2,
    ) or prediction.shape != ground_truth.shape:
        raise UserError(
            f"can't score a {prediction.dtype} {prediction.shape} prediction against a "
            f"{ground_truth.dtype} {ground_truth.shape} ground truth; pass uint8 (H, W) and bool (H, W)"
        )
    levels = np.arange(256) / 255
    low, high = levels[prediction.min()], levels[prediction.max()]
    if high > low:
        levels = np.clip((levels - low) / (high - low), 0, 1)
    return levels, cv2.LUT(prediction, levels)


def _compute_histograms(prediction: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    """float64 (2, 256): how often each level falls on background and on foreground."""
    step = max(1, 2**24 // ground_truth.shape[1])  # OpenCV returns float32, which counts exactly up to here
    counts = np.zeros((2, 256))
    for top in range(0, len(ground_truth), step):
        pair = [ground_truth[top : top + step].view(np.uint8), prediction[top : top + step]]
        counts += cv2.calcHist(pair, [0, 1], None, [2, 256], [0, 2, 0, 256])
    return counts


def _compute_e_measure(
    true_positives: np.ndarray, false_positives: np.ndarray, foreground: float, background: float
) -> np.ndarray:
    """The enhanced alignment at each threshold, from its counts of true and false positives."""
    size, positives = foreground + background, true_positives + false_positives
    if foreground and background:
        pixels = np.array(
            [[background - false_positives, foreground - true_positives], [false_positives, true_positives]]
        )  # by prediction, then ground_truth
        u = np.arange(2)[:, None, None] - positives / size
        v = np.arange(2)[None, :, None] - foreground / size
        total = (pixels * (2 * u * v / (u**2 + v**2 + _EPS) + 1) ** 2 / 4).sum(axis=(0, 1))
    else:
        total = positives if foreground else size - positives
    return total / (size - 1 + _EPS) if size > 1 else total


def _compute_s_measure(
    prediction: np.ndarray, ground_truth: np.ndarray, levels: np.ndarray, normalised: np.ndarray
) -> float:
    area = np.count_nonzero(ground_truth)
    if area in (0, ground_truth.size):
        return float(normalised.mean() if area else 1 - normalised.mean())
    per_line = [
        cv2.reduce(ground_truth.view(np.uint8), axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() for axis in (1, 0)
    ]
    y, x = (round(int(line @ np.arange(len(line))) / area) + 1 for line in per_line)

    regions, counts = 0.0, np.zeros((2, 256))
    for block in (np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]):
        if size := ground_truth[block].size:
            inside = _compute_histograms(prediction[block], ground_truth[block])
            # On a flat block the reference's score depends on how the mean rounds, so it is summed the same way.
            regions += size * _compute_similarity(inside, levels, normalised[block].mean())
            counts += inside
    objects = area * _compute_object_score(counts[1], levels) + (ground_truth.size - area) * _compute_object_score(
        counts[0], 1 - levels
    )
    return max(0.0, float(objects + regions) / (2 * ground_truth.size))


def _compute_object_score(counts: np.ndarray, levels: np.ndarray) -> float:
    """Return the S-measure's object score, which rises with the values' mean and falls with their deviation."""
    mean = counts @ levels / counts.sum()
    deviation = np.sqrt(counts @ (levels - mean) ** 2 / max(counts.sum() - 1, 1))
    return 2 * mean / (mean**2 + 1 + deviation + _EPS)


def _compute_similarity(counts: np.ndarray, levels: np.ndarray, x: float) -> float:
    """The structural similarity of one block, whose mean prediction is `x`."""
    y = counts[1].sum() / counts.sum()
    weights = counts / (counts.sum() - 1 + _EPS)
    dx, dy = levels - x, np.arange(2)[:, None] - y
    a = 4 * x * y * np.sum(weights * dx * dy)
    b = (x**2 + y**2) * np.sum(weights * (dx**2 + dy**2))
    return a / (b + _EPS) if a else float(b == 0)


def _compute_weighted_f(normalised: np.ndarray, ground_truth: np.ndarray) -> float:
    distance = cv2.distanceTransform((~ground_truth).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    weights = (2 - np.exp(distance * np.float32(np.log(0.5) / 5))) * ~ground_truth
    false_positives = np.einsum("ij,ij->", normalised, weights)

    left, top, width, height = cv2.boundingRect(ground_truth.view(np.uint8))
    box = np.s_[max(top - 3, 0) : top + height + 3, max(left - 3, 0) : left + width + 3]
    ground_truth, error = np.ascontiguousarray(ground_truth[box]), 1 - normalised[box]
    border, nearest = _find_nearest_foreground(ground_truth)
    np.put(error, border, error.take(nearest))
    blurred = cv2.sepFilter2D(error, -1, _BLUR, _BLUR, borderType=cv2.BORDER_CONSTANT)
    foreground_error = np.minimum(error, blurred, out=blurred)[ground_truth]

    true_positives = foreground_error.size - foreground_error.sum()
    precision, recall = (
        true_positives / (true_positives + false_positives + _EPS),
        true_positives / foreground_error.size,
    )
    return float(2 * precision * recall / (precision + recall + _EPS))


def _find_nearest_foreground(ground_truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of the background pixels close to the foreground, and of the foreground pixel nearest to each.

    Ties go to the leftmost, then the topmost, as in SciPy's distance transform, which the reference uses. One key
    holds squared distance, column and row in that order of weight; being a sum, it is minimised an axis at a time.
    """
    side, (height, width) = 2 * _SEARCH_RADIUS + 1, ground_truth.shape
    sentinel = np.uint16(2**15)
    keys = np.pad(~ground_truth, _SEARCH_RADIUS, constant_values=True) * sentinel
    for weight, window in ((1, lambda i: np.s_[i : i + height]), (side, lambda i: np.s_[:, i : i + width])):
        keys = reduce(
            np.minimum, (keys[window(i)] + ((i - _SEARCH_RADIUS) ** 2 * side**2 + i * weight) for i in range(side))
        )
    border = np.flatnonzero((keys < sentinel) & ~ground_truth)
    column, row = np.divmod(keys.take(border).astype(np.intp) % side**2, side)
    return border, border + (row - _SEARCH_RADIUS) * width + column - _SEARCH_RADIUS
