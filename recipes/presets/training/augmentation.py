"""Random augmentation of one pooled sample, on the device."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from keras_rgbd.geometry import Size
from recipes.presets.data.pools import LOG_MIN_DEPTH, LOG_STEP, NOT_SKY, POOL_SIZE, SCENES, SKY, UNKNOWN


class RandomStream:
    """Independent random numbers from one key."""

    def __init__(self, key: Array) -> None:
        self.key, self.numbers, self.offset = key, jax.random.uniform(key, (96,)), 0

    def uniform(self, low: float = 0.0, high: float = 1.0, count: int | None = None) -> Array:
        start, self.offset = self.offset, self.offset + (count or 1)
        return low + (high - low) * (self.numbers[start : self.offset] if count else self.numbers[start])

    def bernoulli(self, probability: float) -> Array:
        return self.uniform() < probability

    def normal(self, *shape: int) -> Array:
        self.offset += 1
        return jax.random.normal(jax.random.fold_in(self.key, self.offset), shape)

    def smooth_noise(self, cells: int, size: int, channels: int = 1) -> Array:
        return jax.image.resize(self.normal(cells, cells, channels), (size, size, channels), "linear")


class CropWindow(NamedTuple):
    """Where each of a view's rows and columns lies in the sample. Past its edge, the edge repeats."""

    rows: Array
    columns: Array
    spans: Array  # its height and width, as fractions of the sample's

    @classmethod
    def sample(cls, rng: RandomStream, size: int | Size, min_zoom: float, max_zoom: float = 1.0) -> CropWindow:
        zoom = min_zoom ** (rng.uniform() ** 1.5 * rng.bernoulli(0.8))
        zoom = jnp.where(rng.bernoulli(0.25) & (max_zoom > 1), rng.uniform(1, max_zoom), zoom)
        shape = jnp.exp(rng.uniform(-0.3, 0.3) * rng.bernoulli(0.6) * jnp.array([1, -1]))
        spans = jnp.minimum(zoom * shape, jnp.maximum(zoom, 1))
        starts = rng.uniform(count=2) * (1 - spans)
        rows, columns = (
            jnp.clip((start + span * (jnp.arange(length) + 0.5) / length) * POOL_SIZE - 0.5, 0, POOL_SIZE - 1)
            for start, span, length in zip(starts, spans, np.broadcast_to(size, 2), strict=True)
        )
        return cls(rows, jnp.where(rng.bernoulli(0.5), columns[::-1], columns), spans)

    def resample_linear(self, image: Array, blur: Array | float = 1.0) -> Array:
        """(POOL_SIZE, POOL_SIZE, C) to float32 (size, size, C), antialiased."""

        def compute_taps(positions: Array, span: Array) -> Array:
            radius = jnp.maximum(1, 0.75 * span * POOL_SIZE / len(positions)) * blur
            taps = jnp.maximum(0, 1 - jnp.abs(positions[:, None] - jnp.arange(POOL_SIZE)) / radius)
            return taps / taps.sum(1, keepdims=True)

        down, across = compute_taps(self.rows, self.spans[0]), compute_taps(self.columns, self.spans[1])
        return jnp.einsum("ih,hwc,jw->ijc", down, image.astype("float32"), across)

    def resample_nearest(self, values: Array) -> Array:
        return values[jnp.round(self.rows).astype("int32")][:, jnp.round(self.columns).astype("int32")]


def augment_image(rgb: Array, window: CropWindow, rng: RandomStream) -> Array:
    """Crop `rgb` to `window`, with random blur, gamma, colour and sensor grain. Returns 0..255."""
    x = window.resample_linear(rgb, jnp.where(rng.bernoulli(0.15), rng.uniform(1, 2.5), 1)) / 255
    strength = rng.bernoulli(0.8) * rng.uniform(0.3, 1)
    x = (x + 1e-4) ** jnp.exp(strength * rng.uniform(-0.4, 0.4))
    x *= jnp.exp(strength * (rng.uniform(-0.4, 0.35) + rng.uniform(-0.15, 0.15, 3)))
    grey = x @ jnp.array([0.3, 0.59, 0.11])[:, None]
    x = grey + (x - grey) * rng.bernoulli(0.96) * (1 + strength * rng.uniform(-0.5, 0.5))
    x = grey.mean() + (x - grey.mean()) * (1 + strength * rng.uniform(-0.3, 0.3))
    x = jnp.where(rng.bernoulli(0.05), x[..., ::-1], x)
    return 255 * jnp.clip(x + rng.bernoulli(0.3) * rng.uniform(0, 0.03) * rng.normal(*x.shape), 0, 1)


