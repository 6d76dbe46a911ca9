"""From trained weights to a preset's two files: NAME.safetensors and NAME.json."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras

import keras_jldcf.presets
import keras_rvtaf.presets
from keras_rgbd.backbones import load_pretrained
from keras_rgbd.registry.cache import compute_sha256
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.weights import read_tensors, read_weights, write_weights
from keras_rvtaf.model import build_rvtaf
from recipes.presets.calibration import calibrate, measure_errors
from recipes.presets.configs import TrainingConfig
from recipes.presets.data.pools import CANONICAL_FOCAL
from recipes.presets.training.losses import MAX_DEPTH, SKY_THRESHOLD
from recipes.presets.training.models import DEPTH_ARGUMENTS

PACKAGE_DIRECTORIES = {
    "depth": keras_rvtaf.presets.REGISTRY.directory,
    "saliency": keras_jldcf.presets.REGISTRY.directory,
}
SALIENCY_DEPTH_PRESET = "indoor-mobile"  # estimates a saliency preset's missing depth
TRAINING_DATA = {
    "depth": "Measured and rendered depth, sky masks, and images model-labelled by a DINOv2-L teacher",
    "saliency": "10,353 DUTS-TR images and masks, with depth model-labelled by a DINOv2-L teacher",
}
LICENCE = "Non-commercial research, as most of the training data is. docs/recipe.md lists each source's terms"


@dataclass(frozen=True)
class PresetSpec:
    """What a preset's JSON states about its weights.

    Attributes:
        arguments: of the builder, apart from the input size and `DEPTH_ARGUMENTS`.
        metadata: the task and the input sizes.
        has_public_backbone: whether the weights omit the backbone's public ones.
    """

    arguments: dict[str, Any]
    metadata: ModelMetadata
    has_public_backbone: bool
    training_data: str

    @classmethod
    def from_config(cls, config: TrainingConfig) -> PresetSpec:
        size, high_size = config.sizes[0], max(config.sizes)
        metadata = ModelMetadata(
            config.task, (size, size), high_input_size=(high_size,) * 2 if high_size > size else None
        )
        return cls(config.arguments, metadata, bool(config.lora_rank), TRAINING_DATA[config.task])

    def build_depth_model(self) -> keras.Model:
        """Return the untrained model, with the backbone's public weights if the preset omits them."""
        model = build_rvtaf(**self.builder_arguments, weights=None)
        if self.has_public_backbone:
            load_pretrained(model.get_layer("backbone"), self.arguments["backbone"])
        return model

    @property
    def builder_arguments(self) -> dict[str, Any]:
        if self.metadata.task == "saliency":
            return self.arguments | {"input_shape": list(self.metadata.input_size)}
        return self.arguments | DEPTH_ARGUMENTS | {"working_pixels": math.prod(self.metadata.input_size)}


def write_preset(weights_path: Path, spec: PresetSpec, validation_directory: Path, preset_path: Path) -> None:
    """Quantise the weights, calibrate a depth model on `validation_directory`, and write `preset_path` and its JSON."""
    tensors = read_tensors(weights_path)
    write_weights(tensors, preset_path)
    if spec.metadata.task == "saliency":
        metadata = replace(spec.metadata, depth_model=SALIENCY_DEPTH_PRESET)
    else:
        model = spec.build_depth_model()
        read_weights(model, preset_path, spec.has_public_backbone)
        calibration = calibrate(measure_errors(model, spec.metadata.input_size, validation_directory))
        write_weights(tensors | {"head/calibration": calibration.interval}, preset_path)
        metadata = replace(
            spec.metadata,
            normalised_focal_length=CANONICAL_FOCAL,
            max_depth=MAX_DEPTH,
            sky_depth=SKY_THRESHOLD,
            metric_scenes=calibration.metric_scenes,
            metric_scenes_without_focal=calibration.metric_scenes_without_focal,
            focal_uncertainty=calibration.focal_uncertainty,
            scene_uncertainty=calibration.scene_uncertainty,
        )
    description = {
        "sha256": compute_sha256(preset_path),
        "arguments": spec.builder_arguments,
        "card": metadata.to_dict(),
        "backbone": spec.arguments["backbone"] if spec.has_public_backbone else None,
        "precision": "int8",
        "data": spec.training_data,
        "terms": LICENCE,
        "scores": {},
    }
    preset_path.with_suffix(".json").write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
