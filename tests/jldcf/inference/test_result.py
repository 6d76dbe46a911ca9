import numpy as np
import pytest
from PIL import Image, ImageCms

from keras_jldcf.inference.boxes import Box
from keras_jldcf.inference.result import Saliency
from keras_rgbd.errors import UserError
from keras_rgbd.files.images import DecodedImage
from tests import fakes

IMAGE = fakes.create_box_image()
IS_BOX = IMAGE[..., 1] > 0
BOX_COLOUR = [51, 255, 0]


def create_saliency(pixels=IMAGE, probability=IS_BOX, **image_attributes):
    bounds = Box.from_size(pixels.shape)
    return Saliency(DecodedImage(pixels, **image_attributes), probability.astype("float32"), "none", bounds, bounds, 1)


def test_a_cutout_holds_nothing_of_the_removed_background(tmp_path):
    (path,) = create_saliency().save(tmp_path / "box", ["cutout"])
    rgba = np.asarray(Image.open(path))
    assert rgba[..., 0].max() < 100  # the wall's red is 255
    assert not rgba[:20].any()
    assert (rgba[28:68, 36:60] == [*BOX_COLOUR, 255]).all()


def test_the_alpha_file_is_the_cutouts_opacity(tmp_path):
    saliency = create_saliency()
    assert saliency.save(tmp_path / "box", ["alpha"]) == [tmp_path / "box.alpha.png"]
    stored = np.asarray(Image.open(tmp_path / "box.alpha.png"))
    np.testing.assert_array_equal(stored, saliency.cutout()[..., 3])
    np.testing.assert_allclose(saliency.alpha, stored / 255, atol=1e-6)
    assert saliency.alpha.dtype == np.float32
    assert np.abs(saliency.alpha - IS_BOX).mean() < 0.005


@pytest.mark.parametrize("background", [None, "white"])
def test_a_cutout_keeps_the_colour_profile_and_dpi(tmp_path, background):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    (path,) = create_saliency(icc=profile, dpi=(300, 300)).save(tmp_path / "box", ["cutout"], background)
    info = Image.open(path).info
    assert (info["icc_profile"], info["dpi"]) == (profile, pytest.approx((300, 300), abs=0.1))


def test_the_images_own_transparency_is_kept():
    alpha = np.full(IS_BOX.shape, 255, np.uint8)
    alpha[:40], alpha[40:50] = 0, 100
    assert create_saliency(alpha=alpha).cutout()[[30, 45, 60], 48, 3].tolist() == [0, 100, 255]


def test_a_faint_response_is_not_an_object():
    saliency = create_saliency(probability=0.3 * IS_BOX)
    assert saliency.probability.max() == pytest.approx(0.3)
    assert not saliency.has_object
    assert not saliency.cutout().any()
    with pytest.raises(UserError, match="no salient object"):
        saliency.cutout(crop_margin=0.1)


@pytest.mark.parametrize("background", ["#1020ff", (16, 32, 255), np.full((5, 9, 3), (16, 32, 255), np.uint8)])
def test_a_background_replaces_all_but_the_object(background):
    rgb = create_saliency().cutout(background)
    assert rgb.shape == IMAGE.shape
    assert (rgb[:20] == (16, 32, 255)).all()
    assert (rgb[28:68, 36:60] == BOX_COLOUR).all()


def test_a_background_image_covers_the_result_without_distortion(tmp_path):
    stripes = np.zeros((100, 400, 3), np.uint8)
    stripes[:, 130:270] = 200  # the central 4:3 part
    Image.fromarray(stripes).save(tmp_path / "stripes.png")
    assert (create_saliency().cutout(str(tmp_path / "stripes.png"))[:20] == 200).all()


def test_a_blurred_background_has_no_halo_of_the_object():
    pixels = IMAGE.copy()
    pixels[::2, ::2, 2] = pixels[1::2, 1::2, 2] = 200
    rgb = create_saliency(pixels).cutout("blur")
    assert rgb[10:21, 10:-10, 1].max() < 3
    assert np.abs(rgb[5:19, 10:-10, 2] - 100.0).max() < 10
    np.testing.assert_array_equal(rgb[28:68, 36:60], pixels[28:68, 36:60])


def test_a_background_colour_is_converted_to_the_images_profile():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red], profile[blue] = profile[blue], profile[red]  # swaps the two primaries
    assert create_saliency(icc=bytes(profile)).cutout("red")[0, 0].tolist() == pytest.approx([0, 0, 255], abs=2)


@pytest.mark.parametrize("background", ["whiet", "#12", "", (1, 2), (0.5, 0.5, 0.5), (0, 0, 256), "#ffffff80"])
def test_an_unknown_colour_is_rejected(background):
    with pytest.raises(UserError, match="colour"):
        create_saliency().cutout(background)


@pytest.mark.parametrize("background", [None, "white", "blur"])
def test_a_crop_centres_the_object_even_past_the_images_border(background):
    cutout = create_saliency().cutout(background, crop_margin=0.75)
    assert cutout.shape[:2] == pytest.approx((48 + 72, 32 + 72), abs=5)
    rows, columns = np.nonzero((cutout[..., 1] > 200) & (cutout[..., 0] < 100))
    assert (2 * rows.mean() + 1, 2 * columns.mean() + 1) == pytest.approx(cutout.shape[:2], abs=2)


@pytest.mark.parametrize("crop_margin", [-0.1, 5, float("nan"), "0.1"])
def test_a_margin_that_is_no_fraction_is_rejected(crop_margin):
    with pytest.raises(UserError, match="crop margin must be a fraction"):
        create_saliency().cutout(crop_margin=crop_margin)


def test_the_preview_shows_the_image_beside_its_cutout():
    preview = create_saliency().preview()
    np.testing.assert_array_equal(preview[8:-8, 8:136], IMAGE)
    assert preview[8 + 48, 144 + 48].tolist() == BOX_COLOUR
    assert preview[8, 144].tolist() == [255, 255, 255]


@pytest.mark.parametrize(("size", "shape"), [((1, 1), (17, 26, 3)), ((2, 6000), (17, 1944, 3))])
def test_extreme_sizes_have_a_preview_and_a_cutout(size, shape):
    saliency = create_saliency(np.full((*size, 3), 9, np.uint8), np.ones((48, 64)))
    assert saliency.preview().shape == shape
    assert (saliency.cutout() == (9, 9, 9, 255)).all()
