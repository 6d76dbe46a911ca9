import json

import cv2
import numpy as np
import pytest

from keras_rgbd.errors import UserError
from keras_rvtaf.camera import Camera, CameraOptions

EXPECTED = Camera(520.9, 521.0, 325.1, 249.7, (0.23, -0.78, -0.003, 0.0001, 0.91))
ROS_CALIBRATION = """image_width: 640
image_height: 480
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: [520.9, 0., 325.1,
         0., 521.0, 249.7, 0., 0., 1.]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0.23, -0.78, -0.003, 1e-4, 0.91]
projection_matrix:
  rows: 3
  cols: 4
  data: [530, 0, 322, 0, 0, 531, 248, 0, 0, 0, 1, 0]
"""
ROS_MESSAGE = """header:
  frame_id: "camera"
height: 480
width: 640
distortion_model: "plumb_bob"
D: [0.23, -0.78, -0.003, 0.0001, 0.91]
K: [520.9, 0.0, 325.1, 0.0, 521.0, 249.7, 0.0, 0.0, 1.0]
roi:
  height: 0
---
"""
PLAIN_JSON = json.dumps({"mtx": EXPECTED.matrix.tolist(), "dist": [EXPECTED.distortion]}, indent="\t")


def read_camera(tmp_path, text, size=(480, 640)):
    (tmp_path / "camera.yaml").write_bytes(text.encode())
    return CameraOptions(intrinsics=tmp_path / "camera.yaml").create_camera(size)


@pytest.mark.parametrize(
    "text", [ROS_CALIBRATION, ROS_MESSAGE, PLAIN_JSON, "\ufeff" + ROS_CALIBRATION.replace("\n", "\r\n")]
)
def test_ros_and_plain_files_are_read(tmp_path, text):
    actual = read_camera(tmp_path, text)
    np.testing.assert_allclose(actual.matrix, EXPECTED.matrix)
    assert actual.distortion == EXPECTED.distortion


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_files_written_by_opencv_are_read_and_scaled(tmp_path, suffix):
    path = str(tmp_path / f"camera{suffix}")
    storage = cv2.FileStorage(path, cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon Jan 4 10:00:00")
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.writeComment("flags: +fix_aspectRatio")
    storage.write("cameraMatrix", EXPECTED.matrix)
    storage.write("distCoeffs", np.array(EXPECTED.distortion))
    storage.release()
    actual = CameraOptions(intrinsics=path).create_camera((960, 1280))
    assert (actual.fx, actual.fy, actual.cx, actual.cy) == pytest.approx((1041.8, 1042, 650.7, 499.9))
    assert actual.distortion == pytest.approx(EXPECTED.distortion)


def test_opencvs_older_yaml_directive_is_accepted(tmp_path):
    text = "%YAML:1.0\n" + ROS_CALIBRATION.replace("camera_matrix:", "camera_matrix: !!opencv-matrix")
    assert read_camera(tmp_path, text).fx == 520.9


def test_an_equidistant_calibration_is_a_fisheye(tmp_path):
    camera = read_camera(tmp_path, ROS_MESSAGE.replace("plumb_bob", "equidistant").replace("0.91", "0"))
    assert (camera.is_fisheye, camera.distortion) == (True, EXPECTED.distortion[:4])


@pytest.mark.parametrize("size", [(720, 1280), (640, 480)])
def test_another_aspect_ratio_is_rejected(tmp_path, size):
    with pytest.raises(UserError, match=r"camera.yaml is for 640 x 480 pixels.*aspect ratio"):
        read_camera(tmp_path, ROS_CALIBRATION, size)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no camera_matrix"),
        ("fx 500", "no camera_matrix"),
        ("K: [1, 2", "not valid YAML"),
        ("<opencv_storage>", "not valid YAML, XML"),
        ("K: [a, b]", "must hold numbers"),
        ("K: [0, 0, 0, 0, 0, 0, 0, 0, 0]", "must be positive"),
        (ROS_MESSAGE.replace("plumb_bob", "double_sphere"), "distortion_model"),
        (ROS_MESSAGE.replace("0.91", "0.91, 0.1"), "distortion coefficients"),
    ],
)
def test_an_invalid_file_raises_an_error_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=f"camera.yaml.*{message}"):
        read_camera(tmp_path, text)
