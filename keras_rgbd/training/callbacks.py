"""The callback that validates, saves and reports each epoch of a run."""

import math
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.model import get_learning_rate
from keras_rgbd.registry.run_directory import BEST_CHECKPOINT_FILENAME, LAST_CHECKPOINT_FILENAME
from keras_rgbd.samples import Dataset, find_shared_scenes
from keras_rgbd.training import checkpoint, report
from keras_rgbd.training.data.batches import BatchGenerator
from keras_rgbd.training.devices import connect, use_distribution
from keras_rgbd.training.settings import TrainingSettings
from keras_rgbd.training.task import TrainingTask

type Callbacks = Sequence[keras.callbacks.Callback]

_PLOT_INTERVAL_SECONDS = 60
LOSS_READ_INTERVAL = 16
"""The number of steps between two reads of the loss, each of which waits for the device."""


def log_message(settings: TrainingSettings, message: str) -> None:
    """Print `message` on the chief worker, if `settings.verbose`."""
    if settings.verbose:
        _print_on_chief(message)


def log_warning(message: str) -> None:
    """Print `message` on the chief worker, even in a quiet run."""
    _print_on_chief(f"Warning: {message}")


def warn_of_shared_scenes(training_data: Dataset[Any], validation_data: Dataset[Any]) -> None:
    if scenes := find_shared_scenes(training_data, validation_data):
        names = ", ".join(scenes[:3]) + (f" and {len(scenes) - 3} more" if len(scenes) > 3 else "")
        log_warning(
            f"the training and validation data have frames of the same scene or drive ({names}), which inflates the "
            "validation metrics; split the data by scene"
        )


def _print_on_chief(message: str) -> None:
    if connect().is_chief:
        tqdm.write(message, file=sys.stderr)


class TrainingCallbackList(keras.callbacks.CallbackList):
    """Lets the host queue steps ahead of the device, which Keras's own list prevents by reading every step's loss.

    Args:
        user_callbacks: run last. If one overrides a hook for the end of a batch, it is called after every step.
    """

    def __init__(
        self, callbacks: Callbacks, user_callbacks: Callbacks, model: keras.Model, epoch_count: int, step_count: int
    ) -> None:
        super().__init__(
            [*callbacks, *user_callbacks],
            add_history=True,
            model=model,
            epochs=epoch_count,
            steps=step_count,
            verbose=0,
        )
        has_batch_hook = any(
            getattr(getattr(callback, name), "__func__", None) is not getattr(keras.callbacks.Callback, name)
            for callback in user_callbacks
            for name in ("on_batch_end", "on_train_batch_end")
        )
        self._interval = 1 if has_batch_hook else LOSS_READ_INTERVAL

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if (batch + 1) % self._interval == 0:
            super().on_train_batch_end(batch, logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        with use_distribution(None):  # validation runs single samples, which can't be sharded
            super().on_epoch_end(epoch, logs)


class CheckpointCallback(keras.callbacks.Callback):
    """After each epoch, copies the weights to `task.model`, validates and saves it, and adds `val_*` to the logs.

    A loss or a weight that is not finite stops the run before anything is saved.
    """

    def __init__(self, task: TrainingTask[Any, Any], run_directory: Path, is_chief: bool) -> None:
        super().__init__()
        self.task, self.settings, self.run_directory, self.is_chief = task, task.settings, run_directory, is_chief
        self.history: checkpoint.History = []
        self.progress_bar = tqdm(disable=True)
        self._epoch_start_time = time.monotonic()
        self._last_plot_time = -math.inf

    @property
    def finished_epoch_count(self) -> int:
        return int(self.history[-1]["epoch"]) if self.history else 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch_start_time = time.monotonic()
        disable = None if self.is_chief and self.settings.verbose else True  # None: shown on a terminal only
        self.progress_bar = tqdm(total=self.params["steps"], desc=f"Epoch {epoch + 1}", leave=False, disable=disable)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.progress_bar.update(batch - self.progress_bar.n)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._require_finite([logs["loss"]])  # the epoch's running mean, so no step is missed
        self.progress_bar.set_postfix(loss=logs["loss"], refresh=False)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.progress_bar.close()
        weights, optimizer = self.model.get_weights(), self.model.optimizer
        self._require_finite([logs["loss"], *weights])
        if self.task.source and not self.history:  # `task.model` still has the initial weights, which compete too
            self._record_epoch(0, 0, math.nan, math.nan)
        self.task.model.set_weights(weights)
        step = int(keras.ops.convert_to_numpy(optimizer.iterations))
        row = self._record_epoch(epoch + 1, step, get_learning_rate(optimizer), logs["loss"])
        logs.update({name: value for name, value in row.items() if name.startswith("val_")})
        scores = {name: row[name] for name in ("loss", *(f"val_{name}" for name in self.task.logged_metrics))}
        message = f"Epoch {epoch + 1}/{self.settings.epochs}  {report.format_scores(scores)}  {row['seconds']} s"
        log_message(self.settings, message)

    def _record_epoch(self, epoch: int, step: int, learning_rate: float, loss: float) -> dict[str, float]:
        """Validate and save `task.model`, and return the new row of the history."""
        scores = {f"val_{name}": value for name, value in self.task.evaluate().items()}
        seconds = round(time.monotonic() - self._epoch_start_time, 1) if epoch else 0.0
        row = {"epoch": epoch, "step": step, "learning_rate": learning_rate, "loss": loss, **scores, "seconds": seconds}
        self.history.append(row)
        if self.is_chief:
            directory, model = self.run_directory, self.task.model
            # The last checkpoint is the commit point: after a kill before it, the epoch repeats with the same result.
            if self.task.find_best_epoch(self.history) is row:
                checkpoint.save_model(model, directory / BEST_CHECKPOINT_FILENAME)
            if epoch:
                checkpoint.save_checkpoint(directory / LAST_CHECKPOINT_FILENAME, model, self.model, self.history)
            report.write_log(directory / "log.csv", self.history)
            report.write_events(directory / "tensorboard", row)
            if 0 < epoch < self.settings.epochs and time.monotonic() - self._last_plot_time > _PLOT_INTERVAL_SECONDS:
                self.write_plots()
        return row

    def write_plots(self) -> None:
        names = "loss", f"val_{self.task.monitor}", "learning_rate"
        report.write_curves(self.run_directory / "curves.png", self.history, names)
        report.write_image_grid(self.run_directory / "predictions.jpg", self.task.render_predictions())
        self._last_plot_time = time.monotonic()

    def _require_finite(self, arrays: Iterable[Any]) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            alternative = ", or fine-tune this run, whose checkpoints are intact" if self.history else ""
            raise UserError(
                f"{self.run_directory}: the loss or the weights became NaN or infinite in epoch "
                f"{self.finished_epoch_count + 1}; start a new run with a lower "
                f"{format_option('learning_rate')}{alternative}"
            )


class ValidationLossCallback(keras.callbacks.Callback):
    """Adds `val_loss`, which Keras's callbacks monitor by default, to the logs. It follows `CheckpointCallback`."""

    def __init__(self, task: TrainingTask[Any, Any]) -> None:
        super().__init__()
        preprocess = task.create_preprocessor(task.validation_data, augment=False)
        self._batches = BatchGenerator(preprocess, len(task.validation_data), shuffle=False).create_epoch_dataset(1)
        self._inference_model, self._loss = task.model, task.create_loss()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        losses = [
            sum(float(self._loss(targets, y)) for y in keras.tree.flatten(self._inference_model.predict_on_batch(x)))
            for x, targets in self._batches.as_numpy_iterator()
        ]
        logs["val_loss"] = float(np.mean(losses))
