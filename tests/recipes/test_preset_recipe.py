import json
import math
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

from keras_rgbd.registry.presets import Preset
from keras_rgbd.weights import read_tensors
from keras_rvtaf.presets import REGISTRY
from recipes.presets.calibration import ValidationErrors, calibrate
from recipes.presets.data import pools
from recipes.presets.frozen.views import order_samples
from recipes.presets.training.augmentation import augment_depth_sample
from recipes.presets.training.labelling import snap_to_outline
from recipes.presets.training.losses import compute_depth_loss
from recipes.presets.training.sampling import create_sampler

HEIGHT, WIDTH, FOCAL_LENGTH = 48, 64, 80.0


def write_source(directory, kind, label_suffix=None, labels=(None,) * 4):
    directory.mkdir(parents=True)
    for index, label in enumerate(labels):
        image = np.random.default_rng(index).integers(0, 256, (HEIGHT, WIDTH, 3), "uint8")
        Image.fromarray(image).save(directory / f"{index}.jpg")
        if label_suffix:
            Image.fromarray(label).save(directory / f"{index}{label_suffix}")
    frames = {str(index): {"scene": index, "focal_px": FOCAL_LENGTH} for index in range(len(labels))}
    properties = {"kind": kind, "synthetic": False, "metric": True, "units_per_metre": 1000, "frames": frames}
    (directory / "meta.json").write_text(json.dumps(properties))


