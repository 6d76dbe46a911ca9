import numpy as np
import pytest

from keras_jldcf.matting.tiles import cover_mask


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (97, 130)])
def test_tiles_cover_every_pixel_with_its_reflected_context(size):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, size, np.uint8)
    mask = (image >= np.percentile(image, 99)).astype(np.uint8)
    padded, is_covered = np.pad(image, 32, "symmetric"), np.zeros(size, bool)
    for tile in cover_mask(mask, 32, 4):
        values = tile.extract(image)
        np.testing.assert_array_equal(values, padded[32 + tile.top :, 32 + tile.left :][:32, :32])
        np.testing.assert_array_equal(tile.remove_padding(values, image), tile.get_image_view(image))
        is_covered[tile.top + 4 : tile.top + 28, tile.left + 4 : tile.left + 28] = True
    assert is_covered[mask > 0].all()


def test_tile_count_follows_the_outline_length():
    def count_tiles(side):
        return len(list(cover_mask(np.pad(np.zeros((side, side), np.uint8), 1, constant_values=1), 32, 4)))

    assert count_tiles(1600) < 4.2 * count_tiles(400)
