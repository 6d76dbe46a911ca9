import cv2
import numpy as np
import pytest

from keras_rvtaf.inference.creative.bokeh import render_bokeh
from keras_rvtaf.inference.creative.focus import find_focus_point
from tests.ray_traced import create_view, trace_scene


def create_portrait(size, outline_error=0):
    """A noisy red disc at 2 m, before a noisy green wall at 8 m. The depth's outline is `outline_error` too small."""
    rows, columns = np.indices(size)
    distances = np.hypot(rows - size[0] / 2, columns - size[1] / 2) - size[0] / 4
    noise = np.random.default_rng(0).integers(100, 200, size, "uint8")
    pixels = np.dstack([noise * (distances < 0), noise * (distances >= 0), 0 * noise])
    return pixels, create_view(np.where(distances < -outline_error, 2, 8)), distances


@pytest.mark.parametrize(("size", "outline_error"), [((480, 640), 0), ((480, 640), 2), ((1500, 2000), 5)])
def test_the_subject_keeps_its_pixels_and_does_not_glow_on_the_blurred_background(size, outline_error):
    pixels, view, distances = create_portrait(size, outline_error)
    actual = render_bokeh(pixels, view, 2)
    inside = distances < -outline_error - 3
    assert np.array_equal(actual[inside], pixels[inside])
    assert actual[distances > 2, 0].mean() < 0.5
    assert np.percentile(actual[(distances > 2) & (distances < 12), 0], 99) < 12
    assert actual[distances > 2, 1].std() < 0.15 * pixels[distances > 2, 1].std()


def test_a_blurred_foreground_spreads_over_a_sharp_background():
    pixels, view, distances = create_portrait((480, 640))
    actual = render_bokeh(pixels, view, 8)
    assert np.array_equal(actual[distances > 12], pixels[distances > 12])
    assert actual[distances < -12, 0].std() < 0.2 * pixels[distances < -12, 0].std()
    assert actual[np.abs(distances - 2) < 1, 0].mean() > 50
    assert actual[np.abs(distances + 2) < 1, 1].mean() > 50


def test_a_distant_light_becomes_a_uniform_disc():
    pixels, view, _ = create_portrait((900, 1200))
    pixels[:] = 0
    cv2.circle(pixels, (150, 150), 3, (255, 255, 255), -1)
    actual = render_bokeh(pixels, view, 2)[:300, :300, 0]
    distances = np.hypot(*(np.indices(actual.shape) - 150))
    assert actual[distances < 12].min() > 0.9 * actual.max() > 100
    assert actual[distances > 24].max() < 10


def test_the_default_focus_is_the_nearest_large_object_and_not_the_floor_or_a_speck():
    scene = trace_scene()
    scene.view.depth[100:130, 100:130] = 1
    x, y = find_focus_point(scene.view)
    assert scene.ball[y, x]