@pytest.fixture
def root(tmp_path):
    """The output of the gathering and the renderer: walls at 1, 2, 4 and 8 m, and masks of the top half."""
    depths = [np.full((HEIGHT, WIDTH), 1000 * 2**index, "uint16") for index in range(4)]
    masks = [np.repeat(np.uint8([255, 0]), HEIGHT * WIDTH // 2).reshape(HEIGHT, WIDTH)] * 4
    for name in ("pairs/walls", "val/walls"):
        write_source(tmp_path / name, "indoor", ".png", depths)
    for name in ("duts", "duts-val"):
        write_source(tmp_path / name, "saliency", ".png", masks)
    write_source(tmp_path / "photos/camvid", "sky", ".sky.png", masks)
    write_source(tmp_path / "photos/charts", "chart")
    write_source(tmp_path / "photos/kitchens", "indoor")
    (tmp_path / "rendered").mkdir()
    size = (pools.POOL_SIZE,) * 2
    np.savez(tmp_path / "rendered/0.npz", rgb=np.zeros((*size, 3), "uint8"), depth=np.ones(size), camera=1, kind=0)
    for name in ("rooms", "closeups", "outdoor"):
        rows = (f"walls/{index}.jpg walls/{index}.png {FOCAL_LENGTH}\n" for index in range(4))
        (tmp_path / f"val/{name}.txt").write_text("".join(rows))
    return tmp_path


def decode_depth(codes):
    return np.exp(pools.LOG_MIN_DEPTH + pools.LOG_STEP * codes)


def test_every_batch_spans_the_depth_range_at_the_canonical_focal_length(root):
    pools.build_pool(root, "pairs")
    sample_batch = create_sampler(root, {"pairs": 1}, {28: 4}, is_saliency=False)
    expected = np.array([1, 2, 4, 8]) * pools.CANONICAL_FOCAL * math.sqrt(HEIGHT * WIDTH) / FOCAL_LENGTH
    for seed in range(5):
        np.testing.assert_allclose(np.sort(decode_depth(sample_batch(seed, 28)["label"][:, 9, 9])), expected, rtol=1e-3)


def test_crop_lowers_canonical_depth_by_its_magnification():
    """Depth encodes each pixel's position, so that the labels reveal the crop's height and width."""
    rows, columns = np.indices((pools.POOL_SIZE,) * 2)
    sample = {"rgb": np.zeros((*rows.shape, 3), "uint8"), "attributes": np.ones(4), "scene": np.zeros(5)}
    augment = jax.jit(lambda key, label: augment_depth_sample(key, sample | {"label": label}, 112)[1]["log"])
    for key in jax.random.split(jax.random.key(0), 6):
        flat, by_row, by_column = (augment(key, np.uint16(20_000 + x)) for x in (0 * rows, rows, columns))
        area = math.prod(np.ptp(x) / pools.LOG_STEP / pools.POOL_SIZE * 112 / 111 for x in (by_row, by_column))
        assert np.exp(flat[0, 0]) == pytest.approx(decode_depth(20_000) * math.sqrt(area), rel=0.01)


@pytest.mark.parametrize(("is_metric", "expected"), [(1.0, 0.6 * math.log(2)), (0.0, 0.0)])
def test_scale_error_is_penalised_only_for_metric_samples(is_metric, expected):
    depth = np.random.default_rng(0).uniform(1, 5, (1, 16, 16))
    no_pixels = np.zeros(depth.shape, bool)
    targets = {"log": np.log(depth), "valid": ~no_pixels, "sky": no_pixels, "not_sky": no_pixels}
    terms = compute_depth_loss({"depth": 2 * depth[..., None]}, targets | {"metric": is_metric, "sharp": 1.0})
    assert float(sum(terms.values())) == pytest.approx(expected, abs=1e-3)


def test_blurred_depth_edge_becomes_a_step_at_the_mask_outline():
    log_depth = np.tile(np.interp(np.arange(32), [13.5, 17.5], [0, 1]), (1, 16, 1))
    mask = np.tile(np.arange(32) < 16, (1, 16, 1))
    np.testing.assert_allclose(snap_to_outline(log_depth, mask), ~mask, atol=1e-6)


def create_errors(log_error, log_focal_scale, sigma=0.05, other_probability=0.0):
    noise, columns = np.random.default_rng(0).normal(0, sigma, (4, 5000)), np.ones((4, 1))
    return ValidationErrors(
        noise + log_error, np.ones((4, 5000)), log_focal_scale * columns, other_probability * columns
    )


def test_interval_fits_the_rooms_and_other_scenes_add_their_excess_variance():
    other = create_errors(0, 0, sigma=0.13, other_probability=1)
    calibration = calibrate({"room": create_errors(0, 0), "closeup": other, "street": other})
    assert calibration.interval.sum() == pytest.approx(1.645 * 0.05, rel=0.03)
    assert calibration.scene_uncertainty == pytest.approx(1.645 * 0.12, rel=0.03)  # 5, 12 and 13 form a right triangle


def test_every_prefix_of_the_views_follows_the_weights():
    indices = order_samples(np.array([1.0, 3.0, 6.0]), 100)
    for count in (10, 50, 100):
        np.testing.assert_allclose(np.bincount(indices[:count]), np.array([0.1, 0.3, 0.6]) * count, atol=1)


def test_scene_gets_metres_only_with_a_camera_for_which_it_is_accurate():
    calibration = calibrate(
        {"room": create_errors(0, 0), "closeup": create_errors(1, 0), "street": create_errors(0, 1)}
    )
    assert (calibration.metric_scenes, calibration.metric_scenes_without_focal) == ((0, 2), (0,))


def test_two_steps_of_the_recipe_write_calibrated_presets(root):
    command = [sys.executable, "-m", "tests.recipes.run_tiny_recipe", root, "indoor-large", "general", "--steps", "2"]
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run([*command, "--validation", root / "val", "--out", root / "presets"], env=environment, check=True)

    depth_preset, saliency_preset = (Preset.read(root / f"presets/{name}.json") for name in ("indoor-large", "general"))
    assert (depth_preset.backbone, saliency_preset.backbone) == ("dinov2_base", None)
    assert depth_preset.metadata.input_size == saliency_preset.metadata.input_size == (28, 28)
    assert saliency_preset.metadata.depth_model == "indoor-mobile"
    focal_scale = FOCAL_LENGTH / math.sqrt(HEIGHT * WIDTH) / pools.CANONICAL_FOCAL
    assert depth_preset.metadata.focal_uncertainty == pytest.approx(math.log(focal_scale), abs=1e-3)
    tensors = read_tensors(depth_preset.weights)
    assert "encoder.layer.0/mlp.fc1/kernel" not in tensors
    assert tensors["encoder.layer.0/mlp.fc1/lora_kernel_b"].any()  # it starts at zero
    assert read_tensors(saliency_preset.weights)["side6_summary/kernel"].any()  # likewise
    np.testing.assert_allclose(np.load(root / "pools/photos/scene.npy").sum(1), 1, rtol=1e-5)
    assert decode_depth(np.median(np.load(root / "pools/photos/pseudo.npy"))) == pytest.approx(3, rel=0.5)


def test_two_steps_on_cached_features_train_neither_the_backbone_nor_the_room_expert(root):
    command = [sys.executable, "-m", "tests.recipes.run_tiny_frozen_recipe", root, "indoor-mobile", "--steps", "2"]
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run([*command, "--validation", root / "val", "--out", root / "presets"], env=environment, check=True)

    shipped, trained = REGISTRY.resolve_model("indoor-mobile"), Preset.read(root / "presets/indoor-mobile.json")
    assert trained.arguments == shipped.arguments
    before, after = read_tensors(shipped.weights), read_tensors(trained.weights)
    changed = {name.split("/")[0] for name in before if not np.allclose(before[name], after[name], atol=1e-5)}
    assert {"coarse_project", "coarse", "upconv1", "head"} <= changed
    assert {name for name in changed if name.startswith(("room_", "blocks", "conv_stem"))} == {"room_blend"}
