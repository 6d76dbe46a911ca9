"""Our metrics against PySODMetrics, which holds NumPy back and so runs in an environment of its own."""

import json
import os
import subprocess

import cv2
import numpy as np
import pytest

from keras_jldcf.evaluation.metrics import score, summarise

REFERENCE_SCRIPT = """
import json, sys
import numpy as np
import py_sod_metrics as sod

def compute_scores(pairs):
    metrics = [sod.Smeasure(), sod.Fmeasure(), sod.WeightedFmeasure(), sod.Emeasure(), sod.MAE()]
    for prediction, ground_truth in pairs:
        for metric in metrics:
            metric.step(prediction, ground_truth.astype(np.uint8) * 255)
    r = {key: value for metric in metrics for key, value in metric.get_results().items()}
    values = dict(s_measure=r["sm"], adaptive_f=r["fm"]["adp"], weighted_f=r["wfm"], adaptive_e=r["em"]["adp"],
                 mae=r["mae"], precision=r["pr"]["p"], recall=r["pr"]["r"], f_curve=r["fm"]["curve"],
                 e_curve=r["em"]["curve"])
    return {key: np.asarray(value).tolist() for key, value in values.items()}

arrays = list(np.load(sys.argv[1]).values())
pairs = list(zip(arrays[::2], arrays[1::2]))
each = [compute_scores([pair]) for pair in pairs]
whole = compute_scores(pairs)
print(json.dumps({"each": each, "whole": whole}))
"""


@pytest.fixture
def assert_equals_reference(tmp_path):
    """Check each image and the whole set."""
    if "KERAS_RGBD_PEER_PYTHON" not in os.environ:
        pytest.skip("KERAS_RGBD_PEER_PYTHON is not set")

    def run(pairs):
        np.savez(tmp_path / "pairs.npz", *[array for pair in pairs for array in pair])
        command = [os.environ["KERAS_RGBD_PEER_PYTHON"], "-c", REFERENCE_SCRIPT, tmp_path / "pairs.npz"]
        reference = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        scores = [score(*pair) for pair in pairs]
        for index, (actual, expected) in enumerate(
            zip([*scores, summarise(scores)], [*reference["each"], reference["whole"]], strict=True)
        ):
            for name, value in expected.items():
                assert np.isfinite(getattr(actual, name)).all()
                if np.isfinite(value).all():  # its S is NaN when the mask's centre is on the last row or column
                    np.testing.assert_allclose(getattr(actual, name), value, 0, 1e-6, err_msg=f"{name} of {index}")

    return run


def test_random_maps_equal_pysodmetrics(assert_equals_reference):
    rng = np.random.default_rng(0)
    pairs = []
    for index in range(240):
        size = (20, 5000) if index in (1, 8) else rng.integers(2, 70, 2)
        field = cv2.GaussianBlur(rng.random(size), (0, 0), rng.choice([0.1, 1, 4]))
        ground_truth = field > np.quantile(field, rng.choice([0.02, 0.5, 0.9, 0.99]))
        if index % 7 == 0:
            ground_truth[:] = index % 2
        low = rng.integers(0, 250)
        high = rng.integers(low, 256)
        noise, flat, two_levels = (
            rng.integers(low, high + 1, size),
            np.full(size, low),
            np.where(ground_truth, high, low),
        )
        pairs.append(
            ([flat, noise, noise, two_levels, rng.choice([0, 85, 170], size)][index % 5].astype("u1"), ground_truth)
        )
    assert_equals_reference(pairs)


def test_real_masks_equal_pysodmetrics(assert_equals_reference, data):
    rng = np.random.default_rng(0)
    pairs = []
    for path in sorted((data / "duts-val/GT").iterdir())[:40]:
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        blurred = cv2.GaussianBlur(np.roll(mask, rng.integers(-12, 12, 2), (0, 1)), (0, 0), 4)
        noise = rng.normal(0, rng.choice([0, 20]), mask.shape)
        pairs.append((np.clip(blurred + noise, 0, 255).astype(np.uint8), mask > 128))
    assert_equals_reference(pairs)
