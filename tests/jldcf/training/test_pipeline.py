import shutil
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from keras_jldcf import load_dataset, train
from keras_jldcf.inference.estimated_depth import encode_estimated_depth
from keras_jldcf.layers import DepthToGrey
from keras_jldcf.training import preprocessing
from keras_rgbd.layers import attach_metadata, get_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from tests import tiny


@pytest.fixture
def triplets(tmp_path):
    return tiny.write_triplets(tmp_path / "data")


def test_batches_without_augmentation_are_the_samples_in_order(triplets):
    dataset = load_dataset(triplets)
    batches = dataset.to_tf_dataset(4, (40, 48))
    (inputs, masks), (_, last_masks) = batches.as_numpy_iterator()
    assert (len(batches), len(last_masks)) == (2, 2)
    for actual, expected in zip((inputs["rgb"][3], inputs["depth"][3], masks[3]), dataset[3].read(), strict=True):
        np.testing.assert_array_equal(actual.squeeze(), expected)


def test_augmentation_keeps_image_depth_and_mask_aligned(triplets):
    batches = load_dataset(triplets).to_tf_dataset(6, (32, 32), augment=True, zoom=1.3)
    (inputs, masks), (_, next_masks) = (next(batches.as_numpy_iterator()) for _ in range(2))
    assert np.abs((inputs["rgb"][..., :1] > 113) - masks).mean() < 0.03
    assert np.abs((inputs["depth"] < 100) - masks).mean() < 0.03
    assert np.abs(masks - next_masks).mean() > 0.1


def test_corrupted_depth_differs_and_leaves_the_original_unchanged():
    depth = np.arange(1, 601, dtype="float32").reshape(20, 30)
    for seed in range(20):
        corrupted = preprocessing.corrupt_depth(depth, np.random.default_rng(seed))
        assert (corrupted.shape, corrupted.dtype, np.array_equal(corrupted, depth)) == (depth.shape, depth.dtype, False)
    assert depth.sum() == 600 * 601 / 2


@pytest.fixture
def estimated_maps(triplets, monkeypatch):
    """Remove the depth files, and return the list to which a fake estimator appends each of its results."""
    shutil.rmtree(triplets / "depth")
    maps = []

    def predict(image, scene=None):
        maps.append(1 + image[..., 0].astype("float32"))
        return SimpleNamespace(network_output=maps[-1])

    monkeypatch.setattr(preprocessing.DepthEstimator, "load", lambda name: SimpleNamespace(predict=predict))
    return maps


def test_estimated_depth_reaches_the_network_as_it_does_in_prediction(triplets, estimated_maps):
    ((inputs, _),) = load_dataset(triplets)[:1].to_tf_dataset(1, (40, 48))
    (metres,) = estimated_maps
    expected = DepthToGrey()(encode_estimated_depth(metres)[None, ..., None])
    np.testing.assert_allclose(DepthToGrey()(inputs["depth"]), expected, atol=0.01)


def test_a_run_estimates_missing_depth_once_for_a_model_composed_by_hand(triplets, estimated_maps, tmp_path):
    inputs = [keras.Input((16, 16, 3)), keras.Input((16, 16, 1))]
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(keras.layers.Concatenate()(inputs)))
    for epochs in (1, 2):
        train(model, load_dataset(triplets), tmp_path / "run", epochs=epochs, verbose=False)
    assert len(estimated_maps) == len(list((tmp_path / "run/estimated-depth").iterdir())) == 6
    assert get_metadata(keras.saving.load_model(tmp_path / "run/best.keras")).depth_model == "indoor"


def test_training_at_another_size_drops_the_high_input_size(triplets, tmp_path):
    rgb = keras.Input((None, None, 3), name="rgb")
    x = attach_metadata(rgb, ModelMetadata("saliency", (16, 16), high_input_size=(32, 32)))
    model = keras.Model(rgb, keras.layers.Conv2D(1, 1, activation="sigmoid")(x / 255))
    train(model, load_dataset(triplets), tmp_path / "run", size=(24, 24), epochs=1, steps_per_epoch=1, verbose=False)
    metadata = get_metadata(keras.saving.load_model(tmp_path / "run" / "best.keras"))
    assert (metadata.input_size, metadata.high_input_size) == ((24, 24), None)
