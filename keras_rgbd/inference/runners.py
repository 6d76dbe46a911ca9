"""Running exported files. Only `SavedModelRunner` imports TensorFlow."""

import functools
import json
import mmap
import queue
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_rgbd.dependencies import describe_missing_module
from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size
from keras_rgbd.inference.threads import concurrent_call_count, get_thread_count
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.resize import resize_array, resize_sparse_depth

Arrays = dict[str, np.ndarray]
EXPORT_FORMAT_VERSION = 1
EXPORT_METADATA_KEY = "keras_rgbd"
EXPORT_METADATA_PATH = Path("assets.extra") / f"{EXPORT_METADATA_KEY}.json"
_MAX_INTERPRETER_COUNT = 4  # each holds its own packed copy of the weights


def prepare_inputs(input_size: Size, pixels: np.ndarray, depth: np.ndarray | None = None) -> Arrays:
    """Return any graph's inputs for a uint8 (H, W, 3) image and its (H, W) depth. `focal` is 0, for unknown."""
    image = resize_array(pixels, input_size)[None].astype(np.float32)
    inputs = {"image": image, "focal": np.zeros((1, 1), np.float32)}
    return inputs if depth is None else inputs | {"depth": resize_sparse_depth(depth, input_size)[None, ..., None]}


class Runner:
    """A graph at one input size. Inputs and outputs are named float32 arrays with a batch size of 1. Thread-safe.

    Attributes:
        export_metadata: the format version, source, precision and model metadata, and each tensor's shape and meaning.
    """

    runtime: str

    def __init__(self, export_metadata: dict[str, Any]) -> None:
        if export_metadata["format"] > EXPORT_FORMAT_VERSION:
            raise UserError(f"The export of {export_metadata['source']} is from a later keras-rgbd: upgrade it")
        self.export_metadata, self.metadata = export_metadata, ModelMetadata.from_dict(export_metadata["card"])

    def __call__(self, inputs: Arrays) -> Arrays:
        """Run the graph. Inputs that it doesn't take are ignored."""
        return self.run({name: np.asarray(inputs[name], np.float32) for name in self.export_metadata["inputs"]})

    def run(self, inputs: Arrays) -> Arrays:
        raise NotImplementedError


class LiteRTRunner(Runner):
    """Interpreters are created on first use, so an input size that no image needs costs no memory.

    Attributes:
        read_model: returns the bytes of the .tflite file. LiteRT cannot open a non-ASCII path on Windows itself.
    """

    runtime = "litert"

    def __init__(self, export_metadata: dict[str, Any], read_model: Callable[[], bytes], num_threads: int) -> None:
        super().__init__(export_metadata)
        self.read_model, self._num_threads = functools.cache(read_model), num_threads
        # By the number of interpreters that share the threads: the idle ones' signatures, None until created.
        sizes = range(1, min(num_threads, _MAX_INTERPRETER_COUNT) + 1)
        self._pools: dict[int, queue.LifoQueue] = {size: queue.LifoQueue() for size in sizes}
        for size, pool in self._pools.items():
            for _ in range(size):
                pool.put(None)

    @classmethod
    def open(cls, path: Path, num_threads: int) -> LiteRTRunner:
        from ai_edge_litert.schema_py_generated import Model

        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            model = Model.GetRootAs(content)
            buffers = {model.Metadata(i).Name(): model.Metadata(i).Buffer() for i in range(model.MetadataLength())}
            export_metadata = json.loads(model.Buffers(buffers[EXPORT_METADATA_KEY.encode()]).DataAsNumpy().tobytes())
        return cls(export_metadata, path.absolute().read_bytes, num_threads)

    def run(self, inputs: Arrays) -> Arrays:
        from ai_edge_litert.interpreter import Interpreter

        pool_size = min(concurrent_call_count.get(), len(self._pools))
        signature = self._pools[pool_size].get()
        try:
            if signature is None:
                interpreter = Interpreter(model_content=self.read_model(), num_threads=self._num_threads // pool_size)
                signature = interpreter.get_signature_runner()
            return signature(**inputs)
        finally:
            self._pools[pool_size].put(signature)


class OnnxRunner(Runner):
    runtime = "onnx"

    def __init__(self, path: Path, num_threads: int) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # in case it was imported before ORT_DISABLE_TELEMETRY was set
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = num_threads
        options.enable_mem_pattern = False  # it allocates everything again in the second run, and gains nothing
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        super().__init__(json.loads(self._session.get_modelmeta().custom_metadata_map[EXPORT_METADATA_KEY]))

    def run(self, inputs: Arrays) -> Arrays:
        names = list(self.export_metadata["outputs"])
        return dict(zip(names, self._session.run(names, inputs), strict=True))


class SavedModelRunner(Runner):
    """Loads into a graph and a session, as TF Serving does, so a variable that Serving would miss fails here too."""

    runtime = "savedmodel"

    def __init__(self, path: Path, num_threads: int | None = None) -> None:
        if versions := list_model_versions(path):
            path /= str(max(versions))
        super().__init__(json.loads((path / EXPORT_METADATA_PATH).read_text(encoding="utf-8")))
        import tensorflow as tf

        config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=get_thread_count(num_threads))
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with self._session.graph.as_default():
            self._signatures = tf.compat.v1.saved_model.load(self._session, ["serve"], str(path)).signature_def

    def run(self, inputs: dict[str, Any], signature: str = "serving_default") -> Arrays:
        definition = self._signatures[signature]
        fetches = {name: tensor.name for name, tensor in definition.outputs.items()}
        return self._session.run(fetches, {definition.inputs[name].name: value for name, value in inputs.items()})


def list_model_versions(directory: Path) -> list[int]:
    """Return the version numbers in a TF Serving model directory."""
    return [int(path.parent.name) for path in directory.glob("*/saved_model.pb") if path.parent.name.isdecimal()]


def open_export(path: Path, num_threads: int | None = None) -> Runner:
    """Open a SavedModel directory, an .onnx file or a LiteRT file."""
    num_threads = get_thread_count(num_threads)
    try:
        if path.is_dir():
            return SavedModelRunner(path, num_threads)
        if path.suffix.lower() == ".onnx":
            return OnnxRunner(path, num_threads)
        return LiteRTRunner.open(path, num_threads)
    except UserError:
        raise
    except ModuleNotFoundError as error:
        raise UserError(describe_missing_module(error.name)) from error
    except Exception as error:  # each runtime has errors of its own for a file that it can't parse
        raise UserError(
            f"{path} is corrupt, or is not a model of keras-rgbd: pass a preset, a run directory, a .keras file, or a "
            "file written by `export`"
        ) from error
