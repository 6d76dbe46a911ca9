import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.ndimage import correlate, maximum_filter

from keras_jldcf import build_jldcf, load_model
from keras_jldcf.layers import CM, FA, DepthToGrey

RNG = np.random.default_rng(0)


def create_inputs(batch_size, side=48):
    return {
        "rgb": RNG.uniform(0, 255, (batch_size, side, side, 3)).astype("float32"),
        "depth": RNG.uniform(1, 5, (batch_size, side, side, 1)).astype("float32"),
    }


def build_narrow_model(backbone="vgg16", **arguments):
    """The last layer has large weights, so that the map varies."""
    keras.utils.set_random_seed(0)
    model = build_jldcf(backbone, width=4, k=8, input_shape=(48, 48), **arguments)
    model.get_layer("final").kernel.assign(RNG.normal(0, 1, (1, 1, 8, 1)))
    return model


def test_cm_adds_the_two_halves_and_their_product():
    stacked = np.array([1.0, 2, 3, 10, 20, 30]).reshape(6, 1, 1, 1)
    assert np.ravel(CM()(stacked)).tolist() == [21, 62, 123]


def test_fa_is_an_inception_module():
    layer, x = FA(), RNG.normal(size=(1, 6, 7, 8)).astype("float32")
    actual = layer(x)[0]

    def conv(layer, x):
        kernel = layer.kernel.numpy()
        planes = [
            sum(correlate(x[..., i], k[..., i], mode="constant") for i in range(x.shape[-1]))
            for k in np.moveaxis(kernel, 3, 0)
        ]
        return np.maximum(np.stack(planes, -1), 0)

    branches = [
        conv(layer.point, x[0]),
        conv(layer.conv3, conv(layer.reduce3, x[0])),
        conv(layer.conv5, conv(layer.reduce5, x[0])),
        conv(layer.pooled, maximum_filter(x[0], (3, 3, 1), mode="nearest")),
    ]
    np.testing.assert_allclose(actual, np.concatenate(branches, -1), atol=1e-5)
    assert [part.kernel.shape for part in (layer.conv3, layer.conv5)] == [(3, 3, 4, 2), (5, 5, 2, 2)]


def test_depth_to_grey_is_invariant_to_unit_and_polarity():
    depth = np.full((1, 20, 20, 1), 3000.0)
    depth[:, 4:16, 4:16], depth[:, 8:12, 8:12] = 2000, 1000
    expected = np.repeat((depth - 1000) / 2000 * 255, 3, -1)
    for same in (depth, 4000 - depth, depth / 1000, (depth - 1000) * 0.1275, (3000 - depth) * 0.1275 + 1):
        if same.min() == 0:  # 0 as the end of a continuous range is a measurement
            same[0, 10, 10], expected[0, 10, 10] = 1, 1
        np.testing.assert_allclose(DepthToGrey()(same), expected, atol=1.01)


def test_depth_to_grey_fills_holes_and_accepts_constant_maps():
    ramp = np.broadcast_to(np.linspace(3000, 1000, 21)[None, :, None, None], (1, 21, 21, 1)).copy()
    with_holes = ramp.copy()
    with_holes[0, 5, 5], with_holes[0, 9, 9], with_holes[0, 12, 3] = 0, np.nan, np.inf
    np.testing.assert_allclose(DepthToGrey()(with_holes), DepthToGrey()(ramp), atol=0.1)
    for value in (0, 7, np.nan):
        assert np.isfinite(DepthToGrey()(np.full((1, 8, 8, 1), value))).all()


@pytest.mark.parametrize("backbone", ["vgg16", "resnet50", "mobilenetv3", "dinov2_small"])
def test_outputs_are_independent_of_the_batch(backbone):
    model, batch = build_narrow_model(backbone), create_inputs(3)
    batched = model.predict_on_batch(batch)
    assert np.ptp(batched["saliency"], axis=0).max() > 1e-4
    for index in range(3):
        single = model.predict_on_batch({name: x[index : index + 1] for name, x in batch.items()})
        for name in ("saliency", "coarse_rgb", "coarse_depth"):
            np.testing.assert_allclose(single[name][0], batched[name][index], atol=1e-5)


def test_one_backbone_learns_from_both_inputs():
    joint, separate = build_narrow_model(), build_narrow_model(joint=False)
    assert [layer.name for layer in joint.layers if isinstance(layer, keras.Model)] == ["backbone"]
    assert separate.get_layer("backbone_depth").count_params() == joint.get_layer("backbone").count_params()
    with tf.GradientTape(persistent=True) as tape:
        outputs = joint(create_inputs(2))
    for name in ("coarse_rgb", "coarse_depth"):
        assert np.abs(tape.gradient(outputs[name], joint.get_layer("backbone").trainable_weights[0])).max() > 0


@pytest.mark.parametrize(("backbone", "millions"), [("resnet101", 143.5), ("vgg16", 70.7)])
def test_the_papers_sizes(backbone, millions):
    with keras.StatelessScope(initialize_variables=False):
        model = build_jldcf(backbone)
    sides = [tuple(model.get_layer(f"cp{side}").input.shape[1:]) for side in range(1, 7)]
    assert sides == [(320, 320, 128), (160, 160, 128), (80, 80, 256), (40, 40, 256), (20, 20, 512), (20, 20, 512)]
    assert model.output["coarse_depth"].shape == (None, 20, 20, 1)
    # The authors' counts include learned upsampling, where the paper's and ours is bilinear.
    assert millions - 8 < model.count_params() / 1e6 < millions


@pytest.mark.parametrize("arguments", [{}, {"joint": False, "fusion": "concat"}, {"modalities": "depth"}])
def test_saving_preserves_the_output(arguments, tmp_path):
    model = build_narrow_model(**arguments)
    batch = {name: x for name, x in create_inputs(1).items() if name in model.input}
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(load_model(tmp_path / "model.keras")(batch)["saliency"], model(batch)["saliency"])


@pytest.mark.parametrize("backbone", ["mobilenetv3", "dinov2_small"])
def test_a_lightweight_model_shares_its_weights_between_rgb_and_depth(backbone):
    with keras.StatelessScope(initialize_variables=False):
        both, single = (build_jldcf(backbone, modalities=name, k=8) for name in ("rgbd", "rgb"))
    assert {v.path for v in both.trainable_weights} == {v.path for v in single.trainable_weights}
    assert len({v.path for v in both.weights}) == len(both.weights)  # a preset's file is keyed by them
