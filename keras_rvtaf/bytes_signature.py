"""The `serve_bytes` signature of a depth SavedModel: from image files to the PNG files that `Depth.save` writes."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from keras_rgbd.export import image_decoding
from keras_rgbd.export.graph import InferenceGraph, Tensors
from keras_rgbd.export.image_ops import (
    apply_guided_upsampling,
    compute_local_max,
    compute_local_mean,
    compute_local_min,
    get_size,
    pad_by_reflection,
    resize_pixels,
    resize_tensor,
)
from keras_rgbd.layers import Tensor
from keras_rvtaf.inference.upsampling import (
    DEPTH_EDGES,
    FILL_PRIOR,
    FILL_RADII,
    GUIDED_FILTER_OPTIONS,
    MAX_RAMP_WIDTH,
    MIN_RAMP_SLOPE,
    MIN_SHARPNESS,
    SKY_EDGES,
    EdgeSettings,
)

_MAX_LEVEL = 65534
_UNCERTAINTY_SCALE = 10_000


def build_bytes_signature(graphs: Sequence[InferenceGraph]) -> Callable:
    """Return the signature's function. Each image runs on the one of `graphs` that distorts it least."""

    def predict_file(files: Tensors) -> Tensors:
        pixels, focal_length = image_decoding.decode_image(files["image_bytes"])
        return image_decoding.run_closest_graph(graphs, pixels, lambda graph: _predict(graph, pixels, focal_length))

    outputs = {"depth_bytes": tf.string, "is_metric": tf.bool, "units_per_metre": tf.float32}
    outputs |= {"uncertainty_bytes": tf.string} if "uncertainty" in graphs[0].outputs else {}
    return image_decoding.build_batch_signature(predict_file, ["image_bytes"], outputs)


def _predict(graph: InferenceGraph, pixels: Tensor, focal_length: Tensor) -> Tensors:
    input_size, size = graph.metadata.input_size, get_size(pixels)
    focal_length *= tf.sqrt(math.prod(input_size) / tf.cast(tf.reduce_prod(size), tf.float32))
    outputs = graph.function({"image": resize_pixels(pixels, input_size)[None], "focal": focal_length[None, None]})
    depth, is_metric, sky_mask = outputs["depth"][0], outputs["is_metric"][0, 0] > 0.5, tf.constant(False)
    if "sky" in outputs:
        depth, sky = _separate_sky(depth, outputs["sky"][0])
        sky_mask = _snap_edges(1 + sky, pixels, SKY_EDGES) > math.sqrt(2)
    depth = _upsample_depth(depth, pixels)

    near, far = tf.reduce_min(depth), tf.reduce_max(tf.where(sky_mask, 0.0, depth))
    halving_count = tf.maximum(tf.math.ceil(tf.math.log(far * 256 / _MAX_LEVEL) / math.log(2)), 0)
    units_per_metre = tf.where(far <= 65, 1000.0, 256 / 2**halving_count)
    metric_levels = tf.where(sky_mask, 0.0, tf.maximum(depth * units_per_metre, 1))
    relative_levels = 1 + (_MAX_LEVEL - 1) * tf.where(sky_mask, 1.0, tf.math.divide_no_nan(depth - near, far - near))
    results = {
        "depth_bytes": image_decoding.encode_png(tf.where(is_metric, metric_levels, relative_levels), tf.uint16),
        "is_metric": is_metric,
        "units_per_metre": tf.where(is_metric, units_per_metre, 0.0),
    }
    if "uncertainty" in outputs:
        levels = resize_tensor(outputs["uncertainty"][0], size) * _UNCERTAINTY_SCALE
        results["uncertainty_bytes"] = image_decoding.encode_png(tf.clip_by_value(levels, 1, _MAX_LEVEL), tf.uint16)
    return results


# The functions below are TensorFlow counterparts of those in `inference/upsampling.py`. Maps are (h, w, C).


def _separate_sky(depth: Tensor, sky: Tensor) -> tuple[Tensor, Tensor]:
    log_depth = tf.math.log(depth)
    is_steep = compute_local_max(log_depth, 1) - compute_local_min(log_depth, 1) > MIN_RAMP_SLOPE
    ramp_mask = (compute_local_max(sky, 1) > 0) | ((compute_local_max(sky, MAX_RAMP_WIDTH) > 0) & is_steep)
    weights = tf.cast(~ramp_mask, tf.float32)
    fill = (tf.reduce_sum(weights * log_depth) + tf.reduce_min(log_depth)) / (tf.reduce_sum(weights) + 1)
    for radius in FILL_RADII:
        weighted_sum, weight = (compute_local_mean(values, radius) for values in (weights * log_depth, weights))
        fill = (weighted_sum + FILL_PRIOR * fill) / (weight + FILL_PRIOR)
    surfaces = tf.where(ramp_mask, tf.minimum(log_depth, fill), log_depth)
    midpoint = tf.maximum((tf.reduce_max(log_depth) + surfaces) / 2, surfaces + MIN_RAMP_SLOPE)
    return tf.exp(surfaces), tf.where(log_depth > midpoint, 1.0, sky)


