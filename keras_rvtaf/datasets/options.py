"""The arguments of `load_dataset`, and the defaults of the known layouts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from keras_rgbd.datasets.scenes import infer_scene
from keras_rgbd.errors import UserError, format_option
from keras_rvtaf.datasets.sample import Dataset, Sample

NYU_FOCAL = 518.8579


@dataclass(frozen=True)
class DatasetDefaults:
    """A layout's stored units per metre, focal length in pixels, range in metres and evaluation protocol."""

    scale: float | None = None
    focal: float | None = None
    min_depth: float | None = None
    max_depth: float | None = None
    protocol: str = "none"


UNKNOWN = DatasetDefaults()
NYU = DatasetDefaults(1000, NYU_FOCAL, 0.001, 10, "nyu")
NYU_8_BIT = DatasetDefaults(25.5, NYU_FOCAL, 0.001, 10, "nyu")
NYU_METRES = DatasetDefaults(None, NYU_FOCAL, 0.001, 10, "nyu")
KITTI = DatasetDefaults(256, None, 0.001, 80, "kitti-garg")
TUM = DatasetDefaults(5000)

_DEFAULTS_BY_SUBSTRING = {
    "sync_depth_": NYU,
    "nyu2_test/": NYU,
    "nyu2_train/": NYU_8_BIT,
    "proj_depth/": KITTI,
    "_groundtruth_depth_": KITTI,
}


def infer_dataset_defaults(depth_path: str) -> DatasetDefaults:
    """Return the defaults of the layout that `depth_path` belongs to."""
    if not depth_path.lower().endswith(".png"):
        return UNKNOWN
    return next((defaults for text, defaults in _DEFAULTS_BY_SUBSTRING.items() if text in depth_path), UNKNOWN)


def select_common_defaults(sample_defaults: Iterable[DatasetDefaults]) -> DatasetDefaults:
    """Return the defaults of a dataset whose samples all have one protocol, and otherwise `UNKNOWN`."""
    by_protocol = {defaults.protocol: defaults for defaults in sample_defaults}
    return by_protocol.popitem()[1] if len(by_protocol) == 1 else UNKNOWN


@dataclass(frozen=True)
class DatasetOptions:
    """The arguments of `load_dataset`. Those that are not None override the layout's defaults.

    Attributes:
        read_focal_lengths: False if a list file's focal lengths are overridden or unused.
    """

    path: Path
    depth_scale: float | None
    min_depth: float | None
    max_depth: float | None
    image_root: Path | None
    depth_root: Path | None
    split: str | None
    require_images: bool = True
    read_focal_lengths: bool = True

    def __post_init__(self) -> None:
        for name, value in (("depth_scale", self.depth_scale), ("max_depth", self.max_depth)):
            if value is not None and not 0 < value < math.inf:
                raise UserError(f"{format_option(name)} must be a finite number above 0, got {value:g}.")

    def get_depth_range(self, defaults: DatasetDefaults) -> tuple[float | None, float | None]:
        """Return the minimum and maximum valid depth, in metres."""
        min_depth = defaults.min_depth if self.min_depth is None else self.min_depth
        max_depth = self.max_depth or defaults.max_depth
        if not 0 <= (min_depth or 0) < (max_depth or math.inf):
            raise UserError(
                f"{self.path}: the depth range from {min_depth} to {max_depth} m is invalid. "
                f"Correct {format_option('min_depth')} or {format_option('max_depth')}."
            )
        return min_depth, max_depth

    def create_sample(
        self,
        defaults: DatasetDefaults,
        name: str,
        image: Path,
        depth: Path,
        *,
        focal: float | None = None,
        index: int | None = None,
        group: str | None = None,
    ) -> Sample:
        """Create a sample. `group` defaults to the directory part of `name`."""
        group = group or name.rpartition("/")[0]
        scale, focal = self.depth_scale or defaults.scale, focal or defaults.focal
        return Sample(
            name, image, depth, scale, focal, index, group, *self.get_depth_range(defaults), infer_scene(group)
        )

    def create_dataset(self, defaults: DatasetDefaults, samples: Sequence[Sample], skipped: int = 0) -> Dataset:
        if not samples:
            raise UserError(
                f"{self.path}: has no image with a depth map. Check the path and {format_option('image_root')}."
            )
        return Dataset(samples, self.path, skipped, *self.get_depth_range(defaults), defaults.protocol)
