"""Continue the shipped depth presets on a CPU, with their backbones and room experts frozen.

    KERAS_BACKEND=jax python -m recipes.presets.frozen ROOT --validation CAMERAS [NAME ...]

ROOT is as for `recipes.presets`. Views, features and trained models that are already in ROOT are kept, so the same
command continues an interrupted run. The other presets learn from `indoor`, which is therefore trained first.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
from safetensors.numpy import save_file

from keras_rgbd.files.outputs import write_atomically
from keras_rgbd.weights import read_weights
from keras_rvtaf import load_model
from recipes.presets.data.pools import build_pool
from recipes.presets.frozen.configs import CONFIGS, POOLS, TEACHER_PRESET, FrozenConfig
from recipes.presets.frozen.features import write_features
from recipes.presets.frozen.labelling import write_pseudo_labels
from recipes.presets.frozen.models import build_bottleneck, get_stored_weights
from recipes.presets.frozen.regression import fit_classifiers, transfer_weights
from recipes.presets.frozen.sampling import open_views
from recipes.presets.frozen.stages import centre_scale, train_bottleneck, train_decoder
from recipes.presets.frozen.views import write_views
from recipes.presets.options import parse_options
from recipes.presets.packaging import PACKAGE_DIRECTORIES, write_preset


def cache_features(root: Path, name: str, config: FrozenConfig) -> None:
    if not (root / f"{name}.tflite").exists():
        command = [sys.executable, "-m", "recipes.presets.frozen.backbones", str(root), name]
        subprocess.run(command, env=os.environ | {"KERAS_BACKEND": "tensorflow"}, check=True)
    for pool_name, view_count in (config.view_counts | {"val": None}).items():
        if not (root / "views" / pool_name).exists():
            build_pool(root, pool_name, POOLS[pool_name][0])
            write_views(root, pool_name, POOLS[pool_name][1])
        write_features(root / f"{name}.tflite", root / "views" / pool_name, view_count)


def train_preset(root: Path, name: str, config: FrozenConfig) -> keras.Model:
    model, pools = load_model(name), [open_views(root, pool_name, name) for pool_name in config.view_counts]
    if config.spec.has_public_backbone:
        teacher = load_model(TEACHER_PRESET)
        read_weights(teacher, root / f"frozen-{TEACHER_PRESET}.safetensors", has_pretrained_backbone=False)
        teacher_pools = [open_views(root, pool_name, TEACHER_PRESET) for pool_name in config.view_counts]
        transfer_weights(teacher, model, list(zip(teacher_pools, pools, strict=True)))
    train_bottleneck(model, root, name, config.bottleneck)
    fit_classifiers(model, pools)
    if name == TEACHER_PRESET:
        blended = build_bottleneck(model, "room_blend")
        for pool_name in ("photos", "rooms", "duts"):
            write_pseudo_labels(root, pool_name, name, blended)
    train_decoder(model, root, name, config.decoder, config.spec.metadata.input_size)
    centre_scale(model, root, name)
    return model


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_options(__doc__, list(CONFIGS), argv)
    for name in dict.fromkeys([TEACHER_PRESET, *args.names]):
        config, weights_path = CONFIGS[name], args.root / f"frozen-{name}.safetensors"
        if args.steps:
            bottleneck, decoder = (replace(x, step_count=args.steps) for x in (config.bottleneck, config.decoder))
            config = replace(config, bottleneck=bottleneck, decoder=decoder)
        if not weights_path.exists():
            cache_features(args.root, name, config)
            weights = get_stored_weights(train_preset(args.root, name, config), config.spec.has_public_backbone)
            with write_atomically(weights_path) as temporary_path:
                save_file(weights, temporary_path)
        if name in args.names:
            output_directory = args.out or PACKAGE_DIRECTORIES["depth"]
            output_directory.mkdir(parents=True, exist_ok=True)
            write_preset(weights_path, config.spec, args.validation, output_directory / f"{name}.safetensors")


if __name__ == "__main__":
    main()
