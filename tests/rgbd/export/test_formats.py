"""Exports of narrow models. `benchmarks/check_exports.py` does the same at full size."""

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_jldcf
import keras_rvtaf
from keras_jldcf.serving import build_inference_graphs
from keras_rgbd import assets
from keras_rgbd.errors import UserError
from keras_rgbd.export import validation
from keras_rgbd.files.images import read_image
from keras_rgbd.layers import set_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.resize import resize_array
from keras_rvtaf.layers import SEAFM, SECFM, SFF
from tests import tiny

SIZE = (64, 96)
PIXELS = read_image(assets.IMAGE_PATH).pixels
IMAGE = resize_array(PIXELS, SIZE)[None].astype("float32")


def build_depth_model(**arguments):
    keras.utils.set_random_seed(0)
    return keras_rvtaf.build_rvtaf(**{"width": 4, "vit_width": 16, "vit_positions": "00001", **arguments})


def build_saliency_model(backbone):
    keras.utils.set_random_seed(0)
    model = keras_jldcf.build_jldcf(backbone, width=4, k=8, input_shape=SIZE)
    model.get_layer("final").kernel.assign(np.random.default_rng(0).normal(0, 1, (1, 1, 8, 1)))
    return model


def assert_close(actual, expected):
    assert np.ptp(expected) > 1e-3
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.ptp(expected), rtol=0)


def run_litert(path, **inputs):
    interpreter = Interpreter(str(path))
    assert not [op for op in interpreter._get_ops_details() if op["op_name"].startswith(("Flex", "CUSTOM"))]
    assert {detail["name"] for detail in interpreter.get_input_details()} == set(inputs)
    return interpreter.get_signature_runner()(**inputs)


def test_each_fusion_exports_with_built_in_operators(tmp_path):
    fusions = iter([SFF, SEAFM, SECFM])  # one for each level; the other tests use AFM
    model = build_depth_model(fusion=lambda name: next(fusions)(name=name))
    keras_rvtaf.export(model, tmp_path / "m.tflite", size=SIZE)
    assert_close(run_litert(tmp_path / "m.tflite", image=IMAGE)["depth"], model(IMAGE))


@pytest.mark.parametrize("backbone", ["vgg16", "resnet50"])
def test_each_backbone_exports_with_built_in_operators(backbone, tmp_path):
    model, depth = build_saliency_model(backbone), IMAGE[..., :1].copy()
    depth[0, :9, :9] = np.nan
    keras_jldcf.export(model, tmp_path / "m.tflite")
    actual = run_litert(tmp_path / "m.tflite", image=IMAGE, depth=depth)["saliency"]
    assert_close(actual, model({"rgb": IMAGE, "depth": depth})["saliency"])


def test_onnx_files_load_as_predictors(tmp_path):
    model = build_depth_model()
    keras_rvtaf.export(model, tmp_path / "depth.onnx", format="onnx", size=SIZE)
    assert_close(
        keras_rvtaf.DepthEstimator.load(tmp_path / "depth.onnx").predict(PIXELS).network_output, model(IMAGE)[0, ..., 0]
    )
    model = build_saliency_model("vgg16")
    keras_jldcf.export(model, tmp_path / "saliency.onnx", format="onnx")
    actual, expected = (
        keras_jldcf.SaliencyDetector.load(source).predict(PIXELS, assets.DEPTH_PATH).probability
        for source in (tmp_path / "saliency.onnx", model)
    )
    assert_close(actual, expected)
    with pytest.raises(UserError, match="is a saliency model"):
        keras_rvtaf.DepthEstimator.load(tmp_path / "saliency.onnx")


