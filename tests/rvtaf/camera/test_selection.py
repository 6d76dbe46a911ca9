import cv2
import numpy as np
import pytest

from keras_rgbd import assets
from keras_rgbd.files.image_metadata import CameraTags
from keras_rgbd.files.images import DecodedImage, read_image
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf.camera import CameraOptions
from keras_rvtaf.camera.borders import detect_content_window
from keras_rvtaf.camera.selection import select_camera
from tests.depth_scenes import create_texture

METADATA = ModelMetadata("depth", (64, 64), normalised_focal_length=1.0)
FULL_FRAME = {"focal_length_mm": 50, "sensor_pixels_per_mm": 6000 / 36, "recorded_size": (4000, 6000)}
IMAGE = read_image(assets.IMAGE_PATH).pixels


def select(size, tags=None, metadata=METADATA, **options):
    image = DecodedImage(create_texture(size), camera_tags=CameraTags(**tags or {}))
    return select_camera(image, CameraOptions(**options), metadata)


def add_bars(image, top, bottom, left, right, colour=0):
    return np.pad(image, ((top, bottom), (left, right), (0, 0)), constant_values=colour)


@pytest.mark.parametrize(
    ("size", "tags", "expected"),
    [
        ((240, 360), {"focal_length_35mm": 50}, 500),
        ((240, 360), FULL_FRAME, 500),
        ((360, 240), FULL_FRAME, 500),
        ((240, 360), {**FULL_FRAME, "digital_zoom": 2}, 1000),
        ((240, 360), {"focal_length_mm": 50, "sensor_pixels_per_mm": 10}, 500),
    ],
)
def test_each_way_that_exif_states_the_focal_length_is_used(size, tags, expected):
    selection = select(size, tags)
    assert (selection.source, selection.camera.focal) == ("exif", pytest.approx(expected))


@pytest.mark.parametrize(
    ("size", "tags"),
    [
        ((240, 240), FULL_FRAME),
        ((240, 320), {"focal_length_35mm": 50, "recorded_size": (4000, 6000)}),
        ((240, 360), {**FULL_FRAME, "is_cropped": True}),
    ],
)
def test_the_exif_focal_length_of_a_crop_is_ignored(size, tags):
    selection = select(size, tags)
    assert (selection.source, selection.is_cropped) == ("model", True)
    assert selection.camera.focal == pytest.approx(np.sqrt(np.prod(size)))


@pytest.mark.parametrize(
    ("size", "tags", "options", "expected"),
    [
        ((108, 192), {}, {}, None),
        ((375, 1242), {}, {"focal": 721.5}, None),
        ((375, 1242), {}, {}, "3.3:1 strip"),
        ((400, 100), {}, {}, "4.0:1 strip"),
        ((100, 400), {"focal_length_35mm": 26}, {}, "4.0:1 strip"),
        ((50, 400), {}, {"fov": 60}, "8.0:1"),
        ((200, 400), {"projection": "equirectangular", "is_panorama": True}, {}, "panorama"),
        ((300, 400), {}, {"fov": 179}, "179°"),
    ],
)
def test_a_geometry_that_the_model_does_not_fit_has_a_reason(size, tags, options, expected):
    mismatch = select(size, tags, **options).mismatch
    assert mismatch is None if expected is None else expected in mismatch


def test_a_model_trained_on_strips_fits_them():
    assert select((375, 1242), metadata=ModelMetadata("depth", (176, 608))).mismatch is None


@pytest.mark.parametrize("quality", [None, 75])
@pytest.mark.parametrize(
    ("bars", "colour"),
    [
        ((61, 61, 0, 0), 0),
        ((0, 0, 203, 203), 16),
        ((90, 30, 0, 0), 0),
        ((0, 45, 0, 0), 0),
        ((50, 50, 70, 70), 0),
        ((0, 0, 100, 100), 255),
        ((300, 300, 0, 0), 48),
    ],
)
def test_bars_are_detected(bars, colour, quality):
    image = add_bars(IMAGE, *bars, colour)
    if quality:
        image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)
    rows, columns = detect_content_window(image)
    actual = rows.start, image.shape[0] - rows.stop, columns.start, image.shape[1] - columns.stop
    assert actual == pytest.approx(bars, abs=1)


def test_subtitles_do_not_hide_a_bar():
    image = add_bars(IMAGE, 80, 80, 0, 0)
    cv2.putText(image, "A line of dialogue", (200, len(image) - 30), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2)
    assert detect_content_window(image)[0] == slice(80, len(image) - 80)


def test_backdrops_gradients_and_thin_borders_are_not_bars():
    disc_mask = cv2.circle(np.zeros(IMAGE.shape, "uint8"), (IMAGE.shape[1] // 2, len(IMAGE) // 2), 150, (1, 1, 1), -1)
    fade = np.clip(np.linspace(-0.3, 1, len(IMAGE)), 0, 1)[:, None, None]
    for image in (
        IMAGE * disc_mask,
        np.where(disc_mask, IMAGE, 255).astype("uint8"),
        (IMAGE * fade).astype("uint8"),
        add_bars(IMAGE, 120, 0, 0, 0, 255),
        add_bars(IMAGE, 7, 7, 7, 7, 255),
        np.zeros((40, 60, 3), "uint8"),
    ):
        assert detect_content_window(image) == (slice(0, image.shape[0]), slice(0, image.shape[1]))


def test_the_camera_describes_the_view_inside_the_bars():
    image = DecodedImage(add_bars(create_texture((200, 300)), 0, 0, 100, 60))
    camera = select_camera(image, CameraOptions(fov=90), METADATA).camera
    assert (camera.fx, camera.cx, camera.cy) == pytest.approx((150, 249.5, 99.5))