def decode_log_depth(codes: Array) -> Array:
    return LOG_MIN_DEPTH + LOG_STEP * codes.astype("float32")


def augment_depth_sample(key: Array, sample: dict[str, Array], size: int | Size) -> tuple[Array, dict[str, Array]]:
    """Return an image and its targets. A crop raises the normalised focal length, which lowers canonical depth."""
    rng = RandomStream(key)
    window = CropWindow.sample(rng, size, min_zoom=0.55)
    codes = window.resample_nearest(sample["label"])
    is_blank = rng.bernoulli(0.004)  # an image of one colour is flat, and has no scale
    blank = rng.uniform(-40, 295) + rng.bernoulli(0.5) * rng.uniform(-90, 90, 3)
    codes = jnp.where(is_blank, NOT_SKY // 2, codes)
    target = {
        "log": decode_log_depth(codes) + 0.5 * jnp.log(window.spans.prod()),
        "valid": (codes != UNKNOWN) & (codes < NOT_SKY),
        "sky": codes == SKY,
        "not_sky": codes == NOT_SKY,
        "metric": sample["attributes"][0] * ~is_blank,
        "sharp": sample["attributes"][1],
        "scene": jnp.where(is_blank, jnp.eye(len(SCENES))[SCENES.index("unsupported")], sample["scene"]),
    }
    return jnp.where(is_blank, jnp.clip(blank, 0, 255), augment_image(sample["rgb"], window, rng)), target


def augment_saliency_sample(key: Array, sample: dict[str, Array], size: int) -> tuple[dict[str, Array], Array]:
    """A photo, depth of any quality, and the mask. In a few, only depth shows the object; in some, depth misleads."""
    rng = RandomStream(key)
    window = CropWindow.sample(rng, size, min_zoom=0.7, max_zoom=1.4)
    mask, rgb = window.resample_linear(sample["label"][..., None]) / 255, augment_image(sample["rgb"], window, rng)

    depth_only = rng.bernoulli(0.05)
    mask *= ~(depth_only & rng.bernoulli(0.4))  # nothing stands out at all
    codes = jnp.where(rng.bernoulli(0.07) & ~depth_only, sample["unrelated"], sample["pseudo"])
    log = jnp.minimum(decode_log_depth(codes), math.log(180))[..., None]
    log = window.resample_linear(log, jnp.where(rng.bernoulli(0.7), rng.uniform(1, 5), 1))
    log += rng.bernoulli(0.6) * rng.uniform(0, 0.25) * log.std() * rng.smooth_noise(7, size)
    slope = jnp.linspace(rng.uniform(0, 0.5), 0, size)[:, None, None] + rng.uniform(0, 0.12) * rng.smooth_noise(4, size)
    radius = jnp.abs(jnp.linspace(-1, 1, size)) ** rng.uniform(1.5, 8)  # the bowl that a network sees in a blank image
    slope += rng.bernoulli(0.5) * rng.uniform(-0.2, 0.3) * (radius[:, None, None] + radius[None, :, None])
    log = jnp.where(depth_only, slope, log) - (depth_only | rng.bernoulli(0.12)) * rng.uniform(0.15, 1) * mask

    encoding, metres = rng.uniform(), jnp.exp(log - log.min())
    depth = jnp.select([encoding < 0.6, encoding < 0.8], [1 + log - log.min(), 1 / metres], jnp.minimum(metres, 12))
    depth *= 1 + rng.bernoulli(0.15) * rng.uniform(0, 0.03) * rng.normal(size, size, 1)
    depth = jnp.where(rng.bernoulli(0.1) & (rng.smooth_noise(24, size) > rng.uniform(0.8, 1.6)), 0, depth)
    uninformative = 1 + rng.bernoulli(0.5) * jnp.abs(rng.normal(size, size, 1))
    depth = jnp.where(rng.bernoulli(0.04) & ~depth_only, uninformative, depth)

    grain = jnp.where(rng.bernoulli(0.5), rng.smooth_noise(size // 3, size, 4), rng.smooth_noise(24, size, 4))
    grain = rng.bernoulli(0.8) * rng.uniform(0, 50) * (grain[..., :1] + rng.uniform() ** 2 * grain[..., 1:])
    texture = rng.uniform(-20, 275) + rng.bernoulli(0.7) * rng.uniform(-90, 90, 3) + grain
    return {"rgb": jnp.where(depth_only, jnp.clip(texture, 0, 255), rgb), "depth": depth}, mask
