import json

import numpy as np
import pytest
from PIL import Image

from keras_rgbd_apps.jldcf.cli import main as jldcf
from keras_rgbd_apps.rvtaf.cli import main as rvtaf
from keras_rvtaf import DepthEstimator
from tests.fakes import create_estimator


def write_image(path, values, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(values, dtype)).save(path)


@pytest.fixture
def run_evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(main, *arguments):
        assert main(["evaluate", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def fake_model(tmp_path, monkeypatch):
    """A model that predicts 6 m at a focal length of 120 px, and two frames with other focal lengths."""
    monkeypatch.setattr(DepthEstimator, "load", lambda *args, **options: create_estimator(metric=lambda image: False))
    for name, millimetres in (("a", 12_000), ("b", 6000)):
        write_image(tmp_path / f"{name}.png", np.full((90, 160, 3), (255, 9, 9)))
        write_image(tmp_path / f"{name}.depth.png", np.full((90, 160), millimetres), np.uint16)
    (tmp_path / "list.txt").write_text("a.png a.depth.png 240\nb.png b.depth.png 180\n")


@pytest.mark.parametrize("data", ["set/GT", "set", "set/list.csv"])
def test_saliency_maps_are_scored_without_images(tmp_path, run_evaluate, data):
    write_image(tmp_path / "set/GT/a.png", [[255, 255, 0, 0]])
    write_image(tmp_path / "maps/a.png", [[255, 0, 0, 0]])
    if data.endswith(".csv"):
        (tmp_path / data).write_text("RGB/a.jpg,depth/a.png,GT/a.png")
    scores = run_evaluate(jldcf, data, "--predictions", "maps")
    assert (scores["images"], scores["mae"]) == (1, 0.25)


@pytest.mark.parametrize("data", ["set/depth", "set", "set/list.csv"])
def test_depth_maps_are_scored_without_images(tmp_path, run_evaluate, data):
    write_image(tmp_path / "set/depth/a.png", [[2000, 0]], np.uint16)
    write_image(tmp_path / "maps/a.png", [[3000, 1]], np.uint16)
    if data.endswith(".csv"):
        (tmp_path / data).write_text("RGB/a.jpg,depth/a.png")
    scores = run_evaluate(rvtaf, data, "--predictions", "maps", "--depth-scale", "1000")
    assert (scores["images"], scores["abs_rel"]) == (1, 0.5)


def test_each_row_is_scored_with_its_focal_length_and_no_cap(fake_model, run_evaluate):
    scores = run_evaluate(rvtaf, "list.txt", "--depth-scale", "1000")
    assert (scores["protocol"], scores["camera_source"], scores["d1"]) == ("none", "data", 0.5)
    assert scores["abs_rel"] == pytest.approx((0 + 0.5) / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("option", "value", "key"),
    [("--align", "median", "align"), ("--align", "disparity", "align"), ("--point-count", 3, "point_count")],
)
def test_alignment_and_known_points_remove_a_scale_error(fake_model, run_evaluate, option, value, key):
    scores = run_evaluate(rvtaf, "list.txt", "--depth-scale", "1000", option, str(value))
    assert (scores[key], scores["abs_rel"]) == (value, pytest.approx(0, abs=1e-3))


def test_the_table_separates_every_name_from_its_value(tmp_path, fake_model, capsys):
    assert rvtaf(["evaluate", str(tmp_path / "list.txt"), "--depth-scale", "1000"]) == 0
    table = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (table["camera_source"], table["d1"]) == ("data", "0.5000")


@pytest.mark.parametrize(("depth_scale", "message"), [("0.001", "1000"), ("10", "units probably differ")])
def test_a_wrong_depth_scale_is_reported(tmp_path, fake_model, capsys, depth_scale, message):
    rvtaf(["evaluate", str(tmp_path / "list.txt"), "--depth-scale", depth_scale])
    assert message in capsys.readouterr().err


def test_a_plot_replaces_only_an_earlier_plot(tmp_path, run_evaluate):
    write_image(tmp_path / "GT/a.png", [[255, 0]])
    mask_bytes = (tmp_path / "GT/a.png").read_bytes()
    for _ in range(2):
        run_evaluate(jldcf, "GT", "--predictions", "GT", "--curves", "curves.svg")
    assert "max F 1.000" in (tmp_path / "curves.svg").read_text()
    assert jldcf(["evaluate", "GT", "--predictions", "GT", "--curves", "GT/a.png"]) == 1
    assert (tmp_path / "GT/a.png").read_bytes() == mask_bytes
