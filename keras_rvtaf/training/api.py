"""Training and fine-tuning a depth model in a run directory."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.geometry import Size
from keras_rgbd.layers import get_metadata, set_metadata
from keras_rgbd.registry import run_directory
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.samples import select_evenly_spaced
from keras_rgbd.training.callbacks import Callbacks, log_message, log_warning, warn_of_shared_scenes
from keras_rgbd.training.devices import connect
from keras_rgbd.training.loop import build_initial_model, get_fixed_input_size, run_training
from keras_rgbd.training.predict_function import make_predict_function
from keras_rgbd.training.schedule import WarmupCosine as WarmupCosine
from keras_rgbd.training.task import Scores
from keras_rvtaf.datasets import Dataset
from keras_rvtaf.evaluation import Predict
from keras_rvtaf.loading import load_model
from keras_rvtaf.model import RVTAF, build_rvtaf
from keras_rvtaf.training import adaptation, sky
from keras_rvtaf.training.dataset_statistics import (
    DatasetStatistics,
    compute_dataset_statistics,
    compute_focal_scale,
    read_frame,
)
from keras_rvtaf.training.settings import FINE_TUNING, DepthSettings, resolve_settings
from keras_rvtaf.training.task import SKY_POSITION_KEY, DepthTask, compute_scores, make_depth_predictor

_MAX_DEFAULT_PIXELS = 2**19
"""Unless `size` is set, larger frames are resized to this area for training."""

_SCALE_SAMPLE_COUNT = 8


def train(
    model: keras.Model,
    data: Dataset,
    out: str | Path,
    *,
    val: Dataset | None = None,
    callbacks: Callbacks = (),
    **settings: Any,
) -> Scores:
    """Train `model` in the run directory `out`, and leave it with the weights of its best epoch.

    The same call resumes an interrupted run. Depth beyond the model's range counts as a hole.

    Args:
        model: from `build_rvtaf`, or any model from RGB (B, H, W, 3) in 0..255 to metres (B, H, W, 1).
        val: validation data. By default, about a tenth of `data` is held out, in whole scenes or ranges of frames.
        callbacks: Keras callbacks. Their logs hold `val_loss` and each validation metric as `val_NAME`.
        settings: fields of `DepthSettings`. The defaults are the paper's, on whole frames.

    Returns:
        The best epoch's validation metrics: d1, abs_rel, rmse and the others.
    """
    resolved = resolve_settings(data.protocol, settings)
    return _train(RVTAF.from_model(model), _validate_data(data, val, resolved), Path(out), resolved, callbacks)


def train_from_scratch(
    data: Dataset,
    out: str | Path,
    *,
    architecture: dict[str, Any] | None = None,
    val: Dataset | None = None,
    callbacks: Callbacks = (),
    **settings: Any,
) -> Scores:
    """Like `train`, for `build_rvtaf(**architecture)` with the data's range and with weights drawn from the seed."""
    resolved = resolve_settings(data.protocol, settings)
    statistics = _validate_data(data, val, resolved)
    model = build_initial_model(build_rvtaf, resolved.seed, {"max_depth": statistics.max_depth, **(architecture or {})})
    return _train(model, statistics, Path(out), resolved, callbacks)


def fine_tune(
    source: str | Path,
    data: Dataset,
    out: str | Path,
    *,
    val: Dataset | None = None,
    callbacks: Callbacks = (),
    **settings: Any,
) -> Scores:
    """Like `train`, from a preset, a run directory or a .keras file, with defaults for a small data set on a CPU.

    The model is first adapted to the data's camera, scale and range. The metrics before and after are printed. If no
    epoch improves on the adapted model, that model is kept.
    """
    resolved = resolve_settings(data.protocol, run_directory.resolve_defaults(Path(out), FINE_TUNING) | settings)
    source_name = run_directory.resolve_source_name(source, out)
    statistics = _validate_data(data, val, resolved)
    if checkpoint_path := run_directory.find_resume_checkpoint(Path(out), source_name):
        model = RVTAF.from_model(load_model(checkpoint_path, compile=False))
        baseline_scores = run_directory.read_baseline_scores(Path(out))
        sky_position = run_directory.read_run_metadata(Path(out)).get(SKY_POSITION_KEY)
    else:
        model = RVTAF.from_model(load_model(source, compile=False, freeze=False))
        metadata, size = get_metadata(model), get_fixed_input_size(model, resolved) or resolved.size
        set_metadata(model, metadata.with_input_size(size or _select_input_size(metadata, statistics.frame_size)))
        predict = make_depth_predictor(model)
        baseline_scores = compute_scores(predict, statistics.validation_data, resolved)
        sky_position = sky.measure_threshold_position(model, make_predict_function(model, retrace=False))
        _adapt_to_dataset(model, predict, statistics, resolved)
    resolved = replace(resolved, size=resolved.size or get_metadata(model).input_size)
    return _train(model, statistics, Path(out), resolved, callbacks, source_name, baseline_scores, sky_position)


def _validate_data(data: Dataset, val: Dataset | None, settings: DepthSettings) -> DatasetStatistics:
    """Split the data, and raise now any error that would otherwise appear after an epoch."""
    connect().check_settings(settings)
    statistics = compute_dataset_statistics(data, val, kb_crop=settings.kb_crop, check_all=settings.check_all)
    log_message(settings, str(statistics))
    if val is not None:
        warn_of_shared_scenes(data, val)
    height, width = statistics.frame_size
    if settings.crop and (settings.crop[0] > height or settings.crop[1] > width):
        raise UserError(
            f"{data.source}: a {settings.crop[0]}x{settings.crop[1]} crop exceeds its {height}x{width} frames; "
            f"set a smaller {format_option('crop')}"
        )
    subset = statistics.validation_data.subset(select_evenly_spaced(range(len(statistics.validation_data)), 16))
    compute_scores(lambda sample, pixels: np.ones((1, 1), np.float32), subset, settings)
    return statistics


