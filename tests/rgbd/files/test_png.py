import cv2
import numpy as np
import pytest
from PIL import Image

from keras_rgbd.files.png import write_png


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (5, 7, 3), (1, 7, 4), (700, 600, 3)])
def test_libpng_reads_the_written_values(tmp_path, dtype, shape):
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)[:, ::-1]
    write_png(tmp_path / "a.png", values, {"Title": "写真"})
    expected = values if values.ndim == 2 else values[..., [2, 1, 0, 3][: shape[2]]]
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED), expected, strict=True)
    with Image.open(tmp_path / "a.png") as image:
        assert image.info == {"Title": "写真"}
        image.verify()
