import numpy as np
import OpenEXR
import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.files.depth import read_depth

DEPTH = np.float32([[2, 3, 1e10], [4, 5, 6]])
OTHER = np.full((2, 3), 0.5, np.float32)


def write_exr(path, parts):
    """Write {part name: channel names}. A channel that ends in * holds the depth."""
    OpenEXR.File(
        [
            OpenEXR.Part({}, {name.rstrip("*"): DEPTH if "*" in name else OTHER for name in names.split()}, part_name)
            for part_name, names in parts.items()
        ]
    ).write(str(path))
    return path


@pytest.mark.parametrize(
    "parts",
    [
        {"": "Y*"},
        {"": "R* G* B* A"},
        {"": "R G B A Z*"},
        {"": "R G B depth*"},
        {"": "R G B depth.Z*"},
        {"": "Depth.V* Image.R Image.G Image.B"},
        {"": "Depth.R* Depth.G* Depth.B* Depth.A Image.R Image.G Image.B"},
        {"": "Depth.Z* Normal.X Normal.Y Normal.Z"},
        {"": "Depth.Z* Normal.Z"},
        {"": "View.Depth.Z* View.Mist.Z View.DenoisingDepth.Z View.Vector.Z View.Position.Z"},
        {"": "R G B VRayZDepth.R* VRayZDepth.G* VRayZDepth.B*"},
        {"View.Combined": "View.Combined.R View.Combined.G View.Combined.B", "View.Depth": "View.Depth.Z*"},
        {"Mist": "Z", "Normal": "X Y Z", "Depth": "Z*"},
        {"Normal": "Z", "Depth": "V*"},
        {"beauty": "R G B Z*", "N": "X Y Z"},
        {"first": "Z", "depth": "Z*"},
    ],
    ids=str,
)
def test_the_depth_pass_is_selected(tmp_path, parts):
    assert read_depth(write_exr(tmp_path / "a.exr", parts)).tolist() == [[2, 3, 0], [4, 5, 6]]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"": "Left.Depth.Z Right.Depth.Z"}, "several depth passes: Left.Depth, Right.Depth"),
        ({"": "Image.R Image.G Image.B Normal.X Normal.Y Normal.Z"}, "no depth pass among its layers: Image, Normal"),
        ({"": "Mist.Z"}, "no depth pass"),
        ({"": "U V"}, "channels U, V"),
    ],
)
def test_an_ambiguous_file_is_rejected_with_its_layers(tmp_path, parts, message):
    with pytest.raises(UserError, match=message):
        read_depth(write_exr(tmp_path / "a.exr", parts))


def test_the_data_window_is_placed_in_the_display_window(tmp_path):
    header = {
        "dataWindow": (np.int32([-1, 1]), np.int32([1, 2])),
        "displayWindow": (np.int32([0, 0]), np.int32([2, 2])),
    }
    OpenEXR.File(header, {"Z": DEPTH}).write(str(tmp_path / "a.exr"))
    assert read_depth(tmp_path / "a.exr").tolist() == [[0, 0, 0], [3, 0, 0], [5, 6, 0]]
