"""What a program must know about a model in order to run it. It travels inside every saved or exported file."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from keras_rgbd.geometry import Size

_STORED_KEYS = {"input_size": "canvas", "supports_transposed_input": "turns", "normalised_focal_length": "camera"}
_FIELD_NAMES = {key: name for name, key in _STORED_KEYS.items()}


@dataclass(frozen=True)
class ModelMetadata:
    """A model's task, input size and camera.

    Attributes:
        task: "depth" or "saliency".
        input_size: the height and width that images are resized to.
        supports_transposed_input: whether the model also runs on the transpose of `input_size`, for portrait images.
        normalised_focal_length: the focal length that the network's metres hold for, divided by the square root of the
            image's area (both in pixels), so that it is invariant to resizing. None if the training data had none.
        max_depth: the network's range at that camera, in metres.
        depth_model: the depth preset that estimates a missing depth map.
        high_input_size: the height and width for `resolution="high"`. None if the model has no second size.
        sky_depth: the network's output, in metres at its camera, from which a pixel is sky. None if it has no sky.
        metric_scenes: the scene classifier's classes for which depth is in metres if the focal length is known.
        metric_scenes_without_focal: likewise, if the focal length is assumed.
        focal_uncertainty: what an assumed focal length adds, in quadrature, to the 90% interval of log depth.
        scene_uncertainty: likewise, what a scene outside the classifier's class 0, which is rooms, adds.
    """

    task: Literal["depth", "saliency"]
    input_size: Size
    supports_transposed_input: bool = False
    normalised_focal_length: float | None = None
    max_depth: float | None = None
    depth_model: str | None = None
    high_input_size: Size | None = None
    sky_depth: float | None = None
    metric_scenes: tuple[int, ...] = (0,)
    metric_scenes_without_focal: tuple[int, ...] = (0,)
    focal_uncertainty: float = 0.0
    scene_uncertainty: float = 0.0

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> ModelMetadata:
        """Parse the dictionary that files store under the key `card`."""
        fields: dict[str, Any] = {
            _FIELD_NAMES.get(key, key): tuple(value) if isinstance(value, list) else value
            for key, value in stored.items()
        }
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their stored keys. The inverse of `from_dict`."""
        return {_STORED_KEYS.get(name, name): value for name, value in vars(self).items()}

    def with_input_size(self, size: Size) -> ModelMetadata:
        """Return a copy with another `input_size`. `high_input_size` belongs to the old one, so it is dropped."""
        return self if size == self.input_size else replace(self, input_size=size, high_input_size=None)

    @property
    def input_sizes(self) -> list[Size]:
        """Every input size that the model runs at."""
        height, width = self.input_size
        return (
            [(height, width), (width, height)]
            if self.supports_transposed_input and height != width
            else [self.input_size]
        )
