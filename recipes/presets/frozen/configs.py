"""Each depth preset's architecture, views and schedule when its backbone is frozen."""

from dataclasses import dataclass

from keras_rgbd.geometry import Size
from keras_rgbd.registry.metadata import ModelMetadata
from recipes.presets.packaging import PresetSpec

# By pool: the most images that it takes from each source without depth, and its number of views, which are
# not augmented if that is None.
POOLS = {
    "val": (None, None),
    "pairs": (None, 3600),
    "rendered": (None, 1000),
    "sky": (None, 1000),
    "photos": (45, 1400),
    "rooms": (220, 1200),
    "duts": (400, 250),
}
TEACHER_PRESET = "indoor"  # labels the pools without depth, and initialises a preset on a public backbone


@dataclass(frozen=True)
class Stage:
    """One part's schedule. `pool_fractions` is the fraction of samples from "POOL", or from "POOL/pseudo"."""

    pool_fractions: dict[str, float]
    step_count: int
    batch_size: int
    learning_rate: float
    weight_decay: float


@dataclass(frozen=True)
class FrozenConfig:
    """`view_counts` limits the views of a pool whose features are computed."""

    spec: PresetSpec
    view_counts: dict[str, int]
    bottleneck: Stage
    decoder: Stage


def _create_spec(backbone: str, size: Size, high_size: Size | None, data: str) -> PresetSpec:
    """The presets that ship whole have a room expert, which was also trained on portrait inputs."""
    is_public = backbone == "dinov2_base"
    metadata = ModelMetadata("depth", size, supports_transposed_input=not is_public, high_input_size=high_size)
    return PresetSpec({"backbone": backbone, "room_expert": not is_public}, metadata, is_public, data)


_DATA = "Measured depth from 29 public sources, rendered depth and sky masks; public images for the scene classifier"
_DECODER_POOLS = {"pairs": 0.3, "rendered": 0.48, "sky": 0.07, "duts/pseudo": 0.15}
_PSEUDO_POOLS = {"rooms/pseudo": 0.2, "photos/pseudo": 0.13, "duts/pseudo": 0.05}
CONFIGS = {
    "indoor": FrozenConfig(
        _create_spec("dinov2_small", (252, 336), (378, 504), _DATA),
        {"pairs": 1800, "rendered": 600, "sky": 300, "photos": 700, "rooms": 700, "duts": 200},
        Stage({"pairs": 0.7, "rendered": 0.21, "sky": 0.09}, 1600, 8, 8e-4, 0.3),
        Stage(_DECODER_POOLS, 300, 2, 4e-3, 0.02),
    ),
    "indoor-mobile": FrozenConfig(
        _create_spec("mobilenetv3", (192, 256), None, f"{_DATA}, which also have depth model-labelled by indoor"),
        {name: view_count for name, (_, view_count) in POOLS.items() if view_count},
        Stage({"pairs": 0.4, "rendered": 0.14, "sky": 0.08} | _PSEUDO_POOLS, 2400, 16, 1.2e-3, 0.6),
        Stage(_DECODER_POOLS, 300, 2, 4e-3, 0.02),
    ),
    "indoor-large": FrozenConfig(
        _create_spec("dinov2_base", (252, 336), (378, 504), _DATA),
        {"pairs": 1400, "rendered": 300, "sky": 100, "photos": 250, "duts": 50},
        Stage({"pairs": 0.78, "rendered": 0.17, "sky": 0.05}, 1000, 8, 6e-4, 0.3),
        Stage(_DECODER_POOLS, 120, 2, 2e-3, 0.02),
    ),
}
