"""What both commands and both `save` methods do to files, streams and signals, with fake networks."""

import errno
import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from keras_jldcf import SaliencyDetector
from keras_rgbd.errors import UserError
from keras_rgbd.files.video import write_video
from keras_rgbd_apps.jldcf.cli import main as run_jldcf
from keras_rgbd_apps.rvtaf.cli import main as run_rvtaf
from keras_rvtaf import DepthEstimator
from tests import fakes

both_commands = pytest.mark.parametrize("run_cli", [run_rvtaf, run_jldcf], ids=["rvtaf", "jldcf"])
both_predictors = pytest.mark.parametrize("create_predictor", [fakes.create_estimator, fakes.create_detector])


@pytest.fixture(autouse=True)
def _use_fake_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(DepthEstimator, "load", lambda *_, **__: fakes.create_estimator())
    monkeypatch.setattr(SaliencyDetector, "load", lambda *_, **__: fakes.create_detector())


def create_images(*names):
    for index, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(fakes.create_box_image(), 8 * index, axis=1)).save(name)


def create_video(name, frame_count):
    with write_video(name, 10) as writer:
        for _ in range(frame_count):
            writer.write(fakes.create_box_image())


def read_files(directory="."):
    paths = (path for path in Path(directory).rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def start_command(tmp_path):
    """Start `rvtaf predict` on 300 images, and return after its first line.

    The network blocks from image 100 until standard input is closed, so the command can't finish before the test acts.
    """
    create_images("in/0.jpg")
    for index in range(1, 300):
        shutil.copy("in/0.jpg", f"in/{index}.jpg")
    program = """
import itertools, os, signal, sys
from keras_rgbd_apps.rvtaf.cli import main
from keras_rvtaf import DepthEstimator
from tests import fakes
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
call_indices = itertools.count()
def classify_scene(image):
    if next(call_indices) >= 100:
        os.read(0, 1)
    return True
DepthEstimator.load = lambda *_, **__: fakes.create_estimator(metric=classify_scene)
sys.exit(main())
"""
    command = [sys.executable, "-c", program, "predict", tmp_path / "in", "--out", tmp_path / "out"]
    root = Path(__file__).parents[3]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, cwd=root, text=True, **pipes)
    assert "0.jpg" in process.stdout.readline()
    return process


@both_commands
@pytest.mark.parametrize("arguments", [["RGB", "--out", "GT"], ["RGB/a.jpg", "--out", "."], [".", "--out", "."]])
def test_existing_files_survive_and_a_repeat_adds_none(run_cli, arguments):
    create_images("RGB/a.jpg", "GT/a.png", "a.png")
    original_files = read_files()
    assert run_cli(["predict", *arguments]) == 0
    first_files = read_files()
    assert first_files.items() > original_files.items()
    for _ in range(2):
        assert run_cli(["predict", *arguments]) == 0
        assert read_files() == first_files


def test_commands_share_an_output_directory_and_skip_each_others_results():
    create_images("a.jpg")
    for run_cli in (run_rvtaf, run_jldcf, run_rvtaf, run_jldcf):
        assert run_cli(["predict", ".", "--out", ".", "--format", "png"]) == 0
    modes = {name: Image.open(name).mode for name in read_files()}
    assert modes == {"a.jpg": "RGB", "a.png": "I;16", "a.jpg.png": "L"}


def test_copied_depth_result_is_not_an_input():
    create_images("in/a.jpg")
    run_rvtaf(["predict", "in"])
    shutil.copy("rvtaf-out/a.png", "in/copy.png")
    run_jldcf(["predict", "in", "--format", "png"])
    assert list(read_files("jldcf-out")) == ["a.png"]


def test_relative_result_supersedes_the_metric_one(monkeypatch):
    create_images("s.jpg")
    monkeypatch.setattr(DepthEstimator, "load", lambda *_, **__: fakes.create_estimator(metric=lambda image: False))
    run_rvtaf(["predict", "s.jpg", "--scene", "indoor"])
    assert set(read_files("rvtaf-out")) == {"s.png", "s.preview.jpg"}
    run_rvtaf(["predict", "s.jpg"])
    assert set(read_files("rvtaf-out")) == {"s.relative.png", "s.relative.preview.jpg"}


@both_predictors
def test_save_keeps_the_input_and_results_of_other_images(create_predictor):
    create_images("photo.png", "other.png")
    original_files, predictor = read_files(), create_predictor()
    sources = ["photo.png", "other.png", fakes.create_box_image()] * 2
    names = [predictor.predict(source).save("photo", "png")[0].name for source in sources]
    assert names == ["photo.png.png", "photo-2.png", "photo-3.png"] * 2
    assert read_files().items() > original_files.items()


@both_predictors
def test_save_with_overwrite_reuses_one_name_for_live_frames(create_predictor):
    for shift in (0, 8, 16):
        result = create_predictor().predict(np.roll(fakes.create_box_image(), shift, axis=1))
        assert result.save("latest", ["png"], overwrite=True) == [Path("latest.png")]
    assert Path("latest.png").read_bytes() == result.save("expected", ["png"])[0].read_bytes()


@both_predictors
def test_save_rejects_an_unknown_format_or_a_directory(create_predictor):
    result = create_predictor().predict(fakes.create_box_image())
    with pytest.raises(UserError, match=r"one of png, .* got 'gif'"):
        result.save("a", ["png", "gif"])
    with pytest.raises(UserError, match="must end in a file name"):
        result.save("results/")
    assert not list(Path().iterdir())


