import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_rvtaf.losses import SILogLoss, SkyRetentionLoss
from keras_rvtaf.metrics import DepthMetric, depth_metrics


def create_maps(*images):
    return np.array(images, "float32")[:, None, :, None]


def compute_loss_and_gradient(loss, ground_truth, prediction):
    prediction = tf.Variable(prediction)
    with tf.GradientTape() as tape:
        value = loss(ground_truth, prediction)
    return float(value), tape.gradient(value, prediction).numpy()


@pytest.mark.parametrize(("alpha", "expected"), [(0, 5), (0.5, 3), (1, 1)])
def test_silog_matches_a_manual_calculation(alpha, expected):
    # The log errors are 1 and 3: their mean square is 5 and their squared mean 4. The third pixel is a hole.
    ground_truth, prediction = create_maps([1, 2, 0]), create_maps([math.e, 2 * math.e**3, 7])
    assert float(SILogLoss(alpha)(ground_truth, prediction)) == pytest.approx(expected, rel=1e-5)
    assert float(SILogLoss(alpha)(ground_truth[..., 0], prediction)) == pytest.approx(expected, rel=1e-5)


def test_silog_weights_images_equally_regardless_of_holes():
    assert float(SILogLoss(0)(create_maps([1, 1], [1, 0]), create_maps([1, 1], [math.e, 1]))) == pytest.approx(0.5)


def test_an_image_without_valid_pixels_is_ignored():
    value, gradient = compute_loss_and_gradient(SILogLoss(), create_maps([0, 0]), create_maps([1, 1]))
    assert (value, np.abs(gradient).max()) == (0, 0)
    expected = compute_loss_and_gradient(SILogLoss(), create_maps([1, 2]), create_maps([3, 1]))
    value, gradient = compute_loss_and_gradient(SILogLoss(), create_maps([0, 0], [1, 2]), create_maps([1, 1], [3, 1]))
    assert value == pytest.approx(expected[0])
    np.testing.assert_allclose(gradient[1:], expected[1], rtol=1e-6)
    assert float(DepthMetric("abs_rel")(create_maps([0, 0], [2, 2]), create_maps([1, 1], [4, 4]))) == 1


@pytest.mark.parametrize(
    ("ground_truth", "prediction"), [([1, 2], [0, 2]), ([1, 2], [1, 2]), ([np.nan, 2], [1, 3]), ([np.inf, -1], [1, 3])]
)
def test_loss_and_gradients_stay_finite(ground_truth, prediction):
    value, gradient = compute_loss_and_gradient(SILogLoss(), create_maps(ground_truth), create_maps(prediction))
    assert np.isfinite([value, *gradient.ravel()]).all()
    assert all(np.isfinite(metric(create_maps(ground_truth), create_maps(prediction))) for metric in depth_metrics())


def test_depth_metrics_match_a_manual_calculation():
    actual = [float(metric(create_maps([1, 2, 4, 8]), create_maps([1.1, 2.5, 3, 16]))) for metric in depth_metrics()]
    assert actual == pytest.approx([0.25, 0.75, 0.75, 0.4, 2.09625, 4.039183, 0.394364, 0.141068, 35.038423], rel=1e-5)
    assert float(DepthMetric("rmse", max_depth=10)(create_maps([9, 12]), create_maps([50, 1]))) == 1


def test_metrics_are_means_over_images_at_any_batch_size():
    ground_truth, prediction, one_by_one = create_maps([2, 2], [2, 2]), create_maps([2, 2], [4, 4]), DepthMetric("rmse")
    for index in (0, 1):
        one_by_one.update_state(ground_truth[[index]], prediction[[index]])
    assert float(one_by_one.result()) == float(DepthMetric("rmse")(ground_truth, prediction)) == 1


@pytest.mark.parametrize("original", [SILogLoss(0.85), DepthMetric("silog", 0.1, 80)])
def test_losses_and_metrics_are_serialisable(original):
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(original))
    assert (type(copy), copy.get_config()) == (type(original), original.get_config())


def test_sky_retention_raises_only_holes_that_are_just_above_the_threshold():
    # The threshold is at logit 0. The logits are 0.5, 2 and -1 in the holes, and 0.5 at the one valid pixel.
    prediction = create_maps(200 / (1 + np.exp(-np.array([0.5, 2, -1, 0.5]))))
    ground_truth = prediction * create_maps([0, 0, 0, 1])
    value, gradient = compute_loss_and_gradient(SkyRetentionLoss(100, 200), ground_truth, prediction)
    assert value == pytest.approx(0.1 * 0.5**2 / 4, rel=1e-4)
    np.testing.assert_array_equal(np.sign(gradient.ravel()), [-1, 0, 0, 0])
