"""Full-integer quantisation of a float32 LiteRT graph, with ranges measured on example inputs."""

import itertools
import math
import re
from collections.abc import Collection, Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python.convert import mlir_quantize

from keras_rgbd.export.equalisation import HARD_SWISH_MIN, equalise_depthwise_inputs
from keras_rgbd.export.flatbuffer import LiteRTGraph, OperatorCode
from keras_rgbd.inference.runners import Arrays

_RANGE_QUANTILE = 0.97  # of the examples' extremes: clipping the few values beyond it costs less than a coarser step
_MAX_ELEMENT_COUNT = 2**27  # of the tensors that one pass over the examples keeps in memory
_INPUT_LIMITS = {OperatorCode.HARD_SWISH: (HARD_SWISH_MIN, math.inf), OperatorCode.LOGISTIC: (-6.5, 6.5)}
"""Outside these limits, the operator's int8 output is constant."""


def quantise_graph(graph: LiteRTGraph, examples: Sequence[Arrays], float32_layer_names: Sequence[str]) -> LiteRTGraph:
    """Return `graph` in int8, except for the named layers and the operators outside the network. Modifies `graph`."""
    equalised_ranges = equalise_depthwise_inputs(graph, examples)
    float32_tensors = _find_float32_tensors(graph, float32_layer_names)
    integer_operators = [operator for operator in graph.operators if operator.outputs[0] not in float32_tensors]
    computed_tensors = {*graph.subgraph.inputs, *(tensor for each in graph.operators for tensor in each.outputs)}
    tensors = sorted(
        tensor
        for tensor in computed_tensors.intersection(itertools.chain(*(o.inputs + o.outputs for o in integer_operators)))
        if graph.tensors[tensor].type == schema.TensorType.FLOAT32
    )
    for tensor, extremes in _measure_extremes(graph, tensors, examples).items():
        low, high = equalised_ranges.get(tensor) or _select_range(graph, tensor, extremes, float32_tensors)
        graph.tensors[tensor].quantization = schema.QuantizationParametersT(min=[min(low, 0)], max=[max(high, 0)])
    float32_names = [graph.tensors[tensor].name.decode() for tensor in float32_tensors]
    quantised_graph = LiteRTGraph(mlir_quantize(graph.serialise(), denylisted_nodes=float32_names))
    _quantise_elu(quantised_graph)
    return quantised_graph


def _find_float32_tensors(graph: LiteRTGraph, layer_names: Sequence[str]) -> set[int]:
    """A tensor's name lists the operators fused into it. Those of the network are named MODEL/LAYER/OPERATOR."""
    layer_pattern = re.compile(rf"/({'|'.join(layer_names)})(_\d+)?/")  # tracing may number a layer's name
    names = {tensor: graph.tensors[tensor].name.decode() for each in graph.operators for tensor in each.outputs}
    return {tensor for tensor, name in names.items() if layer_pattern.search(name) or not re.search("/[^;]+/", name)}


def _measure_extremes(graph: LiteRTGraph, tensors: Sequence[int], examples: Sequence[Arrays]) -> dict[int, np.ndarray]:
    """Return each tensor's minimum and maximum on each example, as (example count, 2)."""
    pass_indices = np.cumsum([np.prod(graph.tensors[tensor].shape) for tensor in tensors]) // _MAX_ELEMENT_COUNT
    extremes: dict[int, np.ndarray] = {}
    for pass_index in np.unique(pass_indices):
        group = list(itertools.compress(tensors, pass_indices == pass_index))
        rows = [[(array.min(), array.max()) for array in arrays] for arrays in graph.compute_tensors(group, examples)]
        extremes |= zip(group, np.swapaxes(rows, 0, 1), strict=True)
    return extremes


def _select_range(
    graph: LiteRTGraph, tensor: int, extremes: np.ndarray, float32_tensors: Collection[int]
) -> tuple[float, float]:
    """Return the range to quantise. A tensor that enters or leaves the integer part, such as a logit, isn't clipped."""
    if not extremes.any():  # a scale near 0 would overflow the runtime's integer multipliers
        return 0, 1
    consumers = graph.find_consumers(tensor)
    is_boundary = (
        tensor in float32_tensors
        or tensor in (*graph.subgraph.inputs, *graph.subgraph.outputs)
        or any(consumer.outputs[0] in float32_tensors for consumer in consumers)
    )
    quantile = 1 if is_boundary else _RANGE_QUANTILE
    limits = [_INPUT_LIMITS.get(graph.get_code(consumer), (-math.inf, math.inf)) for consumer in consumers]
    min_low, max_high = limits[0] if len(limits) == 1 and not is_boundary else (-math.inf, math.inf)
    low, high = np.quantile(extremes[:, 0], 1 - quantile), np.quantile(extremes[:, 1], quantile)
    return max(float(low), min_low), min(float(high), max_high)


def _quantise_elu(graph: LiteRTGraph) -> None:
    """Run each ELU between integer operators in int8. The runtime has that kernel, but the converter never uses it."""
    for operator in [operator for operator in graph.operators if graph.get_code(operator) == OperatorCode.ELU]:
        chain = [graph.find_producer(operator.inputs[0]), *graph.find_consumers(operator.outputs[0])]
        if [each and graph.get_code(each) for each in chain] == [OperatorCode.DEQUANTIZE, OperatorCode.QUANTIZE]:
            dequantise, quantise = chain
            operator.inputs, operator.outputs = dequantise.inputs, quantise.outputs
            graph.operators.remove(quantise)
            if not graph.find_consumers(dequantise.outputs[0]):
                graph.operators.remove(dequantise)
