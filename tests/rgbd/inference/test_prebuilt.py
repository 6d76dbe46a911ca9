"""Prebuilt graphs: cutting kernels out of a LiteRT file, assembling it, and the graphs that ship."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

from keras_rgbd import assets
from keras_rgbd.errors import UserError
from keras_rgbd.export.graph import InferenceGraph, TensorSpec
from keras_rgbd.export.litert import write_litert
from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.images import read_image
from keras_rgbd.inference.prebuilt import open_prebuilt_graphs, write_prebuilt_graphs
from keras_rgbd.inference.runners import LiteRTRunner, prepare_inputs
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.registry.presets import Preset
from recipes.build_preset_graphs import PACKAGES

METADATA = ModelMetadata("depth", (8, 8))
SHIPPED = {
    preset.name: (preset, build_graphs)
    for registry, build_graphs in PACKAGES
    for preset in registry.list_presets()
    if not preset.backbone
}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """An int8 kernel, and a file whose converter folded negative, zero and tiny scales into it."""
    generator = np.random.default_rng(0)
    kernel = generator.integers(-126, 127, (64, 3, 3, 64), np.int8)
    kernel[:, 0, 0, 0] = 127
    convolution, norm = keras.layers.Conv2D(64, 3, use_bias=False), keras.layers.BatchNormalization()
    model = keras.Sequential([keras.Input((8, 8, 64)), convolution, norm])
    convolution.kernel.assign(kernel.transpose(1, 2, 3, 0) * generator.uniform(0.001, 0.01, 64))
    norm.gamma.assign([0, 1e-12, *generator.normal(size=62)])
    specs = {"image": TensorSpec((8, 8, 64), "")}, {"depth": TensorSpec((6, 6, 64), "")}
    graph = InferenceGraph("tiny", METADATA, *specs, lambda inputs: {"depth": model(inputs["image"])}, [model])
    path = tmp_path_factory.mktemp("prebuilt") / "tiny.tflite"
    write_litert(graph, path, "int8")
    return kernel, path


@pytest.fixture
def preset(converted, tmp_path):
    kernel, path = converted
    preset = Preset(tmp_path / "tiny.safetensors", "digest", {}, METADATA, None, "int8", "", "", {})
    save_file({"decoy": kernel[::-1].copy(), "kernel": kernel}, preset.weights)
    write_prebuilt_graphs(preset, {"standard": [LiteRTRunner.open(path, 1)], "high": []})
    return preset


def test_assembly_restores_the_converted_file_without_storing_its_kernel(converted, preset):
    kernel, path = converted
    (runner,) = open_prebuilt_graphs(preset, "standard", 1)
    assert runner.read_model() == path.read_bytes()
    assert preset.graphs_path.stat().st_size < path.stat().st_size - 0.8 * kernel.size


@pytest.mark.parametrize(
    "change", [{"sha256": "other"}, {"arguments": {"width": 2}}, {"metadata": replace(METADATA, max_depth=5)}]
)
def test_graphs_of_other_weights_are_not_used(preset, change):
    assert open_prebuilt_graphs(replace(preset, **change), "standard", 1) == []


@pytest.mark.parametrize("attribute", ["weights", "graphs_path"])
@pytest.mark.parametrize("replacement", [b"", b"\x55" * 2000], ids=["truncated", "overwritten"])
def test_a_corrupt_file_is_reported(preset, attribute, replacement):
    path = getattr(preset, attribute)
    path.write_bytes(path.read_bytes()[:-2000] + replacement)
    with pytest.raises(UserError, match="corrupt: install keras-rgbd again"):
        open_prebuilt_graphs(preset, "standard", 1)[0].read_model()


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_graphs_match_keras(name):
    preset, build_graphs = SHIPPED[name]
    runners = [runner for resolution in ("standard", "high") for runner in open_prebuilt_graphs(preset, resolution, 2)]
    assert runners, "missing or stale: run `python -m recipes.build_preset_graphs`"
    graphs = build_graphs(name)
    if preset.metadata.high_input_size:
        graphs += build_graphs(graphs[0].models[0], preset.metadata.high_input_size)
    pixels, depth = read_image(assets.IMAGE_PATH).pixels, read_depth(assets.DEPTH_PATH)
    for runner, graph in zip(runners, graphs, strict=True):
        assert runner.export_metadata == graph.build_export_metadata(preset.precision) | {
            "source": name,
            "card": runner.export_metadata["card"],
        }
        assert runner.metadata == graph.metadata
        inputs = prepare_inputs(graph.metadata.input_size, pixels, depth) | {"focal": np.float32([[300]])}
        actual = runner(inputs)
        for output_name, expected in graph.run_eagerly(inputs).items():
            tolerance = 0.02 * max(np.abs(expected).max(), 1) if expected.size > 1 else 0.5
            if output_name == "uncertainty":  # it includes the scene's probability, whose log-odds may differ by 0.5
                tolerance *= 4
            assert np.abs(actual[output_name] - expected).mean() < tolerance, output_name
