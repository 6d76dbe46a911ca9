"""List files as users save them, read through `load_dataset`."""

import numpy as np
import pytest
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.samples import find_shared_scenes
from keras_rvtaf.camera import CameraOptions
from keras_rvtaf.datasets import load_dataset

A, B, C, D = "my rgb/a 1.JPG", "my depth/a 1.png", "rgb/é.jpg", "depth/é.npy"
OTHER = "other/x.png"


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


@pytest.fixture
def load_text(tmp_path):
    create_files(tmp_path, A, B, C, D, OTHER)

    def load(text, **options):
        (tmp_path / "list.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_dataset(tmp_path / "list.csv", **options)

    return load


def format_rows(header, row):
    """Two rows from one template, in which {i} is the image, {d} the depth map, {f} the focal length."""
    values = [{"i": A, "d": B, "f": 1500.5, "n": 1}, {"i": C, "d": D, "f": 600, "n": 2}]
    return "\n".join([header, *(row.format(o=OTHER, **fields) for fields in values)])


LISTS = {
    "clean": format_rows("", "{i} {d} {f}"),
    "windows": f"\ufeff{A} {B} 1500.5\r\n\r\n{C}  {D} 600 \r\n\r\n".replace("/", "\\"),
    "comments": f'# a.jpg a.png\nNYU depth list\n{A} {B} 1500.5\n#{A} {B} 1\n# 5" lens\n{C} {D} 600\n',
    "title that resembles a header": format_rows("Depth images, kitchen", "{i} {d} {f}"),
    "comment that resembles a header": format_rows("# rgb and depth", "{i} {d} {f}"),
    "quoted": format_rows("", '"{i}" "{d}" {f}'),
    "tabs": format_rows("image\tdepth\tfocal", "{i}\t{d}\t{f}"),
    "aligned with tabs": f"{A}\t{B}\t1500.5\n{C}\t\t{D}\t600\n",
    "commas": f'Image,Depth,Focal (px)\n"{A}", {B}, 1500.5\n,,\n{C},{D},600\n',
    "semicolons": f"sep=;\n{A};{B};1500,5;\n{C};{D};600;\n",
    "pandas index": format_rows(",fx,depth_path,rgb_path,scene", "{n},{f},{d},{i},12"),
    "pandas without names": format_rows(",0,1,2", "{n},{i},{d},{f}"),
    "R row names": format_rows('"depth","image","focal"', '"{n}","{d}","{i}",{f}'),
    "R row names, unquoted": format_rows("depth image focal", "{n} {d} {i} {f}"),
    "one trailing comma": f"focal,depth,image\n1500.5,{B},{A},\n600,{D},{C}\n",
    "commented header": format_rows("# depth image focal", "{d} {i} {f}"),
    "confidence": format_rows("image,confidence,depth,focal", "{i},{o},{d},{f}"),
    "depth confidence": format_rows("image,depth_conf,depthMask,depth_png,focal", "{i},{o},{o},{d},{f}"),
    "stereo": format_rows("right_image,left_image,depth,focal", "{o},{i},{d},{f}"),
    "segmentation": format_rows("label,image,depth,focal", "{o},{i},{d},{f}"),
    "ground truth": format_rows("gt,input,fl", "{d},{i},{f}"),
    "German": format_rows("Tiefe;Bild;Brennweite", "{d};{i};{f}"),
    "millimetres and pixels": format_rows("image,depth,focal_mm,focal_px", "{i},{d},26,{f}"),
    "aperture": format_rows("image,depth,f_number,focal", "{i},{d},11,{f}"),
    "fx and fy": format_rows("image,depth,fy,fx,cx,cy", "{i},{d},777,{f},320.5,240.5"),
    "two-line note": format_rows("image,note,depth,focal", '{i},"first,\n# second",{d},{f}'),
    "note that ends in a file name": format_rows("note,image,depth,focal", "as 0001.jpg,{i},{d},{f}"),
    "thousands separator": f'image,depth,focal\n{A},{B},"1,500.5"\n{C},{D},600 px\n',
    "id with spaces": format_rows("id image depth focal", "s{n} {i} {d} {f}"),
    "headings with spaces": format_rows("depth path image path focal length (px)", "{d} {i} {f}"),
    "timestamps": format_rows("", "1305.{n} {i} 1305.{n} {d} {f}"),
    "totals": format_rows("image,depth,focal", "{i},{d},{f}") + "\nTotal,,2100.5",
    "BTS stereo": format_rows("", "{i} {d} {f} {o} {o}"),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_list_as_users_save_it_equals_the_clean_one(tmp_path, load_text, form):
    dataset = load_text(LISTS[form])
    expected = [(tmp_path / A, tmp_path / B, 1500.5), (tmp_path / C, tmp_path / D, 600)]
    assert ([(sample.image, sample.depth, sample.focal) for sample in dataset], dataset.skipped) == (expected, 0)


@pytest.mark.parametrize(
    ("header", "row"),
    [("image,depth,scene", "{i},{d},120"), ("image,depth,focal", "{i},{d},NaN"), ("image,depth,lux", "{i},{d},{n}00")],
)
def test_other_columns_and_missing_values_give_no_focal_length(load_text, header, row):
    assert [sample.focal for sample in load_text(format_rows(header, row))] == [None, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no image files"),
        (f"{C} {D}\noops", "line 2.*'oops'"),
        (f"{C} {D}".encode("utf-16"), "UTF-8"),
        (f"image,depth\nx.gifv,x.bin\n{C},{D}", r"line 2.*x\.gifv"),
        (format_rows("image,depth_pred,depth_gt", "{i},{o},{d}"), "'depth_pred' and column 'depth_gt'"),
        (format_rows("image,depth,ground_truth", "{i},{o},{d}"), "'depth' and column 'ground_truth'"),
        (format_rows("image,depth_pred,depth_gt", "{i},{o},"), "'depth_pred' and column 'depth_gt'"),
        (format_rows("image,predicted_depth", "{i},{o}"), "holds predictions"),
        (format_rows("image,inverse_depth", "{i},{o}"), "no depth column"),
        (format_rows("image,depth,depth", "{i},{o},{d}"), "could each be the depth"),
        (format_rows("left_image,right_depth", "{i},{d}"), "different cameras"),
        (format_rows("image,mask", "{i},{o}"), "no depth column"),
        (format_rows("Głębia;Obraz", "{o};{i}"), "Głębia"),
        (format_rows("", "{d} {i}"), "looks like a depth map"),
        (format_rows("", "{i} {o} {d}"), "column 2 and column 3"),
        (f"image,depth,mask\n{A},{B},{OTHER}\n{C},,{OTHER}", "line 3: has no depth map"),
        (f"image depth mask\n{A} {B} {OTHER}\n{C} {OTHER}", "line 3: has 2 of"),
        (format_rows("image,depth,focal_mm", "{i},{d},26"), "'focal_mm' is not in pixels"),
        (format_rows("image,depth,focal\n,,mm", "{i},{d},26"), "not in pixels"),
        (format_rows("image,depth,ogniskowa", "{i},{d},{f}"), "'ogniskowa' could be the focal length"),
        (format_rows("image,depth,focal_a,focal_b", "{i},{d},{f},700"), "'focal_a' and column 'focal_b'"),
        (format_rows("", "{i} {d} kitchen"), "line 2: 'kitchen'"),
        (f"image,depth,note\n{A},{B},{'x' * 200_000}", "line 2: exceeds the limit"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_an_ambiguous_or_invalid_list_names_the_cause(load_text, content, message):
    with pytest.raises(UserError, match=message):
        load_text(content)


def test_a_focal_length_in_millimetres_is_rejected_unless_overridden(tmp_path, load_text):
    Image.fromarray(np.zeros((480, 640), np.uint8)).save(tmp_path / C)
    with pytest.raises(UserError, match="millimetres"):
        load_text(f"{C} {D} 26")
    assert load_text(f"{C} {D} 26", lens=CameraOptions(focal=500))[0].focal == 500


def test_a_row_that_starts_with_a_hash_is_read_or_counted(tmp_path, load_text):
    create_files(tmp_path, "#1.jpg", "#1.png")
    dataset = load_text(f"image,depth\n#1.jpg,#1.png\n#2.jpg,#2.png\n{C},{D}")
    assert ([sample.name for sample in dataset], dataset.skipped) == (["#1.jpg", C], 1)


@pytest.mark.parametrize("present", [["depth/2.png"], []])
@pytest.mark.parametrize("decoy", ["", "day2/train/"])
def test_a_missing_file_is_not_replaced_from_another_directory(tmp_path, present, decoy):
    create_files(tmp_path / decoy, "rgb/1.jpg", "rgb/2.jpg", "depth/1.png", "depth/2.png")
    create_files(tmp_path / "day2", "rgb/1.jpg", "rgb/2.jpg", *present)
    (tmp_path / "day2/list.txt").write_text("rgb/1.jpg depth/1.png\nrgb/2.jpg depth/2.png")
    with pytest.raises(UserError, match=r"line 1: 'depth/1\.png' does not exist in .*day2\."):
        load_dataset(tmp_path / "day2/list.txt")


def test_paths_may_be_relative_to_the_parent_directory(tmp_path, monkeypatch):
    create_files(tmp_path, C, D, "lists/inner/unused")
    (tmp_path / "lists/list.txt").write_text(f"{C} {D}")
    monkeypatch.chdir(tmp_path / "lists/inner")
    assert load_dataset("../list.txt")[0].depth == tmp_path / D


def test_scenes_are_shared_by_directory_or_by_column(tmp_path, load_text):
    rooms = load_text(format_rows("image,depth,scene", "{i},{d},room{n}"))
    assert find_shared_scenes(rooms, rooms[1:]) == ["room2"]
    unknown = load_text(f"{C} {D}")
    assert find_shared_scenes(unknown, unknown) == []
