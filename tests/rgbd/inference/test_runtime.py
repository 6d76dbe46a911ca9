"""The runtime, and its cache of converted models."""

import functools
import gc
import itertools
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import keras
import numpy as np
import pytest
from ai_edge_litert import interpreter

from keras_rgbd import assets
from keras_rgbd.errors import UserError
from keras_rgbd.files.images import read_image
from keras_rgbd.inference import conversion
from keras_rgbd.inference.runners import Runner
from keras_rgbd.inference.runtime import open_runtime
from keras_rgbd.inference.threads import concurrent_call_count
from keras_rgbd.layers import get_metadata, set_metadata
from keras_rgbd.resize import resize_array
from keras_rvtaf import DepthEstimator, build_rvtaf
from keras_rvtaf.presets import REGISTRY
from keras_rvtaf.serving import build_inference_graphs

PIXELS = read_image(assets.IMAGE_PATH).pixels
PREDICT = """
import sys
from keras_rgbd_apps.rvtaf.cli import main
code = main()
assert not {"tensorflow", "keras"} & set(sys.modules)
sys.exit(code)
"""


def start_prediction(model, cache, out):
    command = [
        sys.executable,
        "-c",
        PREDICT,
        "predict",
        assets.IMAGE_PATH,
        "--model",
        model,
        "--format",
        "npy",
        "--out",
        out,
    ]
    return subprocess.Popen(
        command, env=os.environ | {"KERAS_RGBD_CACHE": str(cache)}, stderr=subprocess.PIPE, text=True
    )


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A non-ASCII path with a saved model, and a cache that two processes filled at once."""
    directory = tmp_path_factory.mktemp("größe-深度")
    keras.utils.set_random_seed(0)
    build_rvtaf(width=4, vit_positions="00000", input_shape=(48, 64, 3)).save(directory / "model.keras")
    for process in [start_prediction(directory / "model.keras", directory / "cache", directory / out) for out in "ab"]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    return directory


@pytest.fixture
def estimator(directory, monkeypatch):
    monkeypatch.setenv("KERAS_RGBD_CACHE", str(directory / "cache"))
    return DepthEstimator.load(directory / "model.keras")


def test_two_processes_on_a_cold_cache_both_match_keras(directory):
    expected = DepthEstimator.load(directory / "model.keras", runtime="keras").predict(PIXELS).metres
    for out in "ab":
        np.testing.assert_allclose(
            np.load(directory / out / "motorcycle.npy"), expected, atol=1e-3 * np.ptp(expected) + 1e-5
        )
    assert len(list(directory.glob("cache/litert/*/*.tflite"))) == 1


def test_a_warm_cache_is_only_read(directory):
    def read_timestamps():
        return {path: path.stat().st_mtime_ns for path in (directory / "cache").rglob("*")}

    before, process = (
        read_timestamps(),
        start_prediction(directory / "model.keras", directory / "cache", directory / "c"),
    )
    assert (process.communicate()[1], process.returncode, read_timestamps()) == ("", 0, before)


def test_a_corrupt_cache_is_filled_again(directory, estimator):
    expected = estimator.predict(PIXELS).metres
    (file,) = directory.glob("cache/litert/*/*.tflite")
    content = file.read_bytes()
    file.unlink()
    file.write_bytes(content[:-2000] + bytes(2000))
    np.testing.assert_array_equal(DepthEstimator.load(directory / "model.keras").predict(PIXELS).metres, expected)


def test_a_conversion_by_other_graph_code_is_not_reused(directory, estimator, tmp_path, monkeypatch):
    for package in ("keras_rgbd", "keras_rvtaf", "keras_jldcf"):
        ignore = shutil.ignore_patterns("*.safetensors", "__pycache__")
        shutil.copytree(conversion._SOURCE_ROOT / package, tmp_path / package, ignore=ignore)
    monkeypatch.setattr(conversion, "_SOURCE_ROOT", tmp_path)
    converted_sources = []
    monkeypatch.setattr(conversion, "_run_in_subprocess", lambda job, source: converted_sources.append(source))
    for module, expected_count in (("inference/result.py", 0), ("layers/head.py", 1)):
        (tmp_path / "keras_rvtaf" / module).write_text("# changed")
        conversion.ensure_litert_files(directory / "model.keras", REGISTRY, build_inference_graphs)
        assert len(converted_sources) == expected_count


def test_a_cold_cache_that_cannot_be_written_names_the_variable(directory, monkeypatch):
    monkeypatch.setenv("KERAS_RGBD_CACHE", str(directory / "model.keras" / "cache"))
    with pytest.raises(UserError, match="set KERAS_RGBD_CACHE"):
        DepthEstimator.load(directory / "model.keras")


def test_threads_share_one_estimator(estimator):
    images = [np.roll(PIXELS[::4, ::4], 9 * index, 1) for index in range(24)]
    with ThreadPoolExecutor(6) as pool:
        for image, depth in zip(images, list(pool.map(estimator.predict, images)), strict=True):
            np.testing.assert_allclose(depth.network_output, estimator.predict(image).network_output, atol=1e-5)


@pytest.mark.parametrize(("call_count", "expected"), [(1, [4]), (2, [2, 2]), (3, [1, 1, 1])])
def test_concurrent_calls_divide_the_threads_and_return_the_same_result(
    directory, estimator, monkeypatch, call_count, expected
):
    expected_output, barrier = estimator.predict(PIXELS).network_output, threading.Barrier(call_count, timeout=300)
    thread_counts, create_interpreter = [], interpreter.Interpreter

    def record_interpreter(**options):
        thread_counts.append(options["num_threads"])
        barrier.wait()
        return create_interpreter(**options)

    def predict_concurrently(image):
        with concurrent_call_count.set(call_count):
            return shared_estimator.predict(image).network_output

    monkeypatch.setattr(interpreter, "Interpreter", record_interpreter)
    shared_estimator = DepthEstimator(open_runtime(directory / "model.keras", REGISTRY, None, num_threads=4))
    with ThreadPoolExecutor(call_count) as pool:
        for output in pool.map(predict_concurrently, [PIXELS] * 9):
            np.testing.assert_allclose(output, expected_output, atol=1e-5)
    assert thread_counts == expected


def test_mixed_image_sizes_need_no_more_graphs_or_memory(directory, estimator, monkeypatch):
    """Counts live arrays and runtime objects. Resident memory also depends on the allocator and on earlier tests."""
    monkeypatch.setattr(interpreter, "Interpreter", create_interpreter := Mock(wraps=interpreter.Interpreter))
    keras_estimator = DepthEstimator.load(directory / "model.keras", runtime="keras")
    output_references, run_graph = [], Runner.__call__

    def record_outputs(runner, inputs):  # the runtimes allocate these, so tracemalloc misses them
        outputs = run_graph(runner, inputs)
        output_references.extend(map(weakref.ref, outputs.values()))
        return outputs

    def predict_images(sizes):
        for size, each in itertools.product(sizes, (estimator, keras_estimator)):
            assert each.predict(resize_array(PIXELS, size)).values.shape == tuple(size)

    monkeypatch.setattr(Runner, "__call__", record_outputs)
    predict_images([(100, 100)])
    tracemalloc.start()
    try:
        predict_images(np.random.default_rng(0).integers(100, 400, (20, 2)))
        gc.collect()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    array_bytes = sum(trace.size for trace in snapshot.traces if trace.domain == np.lib.tracemalloc_domain)
    assert array_bytes < 100_000  # one 48 × 64 float32 map per image would be 245,760
    assert {reference() is None for reference in output_references} == {True}
    assert create_interpreter.call_count == 1
    assert keras_estimator.runtime.runners[0]._traced.experimental_get_tracing_count() == 1


def test_the_high_resolution_graph_is_built_once_on_first_use():
    model, sizes = build_rvtaf(width=4, vit_positions="00000"), []
    set_metadata(model, replace(get_metadata(model), input_size=(32, 32), high_input_size=(64, 64)))

    def build_graphs(source, size=None):
        sizes.append(size)
        return build_inference_graphs(source, size)

    runtime = open_runtime(model, REGISTRY, build_graphs)
    assert sizes == [None]
    with ThreadPoolExecutor(3) as pool:
        (runner,) = set(pool.map(runtime.select_runner, [(100, 100)] * 3, ["high"] * 3))
    assert (sizes, runner.metadata.input_size) == ([None, (64, 64)], (64, 64))


def test_an_unavailable_resolution_is_rejected(estimator):
    for resolution, message in (("high", "no high resolution"), ("4k", "standard, high, got '4k'")):
        with pytest.raises(UserError, match=message):
            estimator.runtime.select_runner((10, 10), resolution)


def test_a_missing_tensorflow_is_named_with_the_command_that_installs_it(directory, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_RGBD_CACHE", str(tmp_path))
    monkeypatch.setattr(conversion, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"needs tensorflow.*`pip install \.`"):
        DepthEstimator.load(directory / "model.keras")


def test_only_a_model_with_custom_layers_is_converted_in_this_process(directory, tmp_path):
    @keras.saving.register_keras_serializable("example")
    class Double(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    keras.Sequential([keras.Input((1,)), Double()]).save(tmp_path / "custom.keras")
    assert conversion._has_custom_layers(tmp_path / "custom.keras")
    assert not conversion._has_custom_layers(directory / "model.keras")


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (functools.partial(REGISTRY.resolve_model, "größe"), "^größe: no such model"),
        (functools.partial(int, "x"), r"^model: converting for LiteRT failed \(ValueError: invalid literal"),
        (functools.partial(os._exit, 9), r"failed \(exit status 9\)"),
    ],
)
def test_a_failure_in_the_conversion_process_is_reported_with_its_cause(job, message):
    with pytest.raises(UserError, match=message):
        conversion._run_in_subprocess(job, "model")
