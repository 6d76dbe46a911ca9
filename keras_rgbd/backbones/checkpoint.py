"""The conventions of the public checkpoints: their colour normalisation, and their names and axis order for weights."""

import keras
import numpy as np
from safetensors import safe_open

from keras_rgbd.layers import Tensor, get_weight_path
from keras_rgbd.registry import downloads

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_STD = np.array([0.229, 0.224, 0.225])
CHECKPOINT_WEIGHT_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def normalise_images(images: Tensor, name: str = "normalise") -> Tensor:
    """RGB in 0..255 to ImageNet's zero mean and unit variance."""
    return keras.layers.Rescaling(
        (1 / 255 / IMAGENET_STD).tolist(), (-IMAGENET_MEAN / IMAGENET_STD).tolist(), name=name
    )(images)


def load_pretrained(model: keras.Model, backbone: str) -> None:
    """Fill every weight of `model`, whose layers carry the checkpoint's names, from the backbone's public file."""
    with safe_open(downloads.download_backbone_weights(backbone), "np") as file:
        for variable in model.weights:
            *scope, name = get_weight_path(variable).split("/")
            value = file.get_tensor(".".join([*scope, CHECKPOINT_WEIGHT_NAMES.get(name, name)]))
            if name == "kernel":  # (out, in, ...) there; (..., in, out) here
                value = value.transpose(*range(2, value.ndim), 1, 0)
            variable.assign(value.reshape(variable.shape))
