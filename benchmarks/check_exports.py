"""Export the papers' full-size models, with random weights, and every preset, and print each file's validation."""

import argparse
import functools
import resource
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import numpy as np

import keras_jldcf
import keras_rvtaf
from keras_jldcf.presets import REGISTRY as SALIENCY_REGISTRY
from keras_rgbd.errors import UserError
from keras_rgbd_apps.commands.execution import run_command
from keras_rvtaf.presets import REGISTRY as DEPTH_REGISTRY

PRESETS = [*DEPTH_REGISTRY.preset_names, *SALIENCY_REGISTRY.preset_names]
MODELS = [
    *(f"rvtaf-{fusion}" for fusion in ("afm", "sff", "seafm", "secfm")),
    *(f"jldcf-{backbone}" for backbone in ("resnet101", "resnet50", "vgg16")),
    *PRESETS,
]
FORMATS = {".tflite": "litert", ".onnx": "onnx", "": "savedmodel"}
TRAINING_DATA = {keras_rvtaf: "nyu/dev_train.txt", keras_jldcf: "duts-train"}


def get_package(name: str) -> ModuleType:
    return keras_rvtaf if name.startswith("rvtaf-") or name in DEPTH_REGISTRY.preset_names else keras_jldcf


@functools.lru_cache(1)
def create_model(name: str) -> keras.Model:
    if name in PRESETS:
        return get_package(name).load_model(name)
    keras.utils.set_random_seed(0)
    architecture, _, variant = name.partition("-")
    if architecture == "rvtaf":
        return keras_rvtaf.build_rvtaf(fusion=variant)
    model = keras_jldcf.build_jldcf(variant)
    if variant == "vgg16":  # its output would otherwise be nearly constant
        model.get_layer("final").kernel.assign(np.random.default_rng(0).normal(0, 0.3, (1, 1, 64, 1)))
    return model


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="keep the files in this directory")
    parser.add_argument("--only", nargs="+", metavar="FILE", help="such as rvtaf-afm+int8.onnx")
    parser.add_argument("--data", type=Path, help="holds nyu/ and duts-train/, on which int8 ONNX files are calibrated")
    args, has_failed = parser.parse_args(), False
    for path in map(Path, args.only or [name + suffix for name in MODELS for suffix in FORMATS]):
        name, _, precision = path.stem.partition("+")
        package = get_package(name)
        options: dict[str, Any] = {"format": FORMATS[path.suffix], "quantize": precision or None}
        if precision and path.suffix == ".onnx":
            options["calibrate"] = package.load_dataset(args.data / TRAINING_DATA[package])[:2]
        with tempfile.TemporaryDirectory() as directory:
            try:
                print(package.export(create_model(name), (args.keep or Path(directory)) / path, **options), flush=True)
            except UserError as error:
                has_failed = True
                print(f"{path}: {error}", flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")
    return int(has_failed)


if __name__ == "__main__":
    raise SystemExit(run_command(main))
