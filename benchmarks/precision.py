"""What each precision costs a trained model: size, difference from Keras, and the score on validation data."""

import argparse
import math
import tempfile
from pathlib import Path

from check_exports import FORMATS, PRESETS, TRAINING_DATA, get_package

import keras_jldcf
import keras_rvtaf
from keras_jldcf.evaluation import evaluate as evaluate_saliency
from keras_rgbd.export.validation import TOLERANCES
from keras_rgbd.files.masks import convert_to_uint8
from keras_rgbd.registry.run_directory import read_run_metadata
from keras_rgbd.samples import select_evenly_spaced
from keras_rgbd_apps.commands.execution import run_command
from keras_rvtaf.evaluation import evaluate as evaluate_depth

QUANTIZE_OPTIONS = {"float32": None, "fp16": "fp16", "int8": "int8", "full-int8": "int8", "onnx-int8": "int8"}
TASK_PACKAGES = {"depth": keras_rvtaf, "saliency": keras_jldcf}


def measure_d1(model_path: Path, data_directory: Path) -> float:
    estimator = keras_rvtaf.DepthEstimator.load(model_path)
    dataset = keras_rvtaf.load_dataset(data_directory / "nyu" / "dev_val.txt")
    return evaluate_depth(dataset, lambda _, pixels: estimator.predict(pixels, scene="indoor").metres, "nyu")["d1"]


def measure_s_measure(model_path: Path, data_directory: Path) -> float:
    detector = keras_jldcf.SaliencyDetector.load(model_path)
    dataset = keras_jldcf.load_dataset(data_directory / "duts-val")[::4]
    scores, _ = evaluate_saliency(dataset, lambda sample: convert_to_uint8(detector.predict(sample.image).probability))
    return scores["s_measure"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds nyu/, duts-train/ and duts-val/")
    parser.add_argument("--only", nargs="+", default=PRESETS, metavar="M", help="presets or run directories")
    parser.add_argument("--precisions", nargs="+", choices=QUANTIZE_OPTIONS, default=QUANTIZE_OPTIONS)
    args = parser.parse_args()
    tolerances = dict(TOLERANCES)
    TOLERANCES.update(dict.fromkeys(TOLERANCES, math.inf))  # so that a file which `export` would reject is scored too
    print("| Model | Precision | MB | Difference | δ1 or S |\n|---|---|--:|--:|--:|")
    for name in args.only:
        is_run = name not in PRESETS
        package = TASK_PACKAGES[read_run_metadata(Path(name))["settings"]["task"]] if is_run else get_package(name)
        measure_score = measure_d1 if package is keras_rvtaf else measure_s_measure
        model = package.load_model(name)
        samples = select_evenly_spaced(package.load_dataset(args.data / TRAINING_DATA[package]), 16)
        for precision in args.precisions:
            options = {"quantize": QUANTIZE_OPTIONS[precision], "calibrate": samples if "-" in precision else None}
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "model.onnx" if precision == "onnx-int8" else "model.tflite")
                report = package.export(model, path, format=FORMATS[path.suffix], **options)
                score = measure_score(path, args.data)
            difference = f"{report.error:.2g}" + (", rejected" if report.error > tolerances[report.precision] else "")
            print(f"| {name} | {precision} | {report.megabytes:.1f} | {difference} | {score:.4f} |", flush=True)


if __name__ == "__main__":
    raise SystemExit(run_command(main))
