import keras
import numpy as np
import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.weights import read_tensors, read_weights, write_weights


def test_low_rank_update_is_added_to_the_pretrained_kernel(tmp_path):
    backbone = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, name="dense")], name="backbone")
    inputs = keras.Input((3,))
    model, kernel = keras.Model(inputs, backbone(inputs)), backbone.weights[0]
    kernel.assign(np.ones((3, 2)))
    stem = kernel.path.replace("kernel", "lora_kernel")
    write_weights({f"{stem}_a": np.array([[1], [2], [3]]), f"{stem}_b": np.array([[0.5, -1]])}, tmp_path / "w")
    read_weights(model, tmp_path / "w", has_pretrained_backbone=True)
    np.testing.assert_array_equal(kernel.numpy(), [[1.5, 0], [2, -1], [2.5, -2]])
    with pytest.raises(UserError, match="another architecture"):
        read_weights(model, tmp_path / "w", has_pretrained_backbone=False)


@pytest.mark.parametrize("shape", [(96, 64), (3, 3, 32, 16)])
def test_large_kernels_take_one_byte_and_keep_half_a_step_of_precision_per_channel(shape, tmp_path):
    kernel = np.random.default_rng(0).uniform(-1, 1, shape) * np.geomspace(1e-3, 10, shape[-1])
    kernel[..., 1] = 0
    write_weights({"layer/kernel": kernel}, tmp_path / "w")
    assert (tmp_path / "w").stat().st_size < 1.2 * kernel.size
    error = np.abs(read_tensors(tmp_path / "w")["layer/kernel"] - kernel)
    assert np.all(error <= np.geomspace(1e-3, 10, shape[-1]) / 253)
