"""`jldcf predict` and `jldcf measure`, on models with known outputs."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

from keras_jldcf import SaliencyDetector
from keras_rgbd.files.video import read_video, write_video
from keras_rgbd_apps.jldcf.cli import main
from keras_rvtaf import DepthEstimator
from tests import fakes

IMAGE = fakes.create_box_image()
IS_BOX = IMAGE[..., 1] > 0


@pytest.fixture
def run_cli(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SaliencyDetector, "load", lambda *_, **__: fakes.create_detector())
    monkeypatch.setattr(DepthEstimator, "load", lambda *_, **__: fakes.create_estimator())
    for directory in ("RGB", "depth", "GT"):
        (tmp_path / directory).mkdir()
    for stem in ("1", "2", "10"):
        mask = np.roll(IS_BOX, 2 * int(stem), 1)
        Image.fromarray(IMAGE).save(f"RGB/{stem}.png")
        Image.fromarray(np.where(mask, 900, 4000).astype("uint16")).save(f"depth/{stem}.png")
        Image.fromarray(mask).save(f"GT/{stem}.png")
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def list_outputs():
    return sorted(path.name for path in Path("jldcf-out").glob("[!.]*"))


def write_clip(path):
    with write_video(path, 10) as writer:
        for index in range(5):
            writer.write(np.roll(IMAGE, 8 * index, 1), index / 10)


def test_depth_files_pair_by_stem_and_a_missing_one_shifts_nothing(run_cli, tmp_path):
    (tmp_path / "depth" / "2.png").unlink()
    exit_code, _, errors = run_cli("predict", "RGB", "--depth", "depth")
    assert (exit_code, "2.png" in errors, len(errors.splitlines())) == (1, True, 1)
    for stem in ("1", "10"):
        mask = np.asarray(Image.open(f"jldcf-out/{stem}.png")) > 127
        assert np.mean(mask != np.roll(IS_BOX, 2 * int(stem), 1)) < 0.02


def test_depth_files_are_not_overwritten(run_cli, tmp_path):
    expected = (tmp_path / "depth" / "1.png").read_bytes()
    assert run_cli("predict", "RGB", "--depth", "depth", "--out", "depth")[0] == 0
    assert (tmp_path / "depth" / "1.png").read_bytes() == expected


def test_a_directory_becomes_centred_images_on_white_except_one_with_no_object(run_cli):
    Image.new("RGB", (128, 96)).save("RGB/2.png")
    exit_code, _, errors = run_cli("predict", "RGB", "--background", "white", "--crop-margin", "0.25")
    assert (exit_code, len(errors.splitlines())) == (1, 1)
    assert "2.png: no salient object" in errors
    assert list_outputs() == ["1.cutout.jpg", "10.cutout.jpg"]
    expected = np.pad(IMAGE[24:72, 32:64], ((12, 12), (12, 12), (0, 0)), constant_values=255)
    actual = Image.open("jldcf-out/1.cutout.jpg")
    assert actual.size == pytest.approx((56, 72), abs=3)
    assert np.abs(np.asarray(actual.resize((56, 72)), float) - expected).mean() < 8


def test_a_margin_adds_a_transparent_cutout_to_the_formats(run_cli):
    assert run_cli("predict", "RGB/1.png", "--format", "alpha", "--crop-margin", "0")[0] == 0
    assert list_outputs() == ["1.alpha.png", "1.cutout.png"]
    assert Image.open("jldcf-out/1.cutout.png").size == pytest.approx((32, 48), abs=2)


def test_a_box_outside_one_image_fails_that_image_alone(run_cli):
    Image.new("RGB", (20, 20)).save("RGB/2.png")
    exit_code, _, errors = run_cli("predict", "RGB", "--bounding-box", "25,20,70,80", "--format", "cutout")
    assert (exit_code, len(errors.splitlines())) == (1, 1)
    assert "2.png: the bounding box (25, 20, 70, 80) lies outside the image" in errors
    assert list_outputs() == ["1.cutout.png", "10.cutout.png"]


@pytest.mark.parametrize("option", [("--background", "whiet"), ("--crop-margin", "5")])
def test_an_invalid_option_gets_one_line(run_cli, option):
    exit_code, _, errors = run_cli("predict", "RGB", *option)
    assert (exit_code != 0, len(errors.splitlines()), list_outputs()) == (True, 1, [])
    assert option[1] in errors


def test_evaluate_names_the_source_of_depth_and_agrees_with_saved_maps(run_cli, tmp_path):
    given = json.loads(run_cli("evaluate", ".", "--json", "--curves", "curves.png")[1])
    estimated = json.loads(run_cli("evaluate", ".", "--json", "--estimate-depth")[1])
    assert (given["depth_source"], estimated["depth_source"]) == ("given", "estimated")
    assert given["mae"] < 0.03 < 0.06 < estimated["mae"]
    run_cli("predict", "RGB", "--depth", "depth")
    assert json.loads(run_cli("evaluate", ".", "--json", "--predictions", "jldcf-out")[1])["mae"] == given["mae"]
    assert Image.open(tmp_path / "curves.png").format == "PNG"


def test_measure_reports_a_boxs_size_and_writes_its_points(run_cli):
    actual = json.loads(run_cli("measure", "RGB/1.png", "--focal", "100", "--known", "48,48,2", "--json")[1])
    assert [actual[name] for name in ("distance", "width", "height")] == pytest.approx([2, 0.64, 0.96], rel=0.03)
    points = PlyData.read(actual["ply"])["vertex"]
    assert (set(points["green"]), np.median(points["z"])) == ({255}, pytest.approx(2, rel=0.03))


def test_a_moving_object_is_followed_through_a_video(run_cli):
    write_clip("clip.mp4")
    assert run_cli("predict", "clip.mp4", "--format", "png,preview")[0] == 0
    assert sum(1 for _ in read_video("jldcf-out/clip.preview.mp4")) == 5
    mask = np.asarray(Image.open("jldcf-out/clip.frames/000004.png")) > 127
    assert np.mean(mask != np.roll(IS_BOX, 32, 1)) < 0.01


def test_a_videos_cutout_is_a_video_with_its_audio(run_cli):
    with av.open("clip.mp4", "w") as container:
        video, audio = container.add_stream("libx264", 10, width=128, height=96), container.add_stream("aac", 48_000)
        tone = np.sin(np.arange(24_000, dtype="float32") * 2 * np.pi * 440 / 48_000)
        audio_frame = av.AudioFrame.from_ndarray(tone[None] / 2, "fltp", "mono")
        audio_frame.sample_rate = 48_000
        video_frames = [av.VideoFrame.from_ndarray(np.roll(IMAGE, 8 * index, 1)) for index in range(5)]
        for stream, frames in ((video, video_frames), (audio, [audio_frame])):
            container.mux([packet for frame in (*frames, None) for packet in stream.encode(frame)])
    assert run_cli("predict", "clip.mp4", "--background", "blue")[0] == 0
    assert list_outputs() == ["clip.cutout.mp4"]
    frames = [frame.pixels for frame in read_video("jldcf-out/clip.cutout.mp4")]
    expected = np.where(np.roll(IS_BOX, 32, 1)[..., None], (51, 255, 0), (0, 0, 255))
    assert len(frames) == 5
    assert np.abs(frames[4] - expected).mean() < 6
    with av.open("jldcf-out/clip.cutout.mp4") as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert np.abs(np.fft.rfft(samples, 48_000)).argmax() == pytest.approx(440, abs=2)


def test_a_transparent_video_is_cropped_to_the_objects_whole_path(run_cli):
    write_clip("clip.mp4")
    assert run_cli("predict", "clip.mp4", "--crop-margin", "0")[0] == 0
    assert list_outputs() == ["clip.cutout.webm", "clip.frames"]
    assert next(iter(read_video("jldcf-out/clip.cutout.webm"))).pixels.shape == pytest.approx((48, 64, 3), abs=4)
    alpha = np.asarray(Image.open("jldcf-out/clip.frames/000000.cutout.png"))[..., 3]
    assert np.mean((alpha > 127) != IS_BOX) < 0.01
