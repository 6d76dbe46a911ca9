"""SavedModel directories with one signature for tensors and one for encoded images."""

import json
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from keras_rgbd.export.graph import InferenceGraph
from keras_rgbd.inference.runners import EXPORT_METADATA_PATH


def write_saved_model(graph: InferenceGraph, path: Path, serve_bytes: Callable) -> None:
    functions = {"serving_default": graph.trace_function(batch_size=None), "serve_bytes": serve_bytes}
    tf.saved_model.save(
        graph.create_tf_module(), str(path), {name: f.get_concrete_function() for name, f in functions.items()}
    )
    (path / EXPORT_METADATA_PATH).parent.mkdir()
    (path / EXPORT_METADATA_PATH).write_text(
        json.dumps(graph.build_export_metadata("float32"), indent=2) + "\n", encoding="utf-8"
    )
