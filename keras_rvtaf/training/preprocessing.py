"""Conversion of a depth sample to the network's input and target."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from keras_rgbd.files.depth import zero_depth_outside_range
from keras_rgbd.geometry import Size
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.training.data.augmentation import CropWindow, jitter_colour
from keras_rgbd.training.data.batches import SampleCache
from keras_rvtaf.datasets import Sample
from keras_rvtaf.training.dataset_statistics import compute_focal_scale, read_frame
from keras_rvtaf.training.settings import DepthSettings


@dataclass(frozen=True)
class DepthPreprocessor:
    """Creates augmented examples for a model with `metadata`.

    Attributes:
        frame_size: the typical size of the stored frames. Frames of other sizes are treated as resized to its area.
        output_size: the size of the examples. By default, that of `settings.crop` in a frame of the model's input size.
    """

    samples: Sequence[Sample]
    frame_size: Size
    metadata: ModelMetadata
    settings: DepthSettings
    output_size: Size | None = None
    cache: SampleCache = field(default_factory=SampleCache)

    def __call__(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a uint8 (h, w, 3) image, and float32 (h, w, 1) metres at the model's camera, with 0 for a hole."""
        sample, settings = self.samples[index], self.settings
        image, depth = self.cache.get_or_read(index, lambda: read_frame(sample, settings.kb_crop))
        crop_size = settings.crop or self.frame_size
        size = self.output_size or scale_size(crop_size, self.metadata.input_size, self.frame_size)
        height, width = (length * math.sqrt(depth.size / math.prod(self.frame_size)) for length in crop_size)
        zoom = rng.uniform(1, settings.zoom)
        window = CropWindow(0, 0, *depth.shape).sample_window(height / zoom, width / zoom, rng, settings.flip)
        # Magnification and a longer focal length both make a scene appear nearer by their factor.
        magnification = math.sqrt(height * width / (window.height * window.width))
        focal_scale = compute_focal_scale(sample, depth.shape, self.metadata.normalised_focal_length)
        metres = window.transform_depth(depth, size) / np.float32(magnification * focal_scale)
        if self.metadata.max_depth:
            zero_depth_outside_range(metres, None, self.metadata.max_depth)
        return jitter_colour(window.transform_image(image, size), rng, settings.colour), metres[..., None]

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield one deterministic example for each sample."""
        return (self(index, np.random.default_rng(index)) for index in range(len(self.samples)))


def scale_size(size: Size, numerator: Size, denominator: Size) -> Size:
    """Return `size` × `numerator` / `denominator` along each axis, rounded."""
    height, width = (max(round(x * n / d), 1) for x, n, d in zip(size, numerator, denominator, strict=True))
    return height, width