def test_large_kernels_bypass_the_converter_and_become_initialisers(tmp_path, monkeypatch):
    monkeypatch.setattr("keras_rgbd.export.onnx._MIN_KERNEL_SIZE", 1)
    model, path = build_depth_model(), tmp_path / "m.onnx"
    keras_rvtaf.export(model, path, format="onnx", size=SIZE)
    onnx.checker.check_model(path)
    graph = onnx.load(path).graph
    assert [value.name for value in graph.input] == ["image"]
    assert {node.input[1] for node in graph.node if node.op_type == "Conv"} <= {x.name for x in graph.initializer}
    assert_close(onnxruntime.InferenceSession(path).run(["depth"], {"image": IMAGE})[0], model(IMAGE))


def test_a_photo_only_onnx_file_equals_the_two_models_in_python(tmp_path):
    model = build_saliency_model("vgg16")
    tiny.build_model().save(tmp_path / "depth.keras")
    set_metadata(model, ModelMetadata("saliency", SIZE, depth_model=str(tmp_path / "depth.keras")))
    keras_jldcf.export(model, tmp_path / "model.onnx", format="onnx", photo_only=True)
    pixels = np.uint8(IMAGE[0, ::8, ::8]).repeat(8, 0).repeat(8, 1)  # insensitive to the resizing method
    actual, expected = (
        keras_jldcf.SaliencyDetector.load(source).predict(pixels).network_output
        for source in (tmp_path / "model.onnx", model)
    )
    assert np.abs(actual - expected).mean() < 0.02 * np.ptp(expected)


def test_the_focal_length_is_an_input_or_fixed(tmp_path):
    model = tiny.build_model()
    set_metadata(model, ModelMetadata("depth", SIZE, normalised_focal_length=100 / np.sqrt(64 * 96), max_depth=10.0))
    expected = model(IMAGE).numpy()
    keras_rvtaf.export(model, tmp_path / "open.tflite")
    keras_rvtaf.export(model, tmp_path / "fixed.tflite", focal=150)
    for focal, focal_scale in ((0, 1), (100, 1), (150, 1.5)):
        assert_close(
            run_litert(tmp_path / "open.tflite", image=IMAGE, focal=np.float32([[focal]]))["depth"],
            focal_scale * expected,
        )
    assert_close(run_litert(tmp_path / "fixed.tflite", image=IMAGE)["depth"], 1.5 * expected)
    fixed = keras_rvtaf.DepthEstimator.load(tmp_path / "fixed.tflite")
    assert_close(fixed.predict(IMAGE[0].astype("uint8"), focal=150).network_output, 1.5 * expected[0, ..., 0])


def test_an_export_above_its_tolerance_leaves_no_file(tmp_path, monkeypatch):
    report = keras_rvtaf.export(tiny.build_model(), tmp_path / "kept.tflite", quantize="fp16", size=SIZE)
    expected = tiny.build_model()(IMAGE).numpy()
    error = np.abs(run_litert(report.path, image=IMAGE)["depth"] - expected).mean() / np.ptp(expected)
    assert report.error == pytest.approx(error, rel=0.02)
    monkeypatch.setitem(validation.TOLERANCES, "fp16", error / 2)
    with pytest.raises(UserError, match="above the tolerance"):
        keras_rvtaf.export(tiny.build_model(), tmp_path / "new" / "lost.tflite", quantize="fp16", size=SIZE)
    assert [path.name for path in tmp_path.iterdir()] == ["kept.tflite"]


def test_the_stock_converters_export_a_trained_depth_model(tmp_path):
    model = build_depth_model(input_shape=SIZE)
    model.compile("adam", keras_rvtaf.SILogLoss(), run_eagerly=True)
    model.train_on_batch(IMAGE, np.full((1, *SIZE, 1), 2.0))
    model.export(tmp_path / "saved", verbose=False)
    content = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert()
    assert_close(Interpreter(model_content=content).get_signature_runner()(image=IMAGE)["output_0"], model(IMAGE))


