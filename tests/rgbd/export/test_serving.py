"""SavedModel exports: `serve_bytes` against Python, and the example server against TensorFlow Serving's REST API."""

import base64
import io
import json
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter

import keras_jldcf
import keras_rvtaf
from keras_rgbd import assets
from keras_rgbd.export import image_decoding
from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.images import read_image
from keras_rgbd.inference.runners import open_export
from keras_rgbd.layers import attach_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.resize import resize_array, resize_sparse_depth
from keras_rvtaf import bytes_signature
from keras_rvtaf.inference.upsampling import upsample_depth

SIZE = (64, 96)
PIXELS = read_image(assets.IMAGE_PATH).pixels
IMAGE = resize_array(PIXELS, SIZE)[None].astype("float32")
EXAMPLES = Path(__file__).parents[3] / "examples"


def encode_image(pixels, format="PNG", orientation=1, millimetres=None, **options):
    exif, content = Image.Exif(), io.BytesIO()
    if orientation:
        exif[0x0112] = orientation
    if millimetres:
        exif.get_ifd(0x8769)[0xA405] = millimetres
    Image.fromarray(pixels).save(content, format, exif=exif, **options)
    return content.getvalue()


def decode_image(content):
    return np.asarray(Image.open(io.BytesIO(content))).astype(int)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_the_graph_decodes_every_orientation_as_pillow_does(format):
    for orientation in range(1, 9):
        content = encode_image(resize_array(PIXELS, (20, 40)), format, orientation, millimetres=26)
        pixels, focal = image_decoding.decode_image(tf.constant(content))
        np.testing.assert_allclose(pixels, ImageOps.exif_transpose(Image.open(io.BytesIO(content))), atol=2)
        assert float(focal) == pytest.approx(26 * np.hypot(20, 40) / np.hypot(36, 24))


