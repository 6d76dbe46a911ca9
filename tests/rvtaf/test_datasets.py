import gc
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from keras_rgbd.errors import UserError
from keras_rgbd.samples import find_shared_scenes
from keras_rvtaf.camera import CameraOptions
from keras_rvtaf.datasets import load_dataset

DRIVES = ["2011_09_26_drive_0001_sync", "2011_09_28_drive_0002_sync"]


def write_image(path, value=0, dtype=np.uint8, size=(4, 6)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full(size, value, dtype)).save(path)


def write_pair(root, image, depth, value, dtype=np.uint16):
    write_image(root / image)
    write_image(root / depth, value, dtype)


def read_depths(dataset):
    return [float(sample.read()[1][0, 0]) for sample in dataset]


@pytest.fixture
def kitti(tmp_path):
    """One drive under train/ at 2 m and one under val/ at 3 m, and the rows of their BTS list."""
    rows = []
    for drive, split, value in zip(DRIVES, ("train", "val"), (512, 768), strict=True):
        image = f"{drive[:10]}/{drive}/image_02/data/0000000005.png"
        depth = f"{drive}/proj_depth/groundtruth/image_02/0000000005.png"
        write_pair(tmp_path, f"raw_data/{image}", f"data_depth_annotated/{split}/{depth}", value)
        rows.append((image, depth))
    return rows


def test_a_bts_list_with_leading_slashes_and_its_own_root(tmp_path):
    write_pair(tmp_path / "sync", "kitchen_0028b/rgb_00045.jpg", "kitchen_0028b/sync_depth_00045.png", 2500)
    list_path = tmp_path / "a/b/list.txt"
    list_path.parent.mkdir(parents=True)
    list_path.write_text("/kitchen_0028b/rgb_00045.jpg /kitchen_0028b/sync_depth_00045.png 518.8579")
    with pytest.raises(UserError, match=r"line 1.*rgb_00045.*image_root"):
        load_dataset(list_path)
    dataset = load_dataset(list_path, image_root=tmp_path / "sync")
    (sample,) = dataset
    assert (sample.name, sample.group, sample.focal) == ("kitchen_0028b/rgb_00045.jpg", "kitchen_0028b", 518.8579)
    assert (read_depths(dataset), dataset.protocol, dataset[:1].max_depth) == ([2.5], "nyu", 10)
    assert read_depths(load_dataset(list_path, image_root=tmp_path, depth_scale=500)) == [5]
    assert load_dataset(tmp_path / "sync")[0].key == sample.key


def test_a_list_of_absolute_paths_needs_its_unit(tmp_path):
    write_pair(tmp_path, "x/a.jpg", "x/a.png", 2000)
    for list_path in (tmp_path / "list.csv", tmp_path / "p/q/list.csv"):
        list_path.parent.mkdir(parents=True, exist_ok=True)
        list_path.write_text(f"{tmp_path}/x/a.jpg;{tmp_path}/x/a.png;500,5")
        dataset = load_dataset(list_path, depth_scale=1000)
        assert (read_depths(dataset), dataset[0].focal, dataset.max_depth, dataset.protocol) == (
            [2],
            500.5,
            None,
            "none",
        )
        with pytest.raises(UserError, match=r"depth.scale"):
            load_dataset(list_path)[0].read()


def test_densedepth_has_two_encodings(tmp_path):
    write_pair(tmp_path, "data/nyu2_train/room/1.jpg", "data/nyu2_train/room/1.png", 51, np.uint8)
    write_pair(tmp_path, "data/nyu2_test/0_colors.png", "data/nyu2_test/0_depth.png", 2000)
    (tmp_path / "data/nyu2_train.csv").write_text("data/nyu2_train/room/1.jpg,data/nyu2_train/room/1.png\n")
    (tmp_path / "data/nyu2_test.csv").write_text("data/nyu2_test/0_colors.png,data/nyu2_test/0_depth.png\n")
    for split in ("train", "test"):
        assert read_depths(load_dataset(tmp_path / f"data/nyu2_{split}.csv")) == [2]
        assert read_depths(load_dataset(tmp_path, split=split)) == [2]
    with pytest.raises(UserError, match=r"split.*test, train"):
        load_dataset(tmp_path)


