"""The settings of depth training. No Keras import."""

from dataclasses import dataclass, replace
from typing import Any, Self

from keras_rgbd.geometry import Size
from keras_rgbd.training.settings import TrainingSettings
from keras_rvtaf.evaluation.protocols import PROTOCOLS


@dataclass(frozen=True, kw_only=True)
class DepthSettings(TrainingSettings):
    """`TrainingSettings`, with the fields that only depth has.

    Attributes:
        crop: train on random windows of this height and width, in the stored frame's pixels. They shrink with `size`.
        kb_crop: use KITTI's 352 × 1216 crop as the whole frame. It is the default under a KITTI protocol.
        freeze_edges: in a model on a backbone, freeze the layers finer than stride 8, which place the depth edges.
        alpha: the parameter of `SILogLoss`.
        protocol: the protocol of validation. By default, that of the data's layout.
    """

    crop: Size | None = None
    kb_crop: bool = False
    freeze_edges: bool = False
    alpha: float = 0.5
    protocol: str | None = None

    def without_augmentation(self) -> Self:
        return replace(super().without_augmentation(), crop=None)


def resolve_settings(data_protocol: str, options: dict[str, Any]) -> DepthSettings:
    """Return the settings with `options`, for data whose layout has the protocol `data_protocol`."""
    protocol = PROTOCOLS.get(options.get("protocol") or data_protocol)
    return DepthSettings(**{"kb_crop": protocol is not None and protocol.kb_crop, **options})


NYU: dict[str, Any] = {"crop": (416, 544)}
KITTI: dict[str, Any] = {"crop": (352, 704), "kb_crop": True}
"""The paper's settings for each benchmark, beyond the defaults."""

PAPER_CROPS: dict[Size, Size] = {(480, 640): NYU["crop"], (352, 1216): KITTI["crop"]}
"""The paper's crop for each frame size."""

FINE_TUNING: dict[str, Any] = {
    "epochs": 5,
    "batch_size": 4,
    "min_steps": 15,
    "learning_rate": 3e-4,
    "final_rate": 0.05,
    "freeze_backbone": True,
    "freeze_norm": True,
    "freeze_edges": True,
    "zoom": 1.15,
}
"""The defaults of `fine_tune`, for a hundred images on a CPU."""
