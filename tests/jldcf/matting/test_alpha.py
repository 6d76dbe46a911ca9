"""The shipped refiner, on drawn objects whose alpha is known."""

import cv2
import numpy as np
import pytest

from keras_jldcf.matting.alpha import estimate_matte, plan_pass_sizes, select_objects


def create_scene(height, width, strand_count=0):
    """Return a textured five-pointed star on a smooth background, its alpha, and a blunt saliency map."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    centre, directions = np.array([width, height]) / 2, np.column_stack([np.cos(angles), np.sin(angles)])
    mask = np.zeros((2 * height, 2 * width), np.uint8)
    cv2.fillPoly(mask, [(2 * (centre + height * np.resize([0.4, 0.25], (10, 1)) * directions)).astype("int32")], 255)
    blunt = cv2.GaussianBlur(cv2.resize(mask, (200, 150), interpolation=cv2.INTER_AREA) / np.float32(255), (0, 0), 2)
    for angle in rng.uniform(0, 2 * np.pi, strand_count):
        end = centre + 0.33 * height * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(mask, (2 * centre).astype(int).tolist(), (2 * end).astype(int).tolist(), 255, 2)
    alpha = cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA) / 255

    def create_texture(colour, cell_count):
        cells = np.clip(colour + rng.normal(0, 12, (cell_count, cell_count, 3)), 0, 255).astype(np.uint8)
        return cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC)

    weight = alpha.astype("float32")
    pixels = cv2.blendLinear(create_texture((120, 70, 40), 60), create_texture((150, 190, 210), 6), weight, 1 - weight)
    return pixels, alpha, np.roll(1 / (1 + np.exp(-14 * (blunt - 0.5))), 1, axis=1)


def compute_outline_distance(alpha):
    return sum(cv2.distanceTransform(x.view(np.uint8), cv2.DIST_L2, 3) for x in (alpha > 0.5, alpha <= 0.5))


@pytest.mark.parametrize("size", [(450, 600), (1500, 2000)])  # one pass, and two
def test_a_misplaced_blunt_outline_becomes_exact_and_the_rest_is_clean(size):
    pixels, expected, probability = create_scene(*size)
    actual, distance = estimate_matte(pixels, probability, 2) / 255, compute_outline_distance(expected)
    assert np.abs(cv2.resize(probability, size[::-1]) - expected)[distance <= 5].mean() > 0.2
    assert np.abs(actual - expected)[distance <= 5].mean() < 0.04
    np.testing.assert_array_equal(actual[distance > 20], expected[distance > 20])


def test_strands_that_the_saliency_map_lacks_are_partly_recovered():
    pixels, expected, probability = create_scene(450, 600, strand_count=300)
    actual, is_missed = estimate_matte(pixels, probability, 2) / 255, cv2.resize(probability, (600, 450)) < 0.1
    assert actual[is_missed & (expected > 0.7)].mean() > 0.3
    assert actual[is_missed & (expected == 0)].mean() < 0.01


def test_the_matte_is_independent_of_the_thread_count():
    pixels, _, probability = create_scene(450, 600)
    np.testing.assert_array_equal(estimate_matte(pixels, probability, 1), estimate_matte(pixels, probability, 4))


def test_haze_and_weak_islands_are_dropped_and_a_second_object_is_kept():
    probability = np.full((100, 100), 0.2, np.float32)
    probability[10:50, 10:50] = probability[80:90, 10:20] = 1
    probability[80:90, 80:90] = 0.6
    assert select_objects(probability)[[30, 85, 85, 30], [30, 15, 85, 80]].tolist() == [255, 255, 0, 0]


@pytest.mark.parametrize("size", [(1, 1), (2, 6000), (1000, 1200), (3000, 4000), (8000, 8000)])
def test_each_pass_enlarges_the_matte_no_more_than_the_refiner_is_trained_for(size):
    sizes = plan_pass_sizes((294, 294), size)
    assert sizes[-1] == size
    areas = np.prod([(294, 294), *sizes], axis=1)
    assert np.sqrt(areas[1:] / areas[:-1]).max() < 4.5
