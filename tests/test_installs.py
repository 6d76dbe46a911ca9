"""The README's installations, unlocked and outside the checkout. KERAS_RGBD_INSTALLS names those to test."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from keras_jldcf import presets as saliency_presets
from keras_rgbd import assets
from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.video import write_video
from keras_rvtaf import presets as depth_presets

ROOT = Path(__file__).parent.parent
SELECTED_INSTALLS = os.environ.get("KERAS_RGBD_INSTALLS", "").split(",")
FRAME_COUNT = 6
WALL, ENGINE = (20, 20), (280, 370)  # (row, column) in the sample image


def select_installs(*names):
    """Return the selected ones of `names`. With none, pytest skips the test."""
    return [name for name in names if name in SELECTED_INSTALLS]


def run_process(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


class Installation:
    """`uv tool install` of `requirement` into `directory`, which is also its commands' working directory."""

    def __init__(self, directory, requirement, *options):
        self.directory = directory
        self.environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        self.environment |= {"UV_TOOL_DIR": str(directory / "tools"), "UV_TOOL_BIN_DIR": str(directory / "bin")}
        command = ["uv", "tool", "install", "--python", "3.14", *options, requirement]
        run_process(*command, cwd=directory, env=self.environment)
        write_inputs(directory)

    def start(self, command_line):
        program, *arguments = command_line.split()
        command = [self.directory / "bin" / program, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.directory, env=self.environment, text=True, **pipes)

    def run(self, command_line, expected_code=0):
        """Return standard output, or standard error if `expected_code` is not 0."""
        process = self.start(command_line)
        output, errors = process.communicate()
        assert process.returncode == expected_code, errors
        return errors if expected_code else output


def write_inputs(directory):
    """Write clip.mp4, a pan over the sample image, and data/: four crops with their depth in millimetres."""
    pixels, depth = np.asarray(Image.open(assets.IMAGE_PATH)), read_depth(assets.DEPTH_PATH)
    for name, array in {"RGB": pixels, "depth": (1000 * depth).astype("uint16")}.items():
        (directory / "data" / name).mkdir(parents=True)
        for index in range(4):
            crop = array[10 * index :, 20 * index :][:450, :600]
            Image.fromarray(crop).save(directory / "data" / name / f"{index}.png")
    with write_video(directory / "clip.mp4", 10) as video:
        for index in range(FRAME_COUNT):
            video.write(pixels[:450, 4 * index :][:, :600])


def count_frames(path):
    with av.open(path) as container:
        return sum(1 for _ in container.decode(video=0))


def check_predictions(installation, preset_suffix=""):
    """Predict an image in every format that `--help` lists, and a video, with both commands."""
    for program, preset, options in (("rvtaf", "indoor", "--known 300,250,2.5"), ("jldcf", "general", "")):
        formats = re.search(r"any of\s+([a-z,\s-]+?)\s*\(", installation.run(f"{program} predict --help"))[1]
        formats = "".join(formats.split())
        predict = f"{program} predict --model {preset}{preset_suffix} --out {program}{preset_suffix} {options}"
        installation.run(f"{predict} data/RGB/0.png --format {formats}")
        installation.run(f"{predict} clip.mp4 --format preview{',cutout' if program == 'jldcf' else ''}")
        output_directory = installation.directory / f"{program}{preset_suffix}"
        assert len(list(output_directory.glob("0.*"))) >= len(formats.split(","))
        assert count_frames(output_directory / "clip.preview.mp4") == FRAME_COUNT
    depth = read_depth(installation.directory / f"rvtaf{preset_suffix}" / "0.png")
    assert depth[250, 300] == pytest.approx(2.5, rel=0.05)
    alpha = np.asarray(Image.open(output_directory / "0.cutout.png"))[..., 3]
    assert alpha[WALL] < 128 < alpha[ENGINE]
    assert [count_frames(path) for path in output_directory.glob("clip.cutout.*")] == [FRAME_COUNT]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_process("uv", "build", "--out-dir", directory, ROOT)  # the wheel is built from the source distribution
    (path,) = directory.glob("*.whl")
    assert path.stat().st_size < 100e6  # PyPI's limit
    return path


