import numpy as np
import pytest
from scipy.interpolate import griddata

from keras_rgbd.errors import UserError
from tests.depth_scenes import create_estimator, create_room, create_street, decode_depth, sample_points

IMAGE, METRES = create_room()


def predict_distorted_depth(image):
    """Depth with the errors of a network: a wrong scale, a compressed range and a smooth local bias."""
    rows, columns = np.indices(image.shape[:2]) / len(image)
    return 0.8 * decode_depth(image) ** 0.8 * np.exp(0.15 * np.sin(5 * rows) * np.cos(4 * columns))


ESTIMATOR = create_estimator(predict_distorted_depth, side=128)
PREDICTED = ESTIMATOR.predict(IMAGE).metres


def compute_abs_rel(actual, mask):
    return np.abs(actual / METRES - 1)[mask].mean()


def test_one_point_sets_the_scale():
    actual = ESTIMATOR.predict(IMAGE, known=[(250, 100, 7.0)]).metres
    np.testing.assert_allclose(actual, PREDICTED * 7 / PREDICTED[100, 250], rtol=1e-3)


def test_two_points_correct_the_range():
    estimator = create_estimator(lambda image: decode_depth(image) ** 0.6)
    actual = estimator.predict(IMAGE, known=[(120, 120, 2), (240, 120, METRES[120, 240])]).metres
    assert actual[[70, 170], [90, 150]] == pytest.approx(2, rel=0.1)
    assert actual[[20, 220], [300, 200]] == pytest.approx(METRES[[20, 220], [300, 200]], rel=0.1)


@pytest.mark.parametrize("point_count", [20, 500, 513, 5000, 60000])
def test_completion_beats_one_scale_and_linear_interpolation(point_count):
    points, held_out_mask = sample_points(METRES, point_count)
    actual = ESTIMATOR.predict(IMAGE, known=points).metres
    scaled = PREDICTED * np.median((METRES / PREDICTED)[~held_out_mask])
    linear = np.full(METRES.shape, np.nan)
    linear[held_out_mask] = griddata(points[:, 1::-1], points[:, 2], np.argwhere(held_out_mask))
    mask = np.isfinite(linear)
    assert compute_abs_rel(actual, mask) < min(compute_abs_rel(scaled, mask) / 2, compute_abs_rel(linear, mask))
    np.testing.assert_allclose(actual[~held_out_mask], METRES[~held_out_mask], rtol=1e-6)


@pytest.mark.parametrize("point_count", [40, 500, 5000])
def test_gross_outliers_are_ignored(point_count):
    points, held_out_mask = sample_points(METRES, point_count)
    points[:, 2] *= np.random.default_rng(1).normal(1, 0.01, point_count)
    expected = compute_abs_rel(ESTIMATOR.predict(IMAGE, known=points).metres, held_out_mask)
    points[::20, 2] *= 2
    assert compute_abs_rel(ESTIMATOR.predict(IMAGE, known=points).metres, held_out_mask) < 1.2 * expected


def test_an_object_that_the_prediction_missed_is_not_an_outlier():
    metres = METRES.copy()
    metres[150:220, 220:290] = 1.5
    for point_count in (500, 5000):
        actual = ESTIMATOR.predict(IMAGE, known=sample_points(metres, point_count)[0]).metres
        assert np.median(actual[160:210, 230:280]) == pytest.approx(1.5, rel=0.05)


@pytest.mark.parametrize("hole", [0, np.nan])
def test_a_sensor_map_is_kept_and_its_holes_are_filled_without_steps(hole):
    sensor_depth = METRES.copy()
    sensor_depth[30:130, 180:280] = sensor_depth[150:210, 130:190] = hole
    sensor_depth[5, 5] = 0.7
    actual = ESTIMATOR.predict(IMAGE, sensor_depth=sensor_depth).metres
    valid_mask = sensor_depth > 0
    np.testing.assert_array_equal(actual[valid_mask], sensor_depth[valid_mask])
    assert compute_abs_rel(actual, ~valid_mask) < 0.02
    assert np.abs(np.diff(actual[20:140, 200:260], axis=0)).max() < 0.03


@pytest.mark.parametrize("step", [4, 0.5])
def test_a_sensor_map_may_have_another_resolution_and_unit(step):
    millimetres = (1000 * create_room((round(240 / step), round(320 / step)))[1]).astype("uint16")
    actual = ESTIMATOR.predict(IMAGE, sensor_depth=millimetres, depth_scale=1000).metres
    assert compute_abs_rel(actual, METRES > 0) < 0.008


