"""Foregrounds with exact alpha, as premultiplied uint8 (H, W, 4): cut-outs, drawn shapes, and fur grown on either."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

SUPERSAMPLING = 3
STRAND_POINT_COUNT, SHADE_COUNT = 10, 12
HAIR_COLOURS = np.array([[25, 20, 18], [70, 45, 30], [140, 90, 50], [215, 180, 125], [150, 150, 150], [240, 235, 225]])


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def premultiply(rgb: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return cv2.multiply(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), cv2.merge([alpha] * 4), scale=1 / 255)


def read_cutout(path: Path) -> np.ndarray:
    rgba = np.asarray(Image.open(path).convert("RGBA"))
    return np.pad(premultiply(rgba[..., :3].copy(), rgba[..., 3].copy()), ((8, 8), (8, 8), (0, 0)))


def cut_out_mask(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Cut just inside a hand-drawn uint8 `mask`, whose outline includes some background."""
    ramp = np.clip((np.arange(256) - 165) * 255 / 70, 0, 255).astype("uint8")
    return premultiply(rgb, cv2.LUT(cv2.GaussianBlur(mask, (7, 7), 1.4), ramp))


def draw_shape(rng: Generator, texture: np.ndarray) -> np.ndarray:
    """Draw a manufactured object: boxes, ellipses, rings and wires, filled with `texture` or a shaded colour."""
    size = len(texture) * SUPERSAMPLING
    mask = np.zeros((size, size), "uint8")
    for index in range(rng.integers(1, 6)):
        centre, sides = (tuple((rng.uniform(*x, 2) * size).tolist()) for x in ((0.3, 0.7), (0.08, 0.5)))
        box = centre, sides, float(rng.uniform(0, 180))
        thickness = int(sample_log_uniform(rng, 4, 70)) if index and rng.random() < 0.5 else cv2.FILLED
        if rng.random() < 0.5:
            cv2.ellipse(mask, box, 255, thickness)
        else:
            cv2.drawContours(mask, [cv2.boxPoints(box).astype("int32")], 0, 255, thickness)
    contrast = rng.choice([1, rng.uniform(0.03, 0.4)])
    colour = rng.uniform(0, 255) + rng.choice([0, 1]) * rng.uniform(-90, 90, 3)
    rgb = np.clip(texture * np.float32(contrast) + ((1 - contrast) * colour).astype("float32"), 0, 255).astype("uint8")
    return premultiply(rgb, cv2.resize(mask, texture.shape[1::-1], interpolation=cv2.INTER_AREA))


def _sample_strands(rng: Generator, body: np.ndarray) -> np.ndarray:
    """Return (N, STRAND_POINT_COUNT, 2) x and y of strands rooted in float32 `body`, a map reduced 4 times."""
    down, across = np.gradient(cv2.GaussianBlur(body, (0, 0), rng.uniform(2, 8)))
    length = sample_log_uniform(rng, 10, 170)
    is_shallow = cv2.distanceTransform((body > 0.5).astype("uint8"), cv2.DIST_L2, 3) < 2 + length / 8
    rows, columns = np.nonzero((body > 0.5) & (is_shallow | (rng.random(body.shape) < 0.25)))
    is_sparse = rng.random() < 0.15  # whiskers and stray hairs
    clump_size = 1 if is_sparse else int(sample_log_uniform(rng, 1, 50))
    count = rng.uniform(40, 500) if is_sparse else 16 * len(rows) * sample_log_uniform(rng, 2.5, 25) / length
    chosen = rng.integers(len(rows), size=int(min(count, 14_000, 600_000 / length) / clump_size) + 1)
    rows, columns, clump_count = rows[chosen], columns[chosen], len(chosen)

    def sample_field() -> np.ndarray:
        noise = rng.standard_normal((rng.integers(3, 10),) * 2, "float32")
        return cv2.resize(noise, body.shape[::-1], interpolation=cv2.INTER_CUBIC)[rows, columns, None]

    def sample_normal(*shape: int) -> np.ndarray:
        return rng.standard_normal((clump_count, *shape), "float32")

    # Points are complex numbers. A clump leaves the body along its normal, and is combed towards one direction.
    steps = np.linspace(0, 1, STRAND_POINT_COUNT, dtype="float32")
    normal = np.exp(1j * np.arctan2(-down[rows, columns], -across[rows, columns]))[:, None]
    comb = rng.choice([0.3, 1, 3]) * np.exp(1j * (rng.uniform(0, 7) + 0.5 * sample_field())) * (0.5 + steps)
    angle = np.angle(normal + comb) + rng.uniform(0, 0.5) * (sample_field() + sample_normal(1))
    angle += rng.uniform(0, 1) * sample_normal(1) * steps
    angle += rng.choice([0, 0.15, 0.5]) * np.sin(rng.uniform(3, 12) * steps + 3 * sample_normal(1))
    lengths = length * np.exp(rng.uniform(0.1, 0.6) * sample_field() + 0.25 * sample_normal(1)).clip(0, 2.5)
    guides = np.cumsum(np.exp(1j * angle) * lengths / STRAND_POINT_COUNT, axis=1).astype("complex64")[:, None]
    guides -= guides[..., :1]

    def sample_offsets() -> np.ndarray:
        return sample_normal(clump_size, 1) + 1j * sample_normal(clump_size, 1)

    is_stray = rng.random((clump_count, clump_size, 1)) < rng.uniform(0, 0.06)
    spread = np.where(is_stray, 0.4, sample_log_uniform(rng, 0.01, 0.15)).astype("float32")
    points = guides * (1 + spread * sample_offsets() * steps) * (1 - 0.25 * np.abs(sample_normal(clump_size, 1)))
    points += rng.uniform(0.3, 0.9) * clump_size**0.5 * sample_offsets() * (1 - rng.uniform(0, 0.9) * steps)
    points += (4 * (columns + 1j * rows)[:, None] + 2 * sample_normal(1) + 2j * sample_normal(1))[..., None]
    return points.astype("complex64").view("float32").reshape(-1, STRAND_POINT_COUNT, 2)


