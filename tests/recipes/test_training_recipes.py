"""Narrow versions of the papers' networks learn real data, and every recipe trains from its command line."""

import argparse
import csv
import json
import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_jldcf
import keras_rvtaf
from keras_jldcf import SaliencyLoss, build_jldcf
from keras_jldcf.metrics import s_measure
from keras_rgbd import assets
from keras_rgbd.layers import attach_metadata, get_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd_apps.commands.ablation import count_operations
from keras_rgbd_apps.jldcf import train_command
from keras_rvtaf import SILogLoss, WarmupCosine, build_rvtaf
from keras_rvtaf.metrics import depth_metrics
from tests import tiny

ROOT = Path(__file__).parents[2]
VARIANTS = runpy.run_path(str(ROOT / "recipes/ablate_jldcf.py"))["VARIANTS"]
TWO_STEPS = "--width", 4, "--epochs", 1, "--steps-per-epoch", 2, "--batch-size", 1


def read_first_batch(batches):
    return next(batches.as_numpy_iterator())


def assert_predicts_depth(run):
    relative = keras_rvtaf.DepthEstimator.load(run, "keras").predict(assets.IMAGE_PATH).relative
    assert (relative.min(), relative.max()) == (0, 1)


def run_recipe(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(ROOT / "recipes" / name), run_name="__main__")
    return stop.value.code


def test_a_narrow_rvtaf_overfits_real_pairs(data):
    keras.utils.set_random_seed(0)
    dataset = keras_rvtaf.load_dataset(data / "nyu/dev_train.txt")[::200]
    images, metres = read_first_batch(dataset.to_tf_dataset(4, (48, 64)))
    model = build_rvtaf(width=8, vit_width=32, vit_positions="00011", input_shape=(48, 64, 3))
    model.compile("adam", SILogLoss(), metrics=depth_metrics("d1"))
    model.fit(
        tf.data.Dataset.from_tensors((images, metres)).repeat(150),
        shuffle=False,
        callbacks=[WarmupCosine(1e-2, end=1e-5)],
        verbose=0,
    )
    assert float(depth_metrics("d1")[0](metres, model(images))) > 0.9


def test_a_narrow_jldcf_overfits_real_triplets(data):
    keras.utils.set_random_seed(0)
    inputs, masks = read_first_batch(keras_jldcf.load_dataset(data / "rgbd-real").to_tf_dataset(3, (48, 48)))
    model = build_jldcf("vgg16", width=4, k=16, input_shape=(48, 48))
    model.compile("adam", SaliencyLoss(1))
    model.fit(
        tf.data.Dataset.from_tensors((inputs, masks)).repeat(200),
        shuffle=False,
        callbacks=[WarmupCosine(2e-3)],
        verbose=0,
    )
    predictions = np.uint8(255 * model(inputs)["saliency"].numpy()[..., 0])
    assert np.mean([s_measure(*pair) for pair in zip(predictions, masks[..., 0] > 0.5, strict=True)]) > 0.95


@pytest.fixture
def triplets(tmp_path):
    return tiny.write_triplets(tmp_path / "data")


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_each_jldcf_variant_takes_a_step(triplets, variant):
    keras.utils.set_random_seed(0)
    model = build_jldcf(**{"backbone": "vgg16", **variant}, width=4, k=8, input_shape=(32, 32))
    batch = read_first_batch(keras_jldcf.load_dataset(triplets).to_tf_dataset(2, model=model))
    model.compile("sgd", SaliencyLoss(), run_eagerly=True)
    first = model.get_layer("backbone").trainable_weights[0]
    before = first.numpy()
    assert np.isfinite(model.train_on_batch(*batch)).all()
    assert np.isfinite(first.numpy()).all()
    assert not np.array_equal(first.numpy(), before)


def test_the_jldcf_ablation_writes_a_table_and_its_run_can_be_fine_tuned(triplets, tmp_path, monkeypatch, capsys):
    options = "--width", 4, "--size", "32x32", "--epochs", 1, "--steps-per-epoch", 2
    assert run_recipe(monkeypatch, "ablate_jldcf.py", triplets, "--out", tmp_path, "--only", "B-vgg", *options) == 0
    (row,) = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    scores = json.loads((tmp_path / "B-vgg/scores.json").read_text())["after"]
    assert (row["variant"], float(row["s_measure"])) == ("B-vgg", round(scores["s_measure"], 3))
    assert f"| B-vgg | {row['parameters (M)']} | {row['GMAC']} |" in capsys.readouterr().out
    settings = json.loads((tmp_path / "B-vgg/run.json").read_text())["settings"]
    assert (settings["optimizer"], settings["momentum"], settings["learning_rate"]) == ("sgd", 0.99, 1e-4)

    parser = argparse.ArgumentParser()
    train_command.add_arguments(parser)
    options = "--epochs", "2", "--learning-rate", "0.003", "--from", str(tmp_path / "B-vgg")
    tuned = train_command.run(parser.parse_args([str(triplets), "--out", str(tmp_path / "tuned"), *options]))
    assert tuned["s_measure"] > scores["s_measure"]
    assert f"Before: s_measure {scores['s_measure']:.4g}" in capsys.readouterr().err


