"""The shipped weights, on real images, through the default runtime. Accuracy thresholds are on validation data."""

import json
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import keras_jldcf
import keras_rvtaf
from keras_jldcf.evaluation import evaluate
from keras_rgbd import assets
from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.masks import convert_to_uint8
from keras_rgbd_apps.rvtaf import cli as rvtaf


@pytest.fixture(scope="module")
def estimator():
    return keras_rvtaf.DepthEstimator.load()


@pytest.mark.parametrize(("preset", "d1", "abs_rel"), [("indoor", 0.9, 0.105), ("indoor-mobile", 0.79, 0.15)])
def test_depth_presets_keep_their_accuracy_on_validation_rooms(preset, d1, abs_rel, data, capsys):
    assert rvtaf.main(["evaluate", str(data / "nyu" / "dev_val.txt"), "--model", preset, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["images"], scores["protocol"], scores["runtime"], scores["precision"]) == (
        82,
        "nyu",
        "litert",
        "int8",
    )
    assert scores["d1"] > d1
    assert scores["abs_rel"] < abs_rel


@pytest.mark.parametrize(("preset", "s_measure", "mae"), [("general", 0.9, 0.04), ("general-mobile", 0.87, 0.06)])
def test_saliency_presets_find_validation_objects(preset, s_measure, mae, data):
    detector = keras_jldcf.SaliencyDetector.load(preset)
    samples = keras_jldcf.load_dataset(data / "duts-val")[::5]
    scores, _ = evaluate(samples, lambda sample: convert_to_uint8(detector.predict(sample.image).probability))
    assert scores["s_measure"] > s_measure
    assert scores["mae"] < mae


@pytest.mark.parametrize(
    ("load", "preset"),
    [(keras_rvtaf.DepthEstimator.load, "indoor-mobile"), (keras_jldcf.SaliencyDetector.load, "general-mobile")],
)
def test_mobile_graphs_are_small_and_use_delegate_compatible_tensors(load, preset):
    content = load(preset).runtime.runners[0].read_model()
    interpreter = Interpreter(model_content=content)
    tensors = interpreter.get_tensor_details()
    assert len(content) < 6e6
    assert max(len(tensor["shape"]) for tensor in tensors) == 4
    ops = interpreter._get_ops_details()
    assert {tensors[op["inputs"][1]]["dtype"] for op in ops if op["op_name"] == "DEPTHWISE_CONV_2D"} == {np.float32}
    assert np.int64 not in {tensor["dtype"] for tensor in tensors}


def test_interval_covers_at_least_90_percent_of_frames_outside_its_calibration_and_ranks_errors(estimator, data):
    rooms = [sample.read() for sample in keras_rvtaf.load_dataset(data / "nyu" / "dev_val.txt")[::2]]
    depths, window = estimator.predict([image for image, _ in rooms], focal=519), np.s_[:, 45:471:4, 41:601:4]
    errors = np.abs(
        np.log([depth.metres / ground_truth for depth, (_, ground_truth) in zip(depths, rooms, strict=True)])
    )[window]
    uncertainties = np.array([depth.uncertainty for depth in depths])[window]
    assert 0.9 < np.mean(errors <= uncertainties) < 0.99  # it is calibrated on cameras that are harder than NYU's
    is_least_certain = uncertainties > np.quantile(uncertainties, 0.8, axis=(1, 2), keepdims=True)
    assert errors[is_least_certain].mean() > 1.03 * errors.mean()


def test_scale_is_insensitive_to_the_white_border_of_nyu_images(estimator, data):
    images = [sample.read()[0] for sample in keras_rvtaf.load_dataset(data / "nyu" / "dev_val.txt")[::5]]
    borderless_images = [np.pad(image[8:-8, 8:-8], ((8, 8), (8, 8), (0, 0)), "edge") for image in images]
    with_border, without_border = (
        np.log([depth.network_output for depth in estimator.predict(x)]).mean() for x in (images, borderless_images)
    )
    assert without_border == pytest.approx(with_border, abs=0.025)


@pytest.mark.parametrize("colour", [0, 128, 255, (30, 90, 200)])
def test_a_plain_image_has_no_object_and_a_faint_disc_on_it_is_one(colour):
    detector, (rows, columns) = keras_jldcf.SaliencyDetector.load("general-mobile"), np.indices((480, 640))
    plain = colour + np.random.default_rng(0).normal(0, 3, (480, 640, 3)) + columns[..., None] / 40
    assert not detector.predict(plain.clip(0, 255).astype("uint8")).probability.any()
    disc = np.hypot(rows - 240, columns - 320) < 100
    plain[disc] += 30 * np.sign(140 - np.mean(colour))
    assert detector.predict(plain.clip(0, 255).astype("uint8")).probability[disc].mean() > 0.5


def test_saliency_is_invariant_to_depth_polarity_unit_and_dtype():
    detector, depth = keras_jldcf.SaliencyDetector.load(), read_depth(assets.DEPTH_PATH)
    expected = detector.predict(assets.IMAGE_PATH, depth).probability
    assert 0.1 < expected.mean() < 0.5
    for encoded_depth in ((depth * 1000).astype("uint16"), np.where(depth > 0, 255 - 40 * depth, 0).astype("uint8")):
        assert np.abs(detector.predict(assets.IMAGE_PATH, encoded_depth).probability - expected).mean() < 0.01


@pytest.mark.parametrize("preset", ["indoor", "indoor-mobile"])
def test_rooms_are_metric_and_streets_are_not(preset, data):
    estimator = keras_rvtaf.DepthEstimator.load(preset)
    rooms = [sample.read()[0][8:-8, 8:-8] for sample in keras_rvtaf.load_dataset(data / "nyu" / "dev_val.txt")[::8]]
    streets = [sample.image for sample in keras_rvtaf.load_dataset(data / "kitti" / "frames.txt")[::3]]
    assert [depth.is_metric for depth in estimator.predict(rooms + streets)] == [True] * 11 + [False] * 4


@pytest.mark.parametrize(("preset", "min_d1"), [("indoor", 0.45), ("indoor-mobile", 0.2)])
def test_depth_presets_know_the_scale_of_streets_roughly(preset, min_d1, data, capsys):
    list_path = data / "cameras" / "outdoor.txt"
    assert rvtaf.main(["evaluate", str(list_path), "--depth-scale", "1000", "--model", preset, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["d1"] > min_d1


@pytest.mark.parametrize("preset", ["indoor", "indoor-mobile"])
def test_streets_have_a_sky_where_lidar_has_no_return_and_rooms_have_none(preset, data):
    estimator = keras_rvtaf.DepthEstimator.load(preset)
    streets = [sample.read() for sample in keras_rvtaf.load_dataset(data / "cameras" / "outdoor.txt", depth_scale=1000)]
    masks = [(estimator.predict(image).sky_mask, ground_truth > 0) for image, ground_truth in streets]
    assert np.mean([sky_mask.mean() for sky_mask, _ in masks]) > 0.04
    assert np.mean([sky_mask[has_return].mean() for sky_mask, has_return in masks]) < 0.02
    rooms = [sample.image for sample in keras_rvtaf.load_dataset(data / "nyu" / "dev_val.txt")[::8]]
    assert not any(depth.sky_mask.any() for depth in estimator.predict(rooms))


def test_raspberry_pi_example_matches_the_estimator_without_tensorflow(estimator, data, tmp_path):
    image, model = data / "nyu" / "train" / "rgb_00018.jpg", tmp_path / "indoor.tflite"
    model.write_bytes(estimator.runtime.runners[0].read_model())
    import_blocker = "import sys, runpy; sys.modules.update(tensorflow=None, keras=None, keras_rgbd=None, cv2=None); "
    script = import_blocker + "runpy.run_path('examples/raspberry_pi.py')"
    subprocess.run([sys.executable, "-c", script, model, image, tmp_path / "depth.npy", "600"], check=True)
    assert np.abs(np.load(tmp_path / "depth.npy") / estimator.predict(image, focal=600).metres - 1).mean() < 0.03


def test_photo_only_export_matches_the_detector(tmp_path):
    report = keras_jldcf.export("general-mobile", tmp_path / "whole.tflite", quantize="int8", photo_only=True)
    assert report.megabytes < 12
    actual, expected = (
        keras_jldcf.SaliencyDetector.load(m).predict(assets.IMAGE_PATH)
        for m in (tmp_path / "whole.tflite", "general-mobile")
    )
    assert actual.depth_source == "estimated"
    assert np.abs(actual.probability - expected.probability).mean() < 0.01


def test_fine_tuning_on_streets_adapts_the_range_camera_and_scene_classifier(data, tmp_path):
    frames = keras_rvtaf.load_dataset(data / "kitti" / "frames.txt")
    keras_rvtaf.fine_tune(
        "indoor", frames[:3], tmp_path / "run", val=frames[9:], epochs=1, steps_per_epoch=2, batch_size=1
    )
    tuned, (image, ground_truth) = keras_rvtaf.DepthEstimator.load(tmp_path / "run", "keras"), frames[5].read()
    street = tuned.predict(image)
    assert np.median(street.metres[ground_truth > 0] / ground_truth[ground_truth > 0]) == pytest.approx(1, abs=0.35)
    np.testing.assert_allclose(tuned.predict(image, focal=frames[5].focal).metres, street.metres, rtol=1e-4)
    assert not tuned.predict(data / "nyu" / "train" / "rgb_00018.jpg").is_metric


def test_transformer_preset_exports_to_onnx(estimator, tmp_path):
    assert keras_rvtaf.export("indoor", tmp_path / "indoor.onnx", format="onnx").error < 1e-3
    estimators = estimator.load(tmp_path / "indoor.onnx"), estimator
    actual, expected = (x.predict(assets.IMAGE_PATH, scene="indoor") for x in estimators)
    assert np.abs(actual.metres / expected.metres - 1).mean() < 0.03  # the default runtime's weights are int8
