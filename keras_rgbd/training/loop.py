"""`fit` in a run directory: validated and saved after each epoch, and resumed by the same call."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_rgbd.errors import UserError, format_option, select_wording
from keras_rgbd.geometry import Size
from keras_rgbd.layers import get_metadata
from keras_rgbd.model import get_static_size
from keras_rgbd.registry import run_directory as runs
from keras_rgbd.training import checkpoint, report
from keras_rgbd.training.callbacks import (
    Callbacks,
    CheckpointCallback,
    TrainingCallbackList,
    ValidationLossCallback,
    log_message,
)
from keras_rgbd.training.data.batches import BatchGenerator
from keras_rgbd.training.devices import DistributionContext, connect, use_distribution
from keras_rgbd.training.schedule import WarmupCosine
from keras_rgbd.training.settings import TrainingSettings
from keras_rgbd.training.task import Scores, TrainingTask
from keras_rgbd.training.training_model import build_training_model


def build_initial_model[M: keras.Model](build: Callable[..., M], seed: int, arguments: dict[str, Any]) -> M:
    """Return `build(**arguments)` with weights drawn from `seed`. An invalid argument raises `UserError`."""
    keras.utils.set_random_seed(seed)
    try:
        return build(**arguments)
    except ValueError as error:
        raise UserError(str(error)) from error


def get_fixed_input_size(model: keras.Model, settings: TrainingSettings) -> Size | None:
    """Return the only input size that `model` accepts, or None if it accepts any."""
    size = get_static_size(model.inputs)
    if size and tuple(settings.size or size) != size:
        raise UserError(
            f"The model takes only {size[0]}x{size[1]} inputs: omit {format_option('size')}, or build it for that size"
        )
    return size


def run_training(task: TrainingTask[Any, Any], run_directory: Path, callbacks: Callbacks = ()) -> Scores:
    """Train `task.model` in `run_directory`, or resume there, and leave it with the best epoch's weights.

    Returns:
        The best epoch's validation scores.
    """
    devices, model = connect(), task.model
    devices.check_settings(task.settings)
    settings = task.settings
    if settings.precision == "auto":
        precision = runs.read_resumed_settings(run_directory).get("precision") or devices.select_precision()
        task.settings = settings = dataclasses.replace(settings, precision=precision)
    best_path, last_path = run_directory / runs.BEST_CHECKPOINT_FILENAME, run_directory / runs.LAST_CHECKPOINT_FILENAME
    scores_path = run_directory / runs.SCORES_FILENAME
    backbone_layer_names = runs.read_backbone_layer_names(run_directory) or [x.name for x in model.backbone_layers]
    identity = {**task.compute_identity(), "backbone layers": backbone_layer_names, **dataclasses.asdict(settings)}
    lock = runs.lock_run_directory(run_directory, identity, str(devices), task.get_source_measurements())
    with lock if devices.is_chief else contextlib.nullcontext():
        devices.check_workers_equal()
        task.prepare()
        training_model = build_training_model(
            model, task.create_loss, settings, devices, backbone_layer_names, task.list_frozen_layer_names()
        )
        checkpointer = CheckpointCallback(task, run_directory, devices.is_chief)
        checkpointer.set_model(training_model)
        if last_path.exists():
            checkpointer.history = checkpoint.restore_checkpoint(last_path, model, training_model)
            finished_count = checkpointer.finished_epoch_count
            log_message(settings, f"{run_directory} has finished {finished_count} of {settings.epochs} epochs")
        if not devices.check_workers_equal(len(checkpointer.history)):
            raise UserError(f"{run_directory}: the workers see different checkpoints; use one shared directory")

        if checkpointer.finished_epoch_count < settings.epochs:
            step_count = settings.get_steps_per_epoch(len(task.training_data))
            log_message(settings, f"Training on {devices} in {settings.precision}, {step_count} steps an epoch")
            if devices.is_chief:
                scores_path.unlink(missing_ok=True)
                report.write_image_grid(run_directory / "samples.jpg", task.render_samples())
            _fit(training_model, checkpointer, devices, callbacks)

        best_row = task.find_best_epoch(checkpointer.history)
        scores = _get_validation_scores(best_row)
        baseline = task.baseline_scores or (_get_validation_scores(checkpointer.history[0]) if task.source else None)
        if devices.is_chief and not scores_path.exists():
            model.load_weights(best_path)
            task.finalise()
            checkpoint.save_model(model, best_path)
            report.write_log(run_directory / "log.csv", checkpointer.history)
            checkpointer.write_plots()
            runs.write_json(scores_path, {"epoch": best_row["epoch"], "before": baseline, "after": scores})
        devices.check_workers_equal()
        if best_path.exists():  # a worker that does not share the chief's disk keeps the last weights
            model.load_weights(best_path)
    if baseline:
        log_message(settings, f"Before: {report.format_scores(baseline)}\nAfter:  {report.format_scores(scores)}")
    usage = select_wording(command=f"--model {run_directory}", python=f"load_model({str(run_directory)!r})")
    log_message(settings, f"The best epoch is {best_row['epoch']}. Use it with {usage}")
    return scores


def _fit(
    training_model: keras.Model, checkpointer: CheckpointCallback, devices: DistributionContext, callbacks: Callbacks
) -> None:
    task, settings, initial_epoch = checkpointer.task, checkpointer.settings, checkpointer.finished_epoch_count
    sample_count, directory = len(task.training_data), checkpointer.run_directory
    update_count = settings.get_steps_per_epoch(sample_count)
    step_count, start = update_count * settings.accumulate, initial_epoch * update_count * settings.batch_size
    batch_size = settings.batch_size // settings.accumulate
    generator = BatchGenerator(task.create_preprocessor(task.training_data, augment=True), sample_count, settings.seed)
    peak = settings.learning_rate
    schedule = WarmupCosine(peak, end=peak * settings.final_rate, warmup=settings.warmup)
    own_callbacks = [schedule, checkpointer, *([ValidationLossCallback(task)] if callbacks else [])]
    callback_list = TrainingCallbackList(own_callbacks, callbacks, training_model, settings.epochs, step_count)

    def create_shard(context: tf.distribute.InputContext) -> tf.data.Dataset:
        return generator.create_endless_dataset(
            batch_size // devices.replica_count, start, context.input_pipeline_id, context.num_input_pipelines
        )

    training_model.stop_training = False
    try:
        if devices.worker_count > 1:
            batches = devices.strategy.distribute_datasets_from_function(create_shard)
            _fit_on_workers(training_model, batches, range(initial_epoch, settings.epochs), step_count, callback_list)
        else:
            batches = generator.create_endless_dataset(batch_size, start)
            batches.frame_size = get_metadata(task.model).input_size
            with use_distribution(devices.distribution):
                training_model.fit(
                    batches,
                    initial_epoch=initial_epoch,
                    epochs=settings.epochs,
                    steps_per_epoch=step_count,
                    callbacks=callback_list,
                    shuffle=False,
                    verbose=0,
                )
    except tf.errors.OpError as error:
        if generator.error:
            raise generator.error from None
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise UserError(
                f"{directory}: a batch of {batch_size} does not fit in memory; "
                f"lower {format_option('batch_size')}, or raise {format_option('accumulate')}"
            ) from error
        if devices.worker_count > 1 and isinstance(error, tf.errors.UnavailableError | tf.errors.AbortedError):
            raise UserError(f"{directory}: a worker disconnected; restart all workers to resume") from error
        raise
    finally:
        checkpointer.progress_bar.close()


def _fit_on_workers(
    model: keras.Model, batches: Any, epochs: range, step_count: int, callback_list: TrainingCallbackList
) -> None:
    """The loop of `fit` for `MultiWorkerMirroredStrategy`, which Keras 3 does not support."""
    strategy, iterator = model.distribute_strategy, iter(batches)

    @tf.function(autograph=False)
    def run_step() -> tf.Tensor:
        return strategy.reduce("MEAN", strategy.run(model.train_step, args=(next(iterator),))["loss"], axis=None)

    callback_list.on_train_begin()
    for epoch in epochs:
        model.reset_metrics()
        callback_list.on_epoch_begin(epoch)
        for step in range(step_count):
            callback_list.on_train_batch_begin(step)
            logs = {"loss": run_step()}
            callback_list.on_train_batch_end(step, logs)
        callback_list.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    callback_list.on_train_end()


def _get_validation_scores(row: dict[str, float]) -> Scores:
    return {name.removeprefix("val_"): value for name, value in row.items() if name.startswith("val_")}
