import cv2
import numpy as np
import pytest

from keras_rvtaf.inference.creative.normals import compute_normals, encode_normals
from tests.ray_traced import trace_scene


@pytest.mark.parametrize("size", [(240, 320), (1200, 1600)])
def test_normals_match_the_geometry_up_to_each_outline(size):
    scene = trace_scene(size)
    normals = compute_normals(scene.view)
    assert normals.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(normals, axis=2), 1, atol=1e-5)
    degrees = np.degrees(np.arccos(np.clip((normals * scene.normals).sum(axis=2), -1, 1)))
    assert np.median(degrees[scene.wall]) < 0.1
    assert np.median(degrees[scene.floor]) < 0.5
    assert np.median(degrees[scene.ball]) < 3
    assert degrees[scene.sky].max() < 0.1
    beside_outline = scene.wall & (cv2.dilate(np.uint8(scene.ball | scene.sky), np.ones((5, 5))) > 0)
    assert np.percentile(degrees[beside_outline], 90) < 5


def test_the_encoding_is_opengls_and_controlnets_mirrors_red():
    facing_camera, facing_right, facing_up = (0, 0, -1), (1, 0, 0), (0, -1, 0)
    normals = np.float32([[facing_camera, facing_right, facing_up]])
    assert encode_normals(normals).tolist() == [[[128, 128, 255], [255, 128, 128], [128, 255, 128]]]
    assert encode_normals(normals, is_red_left=True).tolist() == [[[128, 128, 255], [0, 128, 128], [128, 255, 128]]]
