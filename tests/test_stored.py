"""Files that released versions wrote, in `stored/FORMAT/`, with the outputs that they produced then.

Commit c8f5474 wrote `*_layers.keras`, `layer_outputs.npz` and `saliency*`; commit a646582 wrote the others. The two
`*_layers.keras` models together hold every layer, loss and metric that c8f5474 registered. Never regenerate them.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_jldcf
import keras_rvtaf
from keras_jldcf import SaliencyLoss
from keras_jldcf import load_model as load_saliency_model
from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.images import read_image
from keras_rvtaf import DepthEstimator, SILogLoss
from keras_rvtaf.metrics import DepthMetric
from keras_rvtaf.model import all_outputs
from tests import tiny

STORED = Path(__file__).parent / "stored" / "1"
IMAGE_PATH, EXPECTED = STORED / "pairs" / "0.png", dict(np.load(STORED / "answers.npz"))
LAYER_OUTPUTS = dict(np.load(STORED / "layer_outputs.npz"))
IMAGES = read_image(IMAGE_PATH).pixels[None].astype("float32")
DEPTH = np.load(STORED / "pairs" / "0.npy")


@pytest.mark.parametrize("name", ["confident.keras", "confident.tflite"])
def test_a_model_and_its_export_reproduce_their_outputs(name):
    depth = DepthEstimator.load(STORED / name, "keras").predict(IMAGE_PATH)
    np.testing.assert_allclose(depth.network_output, EXPECTED["coarse"], rtol=1e-4)
    np.testing.assert_allclose(depth.network_uncertainty, EXPECTED["uncertainty"], rtol=1e-4)


def test_a_depth_file_keeps_its_scale():
    np.testing.assert_allclose(read_depth(STORED / "depth.png"), EXPECTED["metres"], atol=6e-4)


def test_a_run_predicts_and_resumes(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    np.testing.assert_allclose(
        DepthEstimator.load(run, "keras").predict(IMAGE_PATH).network_output, EXPECTED["run"], rtol=1e-4
    )
    (first,) = tiny.read_last_state(run)[2]
    tiny.fit(STORED / "pairs" / "list.txt", run, epochs=2)
    history = tiny.read_last_state(run)[2]
    assert history[0] == first
    assert [row["step"] for row in history] == [1, 2]


def assert_outputs_match(actual, model_name):
    prefix = f"{model_name}/"
    expected = {key.removeprefix(prefix): value for key, value in LAYER_OUTPUTS.items() if key.startswith(prefix)}
    assert expected
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-4, atol=1e-5, err_msg=name)


def test_stored_depth_layers_reproduce_their_outputs():
    model = keras_rvtaf.load_model(STORED / "depth_layers.keras")
    assert_outputs_match(all_outputs(model)(IMAGES), "depth_layers")


def test_stored_saliency_layers_reproduce_their_outputs():
    model = load_saliency_model(STORED / "saliency_layers.keras")
    assert_outputs_match(model({"rgb": IMAGES, "depth": DEPTH[None, ..., None]}), "saliency_layers")


def test_stored_metadata_sets_the_focal_length_and_range():
    depth = DepthEstimator.load(STORED / "depth_layers.keras", "keras").predict(IMAGE_PATH)
    assert (depth.camera.fx, depth.max_depth) == pytest.approx((1.1 * (12 * 16) ** 0.5, 10))
    assert depth.network_output.shape == (24, 32)


def test_stored_losses_and_metrics_keep_their_configuration():
    model = keras.saving.load_model(STORED / "depth_layers.keras")
    assert (type(model.loss), model.loss.alpha) == (SILogLoss, 0.85)
    (metric,) = keras.saving.deserialize_keras_object(model.get_compile_config()["metrics"])
    assert (type(metric), metric.name, metric.min_depth, metric.max_depth) == (DepthMetric, "abs_rel", 0.5, 4.0)
    loss = keras.saving.load_model(STORED / "saliency_layers.keras").loss["saliency"]
    assert (type(loss), loss.iou) == (SaliencyLoss, 0.5)


@pytest.mark.parametrize("name", ["saliency_run", "saliency.tflite"])
def test_stored_saliency_run_and_export_reproduce_their_outputs(name):
    saliency = keras_jldcf.SaliencyDetector.load(STORED / name, "keras").predict(IMAGE_PATH, DEPTH)
    np.testing.assert_allclose(saliency.network_output, LAYER_OUTPUTS["saliency_run"], rtol=1e-4, atol=1e-5)


def test_stored_saliency_run_resumes(tmp_path):
    run = shutil.copytree(STORED / "saliency_run", tmp_path / "run")
    model = load_saliency_model(STORED / "saliency_layers.keras")
    dataset = keras_jldcf.load_dataset(STORED / "saliency_data")
    (first_epoch,) = tiny.read_last_state(run)[2]
    keras_jldcf.train(model, dataset, run, epochs=2, batch_size=4, learning_rate=0.01, verbose=False)
    history = tiny.read_last_state(run)[2]
    assert history[0] == first_epoch
    assert [row["step"] for row in history] == [2, 4]
