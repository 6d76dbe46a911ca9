"""What every public layer promises: its shapes, its config, mixed precision, and errors that name it."""

import keras
import numpy as np
import pytest

import keras_jldcf.layers
import keras_rvtaf.layers
from keras_jldcf.layers import CM, CP, FA, DepthToGrey, Stack, Unstack
from keras_rvtaf.layers import AFM, RB, SEAFM, SECFM, SFF, SRB, DeepASPP, DepthHead, PatchViT, Upconv

MAP = (2, 7, 6, 8)
CASES = [  # the class, its arguments, and the shapes of its input and output
    (SRB, {"filters": 4}, MAP, (2, 4, 3, 4)),
    (RB, {}, MAP, MAP),
    (PatchViT, {"blocks": 1, "width": 8, "heads": 2}, MAP, MAP),
    *((fusion, {}, [MAP, MAP], MAP) for fusion in (AFM, SFF, SEAFM, SECFM)),
    (Upconv, {"filters": 4}, MAP, (2, 14, 12, 4)),
    (DeepASPP, {}, MAP, MAP),
    (DepthHead, {"max_depth": 10.0}, [MAP], [(2, 7, 6, 1)]),
    (DepthToGrey, {}, (2, 7, 6, 1), (2, 7, 6, 3)),
    (Stack, {}, [MAP, MAP], (4, 7, 6, 8)),
    (Unstack, {}, MAP, [(1, 7, 6, 8)] * 2),
    (CP, {"k": 4}, MAP, (2, 7, 6, 4)),
    (CM, {}, MAP, (1, 7, 6, 8)),
    (CM, {}, [MAP, MAP], MAP),
    (FA, {}, MAP, MAP),
]
for_each_layer = pytest.mark.parametrize(
    ("layer_class", "arguments", "input_shape", "output_shape"), CASES, ids=[case[0].__name__ for case in CASES]
)


def create_inputs(shapes):
    rng = np.random.default_rng(0)
    return keras.tree.map_shape_structure(lambda shape: rng.uniform(1, 2, shape).astype("float32"), shapes)


def get_shapes(tensors):
    return [tuple(x.shape) for x in tensors] if isinstance(tensors, list) else tuple(tensors.shape)


def test_every_public_layer_has_a_case():
    exports = [getattr(module, name) for module in (keras_rvtaf.layers, keras_jldcf.layers) for name in module.__all__]
    assert {case[0] for case in CASES} == {export for export in exports if isinstance(export, type)}


@for_each_layer
def test_shapes_config_and_mixed_precision(layer_class, arguments, input_shape, output_shape):
    layer, inputs = layer_class(**arguments), create_inputs(input_shape)
    expected = layer(inputs)
    assert get_shapes(expected) == output_shape
    assert get_shapes(layer(keras.tree.map_shape_structure(keras.KerasTensor, input_shape))) == output_shape

    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    mixed = layer_class(**arguments, dtype="mixed_float16")
    mixed(inputs)
    for other, tolerance in ((copy, 0), (mixed, 0.02)):
        other.set_weights(layer.get_weights())
        np.testing.assert_allclose(other(inputs), expected, atol=tolerance * np.abs(expected).max())


@for_each_layer
def test_an_input_of_the_wrong_rank_or_structure_names_the_layer(layer_class, arguments, input_shape, output_shape):
    wrong_rank = keras.tree.map_shape_structure(lambda shape: shape[1:], input_shape)
    for shapes in (wrong_rank, [MAP] * 4):
        with pytest.raises(ValueError, match=f"{layer_class.__name__} layer 'mine' expects"):
            layer_class(**arguments, name="mine")(create_inputs(shapes))


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (FA(), (1, 4, 4, 10), "a multiple of 4 channels"),
        (AFM(), [MAP, (2, 7, 6, 4)], "equal shape"),
        (SEAFM(), [(1, 4, 4, 2)] * 2, "at least 4 channels"),
        (CM(), (3, 4, 4, 8), "batch size is even"),
        (DepthToGrey(), MAP, "1 channel"),
    ],
)
def test_unsuitable_dimensions_are_named(layer, shapes, message):
    with pytest.raises(ValueError, match=message):
        layer(create_inputs(shapes))
