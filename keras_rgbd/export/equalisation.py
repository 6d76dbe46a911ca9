"""Giving the channels of each depthwise convolution's input similar ranges, without changing the graph's function.

An int8 tensor has one scale for all its channels. A depthwise convolution with a folded batch normalisation amplifies
the channels of small range, and with them their rounding error. Scaling a channel up in the preceding convolution, and
down in the depthwise one, is free, because kernels have a scale for each output channel (Nagel et al. 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from keras_rgbd.export.flatbuffer import LiteRTGraph, OperatorCode
from keras_rgbd.inference.runners import Arrays

HARD_SWISH_MIN = -3.0  # it is 0 for every input below this
_MAX_GAIN = 32.0  # bounds the gain of a channel that the examples leave nearly unused
_NEGATIVE_FRACTION = 0.5  # before a hard swish, the equalised range is from minus this to 1

_Activation = schema.ActivationFunctionType


@dataclass(frozen=True)
class _Chain:
    """The operators from a convolution to the depthwise convolution that reads its output."""

    convolution: Any
    hard_swish: Any | None
    reader: Any  # `depthwise`, or the padding before it
    depthwise: Any


def equalise_depthwise_inputs(graph: LiteRTGraph, examples: Sequence[Arrays]) -> dict[int, tuple[float, float]]:
    """Rescale channels in the float32 `graph` by their ranges on `examples`. Return the rescaled tensors' ranges."""
    chains = [chain for operator in graph.operators if (chain := _find_chain(graph, operator))]
    if not chains:
        return {}
    extremes = [
        [(values.min((0, 1, 2)), values.max((0, 1, 2))) for values in arrays]
        for arrays in graph.compute_tensors([chain.convolution.outputs[0] for chain in chains], examples)
    ]
    ranges = {}
    for chain, chain_extremes in zip(chains, zip(*extremes, strict=True), strict=True):
        lows, highs = np.swapaxes(chain_extremes, 0, 1)
        magnitudes = highs.max(0)
        if chain.hard_swish:
            magnitudes = np.maximum(magnitudes, np.minimum(-lows.min(0), -HARD_SWISH_MIN) / _NEGATIVE_FRACTION)
        largest = max(float(magnitudes.max()), 1e-6)
        ranges[chain.convolution.outputs[0]] = (-_NEGATIVE_FRACTION * largest if chain.hard_swish else 0, largest)
        _scale_chain(graph, chain, largest / np.maximum(magnitudes, largest / _MAX_GAIN))
    return ranges


def _find_chain(graph: LiteRTGraph, depthwise: Any) -> _Chain | None:
    """Match a convolution, its ReLU or hard swish, optional padding, and `depthwise`."""

    def find_exclusive_producer(operator: Any, code: int) -> Any:
        producer = graph.find_producer(operator.inputs[0])
        is_match = producer and graph.get_code(producer) == code
        return producer if is_match and len(graph.find_consumers(operator.inputs[0])) == 1 else None

    if graph.get_code(depthwise) != OperatorCode.DEPTHWISE_CONV_2D or depthwise.builtinOptions.depthMultiplier != 1:
        return None
    reader = find_exclusive_producer(depthwise, OperatorCode.PAD) or depthwise
    producer = graph.find_producer(reader.inputs[0])
    hard_swish = producer if producer and graph.get_code(producer) == OperatorCode.HARD_SWISH else None
    convolution = find_exclusive_producer(hard_swish or reader, OperatorCode.CONV_2D)
    expected_activation = _Activation.NONE if hard_swish else _Activation.RELU
    if not convolution or convolution.builtinOptions.fusedActivationFunction != expected_activation:
        return None
    if any(graph.read_constant(tensor) is None for tensor in (*convolution.inputs[1:], depthwise.inputs[1])):
        return None
    return _Chain(convolution, hard_swish, reader, depthwise)


def _scale_chain(graph: LiteRTGraph, chain: _Chain, gains: np.ndarray) -> None:
    """Multiply the channels between the two convolutions by the (C,) positive `gains`."""

    def scale_constant(operator: Any, index: int, factors: np.ndarray) -> None:
        operator.inputs[index] = graph.add_constant(graph.read_constant(operator.inputs[index]) * factors)

    scale_constant(chain.convolution, 1, gains[:, None, None, None])
    scale_constant(chain.convolution, 2, gains)
    if chain.hard_swish:
        _replace_hard_swish(graph, chain, gains)
        gains = 6 * gains
    scale_constant(chain.depthwise, 1, 1 / gains)


def _replace_hard_swish(graph: LiteRTGraph, chain: _Chain, gains: np.ndarray) -> None:
    """Compute gains · x · relu6(x + 3) from gains · x. A hard swish, unlike a ReLU, doesn't commute with a scale."""
    operator: Any = chain.hard_swish
    (scaled_input,), (output,), index = operator.inputs, operator.outputs, graph.operators.index(operator)
    gate, scaled_output = (graph.add_tensor(graph.tensors[output].name, graph.tensors[output].shape) for _ in range(2))
    del graph.operators[index]
    _insert_affine(graph, index, scaled_input, gate, 1 / gains, -HARD_SWISH_MIN, _Activation.RELU6)
    graph.insert_operator(index + 1, OperatorCode.MUL, schema.MulOptionsT(), [scaled_input, gate], scaled_output)
    chain.reader.inputs[0] = scaled_output
    if graph.find_consumers(output):  # such as a residual connection
        _insert_affine(graph, index + 2, scaled_output, output, 1 / (6 * gains), 0, _Activation.NONE)


def _insert_affine(
    graph: LiteRTGraph, index: int, source: int, output: int, factors: np.ndarray, offset: float, activation: int
) -> None:
    """Insert activation(source · factors + offset) as a 1 × 1 depthwise convolution, whose int8 form is exact."""
    options = schema.DepthwiseConv2DOptionsT(
        strideW=1, strideH=1, depthMultiplier=1, fusedActivationFunction=activation
    )
    constants = graph.add_constant(factors[None, None, None]), graph.add_constant(np.full_like(factors, offset))
    graph.insert_operator(index, OperatorCode.DEPTHWISE_CONV_2D, options, [source, *constants], output)
