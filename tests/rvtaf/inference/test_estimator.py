import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

from keras_rgbd.errors import UserError
from keras_rgbd.files.depth import read_depth
from keras_rgbd.inference.runtime import Runtime
from keras_rvtaf import DepthEstimator
from tests import depth_scenes, fakes
from tests.depth_scenes import SKY_DEPTH, create_estimator, create_room, create_street, decode_depth

IMAGE = fakes.create_box_image()
OWN_FOCAL = np.sqrt(96 * 128)
WALL = create_estimator(lambda image: np.full(image.shape[:2], 2.5))
UNKNOWN_SCENE = create_estimator(predict_score=lambda image: -8.0)


def test_the_api_and_every_file_hold_the_same_metres(tmp_path):
    depth = WALL.predict(IMAGE)
    png, npy, uncertainty = depth.save(tmp_path / "wall", ["png", "npy", "uncertainty"])
    assert depth.metres.dtype == np.float32
    for metres in (depth.metres, read_depth(png), np.load(npy)):
        np.testing.assert_allclose(metres, np.full((96, 128), 2.5), atol=1e-6)
    np.testing.assert_allclose(np.load(uncertainty), np.full((96, 128), 0.3), rtol=1e-6)


def test_exif_supplies_the_orientation_and_the_focal_length(tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif.get_ifd(0x8769)[0xA405] = 6, 50
    Image.fromarray(IMAGE).save(tmp_path / "phone.png", exif=exif)
    focal = 50 * 160 / np.hypot(36, 24)
    depth = create_estimator().predict(tmp_path / "phone.png")
    assert depth.camera_source == "exif"
    np.testing.assert_allclose(depth.metres, create_estimator().predict(np.rot90(IMAGE, -1), focal=focal).metres)
    assert depth.metres[5, 5] == pytest.approx(6 * focal / OWN_FOCAL, rel=1e-4)


@pytest.mark.parametrize(
    "options", [{"focal": 200}, {"fov": 2 * np.degrees(np.arctan(64 / 200))}, {"intrinsics": (160, 250, 60, 50)}]
)
def test_the_focal_length_is_applied_once_with_or_without_a_focal_input(options):
    for estimator in (create_estimator(), fakes.create_estimator()):
        depth = estimator.predict(IMAGE, **options)
        assert (depth.camera_source, depth.metres[5, 5]) == ("options", pytest.approx(6 * 200 / OWN_FOCAL))


def test_the_graph_receives_zero_for_an_assumed_focal_length():
    calls = []
    estimator = create_estimator(calls=calls)
    assert estimator.predict(IMAGE).camera_source == "model"
    estimator.predict(IMAGE, focal=2 * OWN_FOCAL)
    assert calls == pytest.approx([0, 128])


@pytest.mark.parametrize("size", [(1, 1), (33, 65), (375, 1242), (3, 4000), (900, 7)])
def test_results_have_the_images_size(size, tmp_path):
    depth = WALL.predict(np.full((*size, 3), 90, "uint8"), scene="indoor")
    np.testing.assert_allclose(depth.metres, np.full(size, 2.5), rtol=1e-5)
    assert all(path.stat().st_size for path in depth.save(tmp_path / "a", ["png", "preview", "ply"]))


def test_lists_and_batches_keep_their_order():
    images = [np.full((9, 9, 3), red, "uint8") for red in (0, 51, 102, 153, 204)]
    for batch in (images, np.stack(images), [Image.fromarray(image) for image in images]):
        assert [depth.metres.mean() for depth in create_estimator().predict(batch)] == pytest.approx([1, 2, 3, 4, 5])


def test_a_result_is_independent_of_the_callers_buffers():
    image, metres = create_room()
    expected = create_estimator().predict(image.copy(), sensor_depth=metres[::8, ::8].copy()).metres
    depth = create_estimator().predict(image, sensor_depth=metres[::8, ::8])
    image[:], metres[:] = 0, 1
    np.testing.assert_array_equal(depth.metres, expected)


def test_a_plane_has_its_true_size_in_points_distances_and_the_ply(tmp_path):
    depth = WALL.predict(np.zeros((480, 640, 3), "uint8"), intrinsics=(500, 500, 320, 240), known=[(0, 0, 2.0)])
    np.testing.assert_allclose(depth.point(420, 240), (0.4, 0, 2), atol=1e-5)
    assert depth.distance((20, 40), (320, 440)) == pytest.approx(2)
    points = PlyData.read(depth.save(tmp_path / "plane", ["ply"])[0])["vertex"]
    assert [np.ptp(points[axis]) for axis in "xyz"] == pytest.approx([639 / 250, 479 / 250, 0], abs=1e-4)
    with pytest.raises(UserError, match="outside the image of 640 x 480"):
        depth.point(240, 640)


def test_a_scene_of_unknown_scale_is_relative_unless_the_caller_supplies_one():
    depth = UNKNOWN_SCENE.predict(IMAGE)
    with pytest.raises(UserError, match=r"known=.*scene='indoor'.*fine-tune"):
        _ = depth.metres
    assert (depth.relative[48, 48], depth.relative[5, 5]) == pytest.approx((0, 1), abs=1e-3)
    assert UNKNOWN_SCENE.predict(IMAGE, scene="indoor").metres[5, 5] == pytest.approx(6)
    assert UNKNOWN_SCENE.predict(IMAGE, known=[(48, 48, 200)]).metres[5, 5] == pytest.approx(600, rel=1e-4)


def test_only_a_borderline_scene_score_is_averaged_over_views():
    for scores, is_metric in (([-0.3, 1, 0.8, 0.5], True), ([0.3, -1, -1, 0.1], False), ([5], True)):
        remaining = list(scores)
        depth = create_estimator(predict_score=lambda image, remaining=remaining: remaining.pop(0)).predict(IMAGE)
        assert (depth.is_metric, depth.scene_score, remaining) == (is_metric, pytest.approx(np.mean(scores)), [])


def test_the_sky_is_the_maximum_in_metres_and_a_hole_in_files(tmp_path):
    image, sky_mask = create_street()
    depth = create_estimator().predict(image)
    assert np.mean(depth.sky_mask != sky_mask) < 0.002
    assert (depth.metres[depth.sky_mask] == SKY_DEPTH).all()
    assert depth.metres[~depth.sky_mask].max() <= 6.001
    assert depth.get_display_range() == pytest.approx((2, 6), abs=0.1)
    assert (depth.relative[0, 0], depth.relative[200, 0]) == pytest.approx((1, 0.5), abs=0.02)
    assert depth.point_cloud()[0][:, 2].max() <= 6.001
    stored = np.asarray(Image.open(depth.save(tmp_path / "street", ["png"])[0]))
    np.testing.assert_allclose(stored, np.where(depth.sky_mask, 0, 1000 * depth.metres), atol=0.51)
    relative = np.asarray(Image.open(UNKNOWN_SCENE.predict(image).save(tmp_path / "other", ["png"])[0]))
    np.testing.assert_array_equal(relative == 0, depth.sky_mask)
    with pytest.raises(UserError, match="on the sky"):
        depth.point(5, 5)


def test_an_image_of_sky_alone_is_saved(tmp_path):
    depth = create_estimator().predict(np.full((90, 120, 3), (100, 150, 255), "uint8"))
    png, _, ply = depth.save(tmp_path / "sky", ["png", "preview", "ply"])
    assert (read_depth(png).max(), PlyData.read(ply)["vertex"].count, depth.relative.min()) == (0, 0, 1)


def test_a_far_scene_is_not_clipped_in_the_png(tmp_path):
    depth = create_estimator().predict(IMAGE, focal=25 * OWN_FOCAL)
    assert read_depth(depth.save(tmp_path / "far", ["png"])[0])[5, 5] == pytest.approx(150, abs=0.01)


def test_bars_do_not_change_the_depth_inside_them_and_are_holes(tmp_path):
    image, _ = create_room()
    depth = create_estimator().predict(np.pad(image, ((0, 0), (101, 101), (0, 0))), focal=300)
    expected = create_estimator().predict(image, focal=300)
    assert np.abs(depth.metres[:, 101:-101] / expected.metres - 1).mean() < 0.005
    assert depth.point(101, 9) == pytest.approx(expected.point(0, 9), rel=0.005)
    assert not depth.sky_mask.any()
    holes = read_depth(depth.save(tmp_path / "bars", ["png"])[0]) == 0
    assert (holes[:, :101].all(), holes[:, -101:].all(), holes[:, 101:-101].any()) == (True, True, False)


def test_a_strip_has_metres_only_with_a_focal_length():
    image = depth_scenes.create_texture((120, 400))
    assert "relative depth only, because it is a 3.3:1 strip" in WALL.predict(image).format_summary()
    assert WALL.predict(image, focal=np.sqrt(120 * 400)).metres.mean() == pytest.approx(2.5)


def test_a_panorama_has_no_metres_and_no_point_cloud(tmp_path):
    xmp = (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        b'<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" '
        b'GPano:ProjectionType="equirectangular"/></rdf:RDF></x:xmpmeta>'
    )
    Image.fromarray(create_room((100, 200))[0]).save(path := tmp_path / "sphere.jpg", xmp=xmp)
    depth = WALL.predict(path, scene="indoor")
    for function in (lambda: depth.metres, depth.point_cloud, lambda: WALL.predict(path, known=[(5, 5, 2)])):
        with pytest.raises(UserError, match="is a panorama"):
            function()


def test_the_high_resolution_adds_detail_to_the_standard_metres():
    image, _ = create_room((256, 256))
    image[:, 200:202] = (51, 230, 20)
    high_runner = depth_scenes.create_runner(lambda image: 1.3 * decode_depth(image), side=256)
    estimator = DepthEstimator(Runtime([depth_scenes.create_runner()], lambda: [high_runner]))
    expected = decode_depth(image)
    standard, high = (estimator.predict(image, resolution=name).metres for name in ("standard", "high"))
    assert np.median(np.abs(high / expected - 1)) < 0.002
    assert np.abs(high / expected - 1).max() < 0.1
    assert standard[:, 200].min() > 3


def test_a_resized_result_has_the_same_points():
    depth = create_estimator().predict(create_room()[0], focal=300)
    assert depth.resize((80, 107)).point(40, 40) == pytest.approx(depth.point(120.6, 121), abs=0.01)
