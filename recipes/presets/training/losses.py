"""Each loss takes a batch of outputs and of targets, and returns its named terms."""

import math

import jax
import jax.numpy as jnp
from jax import Array

MAX_DEPTH = 200.0
LOG_MAX_GROUND_DEPTH, LOG_SKY = math.log(80), math.log(180)  # every target but the sky is clipped to the first
SKY_THRESHOLD = 125.0


def _masked_mean(values: Array, valid_mask: Array) -> Array:
    return jnp.sum(jnp.where(valid_mask, values, 0), (1, 2)) / jnp.maximum(valid_mask.sum((1, 2)), 1)


def compute_depth_loss(outputs: dict[str, Array], targets: dict[str, Array]) -> dict[str, Array]:
    """Errors of log depth: its shape everywhere, its scale if that is metric, its gradients if its edges are exact."""
    log, valid_depth, sky = jnp.log(outputs["depth"][..., 0] + 1e-4), targets["valid"], targets["sky"]
    aligned = jax.lax.stop_gradient(_masked_mean(log - targets["log"], valid_depth)) * (1 - targets["metric"])
    target = jnp.where(sky, LOG_SKY, jnp.minimum(targets["log"] + aligned[:, None, None], LOG_MAX_GROUND_DEPTH))
    error = log - target
    shift = _masked_mean(error, valid_depth)

    known, gradients = valid_depth | sky, jnp.zeros(len(log))
    for stride in (1, 2, 4, 8):
        strided, valid = error[:, ::stride, ::stride], known[:, ::stride, ::stride]
        gradients += _masked_mean(jnp.abs(strided[:, 1:] - strided[:, :-1]), valid[:, 1:] & valid[:, :-1])
        gradients += _masked_mean(jnp.abs(strided[..., 1:] - strided[..., :-1]), valid[..., 1:] & valid[..., :-1])

    high, negated_low = (
        jax.lax.reduce_window(jnp.where(known, x, -jnp.inf), -jnp.inf, jax.lax.max, (1, 5, 5), (1, 1, 1), "SAME")
        for x in (target, -target)
    )
    shape_error = jnp.log1p(jnp.abs(error - shift[:, None, None]))
    terms = {
        "shape": _masked_mean(shape_error, valid_depth),
        "edges": 0.3 * targets["sharp"] * _masked_mean(shape_error, known & (high + negated_low > 0.1)),
        "scale": 0.6 * targets["metric"] * jnp.sqrt(shift**2 + 1e-4),
        "gradients": 0.8 * targets["sharp"] * gradients,
        "sky": jnp.mean(
            sky * jax.nn.relu(LOG_SKY - log) + targets["not_sky"] * jax.nn.relu(log - LOG_MAX_GROUND_DEPTH), (1, 2)
        ),
    }
    if "uncertainty" in outputs:  # the pinball loss of the 90th percentile
        excess = jax.lax.stop_gradient(jnp.abs(error)) - jax.image.resize(
            outputs["uncertainty"][..., 0], log.shape, "linear"
        )
        terms["uncertainty"] = (
            0.3 * targets["metric"] * _masked_mean(jnp.maximum(0.9 * excess, -0.1 * excess), valid_depth)
        )
        terms["scene"] = -0.15 * jnp.sum(targets["scene"] * jax.nn.log_softmax(outputs["scene"]), axis=1)
    return {name: term.mean() for name, term in terms.items()}


def _cross_entropy(outputs: Array, mask: Array) -> Array:
    return -mask * jnp.log(outputs + 1e-6) - (1 - mask) * jnp.log(jnp.maximum(1 - outputs, 0) + 1e-6)


def compute_saliency_loss(outputs: dict[str, Array], mask: Array) -> dict[str, Array]:
    """Cross-entropy and IoU that stress outlines (Wei et al. 2020), and the paper's global guidance."""
    final, (batch_size, size, *_) = outputs["saliency"], mask.shape
    nearby = jax.image.resize(jax.image.resize(mask, (batch_size, 20, 20, 1), "linear"), mask.shape, "linear")
    weight = 1 + 5 * jnp.abs(nearby - mask)

    def total(x: Array) -> Array:
        return jnp.sum(weight * x, (1, 2, 3)) / size**2

    def coarse(name: str) -> Array:
        return _cross_entropy(outputs[name], jax.image.resize(mask, outputs[name].shape, "linear")).mean()

    overlap = total(final * mask)
    return {
        "entropy": jnp.mean(total(_cross_entropy(final, mask)) / total(jnp.ones_like(mask))),
        "iou": jnp.mean(1 - (overlap + 1e-4) / (total(final + mask) - overlap + 1e-4)),
        "coarse": 0.4 * coarse("coarse_rgb") + 0.1 * coarse("coarse_depth"),
    }
