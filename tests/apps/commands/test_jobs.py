import os
import sys
from pathlib import Path

import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.files.ownership import stage_outputs
from keras_rgbd_apps.commands.jobs import plan_jobs


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_files(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(os.fsencode(name))


def write_outputs(inputs, output_directory, protect=()):
    """Return the path of each input's .png output."""
    paths = {}
    for job in plan_jobs(list(map(Path, inputs)), Path(output_directory), list(map(Path, protect))):
        with stage_outputs(job.target, "rvtaf") as batch:
            for suffix in (".png", ".preview.jpg"):
                batch.add_file(suffix).write_bytes(os.urandom(8))
        paths[job.source.as_posix()] = batch.paths[0].as_posix()
    return paths


def test_tree_is_mirrored_without_other_files_or_output_directories():
    create_files("in/A.JPG", "in/部屋/v1.2.heic", "in/c.MOV", "in/notes.txt", "in/._A.JPG", "in/.cache/x.png")
    create_files("in/out/old.png", "in/jldcf-out/old.png")
    Path("in/部屋/loop").symlink_to("..")
    os.mkfifo("in/pipe.jpg")
    assert write_outputs(["in", "in/A.JPG"], "in/out") == {
        "in/A.JPG": "in/out/A.png",
        "in/c.MOV": "in/out/c.png",
        "in/部屋/v1.2.heic": "in/out/部屋/v1.2.png",
    }
    assert [job.is_video for job in plan_jobs([Path("in")], Path("in/out"))] == [False, True, False]


def test_inputs_survive_in_their_own_directory():
    create_files("in/a.jpg", "in/a.png", "in/b.PNG", "in/c.jpg", "in/d.jpg", "in/d.preview.jpg")
    Path("link").symlink_to("in")
    for output_directory in ("in", "link"):
        names = [Path(path).name for path in write_outputs(["in"], output_directory).values()]
        assert names == ["a.jpg.png", "a.png.png", "b.PNG.png", "c.png", "d.jpg.png", "d.preview.png"]


def test_target_of_a_linked_input_survives():
    create_files("out/a.png")
    Path("a.png").symlink_to("out/a.png")
    assert write_outputs(["a.png"], "out") == {"a.png": "out/a.png.png"}


def test_names_that_differ_in_case_or_normalisation_get_distinct_outputs():
    names = ["x/a.jpg", "y/A.jpg", "x/\u00e9.jpg", "y/e\u0301.jpg"]
    create_files(*names)
    expected = ["out/a.jpg.png", "out/A.jpg-2.png", "out/\u00e9.jpg.png", "out/e\u0301.jpg-2.png"]
    assert list(write_outputs(names, "out").values()) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require valid Unicode names")
def test_name_that_is_not_utf8_is_recorded():
    name = os.fsdecode(b"caf\xe9")
    create_files(f"{name}.jpg")
    assert write_outputs(["."], ".") == write_outputs(["."], ".") == {f"{name}.jpg": f"{name}.png"}


@pytest.mark.parametrize("protected_path", ["depth", "depth/a.png"])
def test_earlier_result_survives_while_an_option_reads_it(protected_path):
    create_files("a.jpg")
    write_outputs(["a.jpg"], "depth")
    expected = Path("depth/a.png").read_bytes()
    for _ in range(2):
        assert write_outputs(["a.jpg"], "depth", [protected_path]) == {"a.jpg": "depth/a.jpg.png"}
    assert Path("depth/a.png").read_bytes() == expected


def test_protected_paths_are_not_scanned():
    create_files("in/a.jpg", "in/beach.jpg", "in/depth/a.png")
    assert list(write_outputs(["in"], "out", ["in/beach.jpg", "in/depth"])) == ["in/a.jpg"]


def test_several_directories_get_subdirectories_and_a_missing_file_is_listed():
    create_files("x/a.jpg", "y/a.jpg")
    expected = {"x/a.jpg": "out/x/a.png", "y/a.jpg": "out/y/a.png", "missing.jpg": "out/missing.png"}
    assert write_outputs(["x", "y", "missing.jpg"], "out") == expected


@pytest.mark.parametrize(
    ("pattern", "output_directory"), [("[!.]*", "."), ("[!.]*", "out"), ("*.jpg", "."), ("**/*.jpg", "rvtaf-out")]
)
def test_repeat_with_a_shell_pattern_adds_no_files(pattern, output_directory):
    create_files("a.jpg", "trip/b.jpg")
    outputs = [write_outputs(sorted(Path().glob(pattern)), output_directory) for _ in range(3)]
    assert outputs[0] == outputs[1] == outputs[2]


def test_results_are_inputs_only_if_named_or_edited():
    create_files("in/a.jpg", "in/b.jpg")
    write_outputs(["in"], "in/results")
    assert list(write_outputs(["in"], "out")) == ["in/a.jpg", "in/b.jpg"]
    assert list(write_outputs(["in/results/a.png"], "in/results")) == ["in/results/a.png"]
    create_files("in/results/b.png")
    assert list(write_outputs(["in/results"], "out")) == ["in/results/b.png"]


def test_colliding_inputs_keep_their_names_when_one_is_added():
    create_files("1/color.jpg", "2/color.jpg", "3/color.jpg")
    first_outputs = write_outputs(["2/color.jpg", "3/color.jpg"], "out")
    second_outputs = write_outputs(["1/color.jpg", "2/color.jpg", "3/color.jpg"], "out")
    assert second_outputs == first_outputs | {"1/color.jpg": "out/color.jpg-3.png"}


def test_file_system_calls_are_linear_in_the_count_of_colliding_inputs(monkeypatch):
    call_counts, lstat = [], os.lstat

    def count_call(*args, **options):
        call_counts[-1] += 1
        return lstat(*args, **options)

    for input_count in (20, 80):
        names = [f"{input_count}/{index}/color.jpg" for index in range(2 * input_count)]
        create_files(*names)
        call_counts.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(os, "lstat", count_call)
            for inputs in (names[:input_count], names[input_count:], names):
                write_outputs(inputs, f"out{input_count}")
    assert 0 < call_counts[1] <= 4.2 * call_counts[0]


def test_directory_without_images_is_named():
    create_files("in/notes.txt")
    with pytest.raises(UserError, match="in: no images"):
        write_outputs(["in"], "out")
