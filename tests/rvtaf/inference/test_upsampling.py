import tracemalloc

import cv2
import numpy as np
import pytest

from keras_rgbd.resize import resize_array
from keras_rvtaf.inference import upsampling
from keras_rvtaf.inference.upsampling import separate_sky, upsample_depth, upsample_mask


def create_disc(height, width):
    """A red disc at 2 m before a green wall of the same brightness at 5 m: the image, and its depth."""
    mask = cv2.circle(np.zeros((height, width), "uint8"), (width // 2, height // 2), height // 3, 1, -1) > 0
    return np.where(mask[..., None], (200, 60, 60), (40, 142, 60)).astype("uint8"), np.where(mask, 2, 5).astype("f4")


def test_a_discontinuity_follows_the_images_edge_without_overshoot():
    image, expected = create_disc(480, 640)
    small = resize_array(expected, (64, 64))
    actual, bilinear = upsample_depth(small, image), resize_array(small, expected.shape)
    assert np.abs(actual - expected).mean() < 0.25 * np.abs(bilinear - expected).mean()
    assert (actual.dtype, actual.min(), actual.max()) == (np.float32, pytest.approx(2), pytest.approx(5))


def test_a_wide_ramp_is_steepened_at_the_images_edge():
    image, expected = create_disc(480, 640)
    image[expected == 2] = 240
    small = cv2.GaussianBlur(resize_array(expected, (240, 320)), (0, 0), 4)
    jumps = np.abs(np.diff(upsample_depth(small, image)[240]))
    assert jumps.max() > 5 * np.abs(np.diff(resize_array(small, expected.shape)[240])).max()
    assert jumps.argmax() in np.flatnonzero(np.diff(expected[240]))


def test_texture_does_not_reach_a_slanted_plane():
    image = np.random.default_rng(0).integers(0, 256, (240, 320, 3), "uint8")
    rows, columns = np.indices((64, 64), "float32")
    plane = 1 / (0.15 + rows / 100 + columns / 400)
    plane[40:, 40:] = 0.5
    np.testing.assert_array_equal(upsample_depth(plane, image)[:130], resize_array(plane, (240, 320))[:130])


def test_texture_beside_a_discontinuity_stays_out_of_both_surfaces():
    _, expected = create_disc(480, 640)
    image = cv2.resize(np.random.default_rng(0).integers(0, 256, (120, 160, 3), "uint8"), (640, 480))
    actual = upsample_depth(resize_array(expected, (120, 160)), image)
    is_flat = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, np.ones((13, 13), "uint8")) == 0
    np.testing.assert_allclose(actual[is_flat], expected[is_flat], rtol=0.01)


@pytest.mark.parametrize("blur", [0.1, 2])
def test_the_ramp_to_the_sky_leaves_no_halo(blur):
    image, depth = create_disc(480, 640)
    small = np.exp(cv2.GaussianBlur(resize_array(np.log(np.where(depth == 5, 200, depth)), (160, 160)), (0, 0), blur))
    surfaces, small_sky_mask = separate_sky(np.minimum(small, 125), small >= 125)
    actual, sky_mask = upsample_depth(surfaces, image), upsample_mask(small_sky_mask, image)
    assert np.mean(sky_mask != (depth == 5)) < 0.003
    assert np.mean(actual[~sky_mask] > 2.2) < 0.002


def test_strips_leave_no_seams(monkeypatch):
    rng = np.random.default_rng(0)
    arguments = 1 + rng.random((20, 30), "float32"), rng.integers(0, 256, (101, 157, 3), "uint8")
    expected = upsample_depth(*arguments)
    monkeypatch.setattr(upsampling, "_STRIP_PIXELS", 1000)
    np.testing.assert_allclose(upsample_depth(*arguments), expected, atol=1e-4)


def test_peak_memory_is_little_more_than_the_result():
    image, depth = create_disc(3000, 4000)
    small = resize_array(depth, (294, 294))
    tracemalloc.start()
    result = upsample_depth(small, image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * result.nbytes
