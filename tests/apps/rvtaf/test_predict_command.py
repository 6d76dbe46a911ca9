import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.video import read_video, write_video
from keras_rgbd_apps.rvtaf.cli import main
from keras_rgbd_apps.rvtaf.predict_command import FORMAT_NAMES
from keras_rvtaf import DepthEstimator
from keras_rvtaf.inference.result import build_formats
from tests import depth_scenes, fakes

IMAGE = fakes.create_box_image()
OWN_FOCAL = np.sqrt(96 * 128)
STREET = fakes.create_estimator(metric=lambda image: False)


@pytest.fixture
def run_cli(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("room.png")

    def run(*arguments, estimator=None):
        monkeypatch.setattr(DepthEstimator, "load", lambda *_, **__: estimator or fakes.create_estimator())
        return main(arguments), *capsys.readouterr()

    return run


def write_two_shots(path):
    """Six frames of a wall at 3 m, and six of one at 6 m, behind the same box."""
    with write_video(path, 10) as writer:
        for index, red in enumerate([102] * 6 + [255] * 6):
            frame = np.full((96, 128, 3), (red, 0, 0), "uint8")
            frame[24:72, 32:64] = (51, 255, 0)
            writer.write(frame, index / 10)


def test_every_format_is_offered():
    assert set(FORMAT_NAMES) == set(build_formats())


def test_a_video_has_one_colour_scale_and_no_blending_across_a_cut(run_cli):
    write_two_shots("clip.mp4")
    assert run_cli("predict", "clip.mp4", "--format", "preview,npy")[0] == 0
    frames = [frame.pixels.astype(int) for frame in read_video("rvtaf-out/clip.preview.mp4")]
    box, wall = (8 + 48, 28 + 136 + 48), (8 + 10, 28 + 136 + 100)
    assert len(frames) == 12
    assert abs(frames[2][box] - frames[10][box]).max() < 12 < 50 < abs(frames[2][wall] - frames[10][wall]).max()
    assert np.load("rvtaf-out/clip.frames/000006.npy")[5, 120] == pytest.approx(6, abs=0.1)


def test_each_shot_is_classified_and_a_rerun_adds_no_files(run_cli):
    write_two_shots("clip.mp4")
    estimator = fakes.create_estimator(metric=lambda image: image[0, 0, 0, 0] < 200)
    for _ in range(2):
        exit_code, out, _ = run_cli("predict", "clip.mp4", "--format", "png", estimator=estimator)
        assert (exit_code, "metres in 6 of 12 frames" in out) == (0, True)
        names = sorted(path.name for path in Path("rvtaf-out").rglob("*.png"))
        assert names == [f"{index:06d}{'.relative' * (index >= 6)}.png" for index in range(12)]


def test_points_sensor_maps_and_calibrations_are_read_from_files(run_cli):
    Path("points.csv").write_text("x;y;depth (mm)\n48;48;3000\n100;48;8500,0\n")
    Path("camera.yaml").write_text("width: 256\nheight: 192\nK: [300, 0, 128, 0, 300, 96, 0, 0, 1]\n")
    _, out, _ = run_cli("predict", "room.png", "--known-points", "points.csv", "--intrinsics", "camera.yaml")
    assert "focal length 150 px as given" in out
    assert read_depth("rvtaf-out/room.png")[48, [48, 100]] == pytest.approx([3, 8.5])

    millimetres = (1500 * depth_scenes.decode_depth(IMAGE)).astype("uint16")
    millimetres[:, 100:] = 0
    Path("depth").mkdir()
    Image.fromarray(millimetres).save("depth/room.png")
    assert run_cli("predict", "room.png", "--sensor-depth", "depth", "--depth-scale", "1000")[0] == 0
    np.testing.assert_allclose(read_depth("rvtaf-out/room.png")[:, 90:], 9, rtol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--known 48,48,2500", "millimetres"),
        ("--known 48,48,2 --known 50,50,200", "disagree 100-fold"),
        ("copy.png --known 48,48,2", "there are 2 inputs"),
        ("--intrinsics 150,150,320,240", "principal point"),
        ("--intrinsics missing.yaml", "missing.yaml: can't be read"),
        ("--known-points outside.csv", "no point"),
        ("--depth-scale 1000", "--sensor-depth"),
        ("--resolution high", "no high resolution"),
    ],
)
def test_a_likely_mistake_gets_one_line_and_no_result(run_cli, arguments, message):
    Image.fromarray(IMAGE).save("copy.png")
    Path("outside.csv").write_text("320,240,2.5\n")
    exit_code, _, err = run_cli("predict", "room.png", *arguments.split())
    assert (exit_code, len(err.splitlines()), message in err) == (1, 1, True)
    assert not list(Path().glob("rvtaf-out/*.png"))


def test_relative_depth_is_tagged_in_file_names(run_cli, tmp_path):
    code, _, err = run_cli("predict", "room.png", "--format", "png,npy,preview,ply", estimator=STREET)
    names = sorted(path.name for path in (tmp_path / "rvtaf-out").glob("[!.]*"))
    assert names == [f"room.relative.{end}" for end in ("npy", "ply", "png", "preview.jpg")]
    assert (code, "--known" in err) == (0, True)
    run_cli("predict", "room.png", "--known", "5,5,120", estimator=STREET)
    assert read_depth("rvtaf-out/room.png")[48, 48] == pytest.approx(40, abs=0.01)


def test_each_invalid_file_gets_one_line_and_the_others_are_processed(run_cli, tmp_path):
    directory = tmp_path / "in"
    (directory / "部屋").mkdir(parents=True)
    for name in ("a.jpg", "a.png", "部屋/b.JPG"):
        Image.fromarray(IMAGE).save(directory / name)
    invalid = {
        "empty.jpg": b"",
        "cut.jpg": (directory / "a.jpg").read_bytes()[:700],
        "text.png": b"hello",
        "clip.mp4": b"no",
    }
    for name, content in {**invalid, "notes.txt": b"stray"}.items():
        (directory / name).write_bytes(content)
    before = {path: path.read_bytes() for path in directory.rglob("*.*")}
    code, out, err = run_cli("predict", "in", "missing.jpg", "--out", "in", "--format", "png")
    assert (code, len(out.splitlines()), len(err.splitlines())) == (1, 3, 5)
    assert all(name in err for name in [*invalid, "missing.jpg"])
    assert all(path.read_bytes() == content for path, content in before.items())
    created = {path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*.*") if path not in before}
    assert created == {"a.jpg.png", "a.png.png", "部屋/b.png"}


def test_an_unwritable_output_directory_gets_one_line(run_cli):
    code, _, err = run_cli("predict", "room.png", "--out", "room.png/out")
    assert (code, len(err.splitlines()), "can't be written" in err) == (1, 1, True)


def test_evaluate_prints_one_object_and_scores_every_scene(run_cli, tmp_path):
    Image.fromarray(np.full((96, 128), 2000, "uint16")).save("truth.png")
    (tmp_path / "list.txt").write_text(f"room.png truth.png {2 * OWN_FOCAL}\n")
    unsure = fakes.create_estimator(lambda image: np.full_like(image[..., :1], 2), metric=lambda image: False)
    _, out, _ = run_cli(
        "evaluate", "list.txt", "--depth-scale", "1000", "--protocol", "none", "--json", estimator=unsure
    )
    scores = json.loads(out)
    assert (scores["abs_rel"], scores["images"], scores["input_size"]) == (pytest.approx(1), 1, [48, 64])
    assert scores["camera_source"] == "data"
