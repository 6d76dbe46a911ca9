import math
from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.layers import set_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf.datasets import load_dataset
from keras_rvtaf.training.preprocessing import DepthPreprocessor
from keras_rvtaf.training.settings import DepthSettings
from tests import tiny


@dataclass
class InMemorySample:
    arrays: tuple
    focal: float | None = None

    def read(self):
        return self.arrays


def read_epoch(batches):
    return [np.concatenate(arrays) for arrays in zip(*batches.as_numpy_iterator(), strict=True)]


def test_batches_without_augmentation_are_the_samples_in_order(pairs):
    dataset = load_dataset(pairs)
    batches = dataset.to_tf_dataset(batch_size=4, image_size=(24, 32))
    images, metres = read_epoch(batches)
    assert (len(batches), images.dtype) == (3, np.float32)
    np.testing.assert_array_equal(images, [sample.read()[0] for sample in dataset])
    np.testing.assert_array_equal(metres[..., 0], [sample.read()[1] for sample in dataset])


def test_augmented_epochs_differ_and_repeat_with_the_seed(pairs):
    first, same, other = (load_dataset(pairs).to_tf_dataset(4, augment=True, seed=seed) for seed in (1, 1, 2))
    epochs = [read_epoch(batches)[0] for batches in (first, same, first, other)]
    assert [np.array_equal(epochs[0], images) for images in epochs[1:]] == [True, False, False]


def test_targets_are_converted_to_a_models_camera_and_size(pairs):
    model, dataset = tiny.build_model(), load_dataset(pairs)
    set_metadata(model, ModelMetadata("depth", (12, 16), normalised_focal_length=60 / math.sqrt(24 * 32)))
    actual, expected = (
        read_epoch(dataset.to_tf_dataset(4, **x))[1] for x in ({"model": model}, {"image_size": (12, 16)})
    )
    np.testing.assert_allclose(actual, 2 * expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"batch_size": 0}, "batch_size must be"), ({"batch_size": 1, "image_size": 64}, "image_size must be")],
)
def test_invalid_arguments_are_named(pairs, arguments, message):
    with pytest.raises(UserError, match=message):
        load_dataset(pairs).to_tf_dataset(**arguments)


@pytest.mark.parametrize(
    ("path", "crop_size", "frame_size"),
    [("nyu/dev_val.txt", (416, 544), (480, 640)), ("kitti/frames.txt", (352, 704), (352, 1216))],
)
def test_the_papers_crop_size_selects_unscaled_crops(data, path, crop_size, frame_size):
    dataset = load_dataset(data / path)[:1]
    batches = dataset.to_tf_dataset(1, crop_size, augment=True, flip=False, colour=0)
    (image,), (metres,) = read_epoch(batches)
    full_image, full_depth = dataset[0].read()
    errors = cv2.matchTemplate(np.float32(full_image), image, cv2.TM_SQDIFF)
    top, left = np.unravel_index(errors.argmin(), errors.shape)
    window = np.s_[top : top + crop_size[0], left : left + crop_size[1]]
    np.testing.assert_array_equal(image, full_image[window])
    np.testing.assert_array_equal(metres[..., 0], full_depth[window])
    assert batches.frame_size == frame_size
    assert dataset.to_tf_dataset(1, (48, 64), augment=True).frame_size == (48, 64)


def test_image_and_depth_are_cropped_and_mirrored_together():
    image = np.random.default_rng(0).integers(1, 256, (30, 40, 3), np.uint8)
    image[..., 1] = np.arange(40)
    sample = InMemorySample((image, image[..., 0].astype("float32")))
    preprocess = DepthPreprocessor(
        [sample], (30, 40), ModelMetadata("depth", (30, 40)), DepthSettings(crop=(20, 24), colour=0)
    )
    crops = [preprocess(0, np.random.default_rng(seed)) for seed in range(200)]
    assert all(np.array_equal(crop[..., :1], metres) for crop, metres in crops)
    assert 80 < sum(crop[0, 0, 1] > crop[0, -1, 1] for crop, _ in crops) < 120
    assert {crop[0, :, 1].min() for crop, _ in crops} == set(range(17))


@pytest.mark.parametrize(
    ("size", "focal"), [((120, 160), 100), ((120, 160), 200), ((240, 320), 200), ((160, 120), 100)]
)
def test_targets_preserve_an_objects_size_at_the_models_camera(size, focal):
    """A stripe that is 0.4 m wide and 2 m away, at any focal length, zoom and frame size."""
    image, half = np.zeros((*size, 3), np.uint8), round(0.4 * focal / 2 / 2)
    image[:, size[1] // 2 - half : size[1] // 2 + half] = 255
    metadata = ModelMetadata("depth", (120, 160), normalised_focal_length=100 / math.sqrt(120 * 160))
    sample = InMemorySample((image, np.full(size, 2, "float32")), focal)
    preprocess = DepthPreprocessor([sample], (120, 160), metadata, DepthSettings(zoom=1.4, colour=0))
    for seed in range(5):
        example, metres = preprocess(0, np.random.default_rng(seed))
        assert example[0, :, 0].sum() / 255 * metres[0, 0, 0] / 100 == pytest.approx(0.4, rel=0.02)


def test_depth_beyond_the_range_is_a_hole():
    sample = InMemorySample((np.zeros((1, 2, 3), np.uint8), np.array([[4, 12]], "float32")))
    preprocess = DepthPreprocessor(
        [sample], (1, 2), ModelMetadata("depth", (1, 2), max_depth=10), DepthSettings(flip=False)
    )
    assert preprocess(0, np.random.default_rng(0))[1].ravel().tolist() == [4, 0]
