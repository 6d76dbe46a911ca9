"""Creating a backbone from a builder's `backbone` argument, and selecting its feature maps by stride."""

import math
from collections.abc import Sequence

import keras

from keras_rgbd.backbones.checkpoint import load_pretrained
from keras_rgbd.backbones.convolutional import RESNET_BLOCKS, build_mobilenetv3, build_resnet, build_vgg16
from keras_rgbd.backbones.dinov2 import VARIANTS, build_dinov2
from keras_rgbd.layers import Tensor
from keras_rgbd.model import get_static_size, is_functional

BACKBONE_NAMES = (*RESNET_BLOCKS, "vgg16", *VARIANTS, "mobilenetv3")
WEIGHT_NAMES = ("pretrained", "imagenet", None)
"""The values of a builder's `weights` argument. The first two are synonyms."""

_PROBE_LENGTH = 256


def check_backbone_arguments(backbone: str | keras.Model | None, weights: str | None) -> None:
    if not isinstance(backbone, keras.Model) and backbone not in (None, *BACKBONE_NAMES):
        raise ValueError(f"backbone must be a keras.Model or one of {list(BACKBONE_NAMES)}, got {backbone!r}")
    if weights not in WEIGHT_NAMES:
        raise ValueError(f"weights must be one of {list(WEIGHT_NAMES)}, got {weights!r}")


def create_backbone(backbone: str | keras.Model, is_pretrained: bool, name: str = "backbone") -> keras.Model:
    """Return a built-in backbone, or the user's model inside one that is called `name` and accepts any image size."""
    if isinstance(backbone, keras.Model):
        return _wrap_model(backbone, name)
    if backbone in VARIANTS:
        model = build_dinov2(backbone, name)
    elif backbone in RESNET_BLOCKS:
        model = build_resnet(backbone, name=name)
    else:
        model = build_vgg16(name=name) if backbone == "vgg16" else build_mobilenetv3(name)
    if is_pretrained:
        load_pretrained(model, backbone)
    return model


def _wrap_model(model: keras.Model, name: str) -> keras.Model:
    images = x = keras.Input((None, None, 3))
    if is_functional(model) and (size := get_static_size(model.inputs)):
        x = keras.layers.Resizing(*size)(images)
    outputs = model(x)
    features = list(outputs.values()) if isinstance(outputs, dict) else keras.tree.flatten(outputs)
    if any(len(x.shape) != 4 for x in features):
        shapes = [x.shape for x in features]
        raise ValueError(f"backbone must return feature maps of shape (batch, height, width, channels), got {shapes}")
    return keras.Model(images, features, name=name)


def select_feature_maps(backbone: keras.Model, images: Tensor, strides: Sequence[int]) -> list[Tensor]:
    """Run `backbone`, and return its feature map nearest to each of `strides`, followed by its last map."""
    features = keras.tree.flatten(backbone(images))
    probes = keras.tree.flatten(backbone.compute_output_spec(keras.KerasTensor((1, _PROBE_LENGTH, _PROBE_LENGTH, 3))))
    # Where shape inference fails, each map is assumed to be half as large as the one before.
    log_strides = [math.log2(_PROBE_LENGTH / x.shape[1]) if x.shape[1] else i for i, x in enumerate(probes, 1)]
    if log_strides != sorted(log_strides):
        raise ValueError(f"backbone must return its finest map first, got strides {[round(2**x) for x in log_strides]}")
    indices = [  # of equally near maps, the deepest
        min(reversed(range(len(features))), key=lambda index: abs(log_strides[index] - math.log2(stride)))
        for stride in strides
    ]
    return [*(features[index] for index in indices), features[-1]]
