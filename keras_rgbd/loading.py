"""Loading presets, run directories and .keras files as Keras models."""

import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import keras

from keras_rgbd.backbones import load_pretrained
from keras_rgbd.errors import UserError
from keras_rgbd.layers import set_metadata
from keras_rgbd.model import TaskModel, find_metadata_layer
from keras_rgbd.registry.cache import compute_sha256
from keras_rgbd.registry.presets import ModelRegistry, Preset
from keras_rgbd.weights import read_weights


def load_keras_model(
    source: str | Path,
    registry: ModelRegistry,
    model_class: type[TaskModel],
    build: Callable[..., TaskModel],
    compile: bool,
    freeze: bool,
) -> keras.Model:
    """Load `source`. `compile` applies to saved files, and `freeze` to presets."""
    preset_or_path = registry.resolve_model(source)
    if isinstance(preset_or_path, Preset):
        return _load_preset(preset_or_path, build, freeze)
    if preset_or_path.suffix != ".keras":
        raise UserError(f"{source} is not a Keras model: pass a preset, a run directory or a .keras file")
    model = _load_file(preset_or_path, compile)
    if holder := find_metadata_layer(model):
        registry.check_task(holder.metadata, source)
    return model if model.compiled else model_class.from_model(model)


def _load_preset(preset: Preset, build: Callable[..., TaskModel], freeze: bool) -> TaskModel:
    if compute_sha256(preset.weights) != preset.sha256:
        raise UserError(f"{preset.weights} is corrupt (its SHA-256 differs): reinstall keras-rgbd")
    model = build(**preset.arguments, weights=None)
    if preset.backbone:
        load_pretrained(model.get_layer("backbone"), preset.backbone)
    read_weights(model, preset.weights, has_pretrained_backbone=bool(preset.backbone))
    set_metadata(model, preset.metadata)
    if freeze:
        model.freeze_backbone()
        model.freeze_batch_norm()
    return model


def _load_file(path: Path, compile: bool) -> keras.Model:
    if path.is_file() and not zipfile.is_zipfile(path):  # Keras reports this as "File not found"
        raise UserError(f"{path} is truncated or corrupt (it is not a complete zip archive): copy or save it again")
    try:
        return keras.saving.load_model(path, compile=compile)
    except Exception as error:  # Keras raises whatever its zip, HDF5 and JSON readers do
        cause = _describe_root_cause(error)
        if compile:
            model = _load_file(path, compile=False)
            warnings.warn(f"{path} was loaded without its optimiser, losses and metrics ({cause})", stacklevel=4)
            return model
        raise UserError(
            f"{path} can't be loaded ({cause}). It is corrupt, or has a custom layer that must be imported first"
        ) from error


def _describe_root_cause(error: BaseException) -> str:
    while error.__context__:
        error = error.__context__
    return str(error).strip().partition("\n")[0].partition(". ")[0][:200] or type(error).__name__