def _scale_to_area(size: Size, area: int) -> Size:
    scale = math.sqrt(area / math.prod(size))
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _select_input_size(metadata: ModelMetadata, frame_size: Size) -> Size:
    """Return the input size at which to fine-tune a model with `metadata` on frames of `frame_size`.

    A square model was trained on images of every aspect ratio, and keeps its size. Any other keeps its area.
    """
    height, width = metadata.input_size
    if height == width:
        return height, width
    aspect_ratio = frame_size[0] / frame_size[1]
    matching_sizes = (
        size for size in metadata.input_sizes if math.isclose(size[0] / size[1], aspect_ratio, rel_tol=0.05)
    )
    return next(matching_sizes, _scale_to_area(frame_size, height * width))


def _adapt_to_dataset(model: RVTAF, predict: Predict, statistics: DatasetStatistics, settings: DepthSettings) -> None:
    """Set the camera, range and scale of a trained `model`, which `predict` runs, to those of the data."""
    dataset, metadata = statistics.training_data, get_metadata(model)
    focal_length = statistics.normalised_focal_length or metadata.normalised_focal_length
    ratios, pairs = [], []  # each pair is a frame's network output and its target, at valid pixels
    for sample in select_evenly_spaced(dataset, _SCALE_SAMPLE_COUNT):
        image, depth = read_frame(sample, settings.kb_crop)
        if (valid_mask := depth > 0).any():
            prediction, target = np.maximum(predict(sample, image)[valid_mask], 1e-6), depth[valid_mask]
            ratios.append(np.median(target / prediction))
            old_scale, new_scale = (
                compute_focal_scale(sample, depth.shape, x) for x in (metadata.normalised_focal_length, focal_length)
            )
            pairs.append((prediction / old_scale, target / new_scale))
    if not 0.5 < (scale := float(np.median(ratios or 1))) < 2:
        log_warning(
            f"the ground truth is {scale:.3g} times the model's depth. That is normal for another kind of scene or "
            f"camera; otherwise check {format_option('depth_scale')}"
        )
    set_metadata(model, replace(metadata, normalised_focal_length=focal_length))
    if model.head:
        is_range_kept = not dataset.max_depth and 1 <= model.head.max_depth / statistics.max_depth <= 4
        adaptation.fit_scale(model, pairs, None if is_range_kept else statistics.max_depth)
        if get_metadata(model).sky_depth:  # rescaling moves the sky's depth, possibly into the data's range
            adaptation.set_max_depth(model, statistics.max_depth)


def _check_range(metadata: ModelMetadata, statistics: DatasetStatistics) -> None:
    """Raise if most of the data's depth is beyond the model's range, and warn if some is."""
    if metadata.max_depth is None:
        return
    max_depth = metadata.max_depth
    if statistics.normalised_focal_length and metadata.normalised_focal_length:
        max_depth *= statistics.normalised_focal_length / metadata.normalised_focal_length
    hint = f"build the model with max_depth={statistics.max_depth:g}, or check {format_option('depth_scale')}"
    if statistics.median > max_depth:
        source = statistics.training_data.source
        raise UserError(f"{source}: most of its depth is beyond the model's {max_depth:.3g} m; {hint}")
    if statistics.far > 1.01 * max_depth:
        log_warning(f"depth beyond the model's {max_depth:.3g} m counts as a hole; {hint}")


def _train(
    model: RVTAF,
    statistics: DatasetStatistics,
    out: Path,
    settings: DepthSettings,
    callbacks: Callbacks,
    source: str | None = None,
    baseline_scores: Scores | None = None,
    sky_threshold_position: float | None = None,
) -> Scores:
    fixed_size, frame_size = get_fixed_input_size(model, settings), statistics.frame_size
    if fixed_size and settings.crop:
        raise UserError(f"{format_option('crop')} requires a model that accepts any input size, not only {fixed_size}")
    size = fixed_size or settings.size or _scale_to_area(frame_size, min(math.prod(frame_size), _MAX_DEFAULT_PIXELS))
    metadata = get_metadata(model)
    focal_length = metadata.normalised_focal_length
    if settings.kb_crop and (checkpoint_path := out / run_directory.LAST_CHECKPOINT_FILENAME).exists():
        # The oldest stored KITTI runs have the focal length of the cropped frame, which a resume must keep.
        focal_length = get_metadata(load_model(checkpoint_path, compile=False)).normalised_focal_length
    metadata = replace(
        metadata.with_input_size(size),
        normalised_focal_length=focal_length or statistics.normalised_focal_length,
        max_depth=model.head.max_depth if model.head else None,
    )
    _check_range(metadata, statistics)
    set_metadata(model, metadata)
    task = DepthTask(
        model=model,
        training_data=statistics.training_data,
        validation_data=statistics.validation_data,
        settings=replace(settings, size=size),
        source=source,
        baseline_scores=baseline_scores,
        statistics=statistics,
        sky_threshold_position=sky_threshold_position,
    )
    return run_training(task, out, callbacks)
