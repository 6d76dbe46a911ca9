import numpy as np
import pytest

from keras_rvtaf.inference.visualisation import apply_colour_map, render_panels, render_preview

pytestmark = pytest.mark.filterwarnings("error")


def test_a_distance_has_one_colour_whatever_the_frames_range():
    near, far = apply_colour_map(np.array([[1, 2, 3]]), 1, 9), apply_colour_map(np.array([[1, 2, 9]]), 1, 9)
    assert (near[0, :2] == far[0, :2]).all()
    assert (np.diff(far[0].sum(axis=1, dtype=int)) < 0).all()


def test_holes_are_grey_but_a_relative_zero_is_near():
    assert (apply_colour_map(np.array([[0, np.nan, np.inf]]), 1, 9) == 128).all()
    assert (apply_colour_map(np.array([[0, 1]]), 0, 1) == apply_colour_map(np.array([[0.5, 20]]), 1, 9)).all()


def test_the_preview_holds_the_image_and_its_depth():
    rng = np.random.default_rng(0)
    pixels, depth = rng.integers(0, 256, (200, 300, 3), np.uint8), rng.uniform(1, 5, (200, 300)).astype(np.float32)
    preview = render_preview(pixels, depth, 1, 5, "m")
    assert (preview[8:208, 8:308] == pixels).all()
    assert (preview[8:208, 316:616] == apply_colour_map(depth, 1, 5)).all()
    assert (preview[208:] != render_preview(pixels, depth, 1, 5, None)[208:]).any()


@pytest.mark.parametrize("size", [(1, 1), (3, 5000), (5000, 3), (1500, 2000)])
@pytest.mark.parametrize(("low", "high", "unit"), [(2, 2, "m"), (0, 80, "m"), (0, 1, None)])
def test_the_preview_has_a_bounded_size_for_any_image_and_range(size, low, high, unit):
    preview = render_preview(np.zeros((*size, 3), np.uint8), np.full(size, 2, np.float32), low, high, unit)
    assert preview.dtype == np.uint8
    assert preview.shape[0] < 1100 and 320 <= preview.shape[1] < 2000


def test_panels_show_the_holes_of_the_ground_truth():
    pixels, depth = np.zeros((100, 200, 3), np.uint8), np.full((100, 200), 2, np.float32)
    preview = render_panels(
        [("Image", pixels), ("Prediction", depth), ("Ground truth", 0 * depth[::2, ::2])], 0, 5, "m"
    )
    assert preview[80, [100, 300, 500]].tolist() == [[0, 0, 0], apply_colour_map(depth, 0, 5)[0, 0].tolist(), [128] * 3]
