"""The presets' weight files: safetensors keyed by variable path.

A large kernel is stored as LiteRT stores it: symmetric int8 with the output channel first under PATH, and one float32
scale per output channel under PATH:scale. A file may omit a pretrained backbone's weights, and hold low-rank updates
of its kernels under Keras's LoRA names.
"""

from pathlib import Path

import keras
import numpy as np
from safetensors.numpy import load_file, save_file

from keras_rgbd.errors import UserError
from keras_rgbd.layers import get_weight_path

SCALE_SUFFIX = ":scale"
MIN_QUANTISED_SIZE = 4096


def write_weights(tensors: dict[str, np.ndarray], path: Path) -> None:
    """Store large kernels as int8, other matrices as float16, and vectors as float32: variances need its range."""
    stored = {}
    for name, value in tensors.items():
        if "kernel" in name.rpartition("/")[2] and value.size >= MIN_QUANTISED_SIZE and value.shape[-1] > 1:
            rows = np.moveaxis(value.astype("float32"), -1, 0)
            scale = np.maximum(np.abs(rows).max(tuple(range(1, rows.ndim)), keepdims=True), 1e-30) / 127
            stored[name] = np.ascontiguousarray(np.round(rows / scale), "int8")
            stored[name + SCALE_SUFFIX] = scale.ravel()
        else:
            stored[name] = np.ascontiguousarray(value, "float16" if value.ndim > 1 else "float32")
    save_file(stored, path)


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Return a file's weights as float32, in Keras's axis order. The inverse of `write_weights`."""
    stored = load_file(path)
    return {
        name: np.moveaxis(value, 0, -1) * stored[name + SCALE_SUFFIX] if value.dtype == np.int8 else value.astype("f4")
        for name, value in stored.items()
        if not name.endswith(SCALE_SUFFIX)
    }


def read_weights(model: keras.Model, path: Path, has_pretrained_backbone: bool) -> None:
    """Load a file into `model`. With `has_pretrained_backbone`, weights that the file omits keep their values."""
    stored = read_tensors(path)
    optional = set(map(get_weight_path, model.get_layer("backbone").weights)) if has_pretrained_backbone else set()
    for variable in model.weights:
        name = get_weight_path(variable)
        if name in stored and stored[name].shape == tuple(variable.shape):
            variable.assign(stored.pop(name))
        elif name not in optional:
            raise UserError(f"{path} is for another architecture: it has no {name} of shape {variable.shape}")
        elif (lora := name.replace("/kernel", "/lora_kernel")) + "_a" in stored:
            variable.assign(variable.numpy() + stored.pop(lora + "_a") @ stored.pop(lora + "_b"))
    if stored:
        raise UserError(f"{path} is for another architecture: the model has no weight {next(iter(stored))}")
