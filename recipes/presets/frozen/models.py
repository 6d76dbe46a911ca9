"""The parts of a depth preset that train on cached features. They share their variables with the whole model."""

import re
from typing import Any

import keras
import numpy as np

from keras_rgbd.layers import ResizeLike, get_weight_path
from keras_rgbd.model import flatten_layers
from recipes.presets.training.losses import MAX_DEPTH

BOTTLENECK_LAYER_NAME = re.compile(r"(token|summary|coarse|middle)_project|(bottleneck|coarse)_rb\d|vit5_\d|coarse")


def has_room_expert(model: keras.Model) -> bool:
    return any(layer.name == "room_blend" for layer in model.layers)


def _set_trainable(model: keras.Model, is_bottleneck: bool) -> None:
    """Train the general bottleneck or the decoder.

    The bottleneck's batch norm is frozen, as batch means would add noise to the scale. The decoder's is not: with the
    statistics of another bottleneck's features, its activations diverge.
    """
    for layer in model.layers:
        is_frozen = layer.name.startswith(("backbone", "room_", "standard_"))
        layer.trainable = not is_frozen and bool(BOTTLENECK_LAYER_NAME.fullmatch(layer.name)) == is_bottleneck
    for layer in flatten_layers(model):
        if is_bottleneck and isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    model.get_layer("head").scene_classifier.trainable = False


def extract_part(model: keras.Model, outputs: Any, has_dropout: bool = False) -> keras.Model:
    """Return the part of `model` from the backbone's input and outputs to `outputs`, with only the inputs that it uses.

    The inputs are named "image", and "map0", "map1" and so on.
    """
    backbone = model.get_layer("backbone")
    specs = {f"map{index}": x for index, x in enumerate(backbone.outputs)}
    inputs = {name: keras.Input(x.shape[1:], name=name) for name, x in (specs | {"image": backbone.inputs[0]}).items()}

    def call_layer(layer: Any, *arguments: Any, **options: Any) -> Any:
        if layer is backbone:
            return [inputs[name] for name in specs]
        if layer.name == "grid":
            return inputs["image"]
        if isinstance(layer, keras.layers.Dropout) and not has_dropout:
            return arguments[0]
        return layer(*arguments, **options)

    outputs = keras.Model(model.inputs, outputs)._run_through_graph(
        model.inputs, operation_fn=lambda layer: layer, call_fn=call_layer
    )
    sources = [source for x in keras.tree.flatten(outputs) for source in keras.utils.get_source_inputs(x)]
    return keras.Model({name: x for name, x in inputs.items() if any(x is source for source in sources)}, outputs)


def build_bottleneck(model: keras.Model, layer_name: str = "coarse") -> keras.Model:
    """Return the part that predicts {"depth"} in canonical metres from the coarse logits of the layer `layer_name`."""
    _set_trainable(model, is_bottleneck=True)
    depth = MAX_DEPTH * keras.ops.sigmoid(model.get_layer(layer_name).output)
    return extract_part(model, {"depth": depth}, has_dropout=True)


def build_decoder(model: keras.Model) -> keras.Model:
    """Return the part that predicts "depth", "uncertainty" and "scene", with both bottlenecks frozen."""
    _set_trainable(model, is_bottleneck=False)
    depth, uncertainty, scene, _ = model.get_layer("head").output
    depth = ResizeLike()(depth, model.get_layer("grid").output)
    return extract_part(model, {"depth": depth, "uncertainty": uncertainty, "scene": scene})


def get_stored_weights(model: keras.Model, has_public_backbone: bool) -> dict[str, np.ndarray]:
    """Return the weights that a preset's file holds, by path."""
    layers = [layer for layer in model.layers if not (has_public_backbone and layer.name == "backbone")]
    return {get_weight_path(x): np.ascontiguousarray(x.numpy()) for layer in layers for x in layer.weights}
