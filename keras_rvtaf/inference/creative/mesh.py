"""A textured triangle mesh of the visible surfaces, as a binary glTF file."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from keras_rgbd.files.images import DecodedImage, convert_colour_profile
from keras_rgbd.resize import limit_size, resize_array
from keras_rvtaf.inference.creative.surfaces import DIAGONAL, DOWN, RIGHT, DepthView, detect_steps, split_pairs

_MAX_CELL_COUNT = 90_000
_SUBDIVISION = 3  # samples along each side of a cell, which locate a cut inside it
# Together, these two keep any file under 10 MB: a JPEG of noise takes less than 0.9 bytes a pixel at this quality.
_MAX_GEOMETRY_BYTES, _MAX_TEXTURE_PIXEL_COUNT = 6_000_000, 4_200_000
_MAX_TEXTURE_SIDE, _TEXTURE_QUALITY = 4096, 88
_MAX_TRIANGLE_DEPTH_RATIO = 1.08
_VERTEX_BYTES, _FACE_BYTES = 20, 12


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles in glTF's axes: x is right, y is up, and the camera is at the origin, looking along -z.

    Attributes:
        vertices: float32 (N, 3), in the unit of the depth.
        texture_coordinates: float32 (N, 2) in 0..1, from the image's top left corner.
        faces: (M, 3) indices of vertices, anticlockwise as the camera sees them.
    """

    vertices: np.ndarray
    texture_coordinates: np.ndarray
    faces: np.ndarray


