"""Each layer against the paper's equations, written again in NumPy."""

import numpy as np
import pytest
from scipy.special import erf, expit, softmax

from keras_rvtaf.layers import AFM, RB, SEAFM, SECFM, SFF, SRB, DeepASPP, DepthHead, PatchViT, Upconv

RNG = np.random.default_rng(0)


def create_maps(*shape):
    return RNG.normal(size=shape).astype("float32")


def run_with_random_weights(layer, *inputs):
    """The layer's output once every weight, batch norm's too, is random."""
    layer(*inputs)
    for weight in layer.weights:
        values = RNG.normal(0, 0.3, weight.shape)
        weight.assign(0.5 + abs(values) if weight.name in ("moving_variance", "gamma") else values)
    return np.asarray(layer(*inputs))


def conv(x, kernel, stride=1, rate=1):
    """Zero-padded so that the output has ceil(size / stride) pixels, any odd padding going last."""
    kernel = np.asarray(kernel, float)
    extent = (len(kernel) - 1) * rate + 1
    out = [-(-side // stride) for side in x.shape[1:3]]
    padding = [max((n - 1) * stride + extent - side, 0) for n, side in zip(out, x.shape[1:3], strict=True)]
    x = np.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in padding), (0, 0)])
    return sum(
        x[:, i * rate :: stride, j * rate :: stride][:, : out[0], : out[1]] @ kernel[i, j]
        for i, j in np.ndindex(kernel.shape[:2])
    )


def biased(layer, x):
    return conv(x, layer.kernel) + layer.bias.numpy()


def norm(layer, x):
    gamma, beta, mean, variance = layer.get_weights()
    return gamma * (x - mean) / np.sqrt(variance + 1e-5) + beta


def relu(x):
    return np.maximum(x, 0)


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def conv_norm(layer, x, **settings):
    return norm(layer.norm, conv(x, layer.conv.kernel, **settings))


def branch(layer, x, stride):
    x = relu(conv_norm(layer.spatial, relu(conv_norm(layer.reduce, x)), stride=stride))
    return conv_norm(layer.expand, x)


def attention(layer, x):
    for hidden in layer.hidden:
        x = relu(conv_norm(hidden, x))
    return expit(biased(layer.maps, x))


def concatenate(*parts):
    return np.concatenate(parts, -1)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5 * abs(expected).max())


def test_srb_is_eq_4_to_6_on_odd_sides():
    layer, x = SRB(16), create_maps(2, 7, 6, 8)
    actual = run_with_random_weights(layer, x)
    pooled = np.pad(x, [(0, 0), (0, 1), (0, 0), (0, 0)], constant_values=-np.inf).reshape(2, 4, 2, 3, 2, 8).max((2, 4))
    assert_close(actual, relu(biased(layer.shortcut, pooled) + branch(layer, x, 2)))
    assert layer.spatial.conv.filters == 4


def test_rb_is_eq_7():
    layer, x = RB(), create_maps(2, 5, 6, 8)
    assert_close(run_with_random_weights(layer, x), x + branch(layer, x, 1))


def test_vit_is_eq_8_to_11_on_padded_patches():
    layer, x = PatchViT(2, width=8, heads=2), create_maps(2, 7, 12, 3)
    actual = run_with_random_weights(layer, x)

    def dense(layer, z):
        return z @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)

    def layer_norm(layer, z):
        z = (z - z.mean(-1, keepdims=True)) / np.sqrt(z.var(-1, keepdims=True) + 1e-5)
        return z * layer.gamma.numpy() + layer.beta.numpy()

    padded = np.pad(x, [(0, 0), (0, 3), (0, 3), (0, 0)]).astype(float)
    windows = [np.s_[:, row : row + 5, column : column + 5] for row in (0, 5) for column in (0, 5, 10)]
    z = dense(layer.embed, np.stack([padded[window].reshape(2, -1) for window in windows], 1))
    for block in layer.blocks:
        q, k, v = (np.split(part, 2, -1) for part in np.split(dense(block.qkv, layer_norm(block.norm1, z)), 3, -1))
        z = z + concatenate(*(softmax(q[h] @ k[h].swapaxes(1, 2) / 2, -1) @ v[h] for h in (0, 1)))
        hidden = dense(block.widen, layer_norm(block.norm2, z))
        z = z + dense(block.narrow, hidden * (1 + erf(hidden / np.sqrt(2))) / 2)
    for index, window in enumerate(windows):
        padded[window] = dense(layer.restore, z[:, index]).reshape(2, 5, 5, 3)
    assert_close(actual, padded[:, :7, :12])


@pytest.mark.parametrize("size", [(8, 10), (7, 9)])
def test_upconv_equals_nearest_upsampling_then_convolution(size):
    layer, x = Upconv(3), create_maps(2, 4, 5, 6)
    actual = run_with_random_weights(layer, x, create_maps(2, *size, 1))
    expected = relu(norm(layer.norm, conv(x.repeat(2, 1).repeat(2, 2), layer.kernel)))
    assert_close(actual, expected[:, : size[0], : size[1]])


def test_deep_aspp_is_eq_18_to_23():
    layer, x = DeepASPP(), create_maps(1, 27, 30, 4)
    actual = run_with_random_weights(layer, x)

    def block(index, rate, x):
        return relu(conv_norm(layer.atrous[index], relu(conv_norm(layer.reduce[index], x)), rate=rate))

    f3 = block(0, 3, norm(layer.norm, elu(biased(layer.entry, x))))
    f6 = block(1, 6, concatenate(x, f3))
    f12 = block(2, 12, concatenate(f3, f6))
    f18 = block(3, 18, concatenate(f3, f6, f12))
    f24 = block(4, 24, concatenate(f3, f6, f12, f18))
    assert_close(actual, biased(layer.merge, elu(concatenate(x, f3, f6, f12, f18, f24))))


@pytest.mark.parametrize("fusion_class", [SFF, SEAFM, SECFM, AFM])
def test_fusions_are_eq_16(fusion_class):
    layer, c, d = fusion_class(), create_maps(2, 5, 6, 8), create_maps(2, 5, 6, 8)
    actual = run_with_random_weights(layer, [c, d])
    if fusion_class is SFF:
        a_c, a_d = np.split(attention(layer.both, concatenate(c, d)), 2, -1)
    else:
        inputs = np.split(relu(conv_norm(layer.first, concatenate(c, d))), 2, -1) if fusion_class is AFM else (c, d)
        a_c, a_d = attention(layer.skip, inputs[0]), attention(layer.decoded, inputs[1])
    assert a_c.shape == a_d.shape == (2, 5, 6, 1)
    assert_close(
        actual,
        relu(conv_norm(layer.merge, concatenate(c * a_c, d * a_d))) if fusion_class is SECFM else c * a_c + d * a_d,
    )


def test_the_head_corrects_a_coarse_logit():
    head, features, coarse = DepthHead(8.0), np.ones((1, 4, 4, 2), "float32"), np.full((1, 2, 2, 1), 0.7, "float32")
    head([features], coarse)
    head.logit.set_weights([np.zeros((3, 3, 2, 1)), np.array([-0.2])])
    np.testing.assert_allclose(head([features], coarse)[0], 8 / (1 + np.exp(-0.5)), rtol=1e-6)