def test_a_kitti_list_finds_both_halves_and_skips_none(tmp_path, kitti):
    (tmp_path / "eigen.txt").write_text("\n".join(f"{a} {b} 721.5377" for a, b in [*kitti, ("x/9.png", "None")]))
    dataset = load_dataset(tmp_path / "eigen.txt")
    assert (read_depths(dataset), dataset.skipped, dataset.protocol, dataset.max_depth) == ([2, 3], 1, "kitti-garg", 80)
    assert [sample.group for sample in dataset] == DRIVES
    dataset[1].depth.unlink()
    with pytest.raises(UserError, match="line 2"):
        load_dataset(tmp_path / "eigen.txt")


def test_a_glpdepth_list_gets_its_focal_length_from_the_date(tmp_path, kitti):
    (tmp_path / "list.txt").write_text(f"/raw_data/{kitti[1][0]} /data_depth_annotated/val/{kitti[1][1]}")
    dataset = load_dataset(tmp_path / "list.txt")
    assert (read_depths(dataset), dataset[0].focal) == ([3], 707.0493)


def test_kitti_trees(tmp_path, kitti):
    (tmp_path / "raw_data/2011_09_26/calib_cam_to_cam.txt").write_text("P_rect_00: 1 0\nP_rect_02: 7.0e+02 0 600\n")
    write_image(tmp_path / "data_depth_annotated/train" / kitti[0][1].replace("image_02", "image_03"))
    train = load_dataset(tmp_path, split="train")
    assert (read_depths(train), train[0].focal, train[0].name, train.skipped) == ([2], 700, kitti[0][0], 1)
    assert read_depths(load_dataset(tmp_path, split="all")) == [2, 3]
    with pytest.raises(UserError, match="split"):
        load_dataset(tmp_path)


def test_the_kitti_selection(tmp_path):
    root, stem = tmp_path / "depth_selection/val_selection_cropped", DRIVES[0] + "_{}_0000000005_image_03"
    write_pair(
        root, f"image/{stem.format('image')}.png", f"groundtruth_depth/{stem.format('groundtruth_depth')}.png", 640
    )
    (root / "intrinsics").mkdir()
    (root / f"intrinsics/{stem.format('image')}.txt").write_text("711.5 0 596 0 711.5 149 0 0 1\n")
    dataset = load_dataset(tmp_path)
    assert (read_depths(dataset), dataset[0].focal) == ([2.5], 711.5)


def test_the_labelled_mat(tmp_path):
    rng = np.random.default_rng(0)
    images, metres = rng.integers(0, 256, (3, 4, 6, 3), np.uint8), rng.uniform(1, 9, (3, 4, 6)).astype(np.float32)
    path = tmp_path / "nyu_depth_v2_labeled.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file["images"], file["rawDepths"] = images.transpose(0, 3, 2, 1), metres.transpose(0, 2, 1)
        file["depths"] = np.ones((3, 6, 4), np.float32)
        names = [
            file.create_dataset(f"#refs#/{name}", data=np.array([[ord(letter)] for letter in name], np.uint16)).ref
            for name in ("kitchen", "office", "bathroom")
        ]
        file["sceneTypes"] = np.array([names], h5py.ref_dtype)
    assert len({sample.key for sample in load_dataset(path)}) == 3
    with pytest.raises(UserError, match=r"splits\.mat"):
        load_dataset(path, split="test")
    savemat(tmp_path / "splits.mat", {"testNdxs": [[1.0], [3.0]], "trainNdxs": [[2.0]]})
    dataset = load_dataset(path, split="test")
    assert [sample.name for sample in dataset] == ["kitchen/rgb_00000.jpg", "bathroom/rgb_00002.jpg"]
    for sample, row in zip(dataset, (0, 2), strict=True):
        np.testing.assert_array_equal(sample.read()[0], images[row])
        np.testing.assert_array_equal(sample.read()[1], metres[row])
    assert [sample.index for sample in load_dataset(tmp_path, split="train")] == [1]
    with pytest.raises(UserError, match="split"):
        load_dataset(path)


