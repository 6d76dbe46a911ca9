"""The depth graph that is exported and run: the network, the focal length and the scene classifier."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
from keras import ops

from keras_rgbd.export.graph import IMAGE_DESCRIPTION, InferenceGraph, Tensors, TensorSpec, resolve_keras_model
from keras_rgbd.geometry import Size
from keras_rgbd.inference.runners import Arrays, prepare_inputs
from keras_rgbd.layers import ResizeToGrid, Tensor, get_metadata, resize
from keras_rgbd.model import use_float32_policy
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf.camera import CameraOptions
from keras_rvtaf.layers.confidence import compute_scene_score
from keras_rvtaf.loading import load_model
from keras_rvtaf.model import RVTAF, all_outputs
from keras_rvtaf.presets import DEFAULT_PRESET

if TYPE_CHECKING:
    from keras_rgbd.export.api import ExportReport
    from keras_rvtaf.datasets import Dataset, Sample


@use_float32_policy()
def build_inference_graphs(
    source: Any, size: Size | None = None, camera_options: CameraOptions | None = None
) -> list[InferenceGraph]:
    """Return a model's graph at `size`, or one for each of its input sizes.

    `camera_options`, in pixels of the first size, fix the focal length. Otherwise it is an input of the graph.
    """
    model, name = resolve_keras_model(source, RVTAF, load_model, size)
    sizes = [size] if size else get_metadata(model).input_sizes
    camera = (camera_options or CameraOptions()).create_camera(sizes[0])
    return [_build_graph(model, name, size, camera.focal if camera else None) for size in sizes]


def _prepare_network(model: keras.Model, size: Size) -> tuple[keras.Model, Size]:
    """Return the model with all its outputs, and the size at which to pass it images that arrive at `size`.

    A network's metres hold only at the sizes that it was trained at.
    """
    metadata, network = get_metadata(model), all_outputs(model)
    grids = [layer for layer in model.layers if isinstance(layer, ResizeToGrid) and layer.pixels]
    if None not in model.input_shape[1:3]:
        return network, model.input_shape[1:3]
    if size == metadata.high_input_size:
        return keras.models.clone_model(
            network, clone_function=lambda layer: ResizeToGrid(layer.cell) if layer in grids else layer
        ), size
    if grids or not metadata.normalised_focal_length:
        return network, size
    return network, ResizeToGrid(1, math.prod(metadata.input_size)).size(*size)


def _build_graph(model: keras.Model, name: str, size: Size, fixed_focal_length: float | None) -> InferenceGraph:
    metadata, (network, network_size) = get_metadata(model), _prepare_network(model, size)
    reference_focal_length = (metadata.normalised_focal_length or 0) * math.sqrt(math.prod(size))
    has_focal_input = bool(reference_focal_length) and not fixed_focal_length
    fixed_scale = fixed_focal_length / reference_focal_length if fixed_focal_length and reference_focal_length else 1.0

    def compute_outputs(inputs: Tensors) -> Tensors:
        predictions = network(resize(inputs["image"], network_size), training=False)
        depth, results = resize(predictions["depth"], size), {}
        if metadata.sky_depth:
            results["sky"] = ops.cast(depth >= metadata.sky_depth, "float32")
            depth = ops.minimum(depth, metadata.sky_depth)
        is_assumed, focal_scale = float(not fixed_focal_length), fixed_scale
        if has_focal_input:
            focal_length = ops.reshape(inputs["focal"], (-1, 1, 1, 1))
            is_assumed = ops.cast(focal_length <= 0, "float32")
            focal_scale = ops.where(focal_length > 0, focal_length / reference_focal_length, 1.0)
        if "scene" in predictions:
            results |= _compute_confidence(predictions, metadata, is_assumed, size)
        else:
            results["is_metric"] = ops.cast(depth[:, 0, 0] > -1, "float32")
        return {"depth": depth * focal_scale, **results}

    max_depth = (metadata.sky_depth or metadata.max_depth or 0) * fixed_scale
    inputs = {"image": TensorSpec((*size, 3), IMAGE_DESCRIPTION)}
    if has_focal_input:
        description = f"sqrt(fx · fy) in pixels of `image`; 0 if unknown, which assumes {reference_focal_length:.1f}"
        inputs["focal"] = TensorSpec((1,), description)
    description = "metres if `is_metric`, else up to scale"
    description += f"; 0 to {max_depth:g} at the default focal length" if max_depth else ""
    outputs = {
        "depth": TensorSpec((*size, 1), description),
        "is_metric": TensorSpec((1,), "1 if the model knows the scale of such a scene, else 0"),
    }
    if "scene" in network.output:
        outputs["uncertainty"] = TensorSpec((*size, 1), "90% of true depths lie within depth · exp(±uncertainty)")
        outputs["scene_score"] = TensorSpec((1,), "the log-odds behind `is_metric`, for averaging over frames")
    if metadata.sky_depth:
        outputs["sky"] = TensorSpec((*size, 1), "1 on the sky, where `depth` is at its maximum, else 0")
    graph_metadata = replace(
        metadata,
        input_size=size,
        supports_transposed_input=False,
        normalised_focal_length=metadata.normalised_focal_length and metadata.normalised_focal_length * fixed_scale,
        max_depth=max_depth,
    )
    float32_layer_names = ["room_blend", "head", "depth"]
    return InferenceGraph(name, graph_metadata, inputs, outputs, compute_outputs, [model], float32_layer_names)


def _compute_confidence(predictions: Tensors, metadata: ModelMetadata, is_assumed: Tensor, size: Size) -> Tensors:
    """Return `is_metric`, `scene_score` and `uncertainty`. `is_assumed` is 0 or 1, as a float or as (B, 1, 1, 1)."""
    known_score, assumed_score = (
        compute_scene_score(predictions["scene"], scenes)
        for scenes in (metadata.metric_scenes, metadata.metric_scenes_without_focal)
    )
    score = known_score + ops.reshape(is_assumed, (-1, 1)) * (assumed_score - known_score)
    uncertainty = predictions["uncertainty"]
    if metadata.focal_uncertainty or metadata.scene_uncertainty:
        other_probability = 1 - ops.reshape(ops.softmax(predictions["scene"])[:, :1], (-1, 1, 1, 1))
        variance = is_assumed * metadata.focal_uncertainty**2 + other_probability * metadata.scene_uncertainty**2
        uncertainty = ops.sqrt(uncertainty * uncertainty + variance)
    return {"is_metric": ops.cast(score > 0, "float32"), "scene_score": score, "uncertainty": resize(uncertainty, size)}


def export(
    source: Any = DEFAULT_PRESET,
    out: str | Path = "depth.tflite",
    *,
    format: str = "litert",
    quantize: str | None = None,
    calibrate: Dataset | None = None,
    size: Size | None = None,
    focal: float | None = None,
    fov: float | None = None,
    intrinsics: Sequence[float] | None = None,
) -> ExportReport:
    """Export a preset, run directory, .keras file or Keras model, validate the file against Keras, and report on it.

    Args:
        format: "litert", "savedmodel" or "onnx".
        quantize: "fp16" or "int8" weights, for LiteRT. With the images of `calibrate`, "int8" also covers activations,
            and ONNX.
        size: the height and width of the input. By default, the size that the model was trained at.
        focal: like `fov` and `intrinsics`, fixes the camera, in pixels of that input. Otherwise `focal` is an input.
    """
    from keras_rgbd.export import api
    from keras_rvtaf.bytes_signature import build_bytes_signature

    api.check_export_options(Path(out), format, quantize, bool(calibrate))
    graphs = build_inference_graphs(source, size, CameraOptions(focal, fov, intrinsics))

    def create_inputs(sample: Sample) -> Arrays:
        return prepare_inputs(graphs[0].metadata.input_size, sample.read()[0])

    return api.export_graphs(graphs, Path(out), format, quantize, calibrate, create_inputs, build_bytes_signature)
