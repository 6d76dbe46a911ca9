"""The output layer: from the decoder's features to metres."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import Shape, Tensor, build_layers, check_feature_map, register, resize
from keras_rvtaf.layers.confidence import EDGE_FEATURE_COUNT, SceneClassifier, UncertaintyHead


@register
class DepthHead(keras.layers.Layer):
    """The paper's one-channel sigmoid scaled by `max_depth`, in float32 under any precision policy.

    Called on `[features]`, it returns `[metres]`, (B, H, W, 1). A `coarse` logit map (B, h, w, 1), if passed, is
    upsampled and added to the head's own.

    Called on `[features, context, embedding]`, where context is a coarser feature map and embedding is (B, 1, 1, C),
    it also returns:

    - the uncertainty (B, h, w, 1) at the context's size: half the width of the 90% interval of log depth;
    - scene logits (B, scene_count). `ModelMetadata.metric_scenes` lists the classes for which the metres hold;
    - the unit vector (B, C) of which those logits are a linear function.

    Both auxiliary heads start frozen, so that a loss on depth alone reaches every trainable weight.
    """

    def __init__(self, max_depth: float, scene_count: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.max_depth, self.scene_count = max_depth, scene_count
        self.logit = keras.layers.Conv2D(1, 3, padding="same", name="logit", dtype="float32")

    def build(self, features_shape: Any, coarse_shape: Shape | None = None) -> None:
        if len(features_shape) not in (1, 3):
            raise ValueError(f"DepthHead layer {self.name!r} expects a list of 1 or 3 tensors, got {features_shape}")
        check_feature_map(self, features_shape[0])
        self.logit.build(features_shape[0])
        self.has_confidence = len(features_shape) > 1
        if not self.has_confidence:
            return
        self.uncertainty_head = uncertainty = UncertaintyHead(name="uncertainty")
        self.scene_classifier = classifier = SceneClassifier(self.scene_count, name="scene")
        uncertainty.trainable = classifier.trainable = False
        # Files key these four layers' weights by this list and by this layer's name scope.
        self.extras = [uncertainty.hidden, uncertainty.error_scale, classifier.norm, classifier.dense]
        *context_dimensions, channel_count = features_shape[1]
        build_layers((*context_dimensions, channel_count + EDGE_FEATURE_COUNT * bool(coarse_shape)), *self.extras[:2])
        build_layers((None, features_shape[2][-1]), *self.extras[2:])
        # The uncertainty is gain · error scale + floor, fitted on held-out images.
        self.calibration = self.add_weight((2,), "ones", trainable=False, name="calibration")

    def call(self, features: list[Tensor], coarse: Tensor = None, training: bool | None = None) -> list[Tensor]:
        logit = self.logit(features[0])
        if coarse is not None:
            logit += resize(coarse, ops.shape(logit)[1:3])
        metres = ops.sigmoid(logit) * self.max_depth
        if not self.has_confidence:
            return [metres]
        error_scale = self.uncertainty_head(features[1], coarse, training=training)
        uncertainty = error_scale * self.calibration[0] + self.calibration[1]
        return [metres, uncertainty, *self.scene_classifier(features[2], training=training)]

    def compute_output_shape(self, shapes: list[Shape]) -> list[Shape]:
        maps: list[Shape] = [(*shape[:3], 1) for shape in shapes[:2]]
        if len(shapes) == 1:
            return maps
        batch_size, *_, channel_count = shapes[2]
        return [*maps, (batch_size, self.scene_count), (batch_size, channel_count)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "max_depth": self.max_depth, "scene_count": self.scene_count}
