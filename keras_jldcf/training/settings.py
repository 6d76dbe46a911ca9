"""The settings of saliency training. No Keras import."""

from dataclasses import dataclass, replace
from typing import Any, Self

from keras_rgbd.training.settings import TrainingSettings


@dataclass(frozen=True, kw_only=True)
class SaliencySettings(TrainingSettings):
    """`TrainingSettings` with the JL-DCF paper's defaults.

    The paper's rate of 1e-9 and weight decay of 5e-4 are for a loss summed over 320 × 320 pixels. These are their
    equivalents for a mean, with the decay decoupled from a momentum of 0.99.

    Attributes:
        iou: the weight of the soft IoU loss beside the cross-entropy.
        spoil_depth: the fraction of samples whose depth is corrupted: by a hole, noise, a shift or a constant.
    """

    epochs: int = 40
    batch_size: int = 1
    optimizer: str = "sgd"
    learning_rate: float = 1e-4
    warmup: float = 0.0
    final_rate: float = 1.0
    weight_decay: float = 5e-4 / 320**2 / (1 - 0.99)
    colour: float = 0.0
    iou: float = 0.0
    spoil_depth: float = 0.0

    def without_augmentation(self) -> Self:
        return replace(super().without_augmentation(), spoil_depth=0.0)

    def get_steps_per_epoch(self, sample_count: int) -> int:
        """As in the paper, mirroring doubles an epoch."""
        return super().get_steps_per_epoch(2 * sample_count if self.flip else sample_count)


FINE_TUNING: dict[str, Any] = {
    "epochs": 5,
    "batch_size": 4,
    "min_steps": 15,
    "optimizer": "adam",
    "learning_rate": 2e-4,
    "warmup": 0.1,
    "final_rate": 0.05,
    "weight_decay": 0.0,
    "freeze_backbone": True,
    "freeze_norm": True,
    "colour": 1.0,
    "zoom": 1.2,
    "iou": 1.0,
    "spoil_depth": 0.2,
}
"""The defaults of `fine_tune`, for a hundred images on a CPU."""
