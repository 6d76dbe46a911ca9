"""Exporting a graph: check the options, write the file atomically, validate it and measure it."""

import contextlib
import statistics
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_rgbd.dependencies import describe_missing_module
from keras_rgbd.errors import UserError, format_option
from keras_rgbd.export import litert, savedmodel
from keras_rgbd.export.graph import InferenceGraph
from keras_rgbd.export.validation import TOLERANCES, create_test_inputs, validate_export
from keras_rgbd.files.outputs import write_atomically
from keras_rgbd.inference.runners import Arrays, Runner, list_model_versions
from keras_rgbd.samples import select_evenly_spaced

SUFFIXES = {"litert": ".tflite", "onnx": ".onnx"}
CALIBRATION_IMAGE_COUNT = 100


@dataclass(frozen=True)
class ExportReport:
    """The measurements of an exported file. `error` is relative to the output's range."""

    path: Path
    precision: str
    error: float
    megabytes: float
    milliseconds: float

    def __str__(self) -> str:
        return (
            f"{self.path}: {self.precision}, {self.megabytes:.1f} MB, {self.milliseconds:.0f} ms an image; differs "
            f"from Keras by {self.error:.2g} of the output's range (the tolerance is {TOLERANCES[self.precision]:g})"
        )


def check_export_options(output_path: Path, format: str, quantize: str | None, is_calibrated: bool) -> None:
    """Reject an invalid combination of options, before any model is loaded."""
    int8_option, suffix = format_option("quantize", "int8"), SUFFIXES.get(format, output_path.suffix)
    for is_invalid, message in (
        (keras.backend.backend() != "tensorflow", "Exporting requires TensorFlow: set KERAS_BACKEND=tensorflow"),
        (format not in ("savedmodel", *SUFFIXES), f"format must be savedmodel, litert or onnx, got {format!r}"),
        (quantize not in (None, "fp16", "int8"), f"quantize must be fp16 or int8, got {quantize!r}"),
        (
            quantize and format == "savedmodel",
            f"A SavedModel can't be quantised: use {format_option('format', 'litert')}",
        ),
        (
            quantize and format == "onnx" and not is_calibrated,
            f"Quantising an ONNX file requires {int8_option} and {format_option('calibrate')}",
        ),
        (is_calibrated and quantize != "int8", f"{format_option('calibrate')} requires {int8_option}"),
        (output_path.suffix != suffix, f"{output_path}: the name of a {format} file must end with {suffix}"),
    ):
        if is_invalid:
            raise UserError(message)


def export_graphs(
    graphs: Sequence[InferenceGraph],
    output_path: Path,
    format: str,
    quantize: str | None,
    calibration_data: Sequence[Any] | None,
    create_inputs: Callable[[Any], Arrays],
    build_bytes_signature: Callable[[Sequence[InferenceGraph]], Callable],
) -> ExportReport:
    """Export the first of `graphs`. A SavedModel becomes the next version under `output_path`.

    Args:
        create_inputs: converts a sample of `calibration_data` to the graph's inputs.
        build_bytes_signature: builds a SavedModel's `serve_bytes` from all of `graphs`.
    """
    graph, precision = graphs[0], "full-int8" if calibration_data else quantize or "float32"
    examples = [
        {name: np.asarray(inputs[name], np.float32) for name in graph.inputs}
        for inputs in map(create_inputs, select_evenly_spaced(calibration_data or (), CALIBRATION_IMAGE_COUNT))
    ]
    if format == "savedmodel":
        output_path /= str(max(list_model_versions(output_path), default=0) + 1)
    new_directories = [directory for directory in output_path.parents if not directory.exists()]
    try:
        with write_atomically(output_path) as path:
            if format == "savedmodel":
                savedmodel.write_saved_model(graph, path, build_bytes_signature(graphs))
            elif format == "onnx":
                _import_onnx_writer()(graph, path, precision, examples)
            else:
                litert.write_litert(graph, path, precision, examples)
            error, runner = validate_export(graph, path, precision)
            milliseconds = _measure_latency(runner, create_test_inputs(graph)[0])
            del runner  # Windows can't rename a file that is open
            byte_count = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    except BaseException:
        for directory in new_directories:
            with contextlib.suppress(OSError):
                directory.rmdir()
        raise
    return ExportReport(output_path, precision, error, byte_count / 1e6, milliseconds)


def _import_onnx_writer() -> Callable[..., None]:
    try:
        from keras_rgbd.export.onnx import write_onnx
    except ImportError as error:
        raise UserError(describe_missing_module(error.name)) from error
    return write_onnx


def _measure_latency(runner: Runner, inputs: Arrays) -> float:
    """Return the median time of a few runs, in ms."""
    durations: list[float] = []
    while len(durations) < 9 and sum(durations) < 2:
        durations.append(timeit.timeit(lambda: runner(inputs), number=1))
    return 1000 * statistics.median(durations)
