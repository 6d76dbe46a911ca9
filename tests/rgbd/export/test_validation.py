"""The export check can fail, on each output and on each branch of the focal length."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.context import context

from keras_rgbd.errors import UserError
from keras_rgbd.export import validation
from keras_rgbd.export.graph import InferenceGraph, TensorSpec
from keras_rgbd.registry.metadata import ModelMetadata


def compute_outputs(inputs):
    depth = (1 + inputs["image"][..., :1]) * (1 + inputs["focal"][..., None, None])
    return {
        "depth": depth,
        "is_metric": tf.ones((1, 1)),
        "scene_score": tf.fill((1, 1), 3.0),
        "uncertainty": depth / 99,
    }


GRAPH = InferenceGraph(
    "model",
    ModelMetadata("depth", (8, 8), normalised_focal_length=1.0),
    {"image": TensorSpec((8, 8, 3), ""), "focal": TensorSpec((1,), "")},
    {"depth": TensorSpec((8, 8, 1), "")},
    compute_outputs,
    [],
)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize(
    ("name", "run_export"),
    [
        ("depth", lambda x: GRAPH.run_eagerly(x | {"focal": 0 * x["focal"]})),
        ("is_metric", lambda x: GRAPH.run_eagerly(x) | {"is_metric": np.zeros((1, 1))}),
        ("scene_score", lambda x: GRAPH.run_eagerly(x) | {"scene_score": np.full((1, 1), 0.1)}),
        ("uncertainty", lambda x: GRAPH.run_eagerly(x) | {"uncertainty": np.zeros((1, 8, 8, 1))}),
    ],
)
def test_a_wrong_output_is_rejected(name, run_export, precision, monkeypatch, tmp_path):
    monkeypatch.setattr(validation, "open_export", lambda path: run_export)
    with pytest.raises(UserError, match=f"`{name}` differs from Keras"):
        validation.validate_export(GRAPH, tmp_path, precision)


def test_a_file_that_its_runtime_cannot_run_is_rejected(monkeypatch, tmp_path):
    def run_export(inputs):
        raise RuntimeError("failed to prepare")

    monkeypatch.setattr(validation, "open_export", lambda path: run_export)
    with pytest.raises(UserError, match=r"can't be run \(failed to prepare\).*higher precision"):
        validation.validate_export(GRAPH, tmp_path, "full-int8")


def test_the_reference_is_computed_on_the_cpu(monkeypatch, tmp_path):
    devices = set()

    def record_device(inputs):
        devices.add(context().device_spec.device_type)  # None unless a device is requested
        return compute_outputs(inputs)

    monkeypatch.setattr(validation, "open_export", lambda path: GRAPH.run_eagerly)
    assert validation.validate_export(replace(GRAPH, function=record_device), tmp_path, "float32")[0] == 0
    assert devices == {"CPU"}
