import re

import cv2
import numpy as np
import pytest
from PIL import Image

from keras_rgbd import assets
from keras_rgbd.files.depth import read_depth
from keras_rgbd_apps.rvtaf.demo import run_demo
from tests import depth_scenes


def create_estimator(scene_score):
    """Returns the sample's ground truth, 1.5 times too far."""
    ground_truth = read_depth(assets.DEPTH_PATH)
    filled = cv2.inpaint(np.uint16(1000 * ground_truth), np.uint8(ground_truth == 0), 3, cv2.INPAINT_NS) / 1000
    metres = 1.5 * cv2.resize(filled, (512, 512)) * np.sqrt(filled.size) / assets.FOCAL_LENGTH
    estimator = depth_scenes.create_estimator(lambda image: metres, lambda image: scene_score, side=512)
    runner = estimator.runtime.runners[0]
    run = runner.run
    runner.run = lambda inputs: run(inputs | {"image": 0 * inputs["image"]})  # so that no bright pixel is sky
    return estimator


@pytest.mark.parametrize(
    ("scene_score", "expected"), [(8, r"is 5[01]% from the image alone, and [0-2]% with"), (-8, r"is [0-2]% with")]
)
def test_the_demo_reports_its_errors_and_keeps_a_users_file(scene_score, expected, tmp_path):
    (tmp_path / "demo.jpg").write_bytes(b"mine")
    text = run_demo(create_estimator(scene_score), tmp_path)
    assert re.search(expected, text)
    assert re.search(r"\nAstronaut: .*\nCoffee: ", text)
    assert (tmp_path / "demo.jpg").read_bytes() == b"mine"
    assert Image.open(re.search("Wrote (.*)", text)[1]).width > 2 * 741
