"""Reading and editing the graph of a LiteRT file."""

from collections.abc import Iterator, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from keras_rgbd.inference.runners import Arrays

OperatorCode = schema.BuiltinOperator


class LiteRTGraph:
    """A .tflite file's first subgraph. A tensor is referred to by its index in `tensors`."""

    def __init__(self, content: bytes) -> None:
        self.model = schema.ModelT.InitFromPackedBuf(content)
        self.subgraph = self.model.subgraphs[0]
        self.tensors, self.operators = self.subgraph.tensors, self.subgraph.operators
        for operator in self.operators:
            operator.inputs, operator.outputs = list(operator.inputs), list(operator.outputs)

    def serialise(self) -> bytes:
        builder = flatbuffers.Builder(2**20 + sum(len(b.data) for b in self.model.buffers if b.data is not None))
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def get_code(self, operator: Any) -> int:
        return self.model.operatorCodes[operator.opcodeIndex].builtinCode

    def find_producer(self, tensor: int) -> Any:
        """Return the operator that computes `tensor`, or None for an input or a constant."""
        return next((operator for operator in self.operators if tensor in operator.outputs), None)

    def find_consumers(self, tensor: int) -> list[Any]:
        return [operator for operator in self.operators if tensor in operator.inputs]

    def read_constant(self, tensor: int) -> np.ndarray | None:
        """Return the values of a float32 constant, or None for any other tensor, such as -1 for an absent one."""
        definition = self.tensors[tensor]
        data = self.model.buffers[definition.buffer].data
        if tensor < 0 or data is None or definition.type != schema.TensorType.FLOAT32:
            return None
        return data.view(np.float32).reshape(definition.shape)

    def add_buffer(self, content: bytes) -> int:
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        return len(self.model.buffers) - 1

    def add_tensor(self, name: bytes, shape: Sequence[int], values: np.ndarray | None = None) -> int:
        """Add a float32 tensor, which is a constant if it has `values`."""
        buffer = 0 if values is None else self.add_buffer(values.astype(np.float32).tobytes())
        unique_name = b"%s_%d" % (name, len(self.tensors))
        self.tensors.append(schema.TensorT(shape=list(shape), buffer=buffer, name=unique_name, hasRank=True))
        return len(self.tensors) - 1

    def add_constant(self, values: np.ndarray) -> int:
        return self.add_tensor(b"constant", values.shape, values)

    def insert_operator(self, index: int, code: int, options: Any, inputs: Sequence[int], output: int) -> None:
        """Insert an operator before `operators[index]`. `options` is the schema's object, such as `MulOptionsT`."""
        codes = [entry.builtinCode for entry in self.model.operatorCodes]
        if code not in codes:
            self.model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        options_type = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        operator = schema.OperatorT([*codes, code].index(code), list(inputs), [output], options_type, options)
        self.operators.insert(index, operator)

    def compute_tensors(self, tensors: Sequence[int], examples: Sequence[Arrays]) -> Iterator[list[np.ndarray]]:
        """Yield the values of `tensors` for each of `examples`."""
        outputs = self.subgraph.outputs
        self.subgraph.outputs = list(dict.fromkeys([*outputs, *tensors]))
        interpreter = Interpreter(model_content=self.serialise())
        self.subgraph.outputs = outputs
        run_signature = interpreter.get_signature_runner()
        for inputs in examples:
            run_signature(**inputs)
            yield [interpreter.get_tensor(tensor) for tensor in tensors]