def grow_fur(rng: Generator, foreground: np.ndarray) -> np.ndarray:
    """Cover all or part of `foreground` with strands of its own colours, or of one hair colour."""
    size = 576
    margin = int(rng.integers(48, 112))
    canvas = np.pad(cv2.resize(foreground, (size - 2 * margin,) * 2), ((margin, margin), (margin, margin), (0, 0)))
    small = cv2.resize(canvas, (size // 4, size // 4), interpolation=cv2.INTER_AREA).astype("float32") / 255
    roots = small[..., 3].copy()
    if rng.random() < 0.35:
        roots *= cv2.resize(rng.standard_normal((4, 4), "float32"), roots.shape, interpolation=cv2.INTER_CUBIC) > -0.2
    if (roots > 0.5).sum() < 50:
        return foreground

    spread = cv2.GaussianBlur(small, (0, 0), rng.uniform(0.7, 3)) + 0.02 * cv2.blur(small, (25, 25))
    spread += 1e-4 * small.mean((0, 1))
    colours = 255 * spread[..., :3] / spread[..., 3:]
    if rng.random() < 0.35:
        colour = rng.choice(HAIR_COLOURS) if rng.random() < 0.6 else rng.uniform(0, 255, 3)
        colours = (colour * (1 + rng.uniform(0, 1) * (colours.mean(2, keepdims=True) / 255 - 0.5))).astype("float32")
    # Backlight brightens the tips, and shadow darkens the roots.
    tips = rng.choice([0, 1]) * rng.uniform(-0.2, 0.6) * (1 - cv2.blur(small[..., 3], (7, 7)))[..., None]
    colours = cv2.resize((colours + tips * (0.5 * colours + 50)).astype("float32"), (size, size))

    strands = (_sample_strands(rng, roots) * SUPERSAMPLING).astype("int32")
    coverage = np.zeros((size * SUPERSAMPLING, size * SUPERSAMPLING, 2), "uint8")  # alpha, and alpha times shade
    contrast, opacity = rng.uniform(0.05, 0.4), rng.choice([1, rng.uniform(0.35, 1)])
    thickness = int(rng.choice([1, 2, 3, 5] if len(strands) < 600 else [1, 1, 2] if len(strands) < 4000 else [1]))
    for group in np.array_split(strands, min(len(strands), 3 * SHADE_COUNT)):  # each clump has two or more shades
        for part in filter(len, (group[::2], group[1::2])):
            shade = 0.5 * np.clip(1 + contrast * rng.standard_normal(), 0.2, 2)
            cv2.polylines(coverage, list(part), False, (255, float(255 * shade)), thickness)
    fur = cv2.resize(coverage, (size, size), interpolation=cv2.INTER_AREA).astype("float32") / 255
    fur = cv2.GaussianBlur(fur, (0, 0), rng.uniform(0.3, 0.8))
    fur *= opacity + (1 - opacity) * cv2.blur(fur[..., 0], (3, 3))[..., None]  # lone strands are finer

    body = canvas.astype("float32")
    if len(strands) > 1000:  # an undercoat of the fur's colour hides the body's own outline
        undercoat = cv2.resize(cv2.GaussianBlur(roots, (0, 0), rng.uniform(0.5, 2)), (size, size))
        undercoat = np.clip(2 * undercoat - 0.4, 0, 1)[..., None]
        grey = cv2.cvtColor(body, cv2.COLOR_RGBA2GRAY)
        texture = (grey - cv2.blur(grey, (9, 9))) * (cv2.blur(body[..., 3], (9, 9)) > 254)
        opaque = np.dstack([np.clip(0.9 * colours + texture[..., None], 0, 255), np.full_like(grey, 255)])
        body += undercoat * (opaque - body)
    result = body * (1 - fur[..., :1]) + np.dstack(
        [np.minimum(2 * fur[..., 1:] * colours, 255 * fur[..., :1]), 255 * fur[..., 0]]
    )
    return np.clip(result + 0.5, 0, 255).astype("uint8")
