"""Checks of the shapes that layers are built for. Each error names the layer."""

from collections.abc import Sequence
from typing import Any

import keras


def _is_shape(value: Any) -> bool:
    return isinstance(value, Sequence) and all(x is None or isinstance(x, int) for x in value)


def _create_error(layer: keras.Layer, expected: str, shape: Any) -> ValueError:
    return ValueError(f"{type(layer).__name__} layer {layer.name!r} expects {expected}, got shape {shape}")


def check_feature_map(layer: keras.Layer, shape: Any, min_channels: int = 1, channel_multiple: int = 1) -> None:
    """Raise `ValueError` unless `shape` is one (B, H, W, C) with a known, suitable C."""
    if not _is_shape(shape) or len(shape) != 4 or shape[-1] is None:
        raise _create_error(layer, "one tensor (batch, height, width, channels)", shape)
    if shape[-1] < min_channels:
        raise _create_error(layer, f"at least {min_channels} channels", shape)
    if shape[-1] % channel_multiple:
        raise _create_error(layer, f"a multiple of {channel_multiple} channels", shape)


def check_feature_map_pair(layer: keras.Layer, shapes: Any, min_channels: int = 1) -> int:
    """Raise `ValueError` unless `shapes` are those of two feature maps of equal shape, and return their C."""
    if not isinstance(shapes, Sequence) or _is_shape(shapes) or len(shapes) != 2:
        raise _create_error(layer, "a list of two tensors (batch, height, width, channels)", shapes)
    for shape in shapes:
        check_feature_map(layer, shape, min_channels)
    if any(None not in pair and pair[0] != pair[1] for pair in zip(*shapes, strict=True)):
        raise _create_error(layer, "two tensors of equal shape", shapes)
    return shapes[0][-1]


def check_stacked_map(layer: keras.Layer, shape: Any) -> None:
    """Raise `ValueError` unless `shape` is (2B, H, W, C)."""
    check_feature_map(layer, shape)
    if shape[0] and shape[0] % 2:
        raise _create_error(layer, "a stacked map, whose batch size is even", shape)