def build_mesh(view: DepthView, max_cell_count: int = _MAX_CELL_COUNT) -> Mesh:
    """Triangulate the surfaces on a grid, cut along discontinuities so that no triangle joins two surfaces.

    Both sides of a cut extend to it, so the camera sees no gap along it.
    """
    height, width = view.depth.shape
    cell_size = max(1, math.sqrt(height * width / max_cell_count), max(height, width) / _MAX_TEXTURE_SIDE)
    sample_size = tuple(_SUBDIVISION * max(1, int(side / cell_size)) + 1 for side in (height, width))
    samples = view.sample((sample_size[0], sample_size[1]))
    faces, corners, neighbours = _triangulate(samples.inverse_depth[::_SUBDIVISION, ::_SUBDIVISION])

    column_count = samples.inverse_depth.shape[1] // _SUBDIVISION + 1
    start, end = (np.array(np.divmod(indices, column_count)) for indices in (corners, neighbours))
    positions = _SUBDIVISION * start + (end - start) * _locate_cuts(samples.inverse_depth, start, end)
    rows, columns = positions
    points = samples.camera.unproject(columns, rows, samples.depth[*(_SUBDIVISION * start)])
    texture_coordinates = (positions.T + 0.5) / sample_size
    if len(points) * _VERTEX_BYTES + len(faces) * _FACE_BYTES > _MAX_GEOMETRY_BYTES:  # foliage is mostly cuts
        return build_mesh(view, max_cell_count * 2 // 3)
    return Mesh((points * (1, -1, -1)).astype(np.float32), texture_coordinates[:, ::-1].astype(np.float32), faces)


def encode_glb(mesh: Mesh, image: DecodedImage) -> bytes:
    """Return a binary glTF file of `mesh`, which has at least one face, with `image` as its unlit sRGB texture."""
    import trimesh

    height, width = image.pixels.shape[:2]
    longest = min(_MAX_TEXTURE_SIDE, max(height, width) * math.sqrt(_MAX_TEXTURE_PIXEL_COUNT / (height * width)))
    pixels = resize_array(image.pixels, limit_size((height, width), longest))
    texture = Image.fromarray(convert_colour_profile(pixels, image.icc, None))
    texture.format, texture.encoderinfo = "JPEG", {"quality": _TEXTURE_QUALITY}  # trimesh saves it in its own format
    material = trimesh.visual.material.PBRMaterial(
        name="image", baseColorTexture=texture, metallicFactor=0, roughnessFactor=1, doubleSided=True
    )
    # trimesh measures v from the bottom.
    visual = trimesh.visual.TextureVisuals(mesh.texture_coordinates * (1, -1) + (0, 1), material)
    scene = trimesh.Scene(trimesh.Trimesh(mesh.vertices, mesh.faces, visual=visual, process=False))
    return trimesh.exchange.gltf.export_glb(scene, include_normals=False, tree_postprocessor=_complete_gltf_tree)


def _complete_gltf_tree(tree: dict[str, Any]) -> None:
    """Set what trimesh has no arguments for. The image already holds its lighting, so the material is unlit."""
    tree["extensionsUsed"] = ["KHR_materials_unlit"]
    tree["materials"][0]["extensions"] = {"KHR_materials_unlit": {}}
    clamp_to_edge, array_buffer, element_array_buffer = 33071, 34962, 34963
    tree["samplers"], tree["textures"][0]["sampler"] = [{"wrapS": clamp_to_edge, "wrapT": clamp_to_edge}], 0
    for accessor in tree["accessors"]:
        is_indices = accessor["type"] == "SCALAR"
        tree["bufferViews"][accessor["bufferView"]]["target"] = element_array_buffer if is_indices else array_buffer


def _triangulate(inverse_depth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (M, 3) faces, and for each of N vertices two flat indices into the (h, w) grid.

    A vertex has the depth of its first grid point. If the second differs, the vertex is on the cut between the two.
    """
    point_count = inverse_depth.size
    grid_indices = np.arange(point_count).reshape(inverse_depth.shape)
    top_left, bottom_right = split_pairs(grid_indices, DIAGONAL)
    right, down, diagonal = (detect_steps(inverse_depth, offset) for offset in (RIGHT, DOWN, DIAGONAL))

    def stack_triangles(lower: list[np.ndarray], upper: list[np.ndarray]) -> np.ndarray:
        return np.stack([np.stack(lower, axis=-1), np.stack(upper, axis=-1)], axis=-2).reshape(-1, 3)

    triangles = stack_triangles([top_left, bottom_right - 1, bottom_right], [top_left, bottom_right, top_left + 1])
    is_cut = stack_triangles([down[:, :-1], right[1:], diagonal], [diagonal, down[:, 1:], right[:-1]])  # to the next
    cut_counts = is_cut.sum(axis=1)

    def get_key(corner: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
        return corner * point_count + neighbour

    # Where a cut ends inside a triangle, the triangle stays whole, unless that would make it a streak.
    corner_values = inverse_depth.take(triangles)
    is_shallow = corner_values.max(axis=1) < _MAX_TRIANGLE_DEPTH_RATIO * corner_values.min(axis=1)
    whole = triangles[(cut_counts == 0) | ((cut_counts == 1) & is_shallow)]
    keys, triangles, is_cut = [get_key(whole, whole)], triangles[cut_counts >= 2], is_cut[cut_counts >= 2]
    for corner_index in range(3):
        cut_ab, cut_bc, cut_ca = np.roll(is_cut, -corner_index, axis=1).T
        rolled = np.roll(triangles, -corner_index, axis=1)
        a, b, c = rolled[cut_ab & cut_ca].T
        keys.append(np.column_stack([get_key(a, a), get_key(a, b), get_key(a, c)]))
        a, b, c = rolled[~cut_bc].T
        keys.append(np.column_stack([get_key(b, b), get_key(c, c), get_key(c, a)]))
        keys.append(np.column_stack([get_key(b, b), get_key(c, a), get_key(b, a)]))
    face_keys = np.concatenate(keys)
    face_keys = face_keys[inverse_depth.take(face_keys[:, 0] // point_count) > 0]
    vertex_keys, faces = np.unique(face_keys, return_inverse=True)
    return faces, *np.divmod(vertex_keys, point_count)


def _locate_cuts(inverse_depth: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return (N,) distances in samples from (2, N) grid points `start` to the cut before their neighbours `end`."""
    first, *between, last = (
        inverse_depth[*(_SUBDIVISION * start + step * (end - start))] for step in range(_SUBDIVISION + 1)
    )
    return 0.5 + np.sum(np.abs(between - first) < np.abs(between - last), axis=0)
