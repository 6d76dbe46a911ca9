import shutil

import numpy as np
import pytest
from PIL import Image

from keras_jldcf.datasets import load_dataset
from keras_jldcf.evaluation import evaluate, saved_predictions
from keras_rgbd.errors import UserError

NUMBERS = [1, 2, 10]


def write_image(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(values, np.uint8)).save(path)


@pytest.fixture
def root(tmp_path):
    """Sample N has a depth of N, and N pixels in its mask."""
    for number in NUMBERS:
        write_image(tmp_path / f"set/LR/{number}.jpg", np.zeros((4, 6, 3)))
        write_image(tmp_path / f"set/Depth/{number}.bmp", np.full((2, 3), number))
        write_image(tmp_path / f"set/GT/{number}.png", 255 * (np.arange(24).reshape(4, 6) < number))
    return tmp_path / "set"


def read_contents(dataset):
    read = [sample.read() for sample in dataset]
    assert all(depth is None or depth.shape == mask.shape == pixels.shape[:2] for pixels, depth, mask in read)
    return [None if depth is None else depth.max() for _, depth, _ in read], [mask.sum() for _, _, mask in read]


def test_files_pair_by_stem(root):
    assert read_contents(load_dataset(root)) == (NUMBERS, NUMBERS)
    (root / "GT/2.png").unlink()
    with pytest.raises(UserError, match=r"no mask for 2\.jpg"):
        load_dataset(root)


@pytest.mark.parametrize("extra", ["LR/2.png", "GT/2.bmp"])
def test_two_files_of_one_stem_are_rejected(root, extra):
    write_image(root / extra, np.zeros((4, 6)))
    with pytest.raises(UserError, match="could"):
        load_dataset(root)


def test_depth_is_optional_and_masks_may_be_elsewhere(root, tmp_path):
    shutil.rmtree(root / "Depth")
    masks = (root / "GT").rename(tmp_path / "truth")
    with pytest.raises(UserError, match="masks"):
        load_dataset(root)
    assert read_contents(load_dataset(root, masks=masks)) == ([None] * 3, NUMBERS)


@pytest.mark.parametrize(
    ("row", "depths"),
    [
        ("LR/N.jpg Depth/N.bmp GT/N.png", NUMBERS),
        ("LR\\N.jpg Depth\\N.bmp", NUMBERS),
        ("LR/N.jpg None GT/N.png", [None] * 3),
        ("LR/N.jpg,,GT/N.png", [None] * 3),
        ("LR/N.jpg", [None] * 3),
    ],
)
def test_lists(root, row, depths):
    (root / "test.lst").write_text("\n".join(row.replace("N.", f"{number}.") for number in NUMBERS))
    for dataset in (load_dataset(root / "test.lst", masks=root / "GT"), load_dataset(root, split="test")):
        assert read_contents(dataset) == (depths, NUMBERS)
        assert [sample.key for sample in dataset] == [sample.key for sample in load_dataset(root)]


def test_saved_maps_are_normalised_and_scored_from_the_masks_alone(tmp_path):
    ground_truth = np.zeros((8, 8))
    ground_truth[2:5, 3:6] = 255
    write_image(tmp_path / "GT/a.png", ground_truth)
    (tmp_path / "RGB").mkdir()
    (tmp_path / "RGB/a.jpg").touch()
    write_image(tmp_path / "out/a.png", np.kron(np.roll(ground_truth, 1, axis=1) / 5, np.ones((2, 2))))
    dataset = load_dataset(tmp_path)
    metrics, summary = evaluate(dataset, saved_predictions(tmp_path / "out", dataset))
    expected = {"images": 1, "skipped": 0, "mae": 0.09375, "s_measure": 0.687274, "max_f": 0.666667}
    expected |= {"mean_f": 0.664748, "adaptive_f": 0.666667, "weighted_f": 0.744288}
    expected |= {"max_e": 0.931685, "mean_e": 0.929038, "adaptive_e": 0.931685}
    assert metrics == pytest.approx(expected, abs=1e-6)
    assert summary.f_curve.shape == (256,)


def test_real_triplets(data):
    depths, areas = read_contents(load_dataset(data / "rgbd-real"))
    assert len(depths) == 15 and min(depths) > 0 and min(areas) > 0


@pytest.mark.parametrize(
    ("header", "row", "has_depth"),
    [
        ("image,mask", "LR/1.jpg,labels/1.png", False),
        ("label image", "labels/1.png LR/1.jpg", False),
        ("image,depth,mask", "LR/1.jpg,,labels/1.png", False),
        ("image,depth,mask", "LR/1.jpg,NA,labels/1.png", False),
        ("image depth mask", "LR/1.jpg NA labels/1.png", False),
        ("id depth image mask", "7 None LR/1.jpg labels/1.png", False),
        ("gt;depth;rgb", "labels/1.png;Depth/1.bmp;LR/1.jpg", True),
        ("image,disparity,mask", "LR/1.jpg,Depth/1.bmp,labels/1.png", True),
        ("Bild;Maske;Tiefe", "LR/1.jpg;labels/1.png;Depth/1.bmp", True),
    ],
)
def test_the_header_decides_the_columns(root, header, row, has_depth):
    write_image(root / "labels/1.png", np.zeros((4, 6)))
    (root / "list.csv").write_text(f"{header}\n{row}")
    (sample,) = load_dataset(root / "list.csv")
    assert (sample.depth, sample.mask) == (root / "Depth/1.bmp" if has_depth else None, root / "labels/1.png")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("LR/1.jpg GT/1.png", "column 2 is the depth map, but 'GT/1.png' looks like a mask"),
        ("LR/1.jpg GT/1.png Depth/1.bmp", "looks like a mask"),
        ("LR/1.jpg x/1.png Depth/1.bmp", "looks like a depth map"),
        ("image,mask_a,mask_b\nLR/1.jpg,GT/1.png,GT/2.png", "could each be the mask"),
        ("image,depth,mask\nLR/1.jpg,Depth/1.dpt,GT/1.png", r"line 2.*1\.dpt"),
        ("LR/1.jpg,Depth/1.dpt,GT/1.png", r"line 1.*1\.dpt"),
        ("image,answer\nLR/1.jpg,GT/1.png", "'answer' could be the depth map or the mask"),
        ("image,depth\nLR/1.jpg,GT/1.png", "both the depth map and the mask"),
    ],
)
def test_a_mask_never_becomes_the_depth_input(root, text, message):
    (root / "list.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        load_dataset(root / "list.csv")


def test_a_stale_array_beside_a_different_png_is_rejected(root, tmp_path):
    dataset = load_dataset(root)[:1]
    write_image(tmp_path / "out/1.png", 255 * np.eye(4, 6))
    np.save(tmp_path / "out/1.npy", np.eye(4, 6) / 2)
    assert saved_predictions(tmp_path / "out", dataset)(dataset[0]).max() == 128
    np.save(tmp_path / "out/1.npy", np.eye(4, 6, 1))
    with pytest.raises(UserError, match=r"1\.npy and 1\.png"):
        evaluate(dataset, saved_predictions(tmp_path / "out", dataset))
