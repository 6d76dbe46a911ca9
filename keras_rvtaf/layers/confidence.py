"""The presets' two auxiliary heads: the uncertainty of depth, and the kind of scene."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import ConvNorm, Tensor, batch_norm, resize

LOGIT_SCALE = 10.0  # converts the scene classifier's cosine similarities to logits
EDGE_FEATURE_COUNT = 5


def _compute_edge_features(logit: Tensor) -> Tensor:
    """Return a map (B, h, w, 1) with its largest rise and fall within 3 × 3 and 7 × 7 windows, as (B, h, w, 5)."""
    differences = [ops.max_pool(x, size, 1, "same") - x for size in (3, 7) for x in (logit, -logit)]
    return ops.concatenate([logit, *differences], axis=-1)


class UncertaintyHead(keras.layers.Layer):
    """Maps decoder features (B, h, w, C) to the uncalibrated scale of the error of log depth, (B, h, w, 1), positive.

    Errors concentrate at depth discontinuities, so it also reads the edges of the coarse logit map, if there is one.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.hidden = ConvNorm(16, name="doubt", dtype="float32")
        self.error_scale = keras.layers.Conv2D(1, 1, activation="softplus", name="spread", dtype="float32")

    def call(self, features: Tensor, coarse: Tensor = None, training: bool | None = None) -> Tensor:
        if coarse is not None:
            edges = resize(_compute_edge_features(coarse), ops.shape(features)[1:3])
            features = ops.concatenate([features, edges], axis=-1)
        return self.error_scale(self.hidden(features, training=training))


class SceneClassifier(keras.layers.Layer):
    """Maps a global embedding (B, 1, 1, C) to logits (B, scene_count), and to the unit vector (B, C) behind them."""

    def __init__(self, scene_count: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.norm = batch_norm("centre", center=False, scale=False, dtype="float32")
        self.dense = keras.layers.Dense(scene_count, name="judge", dtype="float32")

    def call(self, embedding: Tensor, training: bool | None = None) -> list[Tensor]:
        embedding = self.norm(ops.reshape(embedding, (-1, embedding.shape[-1])), training=training)
        embedding = embedding * ops.rsqrt(ops.sum(embedding * embedding, axis=-1, keepdims=True) + 1e-6)
        return [self.dense(embedding) * LOGIT_SCALE, embedding]


def compute_scene_score(logits: Tensor, metric_scenes: Sequence[int]) -> Tensor:
    """Return the log-odds (B, 1) that the scene is one of the classes `metric_scenes`, from logits (B, scene_count).

    A single logit is that log-odds already.
    """
    scene_count = logits.shape[-1]
    if scene_count == 1:
        return logits
    is_metric = ops.convert_to_tensor([float(index in metric_scenes) for index in range(scene_count)])
    probabilities = ops.softmax(logits) + 1e-12
    accepted, rejected = (ops.sum(probabilities * x, axis=-1, keepdims=True) for x in (is_metric, 1 - is_metric))
    return ops.log(accepted) - ops.log(rejected)
