"""The interface between the training loop and the depth and saliency tasks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np

from keras_rgbd.model import TaskModel
from keras_rgbd.registry.run_directory import compute_fingerprint
from keras_rgbd.samples import Dataset
from keras_rgbd.training.checkpoint import History
from keras_rgbd.training.data.batches import Preprocessor
from keras_rgbd.training.data.preflight import hash_sample_files
from keras_rgbd.training.settings import TrainingSettings

type Scores = dict[str, float]
type ImageGrid = Sequence[Sequence[np.ndarray]]


@dataclass(kw_only=True)
class TrainingTask[D: Dataset[Any], S: TrainingSettings](ABC):
    """A model with its data and settings.

    Attributes:
        source: the name of the model that is fine-tuned, whose initial weights compete as epoch 0. None from scratch.
        baseline_scores: that model's validation scores, if it was adapted to the data before epoch 0.
        monitor: the validation metric that selects the best epoch.
        logged_metrics: the validation metrics that are printed after each epoch.
        fingerprint_fields: the attributes of a sample that change how its files are interpreted.
    """

    monitor: ClassVar[str]
    is_higher_better: ClassVar[bool]
    logged_metrics: ClassVar[Sequence[str]]
    fingerprint_fields: ClassVar[Sequence[str]] = ()

    model: TaskModel
    training_data: D
    validation_data: D
    settings: S
    source: str | None = None
    baseline_scores: Scores | None = None

    @abstractmethod
    def create_preprocessor(self, samples: Sequence[Any], augment: bool) -> Preprocessor:
        """Return the function that turns `samples` into the model's inputs and targets."""

    @abstractmethod
    def create_loss(self) -> keras.losses.Loss:
        """Return the `loss` argument of `compile`."""

    @abstractmethod
    def evaluate(self) -> Scores:
        """Return the model's metrics on the validation data."""

    @abstractmethod
    def render_samples(self) -> ImageGrid:
        """Return uint8 images of a few augmented training samples, one row for each."""

    @abstractmethod
    def render_predictions(self) -> ImageGrid:
        """Return uint8 images of a few validation samples and their predictions, one row for each."""

    def list_frozen_layer_names(self) -> list[str]:
        """Return the layers that the task's own settings freeze."""
        return []

    def prepare(self) -> None:  # noqa: B027
        """Run once, after the run directory is locked and before training."""

    def finalise(self) -> None:  # noqa: B027
        """Modify the best epoch's model before it is saved for the last time."""

    def compute_identity(self) -> dict[str, Any]:
        """Return what distinguishes this run from another with the same settings, under the keys of `run.json`."""
        identity = {"task": self.model.task, "source": self.source}
        for name, dataset in (("training", self.training_data), ("validation", self.validation_data)):
            identity[f"{name} data"] = compute_fingerprint(
                (sample.name, sample.image.stat().st_size, *(getattr(sample, x) for x in self.fingerprint_fields))
                for sample in dataset
            )
            identity[f"{name} data content"] = compute_fingerprint(hash_sample_files(dataset))
        return identity | {"architecture": compute_fingerprint(tuple(weight.shape) for weight in self.model.weights)}

    def get_source_measurements(self) -> dict[str, Any]:
        """Return what `run.json` stores of the source model, so that a resumed run need not load it."""
        return {"before": self.baseline_scores}

    def find_best_epoch(self, history: History) -> dict[str, float]:
        """Return the row with the best monitored metric. Of equal rows, the last."""
        select = max if self.is_higher_better else min
        return select(reversed(history), key=lambda row: row[f"val_{self.monitor}"])
