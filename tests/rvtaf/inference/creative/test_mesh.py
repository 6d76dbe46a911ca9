import io
import json
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from keras_rgbd.files.images import DecodedImage
from keras_rvtaf.inference.creative.mesh import build_mesh, encode_glb
from tests import ray_traced
from tests.ray_traced import create_view, trace_scene

SCENE = trace_scene((600, 800))


def parse_glb(data):
    """Return the JSON, the positions, the texture coordinates, the faces and the texture, without trimesh."""
    assert struct.unpack_from("<4sII", data) == (b"glTF", 2, len(data))
    (length,) = struct.unpack_from("<I", data, 12)
    tree, binary = json.loads(data[20 : 20 + length]), data[28 + length :]

    def read_view(item):
        view = tree["bufferViews"][item["bufferView"]]
        return binary[view["byteOffset"] :][: view["byteLength"]]

    (primitive,) = tree["meshes"][0]["primitives"]
    indices = primitive["attributes"]["POSITION"], primitive["attributes"]["TEXCOORD_0"], primitive["indices"]
    arrays = (
        np.frombuffer(read_view(tree["accessors"][index]), dtype).reshape(-1, column_count)
        for index, dtype, column_count in zip(indices, ("<f4", "<f4", "<u4"), (3, 2, 3), strict=True)
    )
    return tree, *arrays, Image.open(io.BytesIO(read_view(tree["images"][0])))


def test_every_triangle_lies_on_a_surface_and_together_they_cover_all_but_the_sky():
    mesh = build_mesh(SCENE.view)
    centres = mesh.vertices[mesh.faces].mean(axis=1) * (1, -1, -1)
    distances = [
        np.linalg.norm(centres - ray_traced.BALL_CENTRE, axis=1) - ray_traced.BALL_RADIUS,
        centres @ ray_traced.FLOOR_NORMAL + ray_traced.FLOOR_DISTANCE,
        centres @ ray_traced.WALL_NORMAL + ray_traced.WALL_DISTANCE,
    ]
    assert np.mean(np.abs(distances).min(axis=0) > 0.15) < 0.0005  # in metres
    a, b, c = (mesh.texture_coordinates[mesh.faces] * (1, -1)).transpose(1, 0, 2)
    areas = ((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]) / 2
    assert areas.min() > 0  # anticlockwise
    assert areas.sum() == pytest.approx(1 - SCENE.sky.mean(), abs=0.005)


def test_blurred_outlines_leave_no_triangles_between_two_surfaces():
    depth = np.full((480, 640), 4.0, "float32")
    cv2.circle(depth, (320, 240), 130, 2.0, -1)
    mesh = build_mesh(create_view(cv2.GaussianBlur(depth, (0, 0), 2.5)))
    assert np.abs(np.abs(mesh.vertices[mesh.faces, 2].mean(axis=1) + 3) - 1).max() < 0.15


def test_the_file_is_upright_and_unlit_and_its_texture_lies_on_its_vertices():
    pixels = np.uint8(255) * np.dstack([SCENE.ball, SCENE.floor, SCENE.wall])
    tree, positions, coordinates, faces, texture = parse_glb(encode_glb(build_mesh(SCENE.view), DecodedImage(pixels)))
    assert "KHR_materials_unlit" in tree["materials"][0]["extensions"]
    assert tree["materials"][0]["pbrMetallicRoughness"].get("baseColorFactor", [1] * 4) == [1] * 4
    assert faces.max() == len(positions) - 1
    assert (texture.format, texture.size) == ("JPEG", (800, 600))
    columns, rows = (coordinates * texture.size).astype(int).T
    surface_indices = np.asarray(texture)[rows, columns].argmax(axis=1)
    assert np.median(positions[surface_indices == 1, 1]) == pytest.approx(-ray_traced.FLOOR_DISTANCE, abs=0.01)
    assert np.median(positions[surface_indices == 0], axis=0) == pytest.approx([0.18, -0.09, -2.6], abs=0.1)


def test_noise_in_the_image_and_in_the_depth_stays_under_ten_megabytes():
    random = np.random.default_rng(0)
    depth = np.kron(random.choice([2.0, 5.0, 12.0], (200, 200)), np.ones((10, 10)))
    pixels = random.integers(0, 2, (2000, 2100, 3), "uint8") * np.uint8(255)
    assert 6e6 < len(encode_glb(build_mesh(create_view(depth)), DecodedImage(pixels))) < 10e6
