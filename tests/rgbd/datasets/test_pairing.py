from pathlib import Path

import pytest

from keras_rgbd.datasets.directories import find_files
from keras_rgbd.datasets.pairing import pair_inputs
from keras_rgbd.datasets.predictions import find_predictions
from keras_rgbd.datasets.scenes import infer_scene
from keras_rgbd.errors import UserError

DRIVE = "2011_09_26_drive_0002_sync"


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def find_prediction_names(directory, files, images):
    create_files(directory, files)
    return [paths[0].relative_to(directory).as_posix() for paths in find_predictions(directory, images).values()]


@pytest.mark.parametrize(
    ("images", "files"),
    [
        (["a/1.jpg", "b/1.jpg", "1.jpg"], ["a/1.png", "b/1.npy", "1.png"]),
        (["a/1.5.jpg", "b/2.jpg"], ["1.5.png", "2.png"]),
        (["x/a/1.jpg", "x/b/1.jpg"], ["a/1.png", "b/1.png"]),
        (["1.jpg", "2.jpg"], ["RGB/1.png", "RGB/2.png"]),
        (["1.jpg", "1.png"], ["1.jpg.png", "1.png.png"]),
        (["bathroom/rgb_00045.jpg", "office/rgb_00045.jpg"], ["bathroom_rgb_00045.png", "office_rgb_00045.png"]),
        (["test/rgb_00045.jpg", "test/rgb_00046.jpg"], ["bathroom_rgb_00045.png", "home_office_rgb_00046.png"]),
        (["bathroom/sync_depth_00045.png"], ["bathroom_rgb_00045.png"]),
        ([f"2011_09_26/{DRIVE}/image_02/data/0000000069.png"], [f"{DRIVE}_0000000069.png"]),
    ],
)
def test_predictions_are_found_by_path_unique_stem_or_bts_name(tmp_path, images, files):
    assert find_prediction_names(tmp_path, files, images) == files


@pytest.mark.parametrize(
    ("images", "files", "message"),
    [
        (["a/1.jpg", "b/1.jpg"], ["1.png"], "can't tell"),
        (["1.jpg", "1.png"], ["1.png"], "can't tell"),
        (["1.jpg"], ["a/1.png", "b/1.png"], "a/1.png or b/1.png"),
        (["1.jpg"], ["1.png", "1.jpg.png"], "can't tell"),
        (["a/1.jpg"], ["b/1.png", "b_1.png"], "no prediction for a/1.jpg"),
        (["a/1.jpg"], ["1.relative.png"], "relative"),
        ([f"2011_09_26/{DRIVE}/image_03/data/0000000069.png"], [f"{DRIVE}_0000000069.png"], "no prediction"),
    ],
)
def test_a_prediction_is_never_paired_with_another_image(tmp_path, images, files, message):
    with pytest.raises(UserError, match=message):
        find_prediction_names(tmp_path, files, images)


def test_an_unpaired_input_fails_alone(tmp_path):
    create_files(tmp_path, ["a/1.png", "2.npy", "3.png", "3.npy", "5.png"])
    sources = [Path(name) for name in ("RGB/a/1.jpg", "x/2.jpg", "x/3.jpg", "x/4.jpg", "x/5.jpg", "y/5.jpg")]
    find_depth = pair_inputs(tmp_path, [Path("RGB"), *sources[1:]], sources)
    assert [find_depth(source) for source in sources[:2]] == [tmp_path / "a/1.png", tmp_path / "2.npy"]
    for source, message in zip(sources[2:], ["could both be", "no depth map", "same stem", "same stem"], strict=True):
        with pytest.raises(UserError, match=message):
            find_depth(source)


def test_pairing_makes_a_linear_number_of_path_comparisons(tmp_path):
    comparison_count = 0

    class CountingPath(Path):
        __hash__ = Path.__hash__

        def __eq__(self, other):
            nonlocal comparison_count
            comparison_count += 1
            return super().__eq__(other)

    sources = [CountingPath(f"RGB/{number}.jpg") for number in range(300)]
    create_files(tmp_path, [f"{number}.png" for number in range(300)])
    find_depth = pair_inputs(tmp_path, sources, sources)
    assert [find_depth(source).stem for source in sources] == [source.stem for source in sources]
    assert comparison_count < 10 * len(sources)


def test_a_cycle_of_symbolic_links_lists_each_file_once(tmp_path):
    create_files(tmp_path, ["a/1.png"])
    (tmp_path / "a/parent").symlink_to(tmp_path)
    assert find_files(tmp_path, [".png"]) == ["a/1.png"]


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        (f"2011_09_26/{DRIVE}/image_02/data", DRIVE),
        ("sync/kitchen_0028b", "kitchen_0028"),
        ("data/nyu2_train/living_room_0038_out", "living_room_0038"),
        ("val/RGB/warehouse", "warehouse"),
        ("train/images", None),
        ("data/nyu2_test", None),
        ("", None),
    ],
)
def test_a_scene_is_named_without_generic_directories(directory, expected):
    assert infer_scene(directory) == expected
