import os

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_rgbd.errors import UserError
from keras_rgbd.registry import downloads
from keras_rgbd.weights import read_weights, write_weights
from keras_rvtaf import build_rvtaf, load_model
from keras_rvtaf.layers import FUSIONS
from tests import tiny

TABLE_1 = "00000 00005 00014 00023 00032 00041 00113 00122 00131 00212 00221 00311 01112 01121 01211 02111 11111"
NARROW = {"width": 4, "vit_width": 16}


def create_images(*shape):
    return np.random.default_rng(0).uniform(0, 255, (*shape, 3)).astype("float32")


def test_parameter_differences_match_table_1():
    def count_parameters(positions):
        with keras.StatelessScope(initialize_variables=False):  # counts the weights without drawing them
            return build_rvtaf(vit_positions=positions).count_params() / 2**20

    rows = {row: count_parameters(row) for row in ("00005", "00014", "00023", "00122")}
    assert rows["00014"] - rows["00005"] == pytest.approx(89.828 - 64.815, abs=0.001)
    assert rows["00122"] - rows["00023"] == pytest.approx(102.335 - 89.828, abs=0.001)
    assert rows["00014"] == rows["00023"]


def test_rows_of_table_1_with_the_same_vit_stages_have_equal_parameter_counts():
    counts = {}
    for row in TABLE_1.split():
        model = build_rvtaf(vit_positions=row, **NARROW)
        assert [len(model.get_layer(f"vit{i}").blocks) for i in range(1, 6) if row[i - 1] != "0"] == [
            int(digit) for digit in row if digit != "0"
        ]
        counts.setdefault(tuple(digit != "0" for digit in row), set()).add(model.count_params())
    assert [len(sizes) for sizes in counts.values()] == [1] * 6


def test_fusion_parameter_ratios_match_table_2():
    def count_parameters(name):
        layers = {channels: FUSIONS[name]() for channels in (64, 128, 256)}
        for channels, layer in layers.items():
            layer.build([(None, None, None, channels)] * 2)
        return sum(layer.count_params() for layer in layers.values())

    for name, paper in (("seafm", 0.836), ("secfm", 2.159), ("afm", 3.320)):
        assert count_parameters(name) / count_parameters("sff") == pytest.approx(paper / 1.665, abs=0.01)


@pytest.mark.parametrize("settings", [NARROW, {"encoder": "dinov2_small", "weights": None, "working_pixels": 3000}])
def test_one_graph_returns_depth_at_any_input_size(settings):
    model = build_rvtaf(**settings)
    traced = tf.function(model, [tf.TensorSpec((None, None, None, 3))])
    for size in ((250, 250), (375, 1242), (33, 65), (1, 1)):
        depth = traced(create_images(1, *size)).numpy()
        assert depth.shape == (1, *size, 1)
        assert 0 < depth.min() <= depth.max() <= 10
    np.testing.assert_allclose(traced(create_images(1, 33, 65)), model(create_images(1, 33, 65)), atol=1e-3)


@pytest.mark.parametrize("arguments", [NARROW, {"encoder": "mobilenetv3", "weights": None}])
def test_a_saved_model_loads_without_a_download(arguments, tmp_path, monkeypatch):
    model, images = build_rvtaf(max_depth=80, **arguments), create_images(1, 40, 56)
    model.save(tmp_path / "model.keras")
    monkeypatch.delattr(downloads, "download_backbone_weights")
    assert np.mean(model(images)) > 10
    np.testing.assert_allclose(load_model(tmp_path / "model.keras")(images), model(images), rtol=1e-5)


def test_weights_of_another_architecture_are_rejected(tmp_path):
    model = build_rvtaf(**NARROW)
    write_weights({v.path: v.numpy() for v in model.weights}, tmp_path / "w.safetensors")
    copy = build_rvtaf(**NARROW)
    read_weights(copy, tmp_path / "w.safetensors", has_pretrained_backbone=False)
    np.testing.assert_allclose(copy(create_images(1, 32, 32)), model(create_images(1, 32, 32)), rtol=0.01)
    with pytest.raises(UserError, match="another architecture"):
        read_weights(build_rvtaf(fusion="sff", **NARROW), tmp_path / "w.safetensors", has_pretrained_backbone=False)


def test_files_that_are_not_depth_models_are_named(tmp_path):
    tiny.build_model().save(tmp_path / "broken.keras")
    os.truncate(tmp_path / "broken.keras", 5000)
    with pytest.raises(UserError, match=r"broken\.keras is truncated or corrupt"):
        load_model(tmp_path / "broken.keras")
    with pytest.raises(UserError, match="indor: no such model"):
        load_model("indor")


@pytest.mark.parametrize("arguments", [{"vit_positions": "023"}, {"fusion": "sum"}, {"width": 6}, {"weights": "coco"}])
def test_invalid_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        build_rvtaf(**arguments)
