"""Layers and operations that both networks use. Feature maps are (B, H, W, C)."""

from keras_rgbd.layers.base import (
    SerializableLayer,
    Shape,
    Tensor,
    build_layers,
    get_layer_name,
    get_weight_path,
    register,
)
from keras_rgbd.layers.metadata import CardHolder, attach_metadata, get_metadata, set_metadata
from keras_rgbd.layers.normalisation import ConvNorm, batch_norm, standardise
from keras_rgbd.layers.operations import compute_attention, gelu
from keras_rgbd.layers.resizing import ResizeLike, ResizeToGrid, resize
from keras_rgbd.layers.validation import check_feature_map, check_feature_map_pair, check_stacked_map

__all__ = [
    "CardHolder",
    "ConvNorm",
    "ResizeLike",
    "ResizeToGrid",
    "SerializableLayer",
    "Shape",
    "Tensor",
    "attach_metadata",
    "batch_norm",
    "build_layers",
    "check_feature_map",
    "check_feature_map_pair",
    "check_stacked_map",
    "compute_attention",
    "gelu",
    "get_layer_name",
    "get_metadata",
    "get_weight_path",
    "register",
    "resize",
    "set_metadata",
    "standardise",
]
