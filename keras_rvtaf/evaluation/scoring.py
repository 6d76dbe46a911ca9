"""Scoring any source of depth predictions on a dataset."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.geometry import Size
from keras_rgbd.parallel import score_samples
from keras_rgbd.resize import resize_array
from keras_rgbd.samples import select_evenly_spaced
from keras_rvtaf.datasets import Dataset, Sample
from keras_rvtaf.evaluation.alignment import ALIGNMENTS, align_disparity, align_median, increases_with_depth
from keras_rvtaf.evaluation.protocols import KB_SIZE, METRICS, PROTOCOLS, Protocol, Window, get_kb_crop_slices
from keras_rvtaf.evaluation.saved import SavedPredictions

type Predict = Callable[..., np.ndarray]
"""`predict(sample, pixels)`, from uint8 (H, W, 3) pixels to float32 metres of any size. Called on several threads."""

_PROBE_SAMPLE_COUNT = 7  # the samples that vote on whether predictions are depth or disparity


def evaluate(
    dataset: Dataset,
    predict: Predict,
    protocol: str | None = None,
    *,
    crop_input: bool = False,
    align: str | None = None,
    prediction_type: str | None = None,
    point_count: int = 0,
) -> dict[str, Any]:
    """Score predictions, resized to their ground truth, and average the per-image metrics.

    Args:
        protocol: a key of `PROTOCOLS`; by default the layout's. A narrower range of `dataset` narrows its range.
        crop_input: under a KITTI protocol, pass `predict` the KB crop, and pad the result to the whole frame.
        align: fit each prediction to its ground truth first: "median" scales it, and "disparity" fits a scale and
            a shift to its disparity.
        prediction_type: for `align="disparity"`, whether `predict` returns "disparity" or "depth". By default it is
            inferred, once for the dataset, from whether the values decrease with distance.
        point_count: if above 0, call `predict(sample, pixels, known=points)` with that many seeded ground-truth
            pixels as float64 (N, 3) x, y and metres, and score only the other pixels.

    Returns:
        `images`, `skipped` (rows without ground truth, and images with no scored pixel), `protocol` and the
        `METRICS`; also `align`, `prediction_type` and `point_count` where they apply.
    """
    for name, value, choices in (
        ("align", align, ALIGNMENTS),
        ("prediction_type", prediction_type, ("depth", "disparity")),
    ):
        if value not in (None, *choices):
            raise UserError(f"{format_option(name)} must be {' or '.join(choices)}, got {value!r}.")
    if point_count < 0:
        raise UserError(f"{format_option('point_count')} must be at least 0, got {point_count}.")
    if point_count and isinstance(predict, SavedPredictions):
        raise UserError(f"{format_option('point_count')} passes points to a model, so it excludes saved predictions.")
    resolved = _resolve_protocol(protocol or dataset.protocol, dataset)
    read_pair = _PairReader(predict, resolved, crop_input, point_count, is_metric=align is None)
    if align == "disparity" and prediction_type is None:
        pairs = filter(None, map(read_pair, select_evenly_spaced(dataset, _PROBE_SAMPLE_COUNT)))
        votes = [increases_with_depth(*pair) for pair in pairs]
        prediction_type = "depth" if 2 * sum(votes) > len(votes) else "disparity"

    def score_sample(sample: Sample) -> dict[str, float] | None:
        if (pair := read_pair(sample)) is None:
            return None
        prediction, ground_truth = pair
        if align == "median":
            prediction = align_median(prediction, ground_truth)
        elif align == "disparity":
            with np.errstate(divide="ignore"):
                disparity = 1 / prediction if prediction_type == "depth" else prediction
            prediction = align_disparity(disparity, ground_truth, resolved.max_depth)
        return resolved.score_pixels(prediction, ground_truth)

    scores = list(filter(None, score_samples(score_sample, dataset)))
    if not scores:
        options = ["depth_scale", "max_depth", "protocol", *(["point_count"] if point_count else [])]
        raise UserError(
            f"{dataset.source}: no depth map has a pixel that the {resolved.name} protocol scores. "
            f"Check {', '.join(map(format_option, options))}."
        )
    settings = {"align": align, "prediction_type": align == "disparity" and prediction_type, "point_count": point_count}
    return {
        "images": len(scores),
        "skipped": dataset.skipped + len(dataset) - len(scores),
        "protocol": resolved.name,
        **{name: value for name, value in settings.items() if value},
        **{name: fmean(image_scores[name] for image_scores in scores) for name in METRICS},
    }


@dataclass(frozen=True)
class _PairReader:
    """Maps a sample to the (N,) prediction and ground truth at its scored pixels, or to None if it has none."""

    predict: Predict
    protocol: Protocol
    crop_input: bool
    point_count: int
    is_metric: bool

    def __call__(self, sample: Sample) -> tuple[np.ndarray, np.ndarray] | None:
        if isinstance(self.predict, SavedPredictions):
            ground_truth = sample.read_depth()
            scored_mask, _ = self._get_regions(sample, ground_truth, None)
            prediction = self.predict.read(sample, is_metric=self.is_metric)
        else:
            pixels, ground_truth = sample.read_unresized()
            image_size = pixels.shape[:2]
            scored_mask, window = self._get_regions(sample, ground_truth, image_size)
            options = {}
            if self.point_count:
                options["known"] = self._take_points(sample, ground_truth, scored_mask, image_size, window)
            if not scored_mask.any():
                return None
            model_input = np.ascontiguousarray(pixels[window] if window else pixels)
            prediction = np.asarray(self.predict(sample, model_input, **options), np.float32)
            if window:
                prediction = _pad_kb_crop(resize_array(prediction, KB_SIZE), image_size)
        size = ground_truth.shape
        if self.protocol.kb_crop and prediction.shape == KB_SIZE and min(np.subtract(size, KB_SIZE)) >= 0:
            prediction = _pad_kb_crop(prediction, size)
        return (resize_array(prediction, size)[scored_mask], ground_truth[scored_mask]) if scored_mask.any() else None

    def _get_regions(
        self, sample: Sample, ground_truth: np.ndarray, image_size: Size | None
    ) -> tuple[np.ndarray, Window | None]:
        """Return the bool mask of scored pixels, and the crop of the image that `predict` receives, if any."""
        try:
            is_cropped = self.crop_input and self.protocol.kb_crop
            return self.protocol.mask(ground_truth), get_kb_crop_slices(
                image_size
            ) if image_size and is_cropped else None
        except UserError as error:
            raise UserError(f"{sample.depth}: {error}") from None

    def _take_points(
        self, sample: Sample, ground_truth: np.ndarray, scored_mask: np.ndarray, image_size: Size, window: Window | None
    ) -> np.ndarray:
        """Remove `point_count` random pixels from `scored_mask`, and return them in the model input's coordinates."""
        generator = np.random.default_rng(zlib.crc32(sample.name.encode(errors="replace")))
        indices = np.flatnonzero(scored_mask)
        indices = generator.choice(indices, min(self.point_count, len(indices)), replace=False)
        rows, columns = np.unravel_index(indices, scored_mask.shape)
        scored_mask[rows, columns] = False
        top, left = (window[0].start, window[1].start) if window else (0, 0)
        x = (columns + 0.5) * image_size[1] / scored_mask.shape[1] - 0.5 - left
        y = (rows + 0.5) * image_size[0] / scored_mask.shape[0] - 0.5 - top
        return np.column_stack([x, y, ground_truth[rows, columns]])


def _resolve_protocol(name: str, dataset: Dataset) -> Protocol:
    if name not in PROTOCOLS:
        raise UserError(f"{format_option('protocol')} must be one of {', '.join(PROTOCOLS)}, got {name!r}.")
    protocol = PROTOCOLS[name]
    if name == "none":
        return protocol
    return replace(
        protocol,
        min_depth=max(protocol.min_depth, dataset.min_depth or 0),
        max_depth=min(protocol.max_depth, dataset.max_depth or protocol.max_depth),
    )


def _pad_kb_crop(prediction: np.ndarray, size: Size) -> np.ndarray:
    """Pad a KB crop to its frame by repeating the edge. On KITTI's sizes, the protocols don't score the padding."""
    rows, columns = get_kb_crop_slices(size)
    return np.pad(prediction, ((rows.start, 0), (columns.start, size[1] - columns.stop)), mode="edge")
