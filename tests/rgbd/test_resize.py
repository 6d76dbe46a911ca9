import tracemalloc

import cv2
import numpy as np
import pytest

from keras_rgbd import resize
from keras_rgbd.resize import (
    apply_guided_upsampling,
    resize_array,
    resize_coordinates,
    resize_sparse_depth,
    sample_bilinear,
)


def create_disc(height, width):
    """Return an image of a bright disc, and the disc's mask."""
    mask = cv2.circle(np.zeros((height, width), np.uint8), (width // 2, height // 2), height // 3, 1, -1)
    return np.dstack([40 + 160 * mask] * 3), mask.astype(np.float32)


def test_resize_array_averages_down_and_interpolates_up_on_each_axis():
    array = np.array([[0, 0, 0, 16], [8, 8, 8, 24]], np.uint8)[..., None]
    actual = resize_array(array, (4, 1))
    assert (actual.dtype, actual.shape, actual.ravel().tolist()) == (np.uint8, (4, 1, 1), [4, 6, 10, 12])


@pytest.mark.parametrize("hole", [0, np.nan, np.inf])
def test_holes_never_mix_with_measurements(hole):
    depth = np.array([[hole, 10], [hole, hole]])
    assert resize_sparse_depth(depth, (4, 4)).tolist() == [[0, 0, 10, 10]] * 2 + [[0] * 4] * 2
    sparse = np.where(np.random.default_rng(0).random((50, 70)) < 0.05, 10, hole)
    for size in [(17, 23), (80, 31)]:
        assert np.unique(resize_sparse_depth(sparse, size)).tolist() == [0, 10]


def test_upsampling_sharpens_edges_without_overshoot():
    image, mask = create_disc(240, 320)
    small = resize_array(mask, (30, 40))
    guided, plain = apply_guided_upsampling(small, image, 1, 1e-4), resize_array(small, mask.shape)
    assert np.abs(guided - mask).mean() < 0.3 * np.abs(plain - mask).mean()
    assert (guided.dtype, guided.min(), guided.max()) == (np.float32, 0, 1)
    assert (apply_guided_upsampling(small, image, 1, 1e-4, strength=0) == plain).all()


def test_texture_stays_out_of_flat_values():
    image = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    np.testing.assert_allclose(
        apply_guided_upsampling(np.full((9, 12), 2.5, np.float32), image, 2, 1e-6), 2.5, rtol=1e-6
    )


def test_strips_leave_no_seams(monkeypatch):
    rng = np.random.default_rng(0)
    arguments = rng.random((20, 30), np.float32), rng.integers(0, 256, (101, 157, 3), np.uint8), 2, 1e-3, 0.7
    expected = apply_guided_upsampling(*arguments)
    monkeypatch.setattr(resize, "_STRIP_PIXELS", 1000)
    np.testing.assert_allclose(apply_guided_upsampling(*arguments), expected, atol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (33, 65), (250, 250), (375, 1242), (2, 9000), (9000, 1)])
def test_the_result_has_the_images_size(size):
    assert apply_guided_upsampling(np.ones((32, 48), np.float32), np.zeros((*size, 3), np.uint8), 2, 1e-3).shape == size


def test_twelve_megapixels_take_little_more_than_the_result():
    image, mask = create_disc(3000, 4000)
    small = resize_array(mask, (250, 340))
    tracemalloc.start()
    result = apply_guided_upsampling(small, image, 2, 1e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * result.nbytes


@pytest.mark.parametrize("count", [0, 3, 40000])
def test_samples_interpolate_between_pixel_centres_and_repeat_the_edge(count):
    rows, columns = np.indices((5, 7), np.float32)
    x, y = np.random.default_rng(0).uniform(-2, 8, (2, count))
    actual = sample_bilinear(np.dstack([columns, rows]), x, y)
    np.testing.assert_allclose(actual, np.column_stack([x.clip(0, 6), y.clip(0, 4)]), atol=0.02)


def test_coordinates_keep_their_position_in_a_resized_image():
    assert resize_coordinates(np.array([-0.5, 1.5, 7.5]), 8, 2).tolist() == [-0.5, 0, 1.5]
