import json

import keras
import numpy as np
import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.layers import attach_metadata, get_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf.datasets import load_dataset
from keras_rvtaf.layers import DepthHead
from keras_rvtaf.loading import load_model
from keras_rvtaf.training.api import fine_tune
from keras_rvtaf.training.settings import FINE_TUNING
from keras_rvtaf.training.sky import render_landscape
from tests import tiny


@pytest.fixture(scope="module")
def base_run(pairs, tmp_path_factory):
    run = tmp_path_factory.mktemp("base")
    tiny.fit(pairs, run, epochs=1, steps_per_epoch=100, colour=0, learning_rate=0.03)
    return run


def test_a_model_adapts_to_a_new_camera_scale_and_range(base_run, tmp_path, capsys):
    far = tiny.write_pairs(tmp_path / "far", size=(20, 60), focal=70, seed=1)
    data, out = load_dataset(far, depth_scale=0.1), tmp_path / "run"  # 10 to 50 m
    scores = fine_tune(base_run, data, out, epochs=2, colour=0, zoom=1, learning_rate=0.01)
    before = json.loads((out / "scores.json").read_text())["before"]
    assert before["d1"] < 0.1 < 0.8 < scores["d1"]
    log = capsys.readouterr().err
    assert all(text in log for text in ("check depth_scale", "Before: d1", "After:  d1", "Training on 1"))

    tuned, start = load_model(out), load_model(base_run)
    metadata = get_metadata(tuned)
    assert (metadata.input_size, metadata.normalised_focal_length) == ((16, 48), pytest.approx(70 / (20 * 60) ** 0.5))
    assert 50 < metadata.max_depth == tuned.get_layer("head").max_depth < 60
    assert all(
        map(np.array_equal, *(model.get_layer("backbone").get_weights() for model in (tuned, start)), strict=True)
    )
    image, ground_truth = data[10].read()
    assert np.median(tuned(np.float32(image)[None]).numpy()[0, ..., 0] / ground_truth) == pytest.approx(1, abs=0.15)
    assert fine_tune(base_run, data, out, epochs=2, colour=0, zoom=1, learning_rate=0.01) == scores


def test_the_initial_model_is_kept_if_no_epoch_improves_on_it(base_run, pairs, tmp_path):
    scores = fine_tune(base_run, load_dataset(pairs), tmp_path, epochs=1, learning_rate=30, verbose=False)
    report = json.loads((tmp_path / "scores.json").read_text())
    assert report["epoch"] == 0
    assert scores["abs_rel"] < 1.5 * report["before"]["abs_rel"]
    assert get_metadata(load_model(tmp_path)).max_depth == 10


def test_a_run_cannot_start_from_itself(base_run, pairs):
    with pytest.raises(UserError, match="its initial model"):
        fine_tune(base_run / "best.keras", load_dataset(pairs), base_run)


def test_a_run_resumes_without_its_initial_model_and_with_its_own_defaults(pairs, tmp_path, monkeypatch):
    start, data, run = tmp_path / "start.keras", load_dataset(pairs), tmp_path / "run"
    tiny.build_model().save(start)
    fine_tune(start, data, run, epochs=1, min_steps=1, verbose=False)
    before = json.loads((run / "scores.json").read_text())["before"]
    (run / "scores.json").unlink()  # as in an interrupted run
    start.write_bytes(b"not a model")
    monkeypatch.setitem(FINE_TUNING, "learning_rate", 0.5)
    fine_tune(start, data, run, epochs=2, verbose=False)
    assert [(row["epoch"], row["step"]) for row in tiny.read_last_state(run)[2]] == [(0, 0), (1, 3), (2, 6)]
    assert json.loads((run / "scores.json").read_text())["before"] == before


def test_fine_tuning_leaves_the_edge_layers_of_a_model_on_a_backbone_unchanged(pairs, tmp_path):
    images = keras.Input((None, None, 3))
    fine = keras.layers.Conv2D(2, 1, name="upconv0")(images / 255)
    metres = DepthHead(10, name="head")([fine], keras.layers.Conv2D(1, 4, 4, name="coarse")(images / 255))[0]
    keras.Model(images, metres).save(tmp_path / "start.keras")
    fine_tune(tmp_path / "start.keras", load_dataset(pairs), tmp_path / "run", epochs=1, min_steps=1, size=(24, 32))
    start, tuned = load_model(tmp_path / "start.keras"), load_model(tmp_path / "run" / "last.keras")
    for name, is_frozen in (("upconv0", True), ("head", True), ("coarse", False)):
        assert np.array_equal(*(model.get_layer(name).get_weights()[0] for model in (start, tuned))) == is_frozen


def test_the_sky_stays_beyond_its_threshold_after_a_resumed_fine_tune_on_rooms(pairs, tmp_path):
    images = keras.Input((None, None, 3))
    x = attach_metadata(images, ModelMetadata("depth", (24, 32), max_depth=200, sky_depth=125))
    coarse = keras.layers.Conv2D(1, 1, name="coarse")
    head = DepthHead(200, name="head")
    model = keras.Model(images, head([x], coarse(x / 255 - 0.5))[0])
    head.logit.set_weights([np.zeros((3, 3, 3, 1)), np.zeros(1)])
    coarse.set_weights([np.reshape([0, 0, 12], (1, 1, 3, 1)), np.array([-1])])  # blue is far
    model.save(tmp_path / "start.keras")

    def shrink_far_depths(logs):  # as a long run on rooms does
        callback.model.get_layer("coarse").set_weights([np.reshape([0, 0, 5], (1, 1, 3, 1)), np.array([-1.9])])

    callback = keras.callbacks.LambdaCallback(on_train_begin=shrink_far_depths)
    for epochs in (1, 2):
        settings = {"epochs": epochs, "min_steps": 1, "size": (24, 32), "callbacks": [callback], "verbose": False}
        fine_tune(tmp_path / "start.keras", load_dataset(pairs), tmp_path / "run", **settings)
    image, sky_mask = render_landscape((24, 32), np.random.default_rng(5))
    tuned, uncalibrated = (load_model(tmp_path / "run" / name) for name in ("best.keras", "last.keras"))
    metres = tuned(np.float32(image[None])).numpy()[0, ..., 0]
    assert np.median(metres[sky_mask]) < get_metadata(uncalibrated).sky_depth
    assert np.mean((metres >= get_metadata(tuned).sky_depth) == sky_mask) > 0.95
