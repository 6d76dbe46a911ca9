"""The models as they start training."""

import math
from typing import Any

import keras

from keras_jldcf import build_jldcf
from keras_rgbd.backbones import load_pretrained
from keras_rvtaf.model import all_outputs, build_rvtaf
from recipes.presets.configs import TrainingConfig
from recipes.presets.data.pools import SCENES
from recipes.presets.training.losses import MAX_DEPTH

DEPTH_ARGUMENTS: dict[str, Any] = {"max_depth": MAX_DEPTH, "confidence": True, "scene_count": len(SCENES)}


def build_model(config: TrainingConfig) -> keras.Model:
    """Return a model for any input size, with a pretrained backbone and a dictionary of outputs."""
    model = _build_depth_model(config) if config.task == "depth" else _build_saliency_model(config)
    load_pretrained(model.get_layer("backbone"), config.backbone)
    if config.lora_rank:
        _enable_lora(model.get_layer("backbone"), config.lora_rank)
    return model


def _build_depth_model(config: TrainingConfig) -> keras.Model:
    model = build_rvtaf(**config.arguments, **DEPTH_ARGUMENTS, weights=None)
    head = model.get_layer("head")
    head.logit.bias.assign([math.log(3 / MAX_DEPTH)])
    head.logit.kernel.assign(0.1 * head.logit.kernel)
    head.calibration.assign([1.0, 0.0])
    head.uncertainty_head.error_scale.bias.assign([-1.5])
    head.uncertainty_head.trainable = head.scene_classifier.trainable = True
    model.get_layer("coarse").dtype_policy = "float32"  # bfloat16 would round depth to steps of 2%
    for layer in model.layers:  # dropout shifts the statistics of the batch norms after it, and with them the scale
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    return all_outputs(model)


def _build_saliency_model(config: TrainingConfig) -> keras.Model:
    model = build_jldcf(**config.arguments, input_shape=(None, None))
    for layer in model.get_layer("backbone").layers:  # RGB and depth share the batch norms, so they stay frozen
        layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    return model


def _enable_lora(backbone: keras.Model, rank: int) -> None:
    """Freeze DINOv2's matrices, and train low-rank updates (Hu et al. 2021) and the vectors instead."""
    for variable in backbone.weights:
        variable.trainable = variable.ndim == 1
    for block in (layer for layer in backbone.layers if layer.name.startswith("encoder.layer.")):
        for dense in (block.query, block.key, block.value, block.merge, block.widen, block.narrow):
            dense.enable_lora(rank)
