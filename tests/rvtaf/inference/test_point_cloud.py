import cv2
import numpy as np
import pytest
from plyfile import PlyData

from keras_rvtaf.camera import Camera
from keras_rvtaf.inference.point_cloud import build_point_cloud, write_ply


def compute_points(depth, fov=63):
    return build_point_cloud(depth, np.zeros((*depth.shape, 3), np.uint8), Camera.from_fov(fov, depth.shape))[0]


def test_a_plane_has_its_true_size_in_the_ply(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (501, 751, 3), np.uint8)
    write_ply(tmp_path / "a.ply", *build_point_cloud(np.full((501, 751), 2.0), pixels, Camera(500, 500, 320, 240)))
    ply = PlyData.read(tmp_path / "a.ply")
    vertex = ply["vertex"]
    assert not ply.text
    assert "unit: metres" in ply.comments
    assert [np.ptp(vertex[axis]) for axis in "xyz"] == pytest.approx([3, 2, 0])
    assert tuple(vertex[240 * 751 + 420]) == pytest.approx((0.4, 0, 2, *pixels[240, 420]))
    assert (vertex["blue"] == pixels[..., 2].ravel()).all()


@pytest.mark.parametrize("size", [(250, 340), (480, 640), (3000, 4000)])
@pytest.mark.parametrize("far", [2.5, 6])
def test_no_flying_pixels_between_foreground_and_background(size, far):
    depth = cv2.GaussianBlur(cv2.circle(np.full((250, 340), far, np.float32), (170, 125), 60, 2, -1), (0, 0), 1)
    depth = cv2.resize(depth, size[::-1])
    z = compute_points(depth)[:, 2]
    margin = 0.1 * (far - 2)
    assert not ((z > 2 + margin) & (z < far - margin)).any()
    assert len(z) > 0.95 * depth.size


def test_a_road_is_kept_to_eighty_metres():
    below_horizon = np.arange(375.0)[:, None] - 187 + np.zeros(1242)
    depth = 1.65 * 621 / np.maximum(below_horizon, 1.65 * 621 / 80)
    assert len(compute_points(depth, fov=90)) == depth.size


def test_holes_and_pixels_outside_the_mask_are_omitted():
    depth = np.array([[2, 0, np.nan, np.inf, 2, 2]], np.float32)
    pixels = np.arange(18, dtype=np.uint8).reshape(1, 6, 3)
    points, colours = build_point_cloud(depth, pixels, Camera(2, 2, 0, 0), np.arange(6)[None] < 5)
    assert (points.tolist(), colours[:, 0].tolist()) == ([[0, 0, 2], [4, 0, 2]], [0, 12])


@pytest.mark.parametrize("count", [0, 1])
def test_the_smallest_clouds_are_valid_files(tmp_path, count):
    points = compute_points(np.full((1, 1), count, np.float32))
    write_ply(tmp_path / "a.ply", points, np.zeros((count, 3), np.uint8), unit="relative")
    assert PlyData.read(tmp_path / "a.ply")["vertex"].count == count


def test_a_fisheyes_cloud_ends_before_its_rays_are_perpendicular_to_the_axis():
    camera = Camera(30, 30, 49.5, 49.5, (0, 0, 0, 0), is_fisheye=True)
    points, _ = build_point_cloud(np.ones((100, 100), np.float32), np.zeros((100, 100, 3), np.uint8), camera)
    assert len(points) == pytest.approx(np.pi * (30 * np.radians(80)) ** 2, rel=0.01)
