"""Conversion of a saliency sample to the network's inputs and target."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from keras_jldcf.datasets import Sample
from keras_jldcf.inference.estimated_depth import estimate_depth
from keras_jldcf.training.settings import SaliencySettings
from keras_rgbd.files.alignment import resize_to_image
from keras_rgbd.files.depth import read_raw_depth, write_relative_png
from keras_rgbd.geometry import Size
from keras_rgbd.resize import limit_size, resize_array
from keras_rgbd.training.data.augmentation import CropWindow, jitter_colour
from keras_rgbd.training.data.batches import SampleCache
from keras_rvtaf.inference.estimator import DepthEstimator

_MAX_ESTIMATE_LENGTH = 640


class EstimatedDepthStore:
    """Estimates the missing depth maps of samples with `depth_model`, and keeps them as PNG files in `directory`."""

    def __init__(self, directory: Path, depth_model: str) -> None:
        self.directory, self.depth_model = directory, depth_model
        self._estimator: DepthEstimator | None = None
        self._lock = threading.Lock()

    def read_sample(self, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the result of `sample.read`, with an estimated depth map if the sample has none."""
        image, depth, mask = sample.read()
        if depth is None:
            stat = sample.image.stat()
            digest = hashlib.sha256(f"{sample.key} {stat.st_size} {stat.st_mtime_ns}".encode(errors="replace"))
            path = self.directory / f"{digest.hexdigest()[:24]}.png"
            if not path.exists():
                estimate = estimate_depth(self._load_estimator(), image)
                estimate = resize_array(estimate, limit_size(mask.shape, _MAX_ESTIMATE_LENGTH))
                # The model min-max normalises its depth input, so normalising the stored map changes nothing.
                write_relative_png(path, (estimate - estimate.min()) / max(np.ptp(estimate), 1e-12))
            depth = resize_to_image(read_raw_depth(path), mask.shape, path)
        return image, depth, mask

    def _load_estimator(self) -> DepthEstimator:
        with self._lock:
            self._estimator = self._estimator or DepthEstimator.load(self.depth_model)
            return self._estimator


def corrupt_depth(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return float32 (H, W) `depth` as from a poor sensor: with a hole, with noise, misaligned, or constant."""
    height, width = depth.shape
    frame = CropWindow(0, 0, height, width)
    match rng.integers(4):
        case 0:
            corrupted = depth.copy()
            frame.sample_window(height / 3, width / 3, rng, flip=False).crop_array(corrupted).fill(0)
            return corrupted
        case 1:
            return depth * np.exp(0.05 * rng.standard_normal(depth.shape, np.float32))
        case 2:
            window = frame.sample_window(0.94 * height, 0.94 * width, rng, flip=False)
            return window.transform_depth(depth, (height, width))
        case _:
            return np.ones_like(depth)


@dataclass(frozen=True)
class SaliencyPreprocessor:
    """Creates augmented examples of `size` for a model with the inputs `input_names`: "rgb", "depth" or both.

    Attributes:
        depth_store: supplies missing depth maps. Required if the model takes depth and a sample has none.
    """

    samples: Sequence[Sample]
    size: Size
    settings: SaliencySettings
    input_names: Sequence[str] = ("rgb", "depth")
    depth_store: EstimatedDepthStore | None = None
    cache: SampleCache = field(default_factory=SampleCache)

    def __call__(self, index: int, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return {"rgb": uint8 (H, W, 3), "depth": float32 (H, W, 1)}, and a float32 (H, W, 1) mask in 0..1."""
        image, depth, mask = self.cache.get_or_read(index, lambda: self.read_sample(self.samples[index]))
        zoom = rng.uniform(1, self.settings.zoom)
        height, width = mask.shape
        window = CropWindow(0, 0, height, width).sample_window(height / zoom, width / zoom, rng, self.settings.flip)
        inputs = {"rgb": jitter_colour(window.transform_image(image, self.size), rng, self.settings.colour)}
        if depth is not None:
            depth = window.transform_depth(depth, self.size)
            is_corrupted = rng.random() < self.settings.spoil_depth
            inputs["depth"] = (corrupt_depth(depth, rng) if is_corrupted else depth)[..., None]
        return {name: inputs[name] for name in self.input_names}, window.transform_mask(mask, self.size)[..., None]

    def read_sample(self, sample: Sample) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        needs_depth = "depth" in self.input_names
        return self.depth_store.read_sample(sample) if self.depth_store and needs_depth else sample.read()
