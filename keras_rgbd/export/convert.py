"""Writing one entry of the LiteRT cache."""

import json
from collections.abc import Sequence
from pathlib import Path

import keras

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.export import litert
from keras_rgbd.export.graph import InferenceGraph
from keras_rgbd.export.validation import validate_export
from keras_rgbd.files.outputs import write_atomically
from keras_rgbd.registry.cache import MANIFEST_FILENAME, compute_sha256


def write_cache_entry(graphs: Sequence[InferenceGraph], precision: str, directory: Path) -> None:
    """Write a validated LiteRT file for each of `graphs`, and a manifest of their SHA-256 digests."""
    if keras.backend.backend() != "tensorflow":
        raise UserError(f"Custom layers need KERAS_BACKEND=tensorflow, or {format_option('runtime', 'keras')}")
    with write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        manifest = {}
        for graph in graphs:
            path = temporary_directory / "{}x{}.tflite".format(*graph.metadata.input_size)
            litert.write_litert(graph, path, precision)
            validate_export(graph, path, precision)
            manifest[path.name] = compute_sha256(path)
        (temporary_directory / MANIFEST_FILENAME).write_text(json.dumps(manifest), encoding="utf-8")
