import cv2
import numpy as np

from keras_jldcf.matting.foreground import estimate_foreground

GREY, GREEN = np.array([128, 128, 128]), np.array([0, 177, 64])


def create_disc_alpha(radius):
    return np.clip(0.5 + (radius - np.hypot(*np.mgrid[-150:150, -200:200])) / 6, 0, 1)


def composite(alpha, foreground, background):
    return np.rint(alpha[..., None] * foreground + (1 - alpha[..., None]) * background).astype(np.uint8)


def test_soft_pixels_get_the_objects_colour():
    alpha = create_disc_alpha(120)
    ramp = np.linspace(40, 220, 400)[:, None] * [1, 0.5, 0.2] + np.zeros((300, 1, 1))
    rgba = estimate_foreground(composite(alpha, ramp, GREEN), cv2.convertScaleAbs(alpha, alpha=255), 2)
    assert np.abs(rgba[..., :3] - ramp)[alpha > 0.1].max() < 6


def test_a_matte_that_is_too_wide_leaves_no_fringe():
    matte = cv2.convertScaleAbs(create_disc_alpha(120) ** 0.5, alpha=255)
    rgba = estimate_foreground(composite(create_disc_alpha(120), GREY, GREEN), matte, 2).astype(int)
    assert (rgba[..., 1] - rgba[..., 0]).max() < 15


def test_opaque_pixels_are_exact_and_transparent_ones_are_zero():
    pixels = np.random.default_rng(0).integers(1, 256, (300, 400, 3), np.uint8)
    matte = cv2.convertScaleAbs(create_disc_alpha(170), alpha=255)  # the disc crosses the borders
    rgba = estimate_foreground(pixels, matte, 2)
    np.testing.assert_array_equal(rgba[..., 3], matte)
    np.testing.assert_array_equal(rgba[matte == 255, :3], pixels[matte == 255])
    assert not rgba[matte == 0].any()