def _upsample_depth(depth: Tensor, pixels: Tensor) -> Tensor:
    return tf.cond(
        _measure_sharpness(tf.math.log(depth)) >= MIN_SHARPNESS,
        lambda: _snap_edges(depth, pixels, DEPTH_EDGES),
        lambda: apply_guided_upsampling(depth, pixels, **GUIDED_FILTER_OPTIONS),
    )


def _measure_sharpness(log_depth: Tensor) -> Tensor:
    narrow, wide = (
        (compute_local_max(log_depth, radius) - compute_local_min(log_depth, radius))[::3, ::3] for radius in (1, 5)
    )
    quantile = tf.sort(tf.reshape(narrow, [-1]))[math.ceil(0.98 * (narrow.shape.num_elements() - 1))]
    is_steep = tf.cast(narrow >= quantile, tf.float32)
    return tf.reduce_sum(narrow * is_steep) / (tf.reduce_sum(wide * is_steep) + 1e-6)


def _snap_edges(depth: Tensor, pixels: Tensor, settings: EdgeSettings) -> Tensor:
    size = get_size(pixels)
    resized = resize_tensor(depth, size)

    def refine_edges() -> Tensor:
        log_depth = tf.math.log(depth)
        near, far, strength = _detect_discontinuities(log_depth, settings)
        doubled = tf.round(tf.image.resize(pixels, [2 * length for length in depth.shape[:2]]))
        colours = resize_pixels(doubled, tuple(depth.shape[:2]))
        discriminant = tf.image.resize(_fit_colour_discriminant(log_depth, (near + far) / 2, colours, settings), size)
        evidence = tf.reduce_sum(discriminant[..., :3] * tf.cast(pixels, tf.float32), -1, True) + discriminant[..., 3:]
        smoothed = _apply_gaussian_blur(log_depth, settings.prior_sigma)
        near, far, strength, smoothed = (tf.image.resize(x, size) for x in (near, far, strength, smoothed))
        prior = settings.prior_weight * ((smoothed - near) / tf.maximum(far - near, 1e-6) - 0.5)
        log_odds = prior + tf.clip_by_value(evidence, -settings.max_evidence, settings.max_evidence)
        return resized + strength * (tf.exp(near + (far - near) * tf.sigmoid(log_odds)) - resized)

    return tf.cond(tf.reduce_all(size <= get_size(depth)), lambda: resized, refine_edges)


def _apply_gaussian_blur(values: Tensor, sigma: float) -> Tensor:
    radius = (round(8 * sigma + 1) | 1) // 2  # as OpenCV chooses it for float32
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    kernel = (np.outer(taps, taps) / taps.sum() ** 2).astype(np.float32)
    return tf.nn.conv2d(pad_by_reflection(values, radius)[None], kernel[..., None, None], 1, "VALID")[0]


def _detect_discontinuities(log_depth: Tensor, settings: EdgeSettings) -> tuple[Tensor, Tensor, Tensor]:
    radius, margin = settings.radius, 2 * settings.radius
    padded = log_depth
    for axis, length in enumerate(log_depth.shape[:2]):  # odd reflection, so that slopes continue past the border
        indices = np.arange(length)
        edges, mirrored = (tf.gather(padded, np.pad(indices, margin, mode), axis=axis) for mode in ("edge", "reflect"))
        padded = 2 * edges - mirrored
    near, far = compute_local_min(padded, radius), compute_local_max(padded, radius)
    step = 2 * (far - near) - (compute_local_max(far, radius) - compute_local_min(near, radius))
    strength = tf.clip_by_value(step[margin:-margin, margin:-margin] / settings.min_step - 1, 0, 1)
    return compute_local_min(log_depth, radius), compute_local_max(log_depth, radius), strength


def _fit_colour_discriminant(log_depth: Tensor, midpoint: Tensor, colours: Tensor, settings: EdgeSettings) -> Tensor:
    def compute_covariance(x: Tensor, y: Tensor) -> Tensor:
        product, mean_x, mean_y = (compute_local_mean(z, settings.colour_radius) for z in (x * y, x, y))
        return product - mean_x * mean_y

    mean_depth, mean_colours = (compute_local_mean(x, settings.colour_radius) for x in (log_depth, colours))
    depth_variance = tf.maximum(compute_covariance(log_depth, log_depth), 1e-4)
    slopes = compute_covariance(colours, log_depth) / depth_variance
    residual_variance = tf.reduce_sum(compute_covariance(colours, colours) - slopes**2 * depth_variance, -1, True)
    gain = 2 * tf.sqrt(depth_variance) / (tf.maximum(residual_variance, 0) / 3 + settings.colour_noise**2)
    bias = -tf.reduce_sum(slopes * (mean_colours + slopes * (midpoint - mean_depth)), -1, True)
    return gain * tf.concat([slopes, bias], -1)
