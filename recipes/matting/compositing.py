"""One training sample, on the device: a composite as a camera would record it, a degraded matte, and the loss."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import dct

YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], "float32")
DCT = dct(np.eye(8, dtype="float32"), axis=0, norm="ortho")


class RandomStream:
    """Independent random numbers from one key, drawn in two calls so that the step compiles quickly."""

    def __init__(self, key: Array) -> None:
        uniform_key, normal_key, self.grain_key = jax.random.split(key, 3)
        numbers = jax.random.uniform(uniform_key, (128,)), jax.random.normal(normal_key, (2048,))
        self.uniforms, self.normals = jax.lax.optimization_barrier(numbers)  # or XLA may redraw them for each pixel

    def uniform(self, low: float = 0.0, high: float = 1.0, count: int = 1) -> Array:
        values, self.uniforms = self.uniforms[:count], self.uniforms[count:]
        return low + (high - low) * values

    def log_uniform(self, low: float, high: float) -> Array:
        return low * (high / low) ** self.uniform()

    def bernoulli(self, probability: float) -> Array:
        return self.uniform() < probability

    def smooth_noise(self, cell_count: int, size: int) -> Array:
        """(size, size, 1), with a standard deviation near 1."""
        values, self.normals = self.normals[: cell_count**2], self.normals[cell_count**2 :]
        taps = np.exp(-1.5 * (np.linspace(0, cell_count - 1, size)[:, None] - np.arange(cell_count)) ** 2)
        taps = (taps / np.linalg.norm(taps, axis=1, keepdims=True)).astype("float32")
        return (taps @ values.reshape(cell_count, cell_count) @ taps.T)[..., None]


def blur(image: Array, sigma: Array | float, shift: Array | tuple[float, float] = (0, 0)) -> Array:
    """Blur a square (size, size, C) with a Gaussian, and translate it by `shift` pixels."""
    distances = jnp.arange(len(image))[:, None] - jnp.arange(len(image))
    down, across = (jax.nn.softmax(-0.5 * ((distances - shift[axis]) / sigma) ** 2) for axis in (0, 1))
    return jnp.einsum("ih,hwc,jw->ijc", down, image, across, precision="highest")


def jitter_colour(rgb: Array, rng: RandomStream) -> Array:
    strength = rng.bernoulli(0.8) * rng.uniform(0.3, 1)
    rgb = (rgb + 1e-4) ** jnp.exp(strength * rng.uniform(-0.5, 0.5))
    rgb *= jnp.exp(strength * (rng.uniform(-0.4, 0.35) + rng.uniform(-0.2, 0.2, 3)))
    grey = rgb.mean(2, keepdims=True)
    rgb = grey + (rgb - grey) * rng.bernoulli(0.96) * (1 + strength * rng.uniform(-0.6, 0.9))
    return jnp.clip(jnp.where(rng.bernoulli(0.12), jnp.roll(rgb, 1, 2), rgb), 0, 1)


def compress_jpeg(rgb: Array, rng: RandomStream) -> Array:
    """Subsample the chroma and quantise 8 × 8 blocks."""
    size = len(rgb)
    planes = (rgb[..., None, :] * YCBCR).sum(3)
    chroma = planes[..., 1:].reshape(size // 2, 2, size // 2, 2, 2).mean((1, 3)).repeat(2, 0).repeat(2, 1)
    planes = jnp.where(rng.bernoulli(0.7), jnp.dstack([planes[..., :1], chroma]), planes)
    transform, frequencies = np.kron(np.eye(size // 8, dtype="float32"), DCT), np.arange(size) % 8
    step = rng.log_uniform(0.05, 0.7) * (10 + 8.0 * (frequencies[:, None] + frequencies))[..., None] / 255
    coefficients = jnp.einsum("ih,hwc,jw->ijc", transform, planes, transform, precision="highest")
    planes = jnp.einsum(
        "hi,hwc,wj->ijc", transform, jnp.round(coefficients / step) * step, transform, precision="highest"
    )
    return (planes[..., None, :] * np.linalg.inv(YCBCR)).sum(3)


def augment_background(rgb: Array, object_colour: Array, alpha: Array, rng: RandomStream) -> Array:
    """Defocus `rgb`, or replace it by a studio backdrop; bring it near `object_colour`; cast a shadow on it."""
    rgb = jitter_colour(blur(rgb, jnp.where(rng.bernoulli(0.5), rng.log_uniform(0.7, 9), 0.2)), rng)
    backdrop = jnp.where(rng.bernoulli(0.5), rng.uniform(0, 1, 3), 1.05 - rng.uniform() ** 2)
    rgb = jnp.where(rng.bernoulli(0.15), backdrop + rng.uniform(0, 0.15) * (rgb - 0.5), rgb)
    rgb += rng.bernoulli(0.2) * rng.uniform(0.4, 0.95) * (object_colour - rgb.mean((0, 1)))
    shadow = blur(alpha, rng.log_uniform(2, 16), rng.uniform(-16, 16, 2))
    return jnp.clip(rgb, 0, 1) * (1 - rng.bernoulli(0.25) * rng.uniform(0.2, 0.85) * shadow)


def degrade_matte(alpha: Array, is_second_pass: Array, rng: RandomStream) -> Array:
    """Imitate a saliency map, whose outline is smooth and misplaced, or the refiner's output at a lower resolution."""
    size = len(alpha)
    # A morphological closing: the saliency model fills narrow gaps, and takes thin hair for solid.
    radius, threshold = rng.log_uniform(3, 14), rng.uniform(0.08, 0.35)
    closed = blur((blur(alpha, radius) > threshold).astype("float32"), radius) > 1 - threshold
    alpha = jnp.maximum(alpha, closed & rng.bernoulli(0.55) & ~is_second_pass)
    sigma = jnp.where(is_second_pass, rng.log_uniform(0.8, 3.5), rng.log_uniform(2, 13))
    smooth = jnp.clip(blur(alpha, sigma, sigma * rng.uniform(-0.35, 0.35, 2)), 0.002, 0.998)
    noise = rng.uniform(0.1, 0.9) * rng.smooth_noise(6, size) + rng.uniform(0, 0.6) * rng.smooth_noise(16, size)
    offset = jnp.clip(noise + rng.uniform(-0.6, 1), -3, 3) * jnp.where(is_second_pass, 0.6, 1)
    gain = jnp.where(is_second_pass, rng.uniform(0.9, 2), jnp.maximum(1.5, sigma * rng.log_uniform(0.3, 1.6)))
    logit = jnp.clip(gain * (jnp.log(smooth / (1 - smooth)) + offset), -7, 7)
    # Where the saliency model is unsure, its map has grey patches, false islands and holes.
    patches = jax.nn.sigmoid(rng.uniform(3, 8) * (rng.smooth_noise(8, size) - rng.uniform(1, 2)))
    patches *= rng.bernoulli(0.4) & (~is_second_pass | rng.bernoulli(0.3))
    logit += patches * (2 * rng.smooth_noise(10, size) + 0.1 * logit - logit)
    return jnp.clip(1.02 * jax.nn.sigmoid(logit) - 0.01, 0, 1)


