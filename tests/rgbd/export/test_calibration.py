"""Full-integer quantisation of a small network whose channels differ in range, as a MobileNet's do."""

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from keras_rgbd.export import calibration
from keras_rgbd.export.equalisation import equalise_depthwise_inputs
from keras_rgbd.export.flatbuffer import LiteRTGraph, OperatorCode
from keras_rgbd.export.graph import InferenceGraph, TensorSpec
from keras_rgbd.export.litert import write_litert
from keras_rgbd.registry.metadata import ModelMetadata

IMAGES = np.random.default_rng(0).uniform(-1, 1, (12, 1, 16, 16, 3)).astype("float32")
EXAMPLES, IMAGE = [{"image": image} for image in IMAGES[1:]], IMAGES[0]
CHANNEL_RANGES = np.geomspace(0.5, 30, 8)


@pytest.fixture(scope="module", params=["relu", "hard_swish", "residual"])
def converted(request, tmp_path_factory):
    """A float32 file, and the output that Keras computes for `IMAGE`."""
    keras.utils.set_random_seed(0)
    generator, layers = np.random.default_rng(0), keras.layers
    expand = layers.Conv2D(8, 1, activation="relu" if request.param == "relu" else "hard_swish")
    depthwise = layers.DepthwiseConv2D(3, padding="same" if request.param == "residual" else "valid")
    expanded = expand(inputs := keras.Input((16, 16, 3)))
    if request.param == "residual":
        features = keras.layers.Add()([depthwise(expanded), layers.Rescaling(0.01)(expanded)])
    else:
        features = depthwise(layers.ZeroPadding2D(((0, 2), (0, 2)))(expanded))
    model = keras.Model(inputs, layers.Conv2D(1, 1)(layers.ELU()(features)))
    expand.kernel.assign(generator.uniform(0.2, 0.4, (1, 1, 3, 8)) * CHANNEL_RANGES)
    expand.bias.assign(0.2 * CHANNEL_RANGES)
    depthwise.kernel.assign(generator.normal(size=(3, 3, 8, 1)) / CHANNEL_RANGES[:, None])
    specs = {"image": TensorSpec((16, 16, 3), "")}, {"depth": TensorSpec((16, 16, 1), "")}
    graph = InferenceGraph(
        "tiny", ModelMetadata("depth", (16, 16)), *specs, lambda x: {"depth": model(x["image"])}, [model]
    )
    write_litert(graph, path := tmp_path_factory.mktemp("calibration") / "tiny.tflite", "float32")
    return path.read_bytes(), model(IMAGE).numpy()


def compute_error(graph, expected):
    actual = Interpreter(model_content=graph.serialise()).get_signature_runner()(image=IMAGE)["depth"]
    return np.abs(actual - expected).mean() / np.ptp(expected)


def test_equalisation_keeps_the_function_and_gives_every_channel_the_same_range(converted):
    content, expected = converted
    graph = LiteRTGraph(content)
    ((tensor, (low, high)),) = equalise_depthwise_inputs(graph, EXAMPLES).items()
    assert compute_error(graph, expected) < 1e-5
    values = np.reshape(list(graph.compute_tensors([tensor], EXAMPLES)), (-1, 8))
    assert values.max() == pytest.approx(high, rel=1e-4)
    assert low <= 0
    assert (values.max(axis=0) > 0.5 * high).all()


def test_equalisation_lowers_the_error_of_the_integer_graph(converted, monkeypatch):
    content, expected = converted
    equalised_error = compute_error(calibration.quantise_graph(LiteRTGraph(content), EXAMPLES, ["head"]), expected)
    monkeypatch.setattr(calibration, "equalise_depthwise_inputs", lambda graph, examples: {})
    plain_error = compute_error(calibration.quantise_graph(LiteRTGraph(content), EXAMPLES, ["head"]), expected)
    assert equalised_error < min(0.01, plain_error / 2)


def test_only_the_input_and_the_output_are_converted_however_many_passes_measure_the_ranges(converted, monkeypatch):
    content, expected = converted
    graph = calibration.quantise_graph(LiteRTGraph(content), EXAMPLES, ["head"])
    codes = [graph.get_code(operator) for operator in graph.operators]
    assert (codes.count(OperatorCode.QUANTIZE), codes.count(OperatorCode.DEQUANTIZE)) == (1, 1)
    monkeypatch.setattr(calibration, "_MAX_ELEMENT_COUNT", 3000)
    error = compute_error(calibration.quantise_graph(LiteRTGraph(content), EXAMPLES, ["head"]), expected)
    assert error == pytest.approx(compute_error(graph, expected), rel=0.05)
