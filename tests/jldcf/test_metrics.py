from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from keras_jldcf.evaluation.curves import plot_curves
from keras_jldcf.evaluation.metrics import s_measure, score, summarise
from keras_rgbd.errors import UserError


def create_box(rows, columns):
    array = np.zeros((8, 8), int)
    array[slice(*rows), slice(*columns)] = 255
    return array


R, C = np.mgrid[:8, :8]
Q0, ZERO, RAMP, EDGE = create_box((2, 5), (3, 6)), 0 * R, 4 * (8 * R + C), create_box((2, 5), (7, 8))
NAMES = ("mae", "s_measure", "max_f", "mean_f", "adaptive_f", "max_e", "mean_e", "adaptive_e", "weighted_f")
VECTORS = [
    (Q0, Q0, "0 1 1 .996779 1 1.015873 1.012897 1.015873 1"),
    (255 - Q0, Q0, "1 0 .175412 .000685 0 .253968 .000992 0 .019207"),
    (np.roll(Q0, 1, 1), Q0, ".09375 .687274 .666667 .664748 .666667 .931685 .929038 .931685 .744288"),
    (5 * C + 220 * (Q0 > 0), Q0, ".062819 .940872 1 .894781 1 1.015873 .916247 1.015873 .784183"),
    (RAMP, Q0, ".515625 .370112 .245283 .104756 0 .774128 .361011 .353910 .189359"),
    (ZERO, Q0, ".140625 .429688 .175412 .000685 .175412 .253968 .253968 .253968 .155191"),
    (ZERO, ZERO, "0 1 0 0 0 1.015873 1.011905 0 0"),
    (ZERO + 51, ZERO, ".2 .8 0 0 0 1.015873 .809524 1.015873 0"),
    (ZERO + 51, ZERO + 255, ".8 .2 1 .203125 0 1.015873 .206349 0 .662573"),
    (RAMP, create_box((2, 4), (2, 4)), ".517857 .333168 .110169 .035634 0 .912766 .319150 .524191 .077704"),
    (EDGE, EDGE, "0 1 1 .996328 1 1.015873 1.012897 1.015873 1"),
]


def score_levels(prediction, ground_truth):
    return score(prediction.astype(np.uint8), ground_truth > 128)


@pytest.mark.parametrize(("prediction", "ground_truth", "row"), VECTORS)
def test_test_vectors(prediction, ground_truth, row):
    expected = dict(zip(NAMES, map(float, row.split()), strict=True))
    assert summarise([score_levels(prediction, ground_truth)]).metrics == pytest.approx(expected, abs=1e-6)
    assert s_measure(prediction.astype(np.uint8), ground_truth > 128) == pytest.approx(expected["s_measure"], abs=1e-6)


def test_the_adaptive_threshold_is_capped():
    ground_truth = create_box((0, 6), (0, 8))
    actual = score_levels(ground_truth, ground_truth)
    assert (actual.adaptive_f, actual.adaptive_e) == pytest.approx((1, 64 / 63))


def test_curves_are_averaged_before_their_maximum():
    pair = [score_levels(RAMP, create_box((7, 8), (0, 8))), score_levels(RAMP, create_box((1, 8), (0, 8)))]
    summary = summarise(iter(pair))
    assert [one.f_curve.max() for one in pair] == pytest.approx([1, 1])
    assert summary.metrics["max_f"] == pytest.approx(((pair[0].f_curve + pair[1].f_curve) / 2).max())
    assert summary.metrics["max_f"] < 0.8
    assert summary.images == 2


def test_threads_and_memory_layout_change_nothing():
    rng = np.random.default_rng(0)
    prediction, ground_truth = rng.integers(0, 256, (90, 70), np.uint8), rng.random((90, 70)) > 0.8
    layouts = [(prediction, ground_truth), (np.asfortranarray(prediction), np.asfortranarray(ground_truth))] * 4
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(lambda pair: summarise([score(*pair)]).metrics, layouts):
            assert actual == pytest.approx(summarise([score(prediction, ground_truth)]).metrics)


def test_one_pixel_scores_within_range():
    assert summarise([score(np.full((1, 1), 255, np.uint8), np.ones((1, 1), bool))]).metrics["max_e"] == 1


@pytest.mark.parametrize("pair", [(Q0 / 255, Q0 > 0), (Q0.astype("u1"), Q0), (Q0.astype("u1"), Q0[1:] > 0)])
def test_other_types_and_sizes_are_rejected(pair):
    with pytest.raises(UserError, match="pass uint8"):
        score(*pair)


def test_an_empty_set_is_rejected():
    with pytest.raises(UserError, match="no images"):
        summarise([])


def test_curves_are_plotted(tmp_path):
    summary = summarise([score_levels(RAMP, Q0)])
    plot_curves(summary, tmp_path / "curves.png")
    assert (np.asarray(Image.open(tmp_path / "curves.png").convert("RGB")) == (31, 119, 180)).all(-1).sum() > 500
    with pytest.raises(UserError, match=r"\.svg"):
        plot_curves(summary, tmp_path / "curves.txt")
