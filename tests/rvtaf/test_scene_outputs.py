"""The sky, the scene classes and the assumed focal length in the inference graph, and their adaptation."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from keras_rgbd.layers import ResizeToGrid, attach_metadata, get_metadata, set_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf.layers import DepthHead
from keras_rvtaf.layers.experts import RoomExpertBlend
from keras_rvtaf.serving import build_inference_graphs
from keras_rvtaf.training import adaptation

METADATA = ModelMetadata(
    "depth",
    (8, 8),
    normalised_focal_length=1.0,
    max_depth=200,
    high_input_size=(16, 16),
    sky_depth=125,
    metric_scenes=(0, 1),
    metric_scenes_without_focal=(0,),
    focal_uncertainty=0.4,
)


@pytest.fixture
def model():
    """Depth is 200 · sigmoid(red - 10), the uncertainty 0.3, and the scene probabilities are 0.2, 0.7 and 0.1."""
    images = keras.Input((None, None, 3))
    x = ResizeToGrid(1, 64)(attach_metadata(images, METADATA))
    head = DepthHead(200, 3, name="head")
    model = keras.Model(images, head([x, x, keras.layers.GlobalAveragePooling2D(keepdims=True)(x)])[0])
    kernel = np.zeros((3, 3, 3, 1))
    kernel[1, 1, 0] = 1
    head.logit.set_weights([kernel, np.array([-10])])
    head.calibration.assign([0, 0.3])
    head.scene_classifier.dense.set_weights([np.zeros((3, 3)), np.log([0.2, 0.7, 0.1]) / 10])
    return model


def run_graph(model, image, focal_length=0):
    (graph,) = build_inference_graphs(model, image.shape[:2])
    return graph.run_eagerly({"image": image[None].astype("float32"), "focal": np.full((1, 1), focal_length, "f4")})


def create_landscape():
    image = np.full((8, 8, 3), 10.0)
    image[:3] = 12
    return image


def test_sky_is_flagged_and_clipped_before_the_focal_length_applies(model):
    outputs = run_graph(model, create_landscape(), focal_length=16)
    np.testing.assert_array_equal(outputs["sky"][0, :, 0, 0], [1] * 3 + [0] * 5)
    np.testing.assert_allclose(outputs["depth"][0, :, 0, 0], [250] * 3 + [200] * 5, rtol=1e-5)


@pytest.mark.parametrize(("focal_length", "odds", "uncertainty"), [(8, 9, 0.3), (0, 0.25, 0.5)])
def test_assumed_focal_length_restricts_scenes_and_widens_the_interval(model, focal_length, odds, uncertainty):
    outputs = run_graph(model, create_landscape(), focal_length)
    assert outputs["scene_score"].item() == pytest.approx(np.log(odds), abs=1e-4)
    assert outputs["is_metric"].item() == (odds > 1)
    np.testing.assert_allclose(outputs["uncertainty"], uncertainty, rtol=1e-5)


def test_high_input_size_bypasses_the_working_resolution(model):
    image = np.full((16, 16, 3), 10.0)
    image[:, ::2] = 12
    np.testing.assert_array_equal(run_graph(model, image)["sky"][0, 0, :, 0], [1, 0] * 8)
    set_metadata(model, replace(METADATA, high_input_size=None))
    assert np.ptp(run_graph(model, image)["depth"]) < 1e-3


@pytest.mark.parametrize("factor", [0.1, 5])
def test_rescaling_and_a_smaller_range_preserve_the_sky(model, factor):
    adaptation.set_max_depth(model, 10)
    adaptation.rescale_depth(model, factor)
    outputs = run_graph(model, create_landscape())
    np.testing.assert_array_equal(outputs["sky"][0, :, 0, 0], [1] * 3 + [0] * 5)
    assert outputs["depth"][0, -1, 0, 0] == pytest.approx(200 * factor / (1 + factor), rel=1e-4)


@pytest.mark.parametrize("max_depth", [None, 500])
def test_the_fitted_scale_is_exact_where_the_sigmoid_is_not_linear(model, max_depth):
    adaptation.fit_scale(model, [(np.array([100.0]), np.array([170.0]))], max_depth)
    assert model(create_landscape()[None]).numpy()[0, -1, 0, 0] == pytest.approx(170, rel=1e-4)


def test_range_beyond_the_sky_removes_the_sky(model):
    adaptation.set_max_depth(model, 500)
    assert (get_metadata(model).max_depth, get_metadata(model).sky_depth) == (500, None)
    assert "sky" not in run_graph(model, create_landscape())


def test_refitted_classifier_accepts_only_images_like_the_training_data(model):
    red, blue = (np.broadcast_to(np.array(colour, "float32"), (8, 8, 3)) for colour in ([9, 1, 0], [0, 1, 9]))
    adaptation.fit_scene_classifier(model, [red] * 4)
    for focal_length in (0, 8):
        assert [run_graph(model, x, focal_length)["is_metric"].item() for x in (red, blue)] == [1, 0]


def test_interval_recovers_a_known_quantile():
    rng = np.random.default_rng(0)
    error_scales = rng.uniform(0.1, 1, 50_000)
    gain, floor = adaptation.fit_interval(np.abs(rng.normal(0, error_scales)), error_scales)
    assert gain * 0.5 + floor == pytest.approx(1.645 * 0.5, rel=0.06)


def test_probability_of_a_scene_other_than_a_room_widens_the_interval(model):
    set_metadata(model, replace(METADATA, scene_uncertainty=0.2**0.5))
    np.testing.assert_allclose(
        run_graph(model, create_landscape(), 8)["uncertainty"], 0.5, rtol=1e-5
    )  # 0.09 + 0.8 · 0.2


@pytest.mark.parametrize(("gate_logit", "expected"), [(-30, 100), (30, 5), (0, 200 / (1 + 39**0.5))])
def test_gate_blends_the_general_depth_with_the_room_experts_in_its_smaller_range(gate_logit, expected):
    blend, logits, embedding = RoomExpertBlend(max_weight=1), np.zeros((1, 2, 2, 1), "f4"), np.zeros((1, 1, 1, 3), "f4")
    blend(logits, logits, embedding)
    blend.gate.bias.assign([gate_logit])
    np.testing.assert_allclose(200 * keras.ops.sigmoid(blend(logits, logits, embedding)), expected, rtol=1e-3)