def composite_sample(key: Array, sample: dict[str, Array], size: int) -> tuple[Array, dict[str, Array]]:
    """Return the refiner's (size, size, 5) input, and its target: `alpha` and each pixel's `weight`."""
    rng, is_real = RandomStream(key), sample["is_real"]
    photo, foreground = sample["rgb"] / 255, sample["foreground"] / 255
    foreground = blur(foreground, jnp.where(rng.bernoulli(0.3) & ~is_real, rng.log_uniform(0.5, 3.2), 0.2))
    alpha = jnp.clip(foreground[..., 3:], 0, 1)
    colour = jitter_colour(jnp.clip(foreground[..., :3] / jnp.maximum(alpha, 1e-3), 0, 1), rng)
    background = augment_background(photo, (alpha * colour).sum((0, 1)) / (alpha.sum() + 1), alpha, rng)

    rim = jnp.clip(2 - 2 * blur(alpha, rng.log_uniform(1, 6)), 0, 1)  # reflects the surroundings, or is shaded
    colour += rng.bernoulli(0.3) * rng.uniform(0, 0.35) * rim * (background.mean((0, 1)) - colour)
    colour *= 1 + rng.bernoulli(0.3) * rng.uniform(-0.5, 0.4) * rim
    gamma = jnp.where(rng.bernoulli(0.35), rng.uniform(1, 2.2), 1)
    image = (alpha * (colour + 1e-4) ** gamma + (1 - alpha) * (background + 1e-4) ** gamma) ** (1 / gamma)
    image = jnp.where(is_real, jitter_colour(photo, rng), image)
    image += rng.bernoulli(0.4) * rng.uniform(0, 1.2) * (image - blur(image, rng.uniform(0.7, 1.8)))
    grain = jax.random.normal(rng.grain_key, (size, size, 3))
    image += rng.bernoulli(0.7) * rng.log_uniform(0.002, 0.025) * jnp.where(rng.bernoulli(0.5), grain, grain[..., :1])
    image = jnp.clip(jnp.where(rng.bernoulli(0.65), compress_jpeg(jnp.clip(image, 0, 1), rng), image), 0, 1)

    is_second_pass = rng.bernoulli(0.3)
    inputs = jnp.dstack([image, degrade_matte(alpha, is_second_pass, rng), is_second_pass * jnp.ones_like(alpha)])
    smooth = blur(alpha, 2.5)
    near_outline = jnp.clip(12 * smooth * (1 - smooth), 0, 1)  # where a hand-drawn mask is unreliable
    return 2 * inputs - 1, {"alpha": alpha, "weight": jnp.where(is_real, 1 - 0.9 * near_outline, 1 + near_outline)}


def compute_matting_loss(logit: Array, target: dict[str, Array]) -> dict[str, Array]:
    """The error of alpha and of its gradients. Cross-entropy keeps a gradient where the sigmoid saturates."""
    alpha, weight = target["alpha"], target["weight"]
    error = jax.nn.sigmoid(logit) - alpha
    down, across = jnp.abs(jnp.diff(error, axis=1)), jnp.abs(jnp.diff(error, axis=2))
    return {
        "l1": 10 * jnp.mean(weight * jnp.abs(error)),
        "gradient": 10 * (jnp.mean(weight[:, 1:] * down) + jnp.mean(weight[:, :, 1:] * across)),
        "cross_entropy": 3 * jnp.mean(weight * (jax.nn.softplus(logit) - alpha * logit)),
    }
