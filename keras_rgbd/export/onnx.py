"""ONNX files, through tf2onnx."""

import gc
import json
import math
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import keras
import onnx
import tensorflow as tf
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from tf2onnx import optimizer, tf_loader
from tf2onnx.convert import tensor_names_from_structed
from tf2onnx.tfonnx import process_tf_graph

from keras_rgbd.export.graph import InferenceGraph, Tensors
from keras_rgbd.inference.runners import EXPORT_METADATA_KEY, Arrays
from keras_rgbd.model import flatten_layers

OPSET = 18
_MIN_KERNEL_SIZE = 2**18
_MIN_QUANTISED_KERNEL_SIZE = 2**22  # higher, because batch norm is folded only into kernels that tf2onnx sees
_MIN_CHANNEL_COUNT = 32  # layers with fewer channels cost little, and handle colours, raw depth or metres
_OPTIMISATION_PASSES = (
    optimizer.TransposeOptimizer,
    optimizer.UpsampleOptimizer,
    optimizer.ConstFoldOptimizer,
    optimizer.MergeDuplicatedNodesOptimizer,
    optimizer.ReshapeOptimizer,
    optimizer.GlobalPoolOptimizer,
    optimizer.IdentityOptimizer,
    optimizer.BackToBackOptimizer,
    optimizer.EinsumOptimizer,
)


def write_onnx(graph: InferenceGraph, path: Path, precision: str, examples: Sequence[Arrays]) -> None:
    """With `examples` from which to calibrate activation ranges, the wide layers compute in int8."""
    kernels = _select_large_kernels(graph, _MIN_QUANTISED_KERNEL_SIZE if examples else _MIN_KERNEL_SIZE)
    model = _convert_to_onnx(graph, kernels)
    gc.collect()
    onnx.helper.set_model_props(model, {EXPORT_METADATA_KEY: json.dumps(graph.build_export_metadata(precision))})
    if examples:
        add_pre_process_metadata(model)  # tf2onnx has already folded the constants
    _write_with_kernels(model, kernels, path)
    if examples:
        _quantise_file(path, examples)


def _select_large_kernels(graph: InferenceGraph, min_size: int) -> dict[str, keras.Variable]:
    """Return the kernels that bypass tf2onnx, which holds over ten copies of each constant, by their tensor names."""
    layers = (layer for model in graph.models for layer in flatten_layers(model))
    variables = {
        id(variable): variable
        for layer in layers
        if isinstance(layer, keras.layers.Conv2D | keras.layers.Dense)
        for variable in layer.weights
        if variable.name == "kernel" and math.prod(variable.shape) >= min_size
    }
    return {f"large_kernel_{index}": variable for index, variable in enumerate(variables.values())}


def _write_with_kernels(model: onnx.ModelProto, kernels: dict[str, keras.Variable], path: Path) -> None:
    """Save `model` with its inputs `kernels` as initialisers, in the axis order of the nodes that read them."""
    graph, initialisers = model.graph, {}
    for node in list(graph.node):
        for name in kernels.keys() & node.input:
            if node.op_type == "Transpose":
                initialisers[node.output[0]] = name, list(onnx.helper.get_node_attr_value(node, "perm"))
                graph.node.remove(node)
            else:
                initialisers[name] = name, list(range(kernels[name].ndim))
    for value in [value for value in graph.input if value.name in kernels]:
        graph.input.remove(value)
    with path.open("wb") as file:
        file.write(model.SerializeToString())
        # Protobuf merges concatenated messages, so only one kernel at a time is copied.
        for name, (source, axes) in initialisers.items():
            part = onnx.ModelProto()
            part.graph.initializer.append(onnx.numpy_helper.from_array(kernels[source].numpy().transpose(axes), name))
            file.write(part.SerializeToString())


def _convert_to_onnx(graph: InferenceGraph, kernels: dict[str, keras.Variable]) -> onnx.ModelProto:
    """Convert `graph` with `kernels` as further inputs.

    These are the steps of `tf2onnx.convert.from_function`, which has no argument for the optimisation passes.
    """

    def compute_outputs(inputs: Tensors) -> Tensors:
        with keras.StatelessScope([(variable, inputs[name]) for name, variable in kernels.items()]):
            return graph.function({name: inputs[name] for name in graph.inputs})

    specs = [tf.TensorSpec((1, *spec.shape), name=name) for name, spec in graph.inputs.items()]
    specs += [tf.TensorSpec(variable.shape, name=name) for name, variable in kernels.items()]
    function = tf.function(
        lambda *x: compute_outputs(dict(zip([*graph.inputs, *kernels], x, strict=True))), specs, autograph=False
    ).get_concrete_function()
    input_names, output_names = (
        [tensor.name for tensor in tensors if tensor.dtype != tf.resource]
        for tensors in (function.inputs, function.outputs)
    )
    tensor_names = tensor_names_from_structed(function, input_names, output_names)
    frozen_graph = tf_loader.from_function(function, input_names, output_names)
    with tf.Graph().as_default() as tf_graph:
        tf.import_graph_def(frozen_graph, name="")
        onnx_graph = process_tf_graph(
            tf_graph, opset=OPSET, input_names=input_names, output_names=output_names, tensors_to_rename=tensor_names
        )
    passes = {base.__name__: type(base.__name__, (_WeightPreservingPass, base), {}) for base in _OPTIMISATION_PASSES}
    return optimizer.optimize_graph(onnx_graph, catch_errors=False, optimizers=passes).make_model(graph.source)


class _WeightPreservingPass(optimizer.optimizer_base.GraphOptimizerBase):
    """A pass that doesn't serialise the weights again. Each such copy takes memory that protobuf never frees."""

    def optimize(self, graph: Any, iteration: int) -> Any:
        self.opt_iteration = iteration
        graph = self._optimize(graph)
        for node in graph.get_nodes():
            if not node.is_const():
                node.update_proto()
        graph.delete_unused_nodes(graph.outputs)
        return graph


def _quantise_file(path: Path, examples: Sequence[Arrays]) -> None:
    """Quantise convolutions statically from `examples`, and matrix products, whose ranges vary more, dynamically."""
    graph = onnx.load(path).graph
    wide_weights = {x.name for x in graph.initializer if min(x.dims[:2], default=0) >= _MIN_CHANNEL_COUNT}
    convolutions, products = (
        [node.name for node in graph.node if node.op_type == op_type and node.input[1] in wide_weights]
        for op_type in ("Conv", "MatMul")
    )
    conv_outputs = {node.output[0] for node in graph.node if node.name in convolutions}
    convolutions += [node.name for node in graph.node if node.op_type == "Relu" and node.input[0] in conv_outputs]
    del graph

    # Weights keep 7 bits: without int8 instructions, an x86 processor's sums of 8-bit products overflow.
    options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    if products:
        quantize_dynamic(path, path, ["MatMul"], nodes_to_quantize=products, **options)
    if convolutions:
        remaining = iter(examples)
        reader = SimpleNamespace(get_next=lambda: next(remaining, None))
        quantize_static(path, path, reader, nodes_to_quantize=convolutions, activation_type=QuantType.QUInt8, **options)
