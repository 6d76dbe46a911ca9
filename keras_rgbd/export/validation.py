"""Checking an exported file: load it in its own runtime, run it on a real image, and compare it with Keras."""

import math
from pathlib import Path

import keras
import numpy as np

from keras_rgbd import assets
from keras_rgbd.errors import UserError
from keras_rgbd.export.graph import InferenceGraph
from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.images import read_image
from keras_rgbd.inference.runners import Arrays, Runner, open_export, prepare_inputs

TOLERANCES = {"float32": 1e-3, "fp16": 5e-3, "int8": 2e-2, "full-int8": 5e-2}
"""The largest relative error of each precision, as `_compute_errors` measures it."""

_AUXILIARY_TOLERANCE_FACTOR = 5  # for the uncertainty and the scene score of quantised files
_MIN_SCORE_SCALE = 10.0  # log-odds


def create_test_inputs(graph: InferenceGraph) -> list[Arrays]:
    """Return inputs from the sample image: with an unknown focal length and, if `graph` takes one, with a known one."""
    size, focal_length = graph.metadata.input_size, graph.metadata.normalised_focal_length or 1.0
    inputs = prepare_inputs(size, read_image(assets.IMAGE_PATH).pixels, read_depth(assets.DEPTH_PATH))
    focal_input = {"focal": np.full((1, 1), 1.5 * focal_length * math.sqrt(math.prod(size)), np.float32)}
    return [inputs, inputs | focal_input] if "focal" in graph.inputs else [inputs]


def validate_export(graph: InferenceGraph, path: Path, precision: str) -> tuple[float, Runner]:
    """Return the main output's error, or any output's in float32, and the file's runner. Raise above a tolerance."""
    with keras.device("cpu"):  # a GPU may multiply float32 matrices in TF32, whose error exceeds the tolerance
        cases = [(inputs, graph.run_eagerly(inputs)) for inputs in create_test_inputs(graph)]
    # The file is opened only now, so that its memory and that of Keras's activations don't add up.
    runner, main_name, main_error = open_export(path), next(iter(graph.outputs)), 0.0
    fix = "please report this" if precision == "float32" else "choose a higher precision"
    for inputs, expected in cases:
        try:
            actual = runner(inputs)
        except RuntimeError as cause:  # such as scales too far apart for LiteRT's integer multipliers
            message = f"{graph.source} in {precision} can't be run ({cause}), so nothing was written; {fix}"
            raise UserError(message) from cause
        for name, error in _compute_errors(actual, expected, main_name, precision).items():
            is_auxiliary = name != main_name and precision != "float32"
            tolerance = TOLERANCES[precision] * (_AUXILIARY_TOLERANCE_FACTOR if is_auxiliary else 1)
            if not error <= tolerance:
                raise UserError(
                    f"{graph.source} in {precision}: `{name}` differs from Keras by a relative {error:.2g}, above the "
                    f"tolerance of {tolerance:g}, so nothing was written; {fix}"
                )
            if not is_auxiliary:
                main_error = max(main_error, error)
    return main_error, runner


def _compute_errors(actual: Arrays, expected: Arrays, main_name: str, precision: str) -> dict[str, float]:
    """Return each output's error: relative to its range for the main output, and to its magnitude for the others.

    In float32 it is that of the worst pixel. Quantisation moves a few edge pixels far, so otherwise it is the mean.
    """
    errors = {}
    for name, values in expected.items():
        difference, magnitude = np.abs(actual[name] - values), float(np.abs(values).max())
        scale = max(np.ptp(values), 1e-3 * magnitude, 1e-9) if name == main_name else max(magnitude, 1e-9)
        if name == "scene_score":
            scale = max(magnitude, _MIN_SCORE_SCALE)
        elif name == "is_metric" and "scene_score" in expected:
            # A score near 0 may change sign within its own tolerance, but the flag must follow the file's score.
            difference, scale = np.abs(actual[name] - (actual["scene_score"] > 0)), 1.0
        elif name == "sky":  # a pixel at the threshold may flip in any precision
            difference, scale = difference.mean(keepdims=True), 1.0
        errors[name] = float((difference.max() if precision == "float32" else difference.mean()) / scale)
    return errors
