"""The settings common to depth and saliency training. No Keras import."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.geometry import Size

CHOICES: dict[str, tuple[str, ...]] = {
    "optimizer": ("adam", "sgd"),
    "precision": ("auto", "float32", "bfloat16", "float16"),
}


def require_size(name: str, size: Sequence[int]) -> Size:
    """Return `size`, the value of the option `name`, as a tuple of two positive integers."""
    if not (isinstance(size, Sequence) and len(size) == 2 and all(isinstance(x, Integral) and x > 0 for x in size)):
        raise UserError(f"{format_option(name)} must be a positive (height, width), got {size!r}")
    return int(size[0]), int(size[1])


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Hyperparameters and options of a run. The defaults are the RVTAF paper's.

    Attributes:
        epochs: the number of epochs. The model is validated and saved after each.
        batch_size: the number of samples in one weight update, over all devices and workers.
        accumulate: the number of micro-batches that a batch is computed in, to save memory.
        steps_per_epoch: updates in an epoch. By default, one pass over the data, and at least `min_steps`.
        learning_rate: the peak learning rate.
        warmup: the fraction of the steps in which the rate rises from a tenth of `learning_rate`.
        final_rate: the last step's rate, as a fraction of `learning_rate`.
        momentum: the momentum of SGD.
        weight_decay: decoupled, as in AdamW.
        freeze_backbone: whether to freeze the backbone, or the paper's encoder. None keeps the model's setting.
        freeze_norm: freeze batch normalisation, including its statistics.
        size: the height and width that whole frames are resized to.
        flip: mirror half of the samples.
        colour: the strength of the changes in brightness, saturation and hue; 0 for none.
        zoom: the largest random magnification; 1 for none.
        precision: "auto" is mixed precision on devices with instructions for it, and float32 elsewhere.
        xla: compile the step. By default, only on a single GPU.
        check_all: decode every file before the run, however many there are.
        verbose: print progress.
    """

    epochs: int = 150
    batch_size: int = 6
    accumulate: int = 1
    steps_per_epoch: int | None = None
    min_steps: int = 1
    optimizer: str = "adam"
    learning_rate: float = 1e-4
    warmup: float = 0.1
    final_rate: float = 0.3
    momentum: float = 0.99
    weight_decay: float = 0.0
    freeze_backbone: bool | None = None
    freeze_norm: bool = False
    size: Size | None = None
    flip: bool = True
    colour: float = 1.0
    zoom: float = 1.0
    seed: int = 0
    precision: str = "auto"
    xla: bool | None = None
    check_all: bool = False
    verbose: bool = True

    def __post_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", require_size("size", self.size))
        for name in ("epochs", "batch_size", "accumulate", "steps_per_epoch", "min_steps", "zoom"):
            self._require(name, getattr(self, name) is None or getattr(self, name) >= 1, "at least 1")
        for name in ("final_rate", "weight_decay", "colour", "seed"):
            self._require(name, getattr(self, name) >= 0, "at least 0")
        for name, choices in CHOICES.items():
            self._require(name, getattr(self, name) in choices, " or ".join(choices))
        self._require("learning_rate", 0 < self.learning_rate < math.inf, "positive and finite")
        self._require("warmup", 0 <= self.warmup < 1, "a fraction of the steps in [0, 1)")
        self._require(
            "accumulate", self.batch_size % self.accumulate == 0, f"a divisor of the batch size ({self.batch_size})"
        )

    def _require(self, name: str, is_valid: bool, expected: str) -> None:
        if not is_valid:
            raise UserError(f"{format_option(name)} must be {expected}, got {getattr(self, name)}")

    def without_augmentation(self) -> Self:
        return replace(self, flip=False, colour=0.0, zoom=1.0)

    def get_steps_per_epoch(self, sample_count: int) -> int:
        """Return the number of weight updates in one epoch over `sample_count` samples."""
        return self.steps_per_epoch or max(math.ceil(sample_count / self.batch_size), self.min_steps)
