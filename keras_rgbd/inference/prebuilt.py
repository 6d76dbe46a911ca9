"""The presets' LiteRT files, which ship without the kernels that their weight files already hold.

`graphs/NAME.safetensors` holds, for each graph of a preset, the .tflite file with those kernels cut out, and references
to them. The converter reproduces a stored int8 kernel except where it folds a scale into it: a negative scale negates
a row, and one near zero changes its values. The row signs and a sparse patch record both, so assembly is exact.
"""

import functools
import io
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from keras_rgbd.errors import UserError
from keras_rgbd.inference.runners import Arrays, LiteRTRunner
from keras_rgbd.registry.presets import Preset

_MAX_PATCHED_FRACTION = 0.1  # a patched byte takes five, so past 0.2 a reference would cost more than the kernel


def open_prebuilt_graphs(preset: Preset, resolution: str, num_threads: int) -> list[LiteRTRunner]:
    """Return the preset's runners, or [] if it has no prebuilt graphs or they were built from other weights."""
    if not preset.graphs_path.exists():
        return []
    try:
        with safe_open(preset.graphs_path, "numpy") as file:
            index = json.loads(file.metadata()["index"])
    except (SafetensorError, ValueError) as error:
        raise _create_corrupt_error(preset) from error
    graphs = index[resolution] if index["fingerprint"] == preset.fingerprint else []
    return [
        LiteRTRunner(graph["export_metadata"], functools.partial(_assemble_model, preset, graph), num_threads)
        for graph in graphs
    ]


def write_prebuilt_graphs(preset: Preset, runners: Mapping[str, Sequence[LiteRTRunner]]) -> None:
    """Write `preset.graphs_path` from the converted `runners` of each resolution."""
    kernels = {name: array for name, array in sorted(load_file(preset.weights).items()) if array.dtype == np.int8}
    index: dict[str, Any] = {"fingerprint": preset.fingerprint} | {resolution: [] for resolution in runners}
    tensors: Arrays = {}
    for resolution, group in runners.items():
        for runner in group:
            name, content = "{}x{}".format(*runner.metadata.input_size), runner.read_model()
            references, arrays = _cut_kernels(content, kernels)
            tensors |= {f"{name}/{key}": array for key, array in arrays.items()}
            graph = {"name": name, "crc32": zlib.crc32(content), "references": references}
            index[resolution].append(graph | {"export_metadata": runner.export_metadata})
    preset.graphs_path.parent.mkdir(exist_ok=True)
    preset.graphs_path.write_bytes(save(tensors, {"index": json.dumps(index)}))


def _assemble_model(preset: Preset, graph: dict[str, Any]) -> bytes:
    """Return the .tflite file of `graph`, an entry of the index. The inverse of `_cut_kernels`."""
    content = io.BytesIO()
    try:
        with safe_open(preset.graphs_path, "numpy") as graphs, safe_open(preset.weights, "numpy") as weights:
            remainder, signs, patch_offsets, patch_values = (
                graphs.get_tensor(f"{graph['name']}/{key}")
                for key in ("remainder", "signs", "patch_offsets", "patch_values")
            )
            for offset, kernel_name in graph["references"]:
                kernel = weights.get_tensor(kernel_name)
                preceding, remainder = np.split(remainder, [offset - content.tell()])
                row_signs, signs = np.split(signs, [len(kernel)])
                content.writelines([preceding, kernel.reshape(len(kernel), -1) * row_signs[:, None]])
        content.write(remainder)
        np.frombuffer(content.getbuffer(), np.int8)[patch_offsets] = patch_values
    except (SafetensorError, ValueError, IndexError) as error:
        raise _create_corrupt_error(preset) from error
    if zlib.crc32(content.getvalue()) != graph["crc32"]:
        raise _create_corrupt_error(preset)
    return content.getvalue()


def _cut_kernels(content: bytes, kernels: Arrays) -> tuple[list[tuple[int, str]], Arrays]:
    """Return the (byte offset, name) of each of `kernels` in a .tflite file, and the arrays that restore the file."""
    original = np.frombuffer(content, np.int8)
    restored, is_kept = original.copy(), np.ones(len(original), bool)
    references, signs = [], [np.zeros(0, np.int8)]
    for offset, length in sorted(_list_buffers(content)):
        extent = slice(offset, offset + length)
        if name := _find_kernel(original[extent], kernels):
            rows = kernels[name].reshape(len(kernels[name]), -1)
            row_signs = np.sign(np.vecdot(rows, original[extent].reshape(rows.shape), dtype=np.int64)).astype(np.int8)
            restored[extent], is_kept[extent] = (rows * row_signs[:, None]).ravel(), False
            references.append((offset, name))
            signs.append(row_signs)
    patch_offsets = np.flatnonzero(restored != original).astype(np.uint32)
    patch: Arrays = {"patch_offsets": patch_offsets, "patch_values": original[patch_offsets]}
    return references, {"remainder": original[is_kept], "signs": np.concatenate(signs), **patch}


def _list_buffers(content: bytes) -> Iterator[tuple[int, int]]:
    """Yield the byte offset and length of each constant in a .tflite file."""
    from ai_edge_litert.schema_py_generated import Model

    model, base_address = Model.GetRootAs(content), np.frombuffer(content, np.uint8).ctypes.data
    for buffer in map(model.Buffers, range(model.BuffersLength())):
        if buffer.DataLength():
            yield buffer.DataAsNumpy().ctypes.data - base_address, buffer.DataLength()


def _find_kernel(values: np.ndarray, kernels: Arrays) -> str | None:
    """Return the name of the kernel whose magnitudes are nearly all those of the int8 `values`."""
    magnitudes = np.abs(values)
    for name, kernel in kernels.items():
        if kernel.size == values.size and np.mean(np.abs(kernel).ravel() != magnitudes) <= _MAX_PATCHED_FRACTION:
            return name
    return None


def _create_corrupt_error(preset: Preset) -> UserError:
    return UserError(f"{preset.weights} or {preset.graphs_path} is corrupt: install keras-rgbd again")
