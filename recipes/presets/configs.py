"""The teacher's and each preset's architecture, data mix and schedule."""

from dataclasses import dataclass
from typing import Any, Literal

from recipes.presets.training.trainer import LearningRates

TEACHER = "teacher"


@dataclass(frozen=True)
class TrainingConfig:
    """One model's settings.

    Attributes:
        arguments: of the builder, apart from those that every model of the task shares.
        batches: the (image size, batch size) of each step in a cycle. The first size is the preset's input size, and
            a second one is its size for `resolution="high"`.
        pool_fractions: the fraction of samples from "POOL" with its own labels, or "POOL/pseudo" with the teacher's.
        lora_rank: if not 0, the backbone's matrices stay frozen, and updates of this rank are trained and stored.
    """

    task: Literal["depth", "saliency"]
    arguments: dict[str, Any]
    rates: LearningRates
    batches: list[tuple[int, int]]
    pool_fractions: dict[str, float]
    step_count: int
    lora_rank: int = 0

    @property
    def backbone(self) -> str:
        return self.arguments["backbone"]

    @property
    def sizes(self) -> list[int]:
        return [size for size, _ in self.batches]


STUDENT_POOLS = {"photos/pseudo": 0.41, "duts/pseudo": 0.16, "pairs/pseudo": 0.1, "pairs": 0.18, "rendered": 0.15}
CONFIGS = {
    TEACHER: TrainingConfig(
        "depth",
        {"backbone": "dinov2_large", "width": 32},
        LearningRates(3e-4, 2e-5, 0.93),
        [(448, 16)],
        {"rendered": 0.42, "pairs": 0.5, "sky": 0.08},
        step_count=3000,
    ),
    "indoor": TrainingConfig(
        "depth",
        {"backbone": "dinov2_small", "width": 12},
        LearningRates(8e-4, 7e-5),
        [(294, 48)] * 3 + [(448, 24)],
        STUDENT_POOLS,
        step_count=5000,
    ),
    "indoor-large": TrainingConfig(
        "depth",
        {"backbone": "dinov2_base", "width": 16},
        LearningRates(6e-4, 1e-4),
        [(336, 32)] * 3 + [(448, 18)],
        STUDENT_POOLS,
        step_count=3000,
        lora_rank=32,
    ),
    "indoor-mobile": TrainingConfig(
        "depth",
        {"backbone": "mobilenetv3", "width": 8},
        LearningRates(2e-3, 6e-3),
        [(224, 96)] * 5 + [(352, 40)],
        STUDENT_POOLS,
        step_count=4000,
    ),
    "general": TrainingConfig(
        "saliency",
        {"backbone": "dinov2_small", "k": 32},
        LearningRates(6e-4, 4e-5),
        [(294, 32)] * 2 + [(448, 16)],
        {"duts": 1},
        step_count=4000,
    ),
    "general-mobile": TrainingConfig(
        "saliency",
        {"backbone": "mobilenetv3", "k": 32},
        LearningRates(1e-3, 3e-3),
        [(224, 64)],
        {"duts": 1},
        step_count=4000,
    ),
}
