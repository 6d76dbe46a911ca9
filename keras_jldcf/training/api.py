"""Training and fine-tuning a saliency model in a run directory."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import keras

from keras_jldcf.datasets import Dataset, Sample
from keras_jldcf.loading import load_model
from keras_jldcf.model import JLDCF, build_jldcf
from keras_jldcf.presets import FALLBACK_DEPTH_PRESET
from keras_jldcf.training.preprocessing import EstimatedDepthStore
from keras_jldcf.training.settings import FINE_TUNING, SaliencySettings
from keras_jldcf.training.task import SaliencyTask
from keras_rgbd.errors import UserError, format_option
from keras_rgbd.layers import get_metadata, set_metadata
from keras_rgbd.registry import run_directory
from keras_rgbd.training.callbacks import Callbacks, log_message, warn_of_shared_scenes
from keras_rgbd.training.data.preflight import scan_samples, split_dataset
from keras_rgbd.training.devices import connect
from keras_rgbd.training.loop import build_initial_model, get_fixed_input_size, run_training
from keras_rgbd.training.schedule import WarmupCosine as WarmupCosine
from keras_rgbd.training.task import Scores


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

    The same call resumes an interrupted run. A missing depth map is estimated.

    Args:
        model: from `build_jldcf`, or any model from an image, its depth or both to probabilities (B, H, W, 1).
        val: validation data. By default, about a tenth of `data` is held out.
        callbacks: Keras callbacks. Their logs hold `val_loss` and each validation metric as `val_NAME`.
        settings: fields of `SaliencySettings`. The defaults are the paper's.

    Returns:
        The best epoch's validation metrics: s_measure, max_f, mae and the others.
    """
    resolved = SaliencySettings(**settings)
    connect().check_settings(resolved)
    return _train(JLDCF.from_model(model), data, val, Path(out), resolved, callbacks)


def train_from_scratch(
    data: Dataset,
    out: str | Path,
    *,
    architecture: dict[str, Any] | None = None,
    val: Dataset | None = None,
    callbacks: Callbacks = (),
    **settings: Any,
) -> Scores:
    """Like `train`, for `build_jldcf(**architecture)` at the settings' size and with weights drawn from the seed."""
    resolved = SaliencySettings(**settings)
    connect().check_settings(resolved)
    arguments = {"input_shape": resolved.size or JLDCF.default_input_size, **(architecture or {})}
    model = build_initial_model(build_jldcf, resolved.seed, arguments)
    return _train(model, data, val, Path(out), resolved, callbacks)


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

    The metrics before and after are printed. If no epoch improves on the initial model, that model is kept.
    """
    resolved = SaliencySettings(**run_directory.resolve_defaults(Path(out), FINE_TUNING) | settings)
    connect().check_settings(resolved)
    source_name = run_directory.resolve_source_name(source, out)
    checkpoint_path = run_directory.find_resume_checkpoint(Path(out), source_name)
    model = JLDCF.from_model(load_model(checkpoint_path or source, compile=False, freeze=False))
    return _train(model, data, val, Path(out), resolved, callbacks, source_name)


def _validate_data(data: Dataset, val: Dataset | None, settings: SaliencySettings) -> tuple[Dataset, Dataset]:
    """Split and check the data, and log its statistics."""

    def compute_fractions(sample: Sample) -> tuple[float, float]:
        _, depth, mask = sample.read()
        return float(mask.mean()), 0.0 if depth is None else float((depth == 0).mean())

    training_data, validation_data = split_dataset(data, val)
    fractions = scan_samples(training_data, compute_fractions, settings.check_all)
    scan_samples(validation_data, compute_fractions, settings.check_all)
    salient_fractions, hole_fractions = zip(*fractions, strict=True)
    if not any(salient_fractions):
        raise UserError(f"{data.source}: all masks are empty; save objects as white, or check {format_option('masks')}")
    missing_count = sum(sample.depth is None for sample in (*training_data, *validation_data))
    log_message(
        settings,
        f"{len(training_data)} training and {len(validation_data)} validation samples, {missing_count} without depth\n"
        f"{fmean(salient_fractions):.1%} of pixels are salient, {salient_fractions.count(0)} masks are empty and "
        f"{fmean(hole_fractions):.1%} of depth is holes, in the {len(fractions)} samples decoded",
    )
    if val is not None:
        warn_of_shared_scenes(data, val)
    return training_data, validation_data


def _train(
    model: JLDCF,
    data: Dataset,
    val: Dataset | None,
    out: Path,
    settings: SaliencySettings,
    callbacks: Callbacks,
    source: str | None = None,
) -> Scores:
    metadata, depth_store = get_metadata(model), None
    size = get_fixed_input_size(model, settings) or settings.size or metadata.input_size
    training_data, validation_data = _validate_data(data, val, settings)
    if "depth" in model.input and any(sample.depth is None for sample in (*training_data, *validation_data)):
        depth_store = EstimatedDepthStore(out / "estimated-depth", metadata.depth_model or FALLBACK_DEPTH_PRESET)
        metadata = replace(metadata, depth_model=depth_store.depth_model)
    set_metadata(model, metadata.with_input_size(size))
    task = SaliencyTask(
        model=model,
        training_data=training_data,
        validation_data=validation_data,
        settings=replace(settings, size=size),
        source=source,
        depth_store=depth_store,
    )
    return run_training(task, out, callbacks)
