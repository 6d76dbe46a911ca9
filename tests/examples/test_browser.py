"""examples/browser/index.html, opened as a file in Chromium. npm's copy of the runtime answers for the CDN."""

import base64
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_jldcf
from keras_rgbd import assets
from keras_rvtaf import DepthEstimator

PAGE_PATH = Path(__file__).parents[2] / "examples" / "browser" / "index.html"
CDN_URL = re.compile(r'https://cdn\.jsdelivr\.net/npm/(@[^@]+)@([\d.]+)/([^"]+)')


@pytest.fixture(scope="module")
def node_modules(tmp_path_factory):
    if not (npm := shutil.which("npm")):
        pytest.skip("npm is not installed")
    directory = tmp_path_factory.mktemp("npm")
    packages = [f"{name}@{version}" for name, version, _ in CDN_URL.findall(PAGE_PATH.read_text("utf-8"))]
    subprocess.run([npm, "install", "--ignore-scripts", "--no-audit", "--prefix", directory, *packages], check=True)
    return directory / "node_modules"


@pytest.fixture
def page(chromium, node_modules):
    unexpected_urls = []

    def handle_request(route):
        if match := CDN_URL.fullmatch(route.request.url):
            route.fulfill(path=node_modules / match[1] / match[3], headers={"Access-Control-Allow-Origin": "*"})
        else:
            unexpected_urls.append(route.request.url)
            route.abort()

    with chromium.new_page() as page:
        page.set_default_timeout(300_000)
        page.route(re.compile("^http"), handle_request)
        page.goto(PAGE_PATH.as_uri())
        yield page
    assert unexpected_urls == []


def run_page(page, model_path, image_path):
    """Choose both files, and return the status line."""
    page.get_by_label("Model").set_input_files(model_path)
    page.get_by_label("Image").set_input_files(image_path)
    status = page.get_by_role("status").filter(has_text=re.compile("^(?!Running)."))
    return status.inner_text()


def read_canvas(page):
    url = page.evaluate("document.querySelector('canvas').toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def test_depth_matches_python(page, data, tmp_path):
    estimator, image_path = DepthEstimator.load("indoor-mobile"), data / "nyu" / "train" / "rgb_00018.jpg"
    (tmp_path / "depth.tflite").write_bytes(estimator.runtime.runners[0].read_model())
    status = run_page(page, tmp_path / "depth.tflite", image_path)
    expected = estimator.predict(image_path).metres
    assert float(re.search(r"About ([\d.]+) m", status)[1]) == pytest.approx(expected[240, 320], rel=0.1), status
    assert np.corrcoef(read_canvas(page)[..., 0].ravel(), 1 / expected.ravel())[0, 1] > 0.97


def test_the_cutout_matches_python(page, tmp_path):
    keras_jldcf.export("general-mobile", tmp_path / "cutout.tflite", quantize="int8", photo_only=True)
    assert run_page(page, tmp_path / "cutout.tflite", assets.IMAGE_PATH) == "The salient object."
    expected = keras_jldcf.SaliencyDetector.load("general-mobile").predict(assets.IMAGE_PATH).probability
    assert np.abs(read_canvas(page)[..., 3] / 255 - expected).mean() < 0.03


def test_a_file_that_is_not_a_model_is_reported(page):
    assert run_page(page, assets.IMAGE_PATH, assets.IMAGE_PATH).startswith("Failed: ")