def test_the_official_splits(tmp_path, data):
    (tmp_path / "splits.mat").write_bytes((data / "formats/splits.mat").read_bytes())
    with h5py.File(tmp_path / "nyu.mat", "w") as file:
        file.create_dataset("images", (1449, 3, 640, 480), np.uint8)
    rows = [sample.index for sample in load_dataset(tmp_path / "nyu.mat", split="test")]
    assert rows == [int(sample.name[-9:-4]) for sample in load_dataset(data / "nyu/test.txt")]


def test_fastdepth(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    for name, value in (("train/kitchen/00001.h5", 2), ("val/official/00001.h5", 3)):
        (tmp_path / "nyudepthv2" / name).parent.mkdir(parents=True)
        with h5py.File(tmp_path / "nyudepthv2" / name, "w") as file:
            file["rgb"], file["depth"] = image.transpose(2, 0, 1), np.full((4, 6), value, np.float32)
    assert read_depths(load_dataset(tmp_path, split="val")) == [3]
    dataset = load_dataset(tmp_path / "nyudepthv2/train")
    assert (read_depths(dataset), dataset[0].group) == ([2], "kitchen")
    np.testing.assert_array_equal(dataset[0].read()[0], image)


def test_tum_pairs_the_nearest_times(tmp_path):
    root = tmp_path / "rgbd_dataset_freiburg3_desk"
    for kind, times in (("rgb", [1.0, 1.03, 1.5, 2.0]), ("depth", [0.985, 1.019, 1.53, 2.001])):
        for number, time in enumerate(times, 1):
            write_image(root / f"{kind}/{time}.png", 5000 * number, np.uint16)
        (root / f"{kind}.txt").write_text("# time file\n" + "".join(f"{time} {kind}/{time}.png\n" for time in times))
    dataset = load_dataset(root)
    assert (read_depths(dataset), dataset.skipped, dataset[0].focal) == ([1, 2, 4], 1, 535.4)


def test_plain_directories_pair_by_stem(tmp_path):
    for number in (10, 2, 1):
        write_pair(tmp_path, f"rgb/{number}.JPG", f"Depth/{number}.png", 1000 * number)
    (tmp_path / "rgb/._1.JPG").write_bytes(b"resource fork")
    assert read_depths(load_dataset(tmp_path, depth_scale=1000)) == [1, 2, 10]
    assert read_depths(load_dataset(tmp_path, depth_scale=1000, min_depth=1.5, max_depth=5)) == [0, 2, 0]
    (tmp_path / "Depth/2.png").unlink()
    with pytest.raises(UserError, match=r"no depth map for 2\.JPG"):
        load_dataset(tmp_path)


def test_splits_of_plain_directories(tmp_path):
    for split, value in (("train", 1), ("val", 2)):
        write_pair(tmp_path / split, "RGB/a.jpg", "depth/a.png", value)
    assert read_depths(load_dataset(tmp_path, split="val", depth_scale=1)) == [2]
    with pytest.raises(UserError, match="no splits"):
        load_dataset(tmp_path / "train", split="val")
    (tmp_path / "train/few.txt").write_text("RGB/a.jpg depth/a.png")
    assert read_depths(load_dataset(tmp_path / "train", split="few", depth_scale=1)) == [1]


def test_smaller_depth_is_enlarged_without_mixing(tmp_path):
    write_image(tmp_path / "RGB/a.png", size=(4, 4))
    write_image(tmp_path / "depth/a.png", [[0, 10], [0, 0]], np.uint16, (2, 2))
    (sample,) = load_dataset(tmp_path, depth_scale=1)
    np.testing.assert_array_equal(sample.read()[1], np.kron([[0, 10], [0, 0]], np.ones((2, 2))))
    write_image(tmp_path / "RGB/a.png", size=(4, 12))
    with pytest.raises(UserError, match="2 x 2, but its image is 4 x 12"):
        sample.read()


def test_camera_options_override_the_focal_length(tmp_path):
    for name, size in (("a", (4, 6)), ("b", (8, 12))):
        write_image(tmp_path / f"RGB/{name}.jpg", size=size)
        write_image(tmp_path / f"depth/{name}.png", size=size)
    for lens, focals in (
        (CameraOptions(), [None, None]),
        (CameraOptions(focal=50), [50, 50]),
        (CameraOptions(fov=90), [3, 6]),
    ):
        assert [sample.focal for sample in load_dataset(tmp_path, lens=lens)] == pytest.approx(focals)


def test_a_long_list_touches_one_file_and_stays_small(tmp_path):
    write_pair(tmp_path, "room/rgb_0.jpg", "room/sync_depth_0.png", 1000)
    (tmp_path / "list.txt").write_text("".join(f"room/rgb_{n}.jpg room/sync_depth_{n}.png 518\n" for n in range(5000)))
    tracemalloc.start()
    dataset = load_dataset(tmp_path / "list.txt")
    with pytest.raises(UserError, match=r"rgb_4999\.jpg"):
        dataset[-1].read()
    sample_count = len(dataset)
    gc.collect()
    traced_bytes, _ = tracemalloc.get_traced_memory()
    del dataset  # what this frees excludes lazy imports and the growth of the interpreter's own tables
    gc.collect()
    freed_bytes = traced_bytes - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert sample_count == 5000 < freed_bytes < 400 * 5000


@pytest.mark.parametrize(
    ("path", "count", "scale"),
    [("kitti", 10, 256), ("kitti/frames.txt", 10, 256), ("formats/densedepth", 4, 25.5), ("formats/nyu-raw", 3, 1000)],
)
def test_real_layouts(data, path, count, scale):
    dataset = load_dataset(data / path)
    pixels, metres = dataset[0].read()
    with Image.open(dataset[0].depth) as image:
        expected = np.array(image) / scale
    assert (len(dataset), pixels.shape) == (count, (*expected.shape, 3))
    np.testing.assert_allclose(metres, expected * (expected <= dataset.max_depth), rtol=1e-6)


def test_data_and_evaluation_need_no_keras():
    code = "import sys, keras_rvtaf.evaluation, keras_jldcf.evaluation; print({'keras', 'tensorflow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_kitti_train_excludes_the_eigen_test_drives(tmp_path, kitti):
    image, depth = (path.replace("drive_0001", "drive_0009") for path in kitti[0])
    write_pair(tmp_path, f"raw_data/{image}", f"data_depth_annotated/train/{depth}", 1024)
    train = load_dataset(tmp_path, split="train")
    assert (read_depths(train), train.skipped) == ([2], 1)
    assert read_depths(load_dataset(tmp_path, depth_root=tmp_path / "data_depth_annotated/train")) == [2]
    everything = load_dataset(tmp_path, split="all")
    assert read_depths(everything) == [2, 4, 3]
    assert find_shared_scenes(train, everything) == DRIVES[:1]


@pytest.mark.parametrize("shape", [(10**9, 3, 6, 4), (1, 3, 30_000, 30_000)])
def test_an_oversized_mat_is_rejected_from_its_header(tmp_path, shape):
    with h5py.File(tmp_path / "huge.mat", "w") as file:
        file.create_dataset("images", shape, np.uint8, chunks=True)
    with pytest.raises(UserError, match=r"limit|megapixels"):
        load_dataset(tmp_path / "huge.mat")[0].read()
