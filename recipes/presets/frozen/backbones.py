"""Write a preset's backbone as a LiteRT file, for `write_features`. It needs the TensorFlow backend.

python -m recipes.presets.frozen.backbones ROOT NAME
"""

import sys
from pathlib import Path

import keras

from keras_rgbd.export.graph import IMAGE_DESCRIPTION, InferenceGraph, Tensors, TensorSpec
from keras_rgbd.export.litert import write_litert
from keras_rgbd.geometry import Size
from keras_rgbd.layers import get_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf import load_model


def write_backbone(backbone: keras.Model, size: Size, path: Path) -> None:
    """Write an int8 file from "image" to the backbone's outputs, named "map0", "map1" and so on."""
    specs = backbone.compute_output_spec(keras.KerasTensor((1, *size, 3)))
    outputs = {f"map{index}": TensorSpec(spec.shape[1:], "features") for index, spec in enumerate(specs)}

    def compute_maps(inputs: Tensors) -> Tensors:
        return dict(zip(outputs, backbone(inputs["image"], training=False), strict=True))

    inputs = {"image": TensorSpec((*size, 3), IMAGE_DESCRIPTION)}
    graph = InferenceGraph(path.stem, ModelMetadata("depth", size), inputs, outputs, compute_maps, [backbone])
    write_litert(graph, path, "int8")


if __name__ == "__main__":
    root, name = sys.argv[1:]
    model = load_model(name)
    write_backbone(model.get_layer("backbone"), get_metadata(model).input_size, Path(root) / f"{name}.tflite")
