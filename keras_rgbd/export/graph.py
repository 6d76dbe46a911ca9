"""A model at one input size, with named inputs and outputs: what every format exports and every runtime runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from keras_rgbd.errors import UserError, select_wording
from keras_rgbd.geometry import Size
from keras_rgbd.inference.runners import EXPORT_FORMAT_VERSION, Arrays, Runner
from keras_rgbd.layers import Tensor
from keras_rgbd.model import TaskModel, copy_model, flatten_layers
from keras_rgbd.registry.metadata import ModelMetadata

Tensors = dict[str, Tensor]
IMAGE_DESCRIPTION = "the whole upright image, resized; RGB in 0..255"


def resolve_keras_model[M: TaskModel](
    source: Any, model_class: type[M], load: Callable[..., keras.Model], size: Size | None
) -> tuple[M, str]:
    """Return `source` as a float32 `model_class`, and its name: `model.name`, or the basename of the path it came from.

    Raises `UserError` if `size` is None and the model's training size is unknown.
    """
    is_loaded = isinstance(source, keras.Model)
    model = model_class.from_model(source if is_loaded else load(source, compile=False))
    name = source.name if is_loaded else Path(source).name
    if not (size or model.get_layer("card").has_input_size):
        raise UserError(
            f"{name} accepts any input size, and the size that it was trained at is unknown: export it with "
            f"{select_wording(command='--size HxW', python='size=(height, width)')}"
        )
    is_float32 = all(layer.compute_dtype == "float32" for layer in flatten_layers(model))
    return model if is_float32 else copy_model(model), name


@dataclass(frozen=True)
class TensorSpec:
    """A float32 input or output: its shape without the batch axis, and its unit and range in words."""

    shape: tuple[int, ...]
    description: str


@dataclass(frozen=True)
class InferenceGraph:
    """A function of float32 tensors, with the metadata that an exported file stores.

    Attributes:
        function: from the inputs to the outputs, in `keras.ops`. The first output is the main one.
        models: the models whose weights it reads.
        float32_layer_names: names of layers that stay in float32 in a full-integer file.
    """

    source: str
    metadata: ModelMetadata
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    function: Callable[[Tensors], Tensors]
    models: Sequence[keras.Model]
    float32_layer_names: Sequence[str] = ()

    def build_export_metadata(self, precision: str) -> dict[str, Any]:
        """Return the description that an exported file stores."""
        specs = {
            kind: {name: {"shape": [1, *spec.shape], "meaning": spec.description} for name, spec in group.items()}
            for kind, group in (("inputs", self.inputs), ("outputs", self.outputs))
        }
        metadata = self.metadata.to_dict()
        return {
            "format": EXPORT_FORMAT_VERSION,
            "source": self.source,
            "precision": precision,
            "card": metadata,
            **specs,
        }

    def run_eagerly(self, inputs: Arrays) -> Arrays:
        """Run the function as it is, on any backend. Inputs that it doesn't take are ignored."""
        outputs = self.function({name: keras.ops.convert_to_tensor(inputs[name]) for name in self.inputs})
        return {name: keras.ops.convert_to_numpy(x) for name, x in outputs.items()}

    def trace_function(self, batch_size: int | None = 1) -> Any:
        """Return the function as a `tf.function` with one positional argument for each input."""
        import tensorflow as tf

        specs = [tf.TensorSpec((batch_size, *spec.shape), name=name) for name, spec in self.inputs.items()]
        return tf.function(lambda *x: self.function(dict(zip(self.inputs, x, strict=True))), specs, autograph=False)

    def create_tf_module(self) -> Any:
        """Return a `tf.Module` that owns every variable, so that none can be left out of a file."""
        import tensorflow as tf

        module = tf.Module()
        module.weights = [variable.value for model in self.models for variable in model.variables]
        return module


class KerasRunner(Runner):
    runtime = "keras"

    def __init__(self, graph: InferenceGraph) -> None:
        super().__init__(graph.build_export_metadata("float32"))
        self._graph = graph
        self._traced = graph.trace_function() if keras.backend.backend() == "tensorflow" else None

    def run(self, inputs: Arrays) -> Arrays:
        if self._traced is None:
            return self._graph.run_eagerly(inputs)
        return {name: x.numpy() for name, x in self._traced(*inputs.values()).items()}
