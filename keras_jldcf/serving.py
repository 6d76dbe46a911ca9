"""The saliency graph that is exported and run: on an image and its depth, or with the depth network inside."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from keras_jldcf.inference.estimated_depth import encode_estimated_depth, estimate_depth
from keras_jldcf.inference.result import GUIDED_FILTER_OPTIONS
from keras_jldcf.loading import load_model
from keras_jldcf.model import JLDCF
from keras_jldcf.presets import DEFAULT_PRESET, FALLBACK_DEPTH_PRESET
from keras_rgbd.export.graph import IMAGE_DESCRIPTION, InferenceGraph, Tensors, TensorSpec, resolve_keras_model
from keras_rgbd.geometry import Size
from keras_rgbd.inference.runners import Arrays, prepare_inputs
from keras_rgbd.layers import Tensor, get_metadata, resize
from keras_rgbd.model import use_float32_policy
from keras_rvtaf import serving as depth_serving
from keras_rvtaf.inference.estimator import DepthEstimator

if TYPE_CHECKING:
    from keras_jldcf.datasets import Dataset, Sample
    from keras_rgbd.export.api import ExportReport


@use_float32_policy()
def build_inference_graphs(source: Any, size: Size | None = None, photo_only: bool = False) -> list[InferenceGraph]:
    """Return a model's graph at `size`, or at its input size. With `photo_only` it estimates depth itself."""
    model, name = resolve_keras_model(source, JLDCF, load_model, size)
    metadata, has_depth_input = get_metadata(model), "depth" in model.input
    size = size or metadata.input_size
    network, network_size = _prepare_network(model, size)
    depth_model = (metadata.depth_model or FALLBACK_DEPTH_PRESET) if photo_only and has_depth_input else None
    depth_graph = depth_serving.build_inference_graphs(depth_model)[0] if depth_model else None

    def compute_outputs(inputs: Tensors) -> Tensors:
        network_inputs = {"rgb": resize(inputs["image"], network_size)} if "rgb" in model.input else {}
        if has_depth_input:
            depth = _estimate_depth(depth_graph, inputs["image"]) if depth_graph else inputs["depth"]
            network_inputs["depth"] = _resize_depth(depth, network_size)
        return {"saliency": resize(network(network_inputs, training=False)["saliency"], size)}

    inputs = {"image": TensorSpec((*size, 3), IMAGE_DESCRIPTION)} if depth_graph or "rgb" in model.input else {}
    if has_depth_input and not depth_graph:
        inputs["depth"] = TensorSpec((*size, 1), "the same view's depth, in any unit and either polarity; 0 is a hole")
    outputs = {"saliency": TensorSpec((*size, 1), "the probability of the salient object, 0..1")}
    metadata = replace(
        metadata, input_size=size, depth_model=metadata.depth_model if "depth" in inputs else depth_model
    )
    models = [model, *(depth_graph.models if depth_graph else ())]
    return [InferenceGraph(name, metadata, inputs, outputs, compute_outputs, models, ["grey", "head", "saliency"])]


def _prepare_network(model: keras.Model, size: Size) -> tuple[keras.Model, Size]:
    """Return the network for inputs that arrive at `size`, and the size at which it runs."""
    if size == get_metadata(model).high_input_size:
        inputs = {name: keras.Input((*size, x.shape[-1]), name=name) for name, x in model.input.items()}
        return keras.models.clone_model(model, inputs, clone_function=lambda layer: layer), size
    height, width = model.inputs[0].shape[1:3]
    return model, (height or size[0], width or size[1])


def _resize_depth(depth: Tensor, size: Size) -> Tensor:
    """Resize by nearest neighbour. tf2onnx converts `ops.image.resize` in that mode to a wrong output size."""
    for axis, (old_length, length) in enumerate(zip(depth.shape[1:3], size, strict=True), 1):
        if old_length != length:
            depth = ops.take(depth, (2 * np.arange(length, dtype="int32") + 1) * old_length // (2 * length), axis=axis)
    return depth


def _estimate_depth(depth_graph: InferenceGraph, images: Tensor) -> Tensor:
    inputs = {"image": resize(images, depth_graph.metadata.input_size), "focal": ops.zeros((1, 1))}
    return encode_estimated_depth(depth_graph.function(inputs)["depth"], ops.log)


def _build_bytes_signature(graphs: Sequence[InferenceGraph]) -> Callable:
    """From image files, and depth files if the graph takes depth, to 8-bit PNG files of `Saliency.probability`."""
    import tensorflow as tf

    from keras_rgbd.export import image_decoding, image_ops

    (graph,) = graphs

    def predict_file(files: Tensors) -> Tensors:
        pixels = image_decoding.decode_image(files["image_bytes"]).pixels
        inputs = {"image": image_ops.resize_pixels(pixels, graph.metadata.input_size)[None]}
        if "depth_bytes" in files:
            depth = tf.cast(image_decoding.decode_image(files["depth_bytes"], 1, tf.uint16).pixels, tf.float32)
            inputs["depth"] = image_ops.resize_sparse_depth(depth, graph.metadata.input_size)[None]
        network_output = graph.function(inputs)["saliency"][0]
        probability = image_ops.apply_guided_upsampling(network_output, pixels, **GUIDED_FILTER_OPTIONS)
        return {"saliency_bytes": image_decoding.encode_png(255 * probability, tf.uint8)}

    names = ["image_bytes", "depth_bytes"] if "depth" in graph.inputs else ["image_bytes"]
    return image_decoding.build_batch_signature(predict_file, names, {"saliency_bytes": tf.string})


def export(
    source: Any = DEFAULT_PRESET,
    out: str | Path = "saliency.tflite",
    *,
    format: str = "litert",
    quantize: str | None = None,
    calibrate: Dataset | None = None,
    size: Size | None = None,
    photo_only: bool = False,
) -> ExportReport:
    """Export a preset, run directory, .keras file or Keras model, validate the file against Keras, and report on it.

    Args:
        format: "litert", "savedmodel" or "onnx".
        quantize: "fp16" or "int8" weights, for LiteRT. With the images of `calibrate`, "int8" also covers activations,
            and ONNX.
        size: the height and width of the inputs. By default, the size that the model was trained at.
        photo_only: include the depth network, so that the file takes only an image.
    """
    from keras_rgbd.export import api

    api.check_export_options(Path(out), format, quantize, bool(calibrate))
    (graph,) = build_inference_graphs(source, size, photo_only)
    get_estimator = functools.cache(lambda: DepthEstimator.load(graph.metadata.depth_model or FALLBACK_DEPTH_PRESET))

    def create_inputs(sample: Sample) -> Arrays:
        pixels, depth, _ = sample.read()
        if depth is None and "depth" in graph.inputs:
            depth = estimate_depth(get_estimator(), pixels)
        return prepare_inputs(graph.metadata.input_size, pixels, depth)

    return api.export_graphs([graph], Path(out), format, quantize, calibrate, create_inputs, _build_bytes_signature)
