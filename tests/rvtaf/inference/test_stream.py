import cv2
import numpy as np
import pytest

from keras_rgbd.files.video import read_video, write_video
from tests.depth_scenes import create_estimator, create_room, create_texture, decode_depth, sample_points

PANORAMA, METRES = create_room((120, 400))
OTHER_SHOT = create_texture((120, 160), seed=5)
STEP = 3


def crop_frame(array, index):
    return array[:, 60 + STEP * index : 220 + STEP * index]


def create_flickering_estimator(**options):
    rng = np.random.default_rng(0)

    def predict_depth(image):
        local_error = cv2.resize(rng.normal(0, 0.04, (4, 4)), image.shape[:2])
        return decode_depth(image) * np.exp(rng.normal(0, 0.04) + local_error)

    return create_estimator(predict_depth, **options)


def test_flicker_in_a_pan_is_under_a_third_of_frame_by_frame_prediction():
    def measure_flicker(predict):
        maps = np.log([predict(crop_frame(PANORAMA, index)).metres for index in range(25)])
        return np.abs(maps[1:, :, :-STEP] - maps[:-1, :, STEP:]).mean()

    estimator = create_flickering_estimator(side=120)
    assert measure_flicker(estimator.create_stream().predict) < measure_flicker(estimator.predict) / 3


@pytest.mark.parametrize("speed", [1, 8])
def test_a_moving_object_leaves_no_trail(speed):
    estimator = create_estimator(side=120)
    stream = estimator.create_stream()
    for index in range(12):
        frame = PANORAMA[:, 240:].copy()
        frame[40:80, 10 + speed * index : 50 + speed * index] = (51, 230, 20)
        error = np.abs(stream.predict(frame).metres / estimator.predict(frame).metres - 1)
        assert error[:, : 7 + speed * index].max() < 0.03


def test_depth_does_not_lag_while_the_camera_advances():
    texture, distances = create_texture((240, 320)), np.linspace(4, 3, 25)
    remaining = list(distances)
    stream = create_estimator(lambda image: np.full(image.shape[:2], remaining.pop(0))).create_stream()
    for distance in distances:
        frame = cv2.warpAffine(texture, cv2.getRotationMatrix2D((160, 120), 0, 4 / distance), (320, 240))
        depth = stream.predict(frame)
    assert np.median(depth.metres) == pytest.approx(3, rel=0.02)


def test_is_metric_changes_only_at_a_cut_or_on_sustained_evidence():
    scores = [0.5, -0.5, 0.8, -1.2, -4, 1, -0.2] + [-0.3, 0.6] + [6] * 6
    stream = create_estimator(predict_score=lambda image: scores.pop(0)).create_stream()
    assert all(stream.predict(crop_frame(PANORAMA, index)).is_metric for index in range(7))
    assert [stream.predict(OTHER_SHOT).is_metric for _ in range(8)] == [False] * 3 + [True] * 5


def test_a_frame_without_points_keeps_the_correction_until_a_cut():
    estimator = create_estimator(lambda image: decode_depth(image) ** 0.5, lambda image: -8.0, side=120)
    stream = estimator.create_stream()
    stream.predict(crop_frame(PANORAMA, 0), known=sample_points(crop_frame(METRES, 0), 100)[0])
    for index in range(1, 10):
        depth = stream.predict(crop_frame(PANORAMA, index), known=np.empty((0, 3)) if index % 2 else None)
    assert np.abs(depth.metres / crop_frame(METRES, 9) - 1).mean() < 0.04
    depth = stream.predict(OTHER_SHOT)
    assert not depth.is_metric
    np.testing.assert_array_equal(depth.values, estimator.predict(OTHER_SHOT).values)


def test_the_sky_survives_one_frame_that_misses_it():
    frame = crop_frame(PANORAMA, 0).copy()
    stream = create_estimator().create_stream()
    for blue in (241, 241, 240):
        frame[:20] = (150, 190, blue)
        assert stream.predict(frame).sky_mask[:15].all()


def test_a_video_file_gives_the_streams_results(tmp_path):
    with write_video(tmp_path / "pan.mp4", 10) as writer:
        for index in range(6):
            writer.write(crop_frame(PANORAMA, index))
    estimator, known = create_estimator(), [(100, 60, 3.0)]
    stream, video = estimator.create_stream(focal=150), read_video(tmp_path / "pan.mp4")
    results = estimator.predict_video(video, focal=150, known=known)
    for index, (frame, (seconds, depth)) in enumerate(zip(video, results, strict=True)):
        expected = stream.predict(frame.pixels, known=None if index else known)
        assert seconds == frame.seconds
        np.testing.assert_array_equal(depth.metres, expected.metres)
