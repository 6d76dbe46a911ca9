"""The disparity, normals, glb and bokeh formats, from an image or a video to their files."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.files.video import read_video, write_video
from keras_rgbd_apps.rvtaf.cli import main
from keras_rvtaf import DepthEstimator
from tests import depth_scenes

FORMATS = ("disparity", "normals", "normals-controlnet", "glb", "bokeh")
ESTIMATOR = depth_scenes.create_estimator()


@pytest.fixture
def run_predict(monkeypatch, tmp_path):
    """Runs the command in an empty directory, with a model that gives no metres."""
    estimator = depth_scenes.create_estimator(predict_score=lambda image: -8.0)
    monkeypatch.setattr(DepthEstimator, "load", lambda *arguments: estimator)
    monkeypatch.chdir(tmp_path)
    return lambda command: main(["predict", *command.split(), "--out", "out"])


def list_outputs():
    return sorted(path.name for path in Path("out").glob("[!.]*"))


def test_disparity_is_linear_in_inverse_depth_and_the_sky_is_zero():
    image, metres = depth_scenes.create_room()
    assert np.median(np.abs(ESTIMATOR.predict(image).disparity - (1 / metres - 1 / 6) / (1 / 2 - 1 / 6))) < 0.02
    street = ESTIMATOR.predict(depth_scenes.create_street()[0])
    assert (street.disparity.dtype, street.disparity.max()) == (np.float32, pytest.approx(1))
    assert np.array_equal(street.disparity == 0, street.sky_mask)


def test_a_flat_wall_has_no_texture_in_its_disparity_or_normals():
    wall = depth_scenes.create_estimator(lambda image: np.full((64, 64), 3.0)).predict(depth_scenes.create_room()[0])
    assert np.ptp(wall.disparity) < 1e-4
    assert wall.normals[..., 2].max() < -0.9999


def test_an_image_without_metres_has_every_format_under_its_plain_name(run_predict):
    Image.fromarray(depth_scenes.create_street()[0]).save("a.png")
    assert run_predict(f"a.png --format {','.join(FORMATS)}") == 0
    assert list_outputs() == ["a.bokeh.jpg", "a.disparity.png", "a.glb", "a.normals-controlnet.png", "a.normals.png"]
    disparity = Image.open("out/a.disparity.png")
    assert (disparity.mode, disparity.size, disparity.getpixel((300, 5))) == ("L", (320, 240), 0)
    assert disparity.getpixel((120, 120)) > 240
    assert Image.open("out/a.normals.png").getpixel((120, 120)) == pytest.approx((128, 128, 255), abs=3)
    assert np.median(trimesh.load_mesh("out/a.glb").vertices[:, 2]) == pytest.approx(-1, abs=0.01)


def test_a_focus_point_requests_a_bokeh_that_is_sharp_there(run_predict, capsys):
    image = depth_scenes.create_room((480, 640))[0]
    image[::2, 480:, 1], image[1::2, 480:, 1] = 40, 200
    Image.fromarray(image).save("a.png")
    for option, is_sharp in (("--format bokeh", False), ("--focus-point 560,240", True)):
        assert run_predict(f"a.png {option}") == 0
        assert (np.asarray(Image.open("out/a.bokeh.jpg"))[:, 550:570, 1].std() > 60) == is_sharp
    assert run_predict("a.png --focus-point 240,560") == 1
    assert "a.png: --focus-point 240,560 is outside the image of 640 x 480" in capsys.readouterr().err


def test_a_video_becomes_videos_whose_brightness_does_not_follow_one_frame(run_predict):
    image = depth_scenes.create_room()[0]
    with write_video("clip.mp4", 10) as writer:
        for index in range(6):
            frame = image.copy()
            frame[200:230, 20:50, 0] = 25 if index == 4 else 51  # one frame has a nearer point
            writer.write(frame)
    assert run_predict("clip.mp4 --format disparity,normals,bokeh") == 0
    assert list_outputs() == ["clip.bokeh.mp4", "clip.disparity.mp4", "clip.normals.mp4"]
    levels = [int(frame.pixels[120, 120, 0]) for frame in read_video("out/clip.disparity.mp4")]
    assert len(levels) == 6
    assert max(levels) - min(levels) < 25


def test_bars_stay_as_they_are_and_do_not_darken_the_bokeh():
    image = np.pad(depth_scenes.create_room()[0], ((40, 40), (0, 0), (0, 0)))
    actual = ESTIMATOR.predict(image).bokeh((120, 160))
    assert not actual[:40].any()
    assert actual[41, 200:, 0].mean() == pytest.approx(image[41, 200:, 0].mean(), abs=3)


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 2), (3, 3), (20, 3000)])
def test_every_format_takes_tiny_and_thin_images(size, tmp_path):
    depth = ESTIMATOR.predict(depth_scenes.create_texture(size))
    for path in depth.save(tmp_path / "a", FORMATS):
        assert len(trimesh.load_mesh(path).faces) if path.suffix == ".glb" else Image.open(path).size == size[::-1]


def test_an_image_of_only_sky_has_maps_but_no_mesh(tmp_path):
    image = np.full((60, 80, 3), (150, 190, 255), "uint8")
    depth = ESTIMATOR.predict(image)
    assert not depth.disparity.any()
    assert np.array_equal(depth.bokeh(), image)
    with pytest.raises(UserError, match="only sky"):
        depth.save(tmp_path / "a", "glb")
