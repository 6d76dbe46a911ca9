"""The depth pass of an OpenEXR file, which may have several parts and several layers in each."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import OpenEXR

from keras_rgbd.errors import UserError
from keras_rgbd.files.decoding import MAX_PIXELS, check_size

_MAX_SAMPLES = 8 * MAX_PIXELS  # over all channels, since OpenEXR decodes them all


class _Layer(NamedTuple):
    part_index: int
    name: str
    channels: dict[str, str]  # full names, by their last component in lower case


def read_exr(file: BinaryIO, path: Path) -> np.ndarray:
    """Return the depth layer of `file`, or its only layer, as (H, W, C) over the display window, with 0 for no data."""
    with OpenEXR.File(file, header_only=True) as exr:
        headers = [part.header for part in exr.parts]
        _check_sizes(headers, path)
        layer = _select_layer([layer for item in enumerate(headers) for layer in _list_layers(*item)], path)
    file.seek(0)
    with OpenEXR.File(file, separate_channels=True) as exr:
        if len(exr.parts) != len(headers):  # OpenEXR drops a part that it can't decode
            raise EOFError
        part = exr.parts[layer.part_index]
        values = np.dstack([part.channels[name].pixels for name in _select_channels(layer, path)])
        return _crop_to_display_window(values, part.header)


def _get_window_size(window: Any) -> tuple[int, int]:
    (left, top), (right, bottom) = window
    return int(bottom) - int(top) + 1, int(right) - int(left) + 1


def _check_sizes(headers: list[dict[str, Any]], path: Path) -> None:
    sample_count = 0
    for header in headers:
        height, width = _get_window_size(header["dataWindow"])
        check_size(height, width, path)
        check_size(*_get_window_size(header["displayWindow"]), path)
        sample_count += height * width * len(header["channels"])
    if sample_count > _MAX_SAMPLES:
        raise UserError(
            f"{path}: its channels exceed the limit of {_MAX_SAMPLES // 10**6} megapixels in total; "
            "export the depth pass alone"
        )


def _list_layers(part_index: int, header: dict[str, Any]) -> list[_Layer]:
    channels: dict[str, dict[str, str]] = defaultdict(dict)
    for channel in header["channels"]:
        prefix, _, component = channel.name.rpartition(".")
        channels[prefix][component.lower()] = channel.name
    layers = []
    for prefix, components in channels.items():
        name = prefix or header.get("name", "")
        # A channel named for depth is a layer of its own, unless it is the Z of a vector.
        for component in list(components):
            if "depth" in component or (component == "z" and not prefix and "x" not in components):
                full_name = components.pop(component)
                layers.append(
                    _Layer(part_index, full_name if prefix else f"{name}.{full_name}".lstrip("."), {"z": full_name})
                )
        if components:
            layers.append(_Layer(part_index, name, components))
    return layers


def _rank_layer(layer: _Layer) -> int:
    """Return how strongly the name of `layer` marks it as the depth pass: 1 to 3, 0 if not at all, -1 for another."""
    name = layer.name.lower()
    pass_name = name.removesuffix(".z").rpartition(".")[2]
    if re.search("mist|denois|normal|position|vector", pass_name):
        return -1
    if pass_name in ("depth", "zdepth"):
        return 3
    return 2 if name.rpartition(".")[2] == "z" else int("depth" in pass_name)


def _select_layer(layers: list[_Layer], path: Path) -> _Layer:
    best_rank = max(map(_rank_layer, layers))
    candidates = [layer for layer in layers if _rank_layer(layer) == best_rank] if best_rank > 0 else layers
    if len(candidates) > 1 or best_rank < 0:
        cause = "several depth passes" if best_rank > 0 else "no depth pass among its layers"
        names = ", ".join(layer.name or "(unnamed)" for layer in candidates[:8])
        raise UserError(f"{path}: has {cause}: {names}; export one depth pass, named Depth or Z")
    return candidates[0]


def _select_channels(layer: _Layer, path: Path) -> list[str]:
    components = "".join(sorted(layer.channels.keys() - {"a"}))
    if len(layer.channels) == 1:
        return list(layer.channels.values())
    if components in ("bgr", "xyz"):
        order = "rgba" if components == "bgr" else "xyz"
        return [layer.channels[component] for component in order if component in layer.channels]
    if components in layer.channels:  # one channel beside alpha
        return [layer.channels[components]]
    raise UserError(f"{path}: has the channels {', '.join(layer.channels.values())}; export one named Depth or Z")


def _crop_to_display_window(values: np.ndarray, header: dict[str, Any]) -> np.ndarray:
    """Remove overscan, and pad a render region to the whole frame."""
    size = _get_window_size(header["displayWindow"])
    offset = (header["dataWindow"][0].astype(np.int64) - header["displayWindow"][0])[::-1]
    start = np.clip(offset, 0, size)
    stop = np.clip(offset + values.shape[:2], start, size)
    frame = np.zeros((*size, values.shape[2]), values.dtype)
    (top, left), (bottom, right) = start - offset, stop - offset
    frame[start[0] : stop[0], start[1] : stop[1]] = values[top:bottom, left:right]
    return frame
