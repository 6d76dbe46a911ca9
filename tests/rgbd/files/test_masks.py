import cv2
import numpy as np
import pytest
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.files.masks import read_map, read_mask, write_mask

MASK = np.random.default_rng(0).random((6, 8)) > 0.6
ONES = MASK.astype(np.uint8)


def create_palette_image(colours):
    image = Image.fromarray(ONES)
    image.putpalette(colours)
    return image


ENCODINGS = {
    "0/1": Image.fromarray(ONES),
    "0/255": Image.fromarray(ONES * 255),
    "1-bit": Image.fromarray(MASK),
    "16-bit 0/1": Image.fromarray(MASK.astype(np.uint16)),
    "16-bit": Image.fromarray(MASK.astype(np.uint16) * 65535),
    "3-channel": Image.fromarray(ONES * 255).convert("RGB"),
    "3-channel 0/1": Image.fromarray(ONES).convert("RGB"),
    "opaque alpha": Image.fromarray(ONES * 255).convert("RGBA"),
    "alpha": Image.fromarray(np.dstack([0 * ONES] * 3 + [ONES * 255])),
    "grey and alpha": Image.fromarray(np.dstack([0 * ONES, ONES * 255])),
    "palette": create_palette_image([0, 0, 0, 255, 255, 255]),
    "dark red palette": create_palette_image([0, 0, 0, 128, 0, 0]),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_mask(tmp_path, encoding):
    ENCODINGS[encoding].save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), MASK, strict=True)


@pytest.mark.parametrize("values", [[0, 1, 2], [0, 1, 255], [[0, 0, 0], [255, 0, 0], [0, 255, 0]]])
def test_class_labels_are_rejected(tmp_path, values):
    Image.fromarray(np.array([values], np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match=r"a\.png.*ambiguous"):
        read_mask(tmp_path / "a.png")


@pytest.mark.parametrize(("values", "mask"), [([0, 128, 129, 255], [0, 0, 1, 1]), ([0], [0]), ([255], [1]), ([1], [1])])
def test_soft_and_constant_masks(tmp_path, values, mask):
    Image.fromarray(np.array([values], np.uint8)).save(tmp_path / "a.png")
    assert read_mask(tmp_path / "a.png").tolist() == [mask]


def test_written_masks_are_not_normalised(tmp_path):
    write_mask(tmp_path / "a.png", np.array([[0.01, 0.02, 0.03]]))
    with Image.open(tmp_path / "a.png") as image:
        assert (image.mode, np.array(image).tolist()) == ("L", [[3, 5, 8]])
    assert read_map(tmp_path / "a.png").tolist() == [[3, 5, 8]]


@pytest.mark.parametrize("values", [[0, 0.2, 1], [0, 51, 255], np.array([0, 13107, 65535], np.uint16)])
def test_read_map_is_invariant_to_dtype(tmp_path, values):
    np.save(tmp_path / "a.npy", np.array([values]))
    np.testing.assert_array_equal(read_map(tmp_path / "a.npy"), np.array([[0, 51, 255]], np.uint8), strict=True)


@pytest.mark.parametrize("values", [[-4.5, 7.1], [0.5, np.nan]])
def test_logits_and_nan_are_rejected(tmp_path, values):
    np.save(tmp_path / "a.npy", np.array([values]))
    with pytest.raises(UserError, match=r"0\.\.1"):
        read_map(tmp_path / "a.npy")


@pytest.mark.parametrize(("suffix", "dtype"), [("tif", np.uint8), ("tif", np.uint16), ("png", np.uint16)])
def test_alpha_is_the_mask_at_any_bit_depth(tmp_path, suffix, dtype):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), np.dstack([0 * ONES] * 3 + [ONES]).astype(dtype) * np.iinfo(dtype).max)
    np.testing.assert_array_equal(read_mask(path), MASK)
