import runpy
from pathlib import Path

import numpy as np

from keras_rvtaf.datasets import load_dataset
from tests import tiny


def test_the_mean_map_ignores_holes_and_fills_pixels_that_are_never_valid(tmp_path):
    pairs = tiny.write_pairs(tmp_path / "pairs", sample_count=2, size=(2, 3))
    np.save(pairs.parent / "0.npy", np.array([[0, 0, 0], [2, 6, 0]], "float32"))
    np.save(pairs.parent / "1.npy", np.array([[0, 0, 0], [4, 0, 0]], "float32"))
    create_predictor = runpy.run_path(str(Path(__file__).parents[2] / "recipes/depth_baselines.py"))[
        "create_mean_map_predictor"
    ]
    assert create_predictor(load_dataset(pairs))(None, None).tolist() == [[4, 4, 4], [3, 6, 4]]
