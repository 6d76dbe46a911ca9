"""Procedural textures."""

from math import pi

import numpy as np

SURFACE_SIZE = 512


class TextureGenerator:
    """Procedural tiling textures. Each method returns the image and the metres that it spans."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.v, self.u = np.mgrid[:SURFACE_SIZE, :SURFACE_SIZE].astype(np.float32) / SURFACE_SIZE
        self._spectrum = np.fft.rfft2(rng.normal(size=self.u.shape)).astype(np.complex64)
        self._fields: dict[tuple[float, float], np.ndarray] = {}

    def generate_noise(self, slope: float, stretch: float = 1.0) -> np.ndarray:
        """Tiling noise of unit variance whose spectrum falls with `slope`, drawn out along u by `stretch`."""
        if (slope, stretch) not in self._fields:
            frequency = np.hypot(np.fft.fftfreq(SURFACE_SIZE)[:, None], np.fft.rfftfreq(SURFACE_SIZE) * stretch)
            noise = np.fft.irfft2(self._spectrum / (frequency + 0.006) ** slope).astype(np.float32)
            self._fields[slope, stretch] = (noise - noise.mean()) / noise.std()
        return np.roll(self._fields[slope, stretch], self.rng.integers(SURFACE_SIZE, size=2), (0, 1))

    def generate_cells(self, columns: int, rows: int, stagger: float, joint: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a random value for each brick or tile, and the mask of the joints between them."""
        row = (self.v * rows).astype(int)
        u = self.u * columns + row.astype(np.float32) * stagger
        values = self.rng.normal(size=(rows, columns)).astype(np.float32)[row, u.astype(int) % columns]
        return values, (u - np.floor(u) < joint * columns) | (self.v * rows - row < joint * rows)

    def generate_grain(self) -> tuple[np.ndarray, float]:
        return 0.85 + self.rng.uniform(0.03, 0.09) * (
            self.generate_noise(1, 14) + 0.5 * np.sin(6 * self.generate_noise(2.5, 6))
        ), 0.8

    def generate_planks(self) -> tuple[np.ndarray, float]:
        values, joints = self.generate_cells(int(self.rng.integers(1, 4)), int(self.rng.integers(10, 22)), 0.37, 0.002)
        return (0.8 + self.rng.uniform(0.03, 0.09) * values + 0.05 * self.generate_noise(1, 14)) * (
            1 - 0.35 * joints
        ), 2.0

    def generate_tiles(self) -> tuple[np.ndarray, float]:
        count = int(self.rng.choice([4, 4, 6, 8]))
        values, joints = self.generate_cells(
            count, count, float(self.rng.choice([0, 0, 0.5])), self.rng.uniform(0.003, 0.008)
        )
        image = 0.87 + self.rng.uniform(0.005, 0.06) * values + self.rng.uniform(0.005, 0.04) * self.generate_noise(1.4)
        return np.where(joints, self.rng.choice([0.4, 0.6, 0.7, 1.0]), image), 1.8

    def generate_bricks(self) -> tuple[np.ndarray, float]:
        values, joints = self.generate_cells(8, 24, 0.5, 0.006)
        return np.where(joints, self.rng.choice([0.45, 0.6, 1.0]), 0.78 + 0.07 * values) + 0.05 * self.generate_noise(
            0.9
        ), 1.8

    def generate_plaster(self) -> tuple[np.ndarray, float]:
        return 0.94 + self.rng.uniform(0.002, 0.018) * self.generate_noise(1.1), 2.0

    def generate_concrete(self) -> tuple[np.ndarray, float]:
        cracks = np.abs(self.generate_noise(2.2)) < self.rng.choice([0, 0, 0.012])
        return 0.82 + self.rng.uniform(0.02, 0.06) * self.generate_noise(1.2) + 0.05 * self.generate_noise(
            0.2
        ) - 0.2 * cracks, 3.0

    def generate_soil(self) -> tuple[np.ndarray, float]:
        patches = self.generate_noise(1.2)[..., None] * np.array([0.07, 0.04, 0.03], np.float32)
        return (0.75 + self.rng.uniform(0.06, 0.13) * self.generate_noise(0.6))[..., None] + patches, 3.0

    def generate_marble(self) -> tuple[np.ndarray, float]:
        return 0.95 - 0.25 * np.exp(-6 * np.abs(self.generate_noise(1.9))) + 0.025 * self.generate_noise(1.1), 1.2

    def generate_fabric(self) -> tuple[np.ndarray, float]:
        return 0.85 + self.rng.uniform(0.01, 0.04) * (
            self.generate_noise(0.2) + self.generate_noise(1.1) + self.generate_noise(1, 14)
        ), 0.6

    def generate_pattern(self) -> tuple[np.ndarray, float]:
        a, b = (np.sin(axis * 2 * pi * 8) for axis in (self.u, self.v))
        shape = (a, a * b, np.sign(a) + np.sign(b), a + b - 1, self.generate_noise(2.5))[self.rng.integers(5)]
        ink = (self.rng.uniform(0.1, 0.6) * self.rng.uniform(0.5, 1, 3)).astype(np.float32)
        return self.generate_fabric()[0][..., None] - np.clip(shape * 0.5 + (shape > 0) * 0.5, 0, 1)[
            ..., None
        ] * ink, 0.9

    def generate_facade(self) -> tuple[np.ndarray, float]:
        """Four bays by four storeys of windows."""
        values, _ = self.generate_cells(4, 4, 0, 0)
        u, v = np.abs(self.u * 4 % 1 - 0.5), np.abs(self.v * 4 % 1 - 0.53)
        edge = np.maximum(u - self.rng.uniform(0.15, 0.46), v - self.rng.uniform(0.2, 0.36))
        image = np.where(edge < 0.025, self.rng.uniform(0.4, 1), 0.88 + 0.03 * self.generate_noise(1.1))
        return np.where((edge < 0) & (u > 0.01), 0.27 + 0.09 * values + 0.03 * self.generate_noise(2.5), image), 12.0
