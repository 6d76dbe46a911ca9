import cv2
import numpy as np
import pytest

from keras_rgbd.inference.temporal import MotionEstimator, TemporalFilter


def create_scene(seed, size=(120, 160)):
    return cv2.resize(np.random.default_rng(seed).uniform(40, 215, (12, 16, 3)), size[::-1])


def add_noise(scene, rng, noise=4):
    return np.clip(scene + rng.normal(0, noise, scene.shape), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("speed", [0, 3])
@pytest.mark.parametrize(("noise", "size"), [(0, (120, 160)), (12, (120, 160)), (8, (240, 320))])
def test_flicker_is_damped_despite_sensor_noise_and_panning(noise, size, speed):
    rng, temporal_filter = np.random.default_rng(0), TemporalFilter()
    scene = create_scene(0, (size[0], size[1] + 20 * speed))
    offsets, filtered = rng.normal(0, 0.1, 20), []
    for index, offset in enumerate(offsets):
        view = scene[:, speed * index :][:, : size[1]]
        values = view[..., 0] / 255
        filtered.append((temporal_filter(add_noise(view, rng, noise), values + offset) - values)[:, :-30])
    assert np.abs(np.diff(filtered, axis=0)).mean() < 0.25 * np.abs(np.diff(offsets)).mean()


@pytest.mark.parametrize("speed", [1, 6])
def test_a_moving_object_leaves_no_trail(speed):
    rng, temporal_filter = np.random.default_rng(0), TemporalFilter()
    for index in range(15):
        frame, mask = create_scene(0), np.zeros((120, 160), np.float32)
        square = np.s_[40:70, 10 + speed * index : 40 + speed * index]
        frame[square], mask[square] = 250, 1
        actual = temporal_filter(add_noise(frame, rng), mask)
        assert np.count_nonzero((actual > 0.5) != (mask > 0.5)) < 5
        assert actual[:, : 8 + speed * index].max() < 0.03


def test_a_cut_resets_even_the_region_that_is_unchanged():
    rng, temporal_filter, second_shot = np.random.default_rng(0), TemporalFilter(), create_scene(1)
    second_shot[:25] = create_scene(0)[:25]
    temporal_filter(add_noise(create_scene(0), rng), np.full((120, 160), 2, np.float32))
    assert (temporal_filter(add_noise(second_shot, rng), np.full((120, 160), 5, np.float32)) == 5).all()


def test_a_change_of_exposure_is_not_a_cut():
    rng, estimator = np.random.default_rng(0), MotionEstimator()
    assert estimator.update(add_noise(create_scene(0), rng)) is None
    assert estimator.update(add_noise(1.08 * create_scene(0), rng)).confidence.mean() > 0.8


def test_a_new_size_resets_and_no_array_is_shared_with_the_caller():
    temporal_filter, frame, values = TemporalFilter(), np.zeros((1, 1, 3), np.uint8), np.ones((1, 1), np.float32)
    temporal_filter(np.zeros((9, 9, 3), np.uint8), np.zeros((9, 9), np.float32))
    temporal_filter(frame, values)[:] = 7
    assert temporal_filter(frame, values) == values == 1