@pytest.mark.parametrize("xmp", [b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>6</tiff:Orientation>"])
def test_the_graph_applies_an_xmp_orientation(xmp):
    content = encode_image(resize_array(PIXELS, (20, 40)), "JPEG", None, xmp=xmp)
    expected = np.rot90(decode_image(content), -1)
    np.testing.assert_allclose(image_decoding.decode_image(tf.constant(content)).pixels, expected, atol=2)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A model whose depth is 1 to 8 m by brightness, with the brightest regions as its sky, and its export."""
    images = keras.Input((None, None, 3))
    metadata = ModelMetadata("depth", SIZE, True, normalised_focal_length=1.0, max_depth=200.0, sky_depth=125.0)
    brightness = ops.average_pool(ops.mean(attach_metadata(images, metadata), -1, True), 3, 1, "same")
    depth = 1 + 4 * ops.sigmoid(brightness - 70) + brightness / 85 + 190 * ops.sigmoid(brightness - 170)
    model, directory = keras.Model(images, depth), tmp_path_factory.mktemp("served") / "depth"
    assert keras_rvtaf.export(model, directory, format="savedmodel").path == directory / "1"
    return model, directory


def test_served_depth_equals_the_png_that_python_saves(served, tmp_path):
    model, directory = served
    files = [
        encode_image(PIXELS),
        encode_image(np.minimum(resize_array(PIXELS, (150, 200)), 150), orientation=6, millimetres=50),
        encode_image(PIXELS[:1, :1] // 2),
    ]
    outputs, estimator = (
        open_export(directory).run({"image_bytes": files}, "serve_bytes"),
        keras_rvtaf.DepthEstimator.load(model),
    )
    for index, content in enumerate(files):
        (path,) = estimator.predict(Image.open(io.BytesIO(content))).save(tmp_path / str(index), ["png"])
        actual, expected = decode_image(outputs["depth_bytes"][index]), decode_image(path.read_bytes())
        assert outputs["units_per_metre"][index] == float(Image.open(path).text["depth_scale"])
        assert (
            np.mean(np.abs(actual - expected) <= 1 + 0.002 * expected) > 0.98
        )  # the two resizers round some inputs differently
        assert (np.mean(actual == 0) > 0.01) == (index == 0)
    assert outputs["units_per_metre"][1] == 1000


@pytest.mark.parametrize("blur_sigma", [0, 6])
def test_the_graph_upsamples_sharp_and_smooth_maps_as_python_does(blur_sigma):
    depth = gaussian_filter(resize_sparse_depth(read_depth(assets.DEPTH_PATH), SIZE).clip(1), blur_sigma)
    actual = bytes_signature._upsample_depth(tf.constant(depth[..., None]), tf.constant(PIXELS))[..., 0]
    expected = upsample_depth(depth, PIXELS)
    assert np.abs(actual - expected).mean() < 0.05 * np.abs(resize_array(depth, PIXELS.shape) - expected).mean()


def test_files_beyond_the_limits_are_rejected(served):
    runner, large_file = open_export(served[1]), encode_image(np.zeros((5001, 5001), "uint8"))
    for files, message in (([b"text"], "JPEG or PNG"), ([large_file], "at most 25000000"), ([b""] * 33, "at most 32")):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            runner.run({"image_bytes": files}, "serve_bytes")


def test_served_saliency_equals_the_probability_in_python(tmp_path):
    inputs = {"rgb": keras.Input((*SIZE, 3), name="rgb"), "depth": keras.Input((*SIZE, 1), name="depth")}
    grey = keras_jldcf.layers.DepthToGrey()(inputs["depth"])
    model = keras.Model(inputs, ops.sigmoid(ops.mean(inputs["rgb"] - grey, -1, True) / 20))
    keras_jldcf.export(model, tmp_path / "model", format="savedmodel")
    files = {"image_bytes": [encode_image(PIXELS)], "depth_bytes": [assets.DEPTH_PATH.read_bytes()]}
    actual = decode_image(open_export(tmp_path / "model").run(files, "serve_bytes")["saliency_bytes"][0])
    saliency = keras_jldcf.SaliencyDetector.load(model).predict(PIXELS, assets.DEPTH_PATH)
    expected, bilinear = 255 * saliency.probability, 255 * resize_array(saliency.network_output, PIXELS.shape)
    assert np.ptp(expected) > 200
    assert np.abs(actual - expected).mean() < 0.6 < 3 < np.abs(bilinear - expected).mean()


@pytest.fixture(scope="module")
def model_url(served):
    """The example server's URL of the model. The server can't import this project."""
    program = (
        "import sys, runpy; sys.modules['keras_rgbd'] = None; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    )
    command = [sys.executable, "-c", program, EXAMPLES / "rest_server.py", served[1], "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1].removesuffix(":predict")
        finally:
            server.kill()


def send_request(url, body=None):
    try:
        with urllib.request.urlopen(url, body and json.dumps(body).encode()) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_rest_status_and_metadata(model_url):
    status = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert (
        send_request(model_url) == send_request(f"{model_url}/versions/1") == (200, {"model_version_status": [status]})
    )
    metadata = send_request(f"{model_url}/metadata")[1]
    assert metadata["model_spec"] == {"name": "depth", "signature_name": "", "version": "1"}
    image = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["image"]
    assert (image["dtype"], [x["size"] for x in image["tensor_shape"]["dim"]]) == ("DT_FLOAT", ["-1", "64", "96", "3"])


def test_rest_row_and_columnar_requests(served, model_url):
    expected = np.minimum(served[0](IMAGE)[0], 125)
    rows = send_request(f"{model_url}:predict", {"instances": [{"image": IMAGE[0].tolist(), "focal": [0]}]})[1]
    columns = send_request(f"{model_url}:predict", {"inputs": {"image": IMAGE.tolist(), "focal": [[0]]}})[1]
    for actual in (rows["predictions"][0]["depth"], columns["outputs"]["depth"][0]):
        np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_rest_errors_name_their_cause(model_url):
    for url, body, expected_status, message in (
        (f"{model_url}:predict", {"instances": [{"image": []}]}, 400, "Missing but required: {focal}"),
        (f"{model_url}:predict", {"instances": [], "inputs": []}, 400, "either 'instances' or 'inputs'"),
        (f"{model_url}:predict", {"inputs": [], "signature_name": "other"}, 400, '"other" not found'),
        (f"{model_url}/versions/2", None, 404, "Servable not found"),
    ):
        status, response = send_request(url, body)
        assert (status, message in response["error"]) == (expected_status, True)


def test_the_example_client_and_an_unnamed_b64_input_get_the_served_png(served, model_url, tmp_path):
    content = assets.IMAGE_PATH.read_bytes()
    expected = open_export(served[1]).run({"image_bytes": [content]}, "serve_bytes")["depth_bytes"][0]
    arguments = [assets.IMAGE_PATH, tmp_path / "depth.png", "--url", f"{model_url}:predict"]
    subprocess.run([sys.executable, EXAMPLES / "rest_client.py", *arguments], check=True, timeout=120)
    body = {"signature_name": "serve_bytes", "inputs": [{"b64": base64.b64encode(content).decode()}]}
    (encoded,) = send_request(f"{model_url}:predict", body)[1]["outputs"]["depth_bytes"]
    for actual in ((tmp_path / "depth.png").read_bytes(), base64.b64decode(encoded["b64"])):
        assert np.mean(np.abs(decode_image(actual) - decode_image(expected)) <= 1) > 0.999


def test_saved_model_cli_runs_the_default_signature(served, tmp_path):
    model, directory = served
    np.save(tmp_path / "image.npy", IMAGE)
    inputs = ["--inputs", f"image={tmp_path / 'image.npy'}", "--input_exprs", "focal=[[0.0]]", "--outdir", tmp_path]
    command = ["run", "--dir", directory / "1", "--tag_set", "serve", "--signature_def", "serving_default", *inputs]
    subprocess.run([Path(sys.executable).with_name("saved_model_cli"), *command], check=True, capture_output=True)
    np.testing.assert_allclose(np.load(tmp_path / "depth.npy"), np.minimum(model(IMAGE), 125), rtol=1e-3)
