import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.ndimage import gaussian_filter

from keras_jldcf import SaliencyLoss
from keras_jldcf.metrics import SaliencyMetric, saliency_metrics, score, summarise


def create_map(*values):
    return np.array(values, "float32").reshape(1, 1, -1, 1)


def test_the_loss_matches_a_manual_calculation():
    mask, prediction = create_map(1, 0), create_map(0.8, 0.4)
    entropy = -(math.log(0.8) + math.log(0.6)) / 2
    assert float(SaliencyLoss()(mask, prediction)) == pytest.approx(entropy, rel=1e-5)
    assert float(SaliencyLoss(iou=2)(mask, prediction)) == pytest.approx(entropy + 2 * (1 - 1.8 / 2.4), rel=1e-5)


def test_a_saturated_wrong_prediction_keeps_its_gradient():
    prediction = tf.Variable(create_map(0, 1))
    with tf.GradientTape() as tape:
        loss = SaliencyLoss(1)(create_map(1, 0), prediction)
    gradient = tape.gradient(loss, prediction).numpy().ravel()
    assert np.isfinite(loss)
    assert gradient[0] < 0 < gradient[1]


def test_a_coarse_map_is_compared_with_the_fraction_that_the_mask_covers():
    mask, prediction = np.zeros((1, 4, 4, 1), "float32"), np.full((1, 1, 1, 1), 0.2, "float32")
    mask[0, 0] = 1
    assert float(SaliencyLoss()(mask, prediction)) == pytest.approx(-0.25 * math.log(0.2) - 0.75 * math.log(0.8))
    assert float(SaliencyLoss()(np.ones((1, 7, 5, 1)), np.full((1, 2, 2, 1), 0.5))) == pytest.approx(math.log(2))


def test_keras_metrics_equal_the_evaluation_metrics_at_any_batch_size():
    rng = np.random.default_rng(0)
    fields = gaussian_filter(rng.normal(size=(7, 30, 41)), (0, 4, 4))
    masks = fields > 0.02
    masks[0], masks[1], masks[2] = False, True, False
    masks[2, 5:9, 30:38] = True
    levels = np.clip(100 + 900 * fields + rng.normal(0, 20, fields.shape), 10, 240).astype("uint8")
    levels[3] = 70
    expected = summarise(map(score, levels, masks, strict=True)).metrics
    for metric in saliency_metrics():
        for batch in (np.s_[:5], np.s_[5:]):
            metric.update_state(masks[batch, ..., None], levels[batch, ..., None] / 255)
        assert float(metric.result()) == pytest.approx(expected[metric.name], abs=2e-4), metric.name


@pytest.mark.parametrize("original", [SaliencyLoss(1.5), SaliencyMetric("max_f")])
def test_losses_and_metrics_are_serialisable(original):
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(original))
    assert (type(copy), copy.get_config()) == (type(original), original.get_config())