def test_invalid_rows_of_an_array_are_skipped():
    points = sample_points(METRES, 30)[0]
    invalid = np.array([[5, 5, 0], [6, 6, np.nan], [7, 7, -1], [8, 8, np.inf], [-1, 5, 2], [320, 5, 2], [np.nan, 5, 2]])
    actual = ESTIMATOR.predict(IMAGE, known=np.vstack([invalid, points])).metres
    np.testing.assert_array_equal(actual, ESTIMATOR.predict(IMAGE, known=points).metres)
    for options in ({"known": invalid}, {"known": []}, {"known": np.empty((0, 3))}, {"sensor_depth": 0 * METRES}):
        np.testing.assert_array_equal(ESTIMATOR.predict(IMAGE, **options).metres, PREDICTED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": [(120, 120, 2000)]}, "millimetres"),
        ({"known": [(120, 120, 200)]}, "centimetres"),
        ({"known": [(120, 120, 0.002)]}, "unit"),
        ({"known": [(120, 120, 2), (125, 120, 200)]}, "disagree"),
        ({"known": [(120, 320, 2)]}, "outside the image of 320 x 240"),
        ({"known": [(120, 120, 0)]}, "positive"),
        ({"known": np.ones((3, 20))}, r"shape \(N, 3\)"),
        ({"sensor_depth": 1000 * METRES}, "millimetres"),
        ({"sensor_depth": (1000 * METRES).astype("uint16")}, "depth_scale=1000"),
        ({"sensor_depth": METRES, "depth_scale": 0.001}, "units per metre"),
        ({"sensor_depth": METRES.T}, "same view"),
    ],
)
def test_implausible_measurements_raise_an_error_that_names_the_cause(options, message):
    with pytest.raises(UserError, match=message):
        ESTIMATOR.predict(IMAGE, **options)


def test_each_image_of_a_list_has_its_own_measurements():
    first, second = ESTIMATOR.predict([IMAGE, IMAGE], known=[[(9, 9, 3.0)], None])
    assert (first.metres[9, 9], second.metres[9, 9]) == (3, PREDICTED[9, 9])
    with pytest.raises(UserError, match="one entry for each image"):
        ESTIMATOR.predict([IMAGE, IMAGE], known=[(9, 9, 3.0), (20, 20, 3.0)])


def test_points_on_the_sky_do_not_change_the_surfaces():
    image, _ = create_street()
    actual = ESTIMATOR.predict(image, known=np.array([[5, 5, 60], [120, 120, 2]]))
    assert (actual.metres[150, 120], actual.sky_mask[5, 5]) == (pytest.approx(2, rel=0.05), True)
    with pytest.raises(UserError, match="on the sky"):
        ESTIMATOR.predict(image, known=[(5, 5, 60)])


def test_many_points_correct_a_surface_that_was_taken_for_sky():
    image, sky_mask = create_street()
    metres = np.where(sky_mask & (np.arange(320) < 160), 0, METRES)
    depth = ESTIMATOR.predict(image, known=sample_points(metres, 5000)[0])
    assert depth.sky_mask[:20, :150].all()
    assert np.mean(np.abs(depth.metres / METRES - 1)[:30, 170:] < 0.05) > 0.9


def test_the_uncertainty_shrinks_near_measurements_and_with_their_number():
    few, many = (ESTIMATOR.predict(IMAGE, known=sample_points(METRES, count)[0]).uncertainty for count in (5, 500))
    assert np.median(many) < np.median(few) / 3
    uncertainty = ESTIMATOR.predict(IMAGE, known=[(250, 30, 5.5)]).uncertainty
    assert uncertainty[30, 250] < uncertainty[30, 255] < uncertainty[220, 250] / 3


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (31, 40), (240, 320)])
@pytest.mark.parametrize("layout", ["row", "cluster", "duplicates", "everywhere"])
def test_degenerate_layouts_give_the_measured_plane(size, layout):
    rows, columns = np.indices(size).reshape(2, -1)
    selected = {
        "row": rows == size[0] // 2,
        "cluster": (rows < 25) & (columns < 25),
        "duplicates": np.zeros(700, int),
        "everywhere": rows >= 0,
    }[layout]
    points = np.column_stack([columns, rows, np.full(len(rows), 3)])[selected]
    depth = ESTIMATOR.predict(np.zeros((*size, 3), "uint8"), known=points)
    assert np.isfinite(depth.uncertainty).all()
    np.testing.assert_allclose(depth.metres[depth.completion.measured > 0], 3)
    np.testing.assert_allclose(depth.metres, 3, rtol=0.4)