def test_the_jldcf_recipe_trains_a_model_that_predicts(triplets, tmp_path, monkeypatch):
    options = *TWO_STEPS, "--size", "32x32", "--backbone", "vgg16"
    assert run_recipe(monkeypatch, "train_jldcf.py", triplets, "--out", tmp_path / "run", *options) == 0
    detector = keras_jldcf.SaliencyDetector.load(tmp_path / "run", "keras")
    probability = detector.predict(assets.IMAGE_PATH, assets.DEPTH_PATH).probability
    assert 0 < probability.min() < probability.max() < 1


def test_the_nyu_recipe_trains_only_the_decoder_if_the_backbone_is_frozen(pairs, tmp_path, monkeypatch):
    options = *TWO_STEPS, "--vit-width", 16, "--vit-positions", "00001", "--crop", "16x24", "--freeze-backbone"
    assert run_recipe(monkeypatch, "train_nyu.py", pairs, "--out", tmp_path, *options) == 0
    keras.utils.set_random_seed(0)
    initial, trained = build_rvtaf(width=4, vit_width=16, vit_positions="00001"), keras_rvtaf.load_model(tmp_path)
    changed = {
        layer.name
        for layer in initial.layers
        if layer.weights
        and not all(map(np.array_equal, layer.get_weights(), trained.get_layer(layer.name).get_weights(), strict=True))
    }
    assert changed == {"aspp", "head", "upconv0", *(f"{name}{i}" for name in ("upconv", "fusion") for i in (1, 2, 3))}
    assert_predicts_depth(tmp_path)


@pytest.mark.parametrize(
    ("recipe", "options", "label"),
    [
        ("ablate_vit.py", ["--only", "00000"], "vit-00000"),
        ("ablate_fusion.py", ["--vit-positions", "00000", "--only", "sff"], "sff"),
    ],
)
def test_a_depth_ablation_writes_a_table_and_a_model_that_predicts(
    pairs, tmp_path, monkeypatch, recipe, options, label
):
    assert run_recipe(monkeypatch, recipe, pairs, "--out", tmp_path, *TWO_STEPS, "--crop", "16x16", *options) == 0
    (row,) = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert row["variant"] == label
    assert_predicts_depth(tmp_path / options[-1])


def test_the_kitti_recipe_trains_and_scores_by_garg(data, tmp_path, monkeypatch):
    options = *TWO_STEPS, "--vit-positions", "00000", "--size", "60x200"
    assert run_recipe(monkeypatch, "train_kitti.py", data / "kitti/frames.txt", "--out", tmp_path, *options) == 0
    settings = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert (settings["crop"], settings["kb_crop"], settings["max_depth"]) == ([352, 704], True, 80)
    metadata = get_metadata(keras.saving.load_model(tmp_path / "best.keras"))
    assert (metadata.input_size, metadata.normalised_focal_length) == (
        (60, 200),
        pytest.approx(721.5377 / (375 * 1242) ** 0.5),
    )
    assert_predicts_depth(tmp_path)


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("train_nyu.py", [], "a 416x544 crop exceeds"),
        ("train_nyu.py", ["--crop", "8x8", "--width", 5], "width must be a multiple of 4"),
        ("ablate_fusion.py", ["--fusion", "afm"], "what this ablation varies"),
        ("ablate_vit.py", ["--epochs", -1], "--epochs must be at least 1"),
    ],
)
def test_a_recipe_names_a_mistake_in_one_line(pairs, tmp_path, monkeypatch, capsys, recipe, options, message):
    assert run_recipe(monkeypatch, recipe, pairs, "--out", tmp_path / "run", *options) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_the_example_trains_a_custom_fusion_layer(pairs, tmp_path):
    example = runpy.run_path(str(ROOT / "examples/custom_fusion.py"))
    example["main"](pairs, tmp_path, epochs=1)
    fusion = keras.saving.load_model(tmp_path / "best.keras").get_layer("fusion1")
    assert isinstance(fusion, example["GatedFusion"])
    assert fusion.gate.bias.numpy().all()  # it began as zeros


def test_the_operation_count_matches_a_manual_calculation():
    image = keras.Input((None, None, 3))
    x = keras.layers.Conv2D(4, 3, padding="same", dilation_rate=6)(
        attach_metadata(image, ModelMetadata("depth", (10, 20)))
    )
    x = keras.layers.Dense(2)(keras.layers.DepthwiseConv2D(3, 2, "same")(x))
    assert count_operations(keras.Model(image, x)) == 200 * 27 * 4 + 50 * 9 * 4 + 50 * 4 * 2