def test_a_saliency_network_runs_at_its_high_input_size():
    model, large_model = (
        build_saliency_model("vgg16"),
        keras_jldcf.build_jldcf("vgg16", width=4, k=8, input_shape=(96, 128)),
    )
    large_model.set_weights(model.get_weights())
    set_metadata(model, ModelMetadata("saliency", SIZE, high_input_size=(96, 128)))
    image = resize_array(PIXELS, (96, 128))[None].astype("float32")
    (graph,) = build_inference_graphs(model, (96, 128))
    actual = graph.run_eagerly({"image": image, "depth": image[..., :1]})["saliency"]
    assert_close(actual, large_model({"rgb": image, "depth": image[..., :1]})["saliency"])


def test_a_calibrated_file_computes_in_integers_and_its_error_is_reported(data, tmp_path):
    model, calibration_data = (
        build_depth_model(vit_positions="00000"),
        keras_rvtaf.load_dataset(data / "nyu" / "dev_val.txt")[:8],
    )
    report = keras_rvtaf.export(model, tmp_path / "m.tflite", quantize="int8", calibrate=calibration_data, size=SIZE)
    maps = [t for t in Interpreter(str(report.path)).get_tensor_details() if list(t["shape"][:3]) == [1, 16, 24]]
    assert {tensor["dtype"] for tensor in maps} == {np.int8}
    expected = model(IMAGE).numpy()
    error = np.abs(run_litert(report.path, image=IMAGE)["depth"] - expected).mean() / np.ptp(expected)
    assert (report.precision, report.error) == ("full-int8", pytest.approx(error, rel=0.02))


def test_a_calibrated_file_applies_a_focal_length_that_calibration_never_saw(data, tmp_path):
    calibration_data = keras_rvtaf.load_dataset(data / "nyu" / "dev_train.txt")[::30]
    report = keras_rvtaf.export("indoor-mobile", tmp_path / "m.tflite", quantize="int8", calibrate=calibration_data)
    estimator, expected_estimator = map(keras_rvtaf.DepthEstimator.load, (report.path, "indoor-mobile"))
    for sample in keras_rvtaf.load_dataset(data / "nyu" / "dev_val.txt")[::20]:
        actual, expected = (
            each.predict(sample.read()[0], focal=900).values for each in (estimator, expected_estimator)
        )
        assert np.abs(np.log(actual / expected)).mean() < 0.1


def test_a_calibrated_saliency_file_still_takes_depth_in_any_unit(data, tmp_path):
    calibration_data, path = (
        keras_jldcf.load_dataset(data / "rgbd-real")[:4],
        tmp_path / "m.tflite",
    )  # their depth is 8-bit
    keras_jldcf.export(build_saliency_model("vgg16"), path, quantize="int8", calibrate=calibration_data)
    depth = 2 + IMAGE[..., :1] / 255
    metres, millimetres = (run_litert(path, image=IMAGE, depth=x)["saliency"] for x in (depth, 1024 * depth))
    np.testing.assert_array_equal(metres, millimetres)
    assert np.abs(metres - run_litert(path, image=IMAGE, depth=np.ones_like(depth))["saliency"]).max() > 0


def test_an_onnx_file_is_quantised_with_calibration_data(data, tmp_path):
    keras.utils.set_random_seed(0)
    model = keras_rvtaf.build_rvtaf(width=32, vit_width=32, vit_positions="00001")
    calibration_data, path = keras_rvtaf.load_dataset(data / "nyu" / "dev_val.txt")[:4], tmp_path / "m.onnx"
    with pytest.raises(UserError, match="and calibrate"):
        keras_rvtaf.export(model, path, format="onnx", quantize="int8")
    report = keras_rvtaf.export(model, path, format="onnx", quantize="int8", calibrate=calibration_data, size=SIZE)
    op_types = {node.op_type for node in onnx.load(path).graph.node}
    assert {"QuantizeLinear", "MatMulInteger"} <= op_types
    actual, expected = onnxruntime.InferenceSession(path).run(["depth"], {"image": IMAGE})[0], model(IMAGE).numpy()
    assert report.error == pytest.approx(np.abs(actual - expected).mean() / np.ptp(expected), rel=0.02)