@pytest.fixture(scope="module", params=select_installs("wheel", "git"))
def installation(request, tmp_path_factory):
    """A wheel of this tree, or its last commit from a git URL, with the newest dependencies that resolve."""
    url = request.getfixturevalue("wheel").as_uri() if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    return Installation(tmp_path_factory.mktemp(request.param), f"keras-rgbd[app] @ {url}")


def test_both_demos_run(installation):
    for program in ("rvtaf", "jldcf"):
        assert "Middlebury" in installation.run(f"{program} demo")


def test_images_and_videos_are_predicted(installation):
    check_predictions(installation, "-mobile")


def test_a_model_is_trained_exported_and_evaluated(installation):
    data = f"data --depth-scale 1000 --focal {assets.FOCAL_LENGTH}"
    installation.run(f"rvtaf train {data} --from indoor-mobile --out run --epochs 1 --steps-per-epoch 2")
    installation.run("rvtaf export --model run --format litert --quantize int8 --out depth.tflite")
    scores = json.loads(installation.run(f"rvtaf evaluate {data} --model depth.tflite --json"))
    assert scores["images"] == 4
    expected = json.loads(installation.run(f"rvtaf evaluate {data} --model run --runtime keras --json"))
    assert scores["abs_rel"] == pytest.approx(expected["abs_rel"], abs=0.05)
    assert scores["abs_rel"] < 0.4


def test_the_web_ui_shows_its_sample(installation, chromium):
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    with installation.start(f"jldcf app --port {port}") as server, chromium.new_page(bypass_csp=True) as page:
        try:
            assert f"http://127.0.0.1:{port}/" in server.stdout.readline()
            page.set_default_timeout(300_000)
            page.goto(f"http://127.0.0.1:{port}/")
            page.get_by_role("button", name="sample").click()
            for selector in ("#image", "#depth-image"):
                page.wait_for_function(f"document.querySelector('{selector}')?.naturalWidth > 200")
        finally:
            server.terminate()
        assert "Traceback" not in server.communicate(timeout=300)[1]


@pytest.mark.parametrize("name", select_installs("light"))
def test_the_light_installation_predicts_without_tensorflow_a_cache_or_a_download(name, wheel, tmp_path):
    installation = Installation(tmp_path, wheel, "--compile-bytecode", "--excludes", ROOT / "light-excludes.txt")
    packages = {path.name for path in tmp_path.glob("tools/keras-rgbd/lib/*/site-packages/*")}
    assert "keras_rgbd" in packages
    assert not packages & {"keras", "tensorflow", "huggingface_hub"}
    assert sum(path.stat().st_size for path in (tmp_path / "tools").rglob("*") if not path.is_symlink()) < 650e6

    home = tmp_path / "home"
    home.mkdir(mode=0o500)
    installation.environment = {"HOME": str(home), "PATH": os.defpath}
    for preset_suffix in ("", "-mobile"):
        check_predictions(installation, preset_suffix)
    for program, presets in (("rvtaf", depth_presets), ("jldcf", saliency_presets)):
        if presets.REGISTRY.resolve_model(presets.DEFAULT_PRESET).metadata.high_input_size:
            installation.run(f"{program} predict data/RGB/0.png --resolution high")
        errors = installation.run(f"{program} export --format litert --out model.tflite", expected_code=1)
        assert re.fullmatch(r"error: This needs (keras|tensorflow), .*`pip install \.`.*\n", errors)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    "platform", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin", "windows"]
)
def test_every_dependency_has_a_wheel(platform):
    if not select_installs("platforms"):
        pytest.skip("`platforms` is not in KERAS_RGBD_INSTALLS")
    target = ["--python-platform", platform, "--python-version", "3.14", "--only-binary", ":all:"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "15.0"}
    pins = run_process("uv", "pip", "compile", ROOT / "pyproject.toml", *target, env=environment)
    assert "ai-edge-litert==" in pins
    assert "tensorflow==" in pins
