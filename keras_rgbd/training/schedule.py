"""The RVTAF paper's learning rate schedule."""

import math
from typing import Any

import keras

from keras_rgbd.errors import UserError
from keras_rgbd.model import PAPER_LEARNING_RATE, LearningRateState, get_learning_rate


class WarmupCosine(keras.callbacks.Callback):
    """Raises the learning rate linearly from `start` to `peak`, then lowers it along a cosine to `end`.

    The rate depends only on `fit`'s epoch and step, so it is correct after a resume with `initial_epoch` or
    `BackupAndRestore`. Each epoch's last rate is logged as "learning_rate".

    Args:
        peak: the highest rate. By default the optimiser's, or the papers' 1e-4 if `compile` was passed only its name.
        start: the rate of the first step. By default 0.1 × `peak`, as in the paper.
        end: the rate of the last step. By default 0.3 × `peak`, as in the paper.
        warmup: the fraction of all steps, in [0, 1), over which the rate rises.
    """

    def __init__(
        self, peak: float | None = None, start: float | None = None, end: float | None = None, warmup: float = 0.1
    ) -> None:
        super().__init__()
        if not 0 <= warmup < 1:
            raise UserError(f"warmup must be a fraction of the steps in [0, 1), got {warmup}")
        self.peak, self.start, self.end, self.warmup = peak, start, end, warmup
        self._state = LearningRateState(peak or PAPER_LEARNING_RATE, math.nan)
        self._epoch = 0

    def compute_rate(self, progress: float) -> float:
        """Return the learning rate at `progress`, which is 0 at the first step and 1 at the last."""
        peak = self._state.peak
        start = 0.1 * peak if self.start is None else self.start
        end = 0.3 * peak if self.end is None else self.end
        if progress < self.warmup:
            return start + (peak - start) * progress / self.warmup
        angle = math.pi * min((progress - self.warmup) / (1 - self.warmup), 1)
        return end + (peak - end) * (1 + math.cos(angle)) / 2

    def set_model(self, model: keras.Model) -> None:
        # This runs before `BackupAndRestore` overwrites the optimiser's rate with a scheduled one.
        super().set_model(model)
        if getattr(model, "optimizer", None) is None:
            return
        rate, previous = get_learning_rate(model.optimizer), getattr(model, "learning_rate_state", None)
        peak = previous.peak if previous and math.isclose(previous.current, rate, rel_tol=1e-6) else rate
        self._state = model.learning_rate_state = LearningRateState(self.peak or peak, rate)

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        if not self.params["steps"]:
            raise UserError("WarmupCosine needs the number of steps in an epoch: pass steps_per_epoch to fit")

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        step_count, epoch_count = self.params["steps"], self.params["epochs"]
        progress = (self._epoch * step_count + batch) / max(epoch_count * step_count - 1, 1)
        self.model.optimizer.learning_rate = self._state.current = self.compute_rate(progress)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs is not None:
            logs["learning_rate"] = self._state.current
