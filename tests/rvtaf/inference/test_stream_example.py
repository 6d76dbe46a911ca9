import runpy
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from plyfile import PlyData
from scipy.spatial.transform import Rotation

from keras_rvtaf import DepthEstimator
from tests.depth_scenes import create_estimator, create_texture

EXAMPLE_PATH = Path(__file__).parents[3] / "examples" / "stream_to_point_cloud.py"


def test_views_of_one_wall_merge_into_one_plane(tmp_path, monkeypatch):
    """The camera turns and advances towards the plane z = 3, and each depth frame has a hole."""
    rows, columns = np.indices((120, 160))
    rays = np.dstack([(columns - 79.5) / 130, (rows - 59.5) / 130, np.ones(rows.shape)])
    lines = {"rgb": [], "depth": [], "groundtruth": []}
    for index in range(4):
        timestamp, rotation, z = f"{100 + index / 10:.6f}", Rotation.from_euler("y", 6 * index, degrees=True), index / 9
        stored = (5000 * (3 - z) / (rays @ rotation.as_matrix()[2])).astype("uint16")
        stored[40:70, 60:90] = 0
        for name, array in (("rgb", create_texture((120, 160), index)), ("depth", stored)):
            (tmp_path / name).mkdir(exist_ok=True)
            Image.fromarray(array).save(tmp_path / name / f"{timestamp}.png")
            lines[name].append(f"{timestamp} {name}/{timestamp}.png")
        lines["groundtruth"].append(" ".join(map(str, [timestamp, 0, 0, z, *rotation.as_quat()])))
    for name, content in lines.items():
        (tmp_path / f"{name}.txt").write_text("# timestamp\n" + "\n".join(content))
    (tmp_path / "camera.yaml").write_text("K: [130, 0, 79.5, 0, 130, 59.5, 0, 0, 1]")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(DepthEstimator, "load", lambda _: create_estimator(lambda image: np.ones(image.shape[:2])))
    monkeypatch.setattr(sys, "argv", ["example", ".", "--intrinsics", "camera.yaml", "--voxel-size", "0.07"])
    runpy.run_path(str(EXAMPLE_PATH), run_name="__main__")
    vertices = PlyData.read("cloud.ply")["vertex"]
    np.testing.assert_allclose(vertices["z"], 3, atol=0.03)
    assert vertices["x"].max() > 3
    assert np.any(np.hypot(vertices["x"] + 0.1, vertices["y"] + 0.1) < 0.07)  # inside the first frame's hole
    assert vertices.count < 5000
