"""Batches of crops on the host: a foreground around a point of its outline, and a background."""

from collections import deque
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from recipes.matting.foregrounds import cut_out_mask, draw_shape, grow_fur, read_cutout, sample_log_uniform
from recipes.presets.data.pools import POOL_SIZE, Pool
from recipes.presets.training.trainer import Batch

KIND_FRACTIONS = {"fur": 0.38, "cutout": 0.16, "mask": 0.21, "shape": 0.07, "real": 0.18}
HOLD_OUT_INTERVAL = 4  # every 4th cut-out is kept for the benchmark
RENDER_INTERVAL = 4  # steps between new drawn foregrounds


def allocate_batch(batch_size: int, size: int) -> Batch:
    """`rgb` is the background or, where `is_real`, a photograph whose hand-drawn mask is `foreground`'s alpha."""
    return {
        "rgb": np.zeros((batch_size, size, size, 3), "uint8"),
        "foreground": np.zeros((batch_size, size, size, 4), "uint8"),
        "is_real": np.zeros(batch_size, bool),
    }


def _sample_outline_point(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    inside = alpha[::4, ::4] > 100
    rows, columns = np.nonzero(inside[1:, 1:] != inside[:-1, :-1])
    if not len(rows):
        return np.array(alpha.shape[::-1]) / 2
    index = rng.integers(len(rows))
    return 4.0 * np.array([columns[index], rows[index]])


def _sample_transform(rng: Generator, centre: np.ndarray, zoom: float, size: int) -> np.ndarray:
    """Return a 2 × 3 affine transform that takes `centre` to near the middle of the crop."""
    angle = rng.uniform(-np.pi, np.pi) * rng.choice([0, 0.1, 1])
    scales = zoom * np.exp(rng.uniform(-0.15, 0.15, 2)) * [rng.choice([-1, 1]), 1]
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scales
    return np.column_stack([linear, size * rng.uniform(0.3, 0.7, 2) - linear @ centre])


class CropSampler:
    def __init__(self, root: Path, cutout_directory: Path, batch_size: int, initial_count: int) -> None:
        self.objects, self.photos = Pool.open(root / "pools/duts"), Pool.open(root / "pools/photos")
        paths = sorted(cutout_directory.iterdir())
        self.cutouts = [read_cutout(path) for index, path in enumerate(paths) if index % HOLD_OUT_INTERVAL]
        self.batch_size = batch_size
        self.furs: deque[np.ndarray] = deque(maxlen=1000)
        self.shapes: deque[np.ndarray] = deque(maxlen=1000)
        for seed in range(initial_count):
            self._render_foregrounds(np.random.default_rng([1, seed]))

    def _sample_photo(self, rng: Generator) -> np.ndarray:
        return np.asarray(self.photos.rgb[rng.integers(len(self.photos.rgb))])

    def _sample_object(self, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        index = rng.integers(len(self.objects.rgb))
        return np.asarray(self.objects.rgb[index]), np.asarray(self.objects.label[index]).astype("uint8")

    def _render_foregrounds(self, rng: Generator) -> None:
        self.shapes.append(draw_shape(rng, self._sample_photo(rng)))
        self.furs.append(grow_fur(rng, cut_out_mask(*self._sample_object(rng))))

    def _sample_foreground(self, rng: Generator, kind: str) -> tuple[np.ndarray, float]:
        """Return a foreground and its zoom."""
        if kind == "mask":
            return cut_out_mask(*self._sample_object(rng)), sample_log_uniform(rng, 0.7, 2.2)
        choices, max_zoom = {"fur": (self.furs, 2), "cutout": (self.cutouts, 3.2), "shape": (self.shapes, 2)}[kind]
        return choices[int(rng.integers(len(choices)))], sample_log_uniform(rng, 0.75, max_zoom)

    def sample_batch(self, step: int, size: int) -> Batch:
        rng, batch = np.random.default_rng(step), allocate_batch(self.batch_size, size)
        if step % RENDER_INTERVAL == 0:
            self._render_foregrounds(rng)

        def warp(image: np.ndarray, transform: np.ndarray, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
            return cv2.warpAffine(image, transform, (size, size), borderMode=border)

        for row, kind in enumerate(rng.choice(list(KIND_FRACTIONS), self.batch_size, p=list(KIND_FRACTIONS.values()))):
            if kind == "real":
                rgb, mask = self._sample_object(rng)
                transform = _sample_transform(rng, _sample_outline_point(rng, mask), rng.uniform(0.8, 1.6), size)
                batch["foreground"][row, ..., 3], batch["is_real"][row] = warp(mask, transform), True
            else:
                foreground, zoom = self._sample_foreground(rng, kind)
                transform = _sample_transform(rng, _sample_outline_point(rng, foreground[..., 3]), zoom, size)
                batch["foreground"][row] = warp(foreground, transform, cv2.BORDER_CONSTANT)
                rgb, centre = self._sample_photo(rng), rng.uniform(0.25, 0.75, 2) * POOL_SIZE
                transform = _sample_transform(rng, centre, sample_log_uniform(rng, 0.7, 2.5), size)
            batch["rgb"][row] = warp(rgb, transform)
        return batch
