import numpy as np
import pytest
from PIL import Image

from keras_jldcf import SaliencyDetector, measure
from keras_rgbd.errors import UserError
from keras_rgbd.inference.runtime import Runtime
from keras_rgbd.registry.metadata import ModelMetadata
from tests import fakes

IMAGE = fakes.create_box_image()
IS_BOX = IMAGE[..., 1] > 0


def create_disc_image(size, *discs):
    """A red wall with a green disc for each (x, y, radius), and the discs' masks."""
    rows, columns = np.indices(size)
    masks = [np.hypot(columns - x, rows - y) < radius for x, y, radius in discs]
    return np.where(np.any(masks, axis=0)[..., None], np.uint8([51, 255, 0]), np.uint8([255, 0, 0])), masks


def compute_iou(actual, expected):
    return np.sum(actual & expected) / np.sum(actual | expected)


def test_depth_is_estimated_unless_given():
    estimated, given = fakes.create_detector().predict([IMAGE, IMAGE], depth=[None, np.where(IS_BOX, 9.0, 1.0)])
    assert (estimated.depth_source, given.depth_source) == ("estimated", "given")
    np.testing.assert_array_equal(estimated.mask, IS_BOX)
    np.testing.assert_array_equal(given.mask, ~IS_BOX)


def test_depth_of_another_view_is_rejected():
    with pytest.raises(UserError, match="same view"):
        fakes.create_detector().predict(IMAGE, depth=np.ones((128, 96)))
    with pytest.raises(UserError, match="2 images need a list of 2"):
        fakes.create_detector().predict([IMAGE, IMAGE], depth="depth.png")


@pytest.mark.parametrize("kind", ["array", "batch", "pillow", "stream"])
def test_a_result_is_unchanged_when_the_frame_buffer_is_reused(kind):
    detector, buffer = fakes.create_detector(), np.dstack([IMAGE, np.full_like(IS_BOX, 255, np.uint8)])
    if kind == "pillow":
        saliency = detector.predict(Image.fromarray(buffer))
    else:
        buffer = IMAGE.copy()
        predict = detector.create_stream().predict if kind == "stream" else detector.predict
        saliency = predict(buffer[None])[0] if kind == "batch" else predict(buffer)
    buffer[:] = 7
    expected = detector.predict(IMAGE)
    np.testing.assert_array_equal(saliency.cutout(), expected.cutout())
    np.testing.assert_array_equal(saliency.probability, expected.probability)


@pytest.mark.parametrize("has_depth", [False, True])
def test_a_bounding_box_selects_one_object(has_depth):
    image, (large, small) = create_disc_image((300, 400), (140, 150, 120), (300, 150, 30))
    depth = np.where(large | small, 1.0, 3.0)[::2, ::2] if has_depth else None
    saliency = fakes.create_detector().predict(image, depth, bounding_box=(255, 110, 340, 190))  # with a bit of `large`
    for values in (saliency.probability, saliency.alpha):
        assert compute_iou(values > 0.5, small) > 0.95
        assert not values[large].any()


def test_a_bounding_box_that_overshoots_is_clipped():
    saliency = fakes.create_detector().predict(IMAGE, bounding_box=(-4, -3.5, 80, 100))
    assert saliency.bounding_box == (0, 0, 80, 96)
    assert compute_iou(saliency.mask, IS_BOX) > 0.95


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((200, 0, 300, 50), "lies outside the image, which is 128 pixels wide and 96 high"),
        ((0, 0, 5000, 5000), "lies mostly outside"),
        ((60, 10, 20, 80), "x1 and y1 at least 4 above"),
        ((0.1, 0.1, 0.9, 0.9), "in pixels"),
        ((0, 0, float("nan"), 9), "four finite numbers"),
        ((1, 2, 30), "four finite numbers"),
    ],
)
def test_an_invalid_bounding_box_is_rejected(box, message):
    with pytest.raises(UserError, match=message):
        fakes.create_detector().predict(IMAGE, bounding_box=box)


def test_a_small_object_in_a_large_image_is_segmented_again():
    image, (disc,) = create_disc_image((960, 1280), (900, 300, 45))
    saliency = fakes.create_detector().predict(image)
    assert np.sum(saliency.network_output > 0.5) > 400  # the disc covers 16 pixels in the first pass
    assert compute_iou(saliency.mask, disc) > 0.99
    assert saliency.format_summary().startswith("the object covers 1%")
    assert saliency.preview()[8 + 225, 976 + 675].tolist() == [51, 255, 0]


def test_high_resolution_runs_the_larger_graph():
    def create_runner(size):
        return fakes.FakeRunner(
            ModelMetadata("saliency", size), ["image"], lambda x: {"saliency": x["image"][..., 1:2] / 255}
        )

    detector = SaliencyDetector(
        Runtime([create_runner((24, 32))], open_high_resolution=lambda: [create_runner((96, 128))])
    )
    assert detector.predict(IMAGE).network_output.shape == (24, 32)
    np.testing.assert_array_equal(detector.predict(IMAGE, resolution="high").network_output, IS_BOX)
    np.testing.assert_array_equal(detector.create_stream(resolution="high").predict(IMAGE).network_output, IS_BOX)


def test_a_stream_damps_flicker_while_the_image_is_still():
    stream, depth = fakes.create_detector().create_stream(), np.where(IS_BOX, 1.0, 9.0)
    stream.predict(IMAGE, depth)
    np.testing.assert_array_equal(stream.predict(IMAGE, np.roll(depth, 40, 1)).mask, IS_BOX)


def test_nothing_is_measured_without_an_object_or_a_scale():
    plain = np.zeros((96, 128, 3), "uint8")
    with pytest.raises(UserError, match="no salient object"):
        measure(fakes.create_detector().predict(plain), fakes.create_estimator().predict(plain))
    relative_depth = fakes.create_estimator(metric=lambda image: False).predict(IMAGE)
    with pytest.raises(UserError, match="metres"):
        measure(fakes.create_detector().predict(IMAGE), relative_depth)
