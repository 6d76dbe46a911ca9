import math

import numpy as np
import pytest

from keras_rgbd.errors import UserError
from keras_rvtaf.camera import Camera, CameraOptions

CAMERA = Camera(500, 500, 320, 240)
SIZE = (480, 640)


def test_a_point_is_invariant_to_resizing_and_cropping():
    np.testing.assert_allclose(CAMERA.unproject(420, 240, 2), [0.4, 0, 2])
    np.testing.assert_allclose(CAMERA.cropped(40, 100).unproject(320, 200, 2), [0.4, 0, 2])
    np.testing.assert_allclose(CAMERA.resized(SIZE, (1440, 3200)).unproject(2102, 721, 2), [0.4, 0, 2])
    assert CAMERA.unproject(np.arange(4), np.arange(3)[:, None], 1).shape == (3, 4, 3)


def test_unproject_inverts_radial_and_tangential_distortion():
    k1, k2, p1, p2, k3 = coefficients = (-0.3, 0.1, 0.002, -0.001, -0.01)
    x, y = np.random.default_rng(0).uniform(-0.6, 0.6, (2, 50))
    r2 = x * x + y * y
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
    u = 320 + 500 * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x))
    v = 240 + 500 * (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y)
    actual = Camera(500, 500, 320, 240, coefficients).unproject(u, v, 3)
    np.testing.assert_allclose(actual, 3 * np.column_stack([x, y, np.ones(50)]), atol=1e-4)


def test_unproject_inverts_the_equidistant_model():
    angle = math.radians(50)
    u = 320 + 250 * angle * (1 + 0.05 * angle**2)
    actual = Camera(250, 250, 320, 240, (0.05, 0, 0, 0), is_fisheye=True).unproject(u, 240, 2)
    np.testing.assert_allclose(actual, [2 * math.tan(angle), 0, 2], atol=1e-4)


def test_each_option_creates_its_camera():
    assert CameraOptions().create_camera(SIZE) is None
    assert CameraOptions(focal=500).create_camera(SIZE) == Camera(500, 500, 319.5, 239.5)
    assert CameraOptions(fov=90).create_camera(SIZE).focal == pytest.approx(320)
    matrix = np.array([[400, 0, 320], [0, 900, 240], [0, 0, 1]])
    for intrinsics in ([400, 900, 320, 240], matrix, matrix.T, matrix.tolist(), matrix.ravel()):
        assert CameraOptions(intrinsics=intrinsics).create_camera(SIZE) == Camera(400, 900, 320, 240)


@pytest.mark.parametrize("options", [{"focal": 4.2}, {"focal": 50}, {"intrinsics": (26, 26, 320, 240)}])
def test_a_focal_length_in_millimetres_is_rejected(options):
    with pytest.raises(UserError, match="millimetres"):
        CameraOptions(**options).create_camera(SIZE)
    assert CameraOptions(focal=4.2).create_camera((6, 8)).focal == pytest.approx(4.2)


@pytest.mark.parametrize("centre", [(960, 540), (240, 500), (0.5, 0.5), (0, 0), (-5, 240)])
def test_an_implausible_principal_point_is_rejected(centre):
    with pytest.raises(UserError, match=r"principal point.*640 x 480"):
        CameraOptions(intrinsics=(500, 500, *centre)).create_camera(SIZE)


@pytest.mark.parametrize(
    "options",
    [
        {"focal": 500, "fov": 60},
        *({"focal": value} for value in (0, -1, math.nan, math.inf)),
        *({"fov": value} for value in (1.05, 180, math.nan)),
        *({"intrinsics": value} for value in ((500, 500, 320), (0, 500, 1, 1), (500, 500, math.nan, 1), {"fx": 1})),
        {"intrinsics": np.ones((3, 3))},
    ],
)
def test_invalid_options_raise_an_error_that_names_them(options):
    with pytest.raises(UserError, match=next(iter(options))):
        CameraOptions(**options)
