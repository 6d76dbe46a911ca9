"""LiteRT (TF Lite) files with built-in operators, static shapes and named tensors."""

import contextlib
import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from keras_rgbd.export.calibration import quantise_graph
from keras_rgbd.export.flatbuffer import LiteRTGraph, OperatorCode
from keras_rgbd.export.graph import InferenceGraph
from keras_rgbd.inference.runners import EXPORT_METADATA_KEY, Arrays


def write_litert(graph: InferenceGraph, path: Path, precision: str, examples: Sequence[Arrays] = ()) -> None:
    """`precision` is "float32", "fp16", "int8" (weights), or "full-int8", whose ranges come from `examples`."""
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        tf.saved_model.save(graph.create_tf_module(), directory, graph.trace_function().get_concrete_function())
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if precision in ("fp16", "int8") else []
        converter.target_spec.supported_types = [tf.float16] if precision == "fp16" else []
        litert_graph = LiteRTGraph(converter.convert())
    if precision == "full-int8":
        litert_graph = quantise_graph(litert_graph, examples, graph.float32_layer_names)
    elif precision == "int8":
        _dequantise_depthwise(litert_graph)
    _add_metadata(litert_graph, graph.build_export_metadata(precision))
    path.write_bytes(litert_graph.serialise())


def _add_metadata(graph: LiteRTGraph, export_metadata: dict[str, Any]) -> None:
    """Embed `export_metadata`, and name the input and output tensors as in the signature."""
    signature = graph.model.signatureDefs[0]
    for tensor_map in (*signature.inputs, *signature.outputs):
        graph.tensors[tensor_map.tensorIndex].name = tensor_map.name
    entry = schema.MetadataT(EXPORT_METADATA_KEY, graph.add_buffer(json.dumps(export_metadata).encode()))
    graph.model.metadata = [*(graph.model.metadata or []), entry]


def _dequantise_depthwise(graph: LiteRTGraph) -> None:
    """Store the few depthwise weights as float32. XNNPACK leaves int8 ones to a slow kernel that rounds its input."""
    for operator in graph.operators:
        if graph.get_code(operator) == OperatorCode.DEPTHWISE_CONV_2D:
            kernel = graph.tensors[operator.inputs[1]]
            if kernel.type == schema.TensorType.INT8:
                buffer = graph.model.buffers[kernel.buffer]
                values = buffer.data.view(np.int8).reshape(kernel.shape) * kernel.quantization.scale
                buffer.data = values.astype(np.float32).ravel().view(np.uint8)
                kernel.type, kernel.quantization = schema.TensorType.FLOAT32, None