def test_video_rerun_replaces_only_its_own_frames_of_that_format():
    create_video("clip.mp4", 3)
    assert run_rvtaf(["predict", "clip.mp4", "--out", ".", "--format", "png,npy,preview"]) == 0
    Path("clip.frames/notes.txt").write_text("mine")
    create_video("clip.mp4", 2)
    assert run_rvtaf(["predict", ".", "--out", ".", "--format", "png"]) == 0
    frame_names = ["000000.png", "000001.png", "000000.npy", "000001.npy", "000002.npy", "notes.txt"]
    assert set(read_files()) == {"clip.mp4", "clip.preview.mp4", *(f"clip.frames/{name}" for name in frame_names)}


def test_unexpected_error_in_one_file_does_not_stop_the_others(monkeypatch, capsys):
    create_images("in/a.jpg", "in/c.jpg")
    Image.new("RGB", (128, 96)).save("in/b.jpg")
    estimator = fakes.create_estimator(metric=lambda image: 1 / int(image.max()) > 0)
    monkeypatch.setattr(DepthEstimator, "load", lambda *_, **__: estimator)
    assert run_rvtaf(["predict", "in", "--format", "png"]) == 1
    assert set(read_files("rvtaf-out")) == {"a.png", "c.png"}
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("error: in/b.jpg: unexpected ZeroDivisionError")


@both_commands
def test_unusable_output_directory_prints_one_line(run_cli, capsys):
    create_images("in/a.jpg", "in/b.jpg")
    assert run_cli(["predict", "in", "--out", "in/a.jpg/out"]) == 1
    expected = "error: in/a.jpg/out: can't be written (Not a directory); choose a writable directory\n"
    assert capsys.readouterr() == ("", expected)


def test_full_disk_is_reported_once(monkeypatch, capsys):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    create_images("in/a.jpg", "in/b.jpg", "in/c.jpg")
    monkeypatch.setattr(np, "save", raise_disk_full)
    assert run_rvtaf(["predict", "in", "--format", "png,npy"]) == 1
    first_line, second_line = capsys.readouterr().err.splitlines()
    assert "free some disk space" in first_line
    assert "2 more of the 3 inputs" in second_line
    assert not list(Path("rvtaf-out").iterdir())


@both_commands
def test_control_characters_in_names_are_escaped(run_cli, capsys):
    create_images("in/a\x1b[2J\r\n.jpg")
    Path("in/b\x1b[2J\r\n.jpg").touch()
    assert run_cli(["predict", "in"]) == 1
    for name, text in zip("ab", capsys.readouterr(), strict=True):
        assert rf"in/{name}\x1b[2J\r\n.jpg" in text
        assert text.removesuffix("\n").isprintable()


@both_commands
@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
def test_standard_input_gives_the_result_of_the_file(run_cli, name, monkeypatch, capsys):
    create_images("a.jpg")
    create_video("a.mp4", 2)
    for _ in range(2):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
        assert run_cli(["predict", "-", "--out", "piped", "--format", "png"]) == 0
    assert capsys.readouterr().out.startswith("-")
    run_cli(["predict", name, "--out", "named", "--format", "png"])
    assert read_files("piped") == {f"stdin{path[1:]}": content for path, content in read_files("named").items()}


def test_empty_standard_input_is_named(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    assert run_rvtaf(["predict", "-"]) == 1
    assert capsys.readouterr().err.startswith("error: -: is empty")


@pytest.mark.parametrize(
    ("signal_number", "expected_line"),
    [(signal.SIGINT, "Interrupted.\n"), (signal.SIGTERM, "Terminated.\n"), (signal.SIGHUP, "Terminated.\n")],
)
def test_signal_leaves_one_line_and_only_complete_results(tmp_path, signal_number, expected_line):
    with start_command(tmp_path) as process:
        process.send_signal(signal_number)
        assert (process.communicate()[1], process.returncode) == (expected_line, 128 + signal_number)
    assert not list(Path("out").glob(".partial*"))
    assert 0 < len(list(Path("out").glob("*.png"))) == len(list(Path("out").glob("*.preview.jpg"))) < 300


def test_closed_standard_output_ends_the_command_silently(tmp_path):
    with start_command(tmp_path) as process:
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)
    assert not list(Path("out").glob(".partial*"))


def test_rerun_removes_what_a_killed_command_left(tmp_path):
    with start_command(tmp_path) as process:
        process.kill()
    Path("out/.partial-0123456789ab").mkdir()  # in case the process was between two files
    assert run_rvtaf(["predict", "in/0.jpg", "--out", "out"]) == 0
    assert not list(Path("out").glob(".partial*"))


@both_commands
def test_invalid_option_prints_one_line_with_a_suggestion(run_cli, capsys):
    for arguments, expected in ((["predcit"], "'predict'?"), (["predict", "a.jpg", "--threads", "0"], "from 1 to")):
        with pytest.raises(SystemExit, match="2"):
            run_cli(arguments)
        [line] = capsys.readouterr().err.splitlines()
        assert expected in line


def test_download_continues_after_a_model_fails(capsys):
    assert run_rvtaf(["download", "--model", "missing.keras", "--model", "indoor-mobile"]) == 1
    output, errors = capsys.readouterr()
    assert output == "indoor-mobile is ready to use offline\n"
    assert errors.startswith("error: missing.keras")
