import os

import numpy as np
import pytest
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.files.depth import write_depth_png
from keras_rvtaf.datasets import load_dataset
from keras_rvtaf.evaluation import evaluate, saved_predictions
from keras_rvtaf.evaluation.protocols import METRICS, PROTOCOLS, get_kb_crop_slices


def create_dataset(root, *ground_truths, image=None, **options):
    for name in ("RGB", "depth"):
        (root / name).mkdir()
    for number, ground_truth in enumerate(ground_truths):
        Image.fromarray(np.zeros(np.shape(ground_truth), np.uint8) if image is None else image).save(
            root / f"RGB/{number}.png"
        )
        np.save(root / f"depth/{number}.npy", np.asarray(ground_truth, np.float32))
    return load_dataset(root, **options)


def create_constant_predictor(metres):
    return lambda sample, pixels: np.full(pixels.shape[:2], metres, np.float32)


def test_the_worked_example():
    metrics = PROTOCOLS["none"].score(np.array([[1.1, 2.5, 3, 16, 5]]), np.array([[1.0, 2, 4, 8, 0]]))
    expected = [0.25, 0.75, 0.75, 0.4, 2.09625, 4.039183, 0.394364, 0.141068, 35.038423]
    assert [metrics[name] for name in METRICS] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "size", "window"),
    [
        ("nyu", (480, 640), np.s_[45:471, 41:601]),
        ("kitti-garg", (375, 1242), np.s_[153:371, 44:1197]),
        ("kitti-garg", (370, 1224), np.s_[151:366, 43:1180]),
        ("kitti-garg", (352, 1216), np.s_[143:349, 43:1172]),
        ("kitti-eigen", (375, 1242), np.s_[124:342, 44:1197]),
        ("kitti-eigen", (376, 1241), np.s_[124:343, 44:1196]),
        ("none", (5, 7), np.s_[:, :]),
    ],
)
def test_the_published_crops(name, size, window):
    expected = np.zeros(size, bool)
    expected[window] = True
    np.testing.assert_array_equal(PROTOCOLS[name].mask(np.ones(size)), expected)


def test_the_kb_crop():
    assert get_kb_crop_slices((375, 1242)) == np.s_[23:375, 13:1229]
    assert get_kb_crop_slices((376, 1241)) == np.s_[24:376, 12:1228]


@pytest.mark.parametrize(("predicted", "rmse"), [(50, 6), (np.inf, 6), (np.nan, 3.999), (-1, 3.999)])
def test_predictions_are_clamped_and_far_truth_is_dropped(predicted, rmse):
    ground_truth = np.full((480, 640), 4, np.float32)
    ground_truth[100:200] = 10
    assert PROTOCOLS["nyu"].score(np.full_like(ground_truth, predicted), ground_truth)["rmse"] == pytest.approx(rmse)


def test_metrics_are_per_image_and_relative_to_truth(tmp_path):
    dataset = create_dataset(tmp_path, [[2, 2]], [[4, 4]])
    assert evaluate(dataset[:1], create_constant_predictor(4))["abs_rel"] == 1
    assert evaluate(dataset, create_constant_predictor(4))["rmse"] == 1


def test_missing_and_empty_truths_are_skipped_and_counted(tmp_path):
    create_dataset(tmp_path, [[2, 2]], [[4, 0]], [[0, 0]])
    rows = [f"RGB/{number}.png depth/{number}.npy" for number in range(3)]
    (tmp_path / "list.txt").write_text("\n".join([*rows, "RGB/9.png None"]))
    dataset = load_dataset(tmp_path / "list.txt")
    metrics = evaluate(dataset, create_constant_predictor(4))
    assert (metrics["images"], metrics["skipped"], metrics["protocol"], metrics["rmse"]) == (2, 2, "none", 1)
    with pytest.raises(UserError, match="no depth map has a pixel"):
        evaluate(dataset[2:], create_constant_predictor(4))
    (tmp_path / "depth/1.npy").unlink()
    with pytest.raises(UserError, match=r"1\.npy"):
        evaluate(dataset, create_constant_predictor(4))


def test_the_prediction_is_resized_and_never_the_truth(tmp_path):
    dataset = create_dataset(tmp_path, [[0, 10], [0, 0]], image=np.zeros((4, 4), np.uint8))
    blocks = np.kron([[1, 10], [1, 1]], np.ones((2, 2))) + np.tile([[1, -1], [-1, 1]], (2, 2)) / 2
    assert evaluate(dataset, lambda sample, pixels: blocks)["rmse"] == 0
    assert evaluate(dataset, lambda sample, pixels: np.full((1, 1), 7))["rmse"] == 3


def test_a_kb_crop_goes_back_into_the_whole_frame(tmp_path):
    image = np.random.default_rng(0).integers(1, 70, (375, 1242), np.uint8)
    ground_truth = image.astype(np.float32)
    ground_truth[153, 44] += 5  # scored in the whole frame, but not if the Garg crop is taken of the KB crop
    ground_truth[371, 100] += 5  # the other way round
    dataset = create_dataset(tmp_path, ground_truth, image=image)

    def predict(sample, pixels):
        assert pixels.shape == (352, 1216, 3)
        return pixels[..., 0]

    metrics = evaluate(dataset, predict, "kitti-garg", crop_input=True)
    assert (metrics["protocol"], metrics["rmse"]) == ("kitti-garg", pytest.approx(5 / (218 * 1153) ** 0.5))
    assert evaluate(dataset, lambda sample, pixels: image[23:, 13:1229], "kitti-garg") == metrics


def test_a_narrower_range_caps_truth_and_prediction(tmp_path):
    dataset = create_dataset(tmp_path, np.tile([40, 60], (20, 20)), max_depth=50)
    assert evaluate(dataset, create_constant_predictor(70), "kitti-garg")["rmse"] == 10


@pytest.mark.parametrize(("protocol", "message"), [("nyu", r"0\.npy.*480 x 640"), ("eigen", "kitti-eigen")])
def test_a_protocol_that_does_not_fit_is_rejected(tmp_path, protocol, message):
    with pytest.raises(UserError, match=message):
        evaluate(create_dataset(tmp_path, [[1, 2]]), create_constant_predictor(1), protocol)


def test_saved_predictions_are_read_in_their_own_units(tmp_path):
    dataset, out = create_dataset(tmp_path, *[[[2, 2]]] * 3), tmp_path / "out"
    write_depth_png(out / "0.png", np.full((1, 2), 3.0), 80)
    np.save(out / "1.npy", np.full((1, 2), 3.0))
    with pytest.raises(UserError, match=r"no prediction for 2\.png"):
        saved_predictions(out, dataset)
    Image.fromarray(np.full((1, 2), 3000, np.uint16)).save(out / "2.png")
    assert evaluate(dataset, saved_predictions(out, dataset, 1000))["rmse"] == 1
    with pytest.raises(UserError, match=r"2\.png.*depth.scale"):
        evaluate(dataset, saved_predictions(out, dataset))


def test_real_kitti_truth_scores_perfectly_against_itself(data, tmp_path):
    dataset = load_dataset(data / "kitti/frames.txt")[:2]
    metrics = evaluate(dataset, saved_predictions(dataset[0].depth.parent, dataset))
    assert (metrics["images"], metrics["protocol"], metrics["d1"], metrics["rmse"]) == (2, "kitti-garg", 1, 0)


def score_saved(directory, dataset, *predictions, **options):
    (directory / "out").mkdir(exist_ok=True)
    for number, prediction in enumerate(predictions):
        np.save(directory / f"out/{number}.npy", np.float32(prediction))
    return evaluate(dataset, saved_predictions(directory / "out", dataset), **options)


@pytest.mark.parametrize(
    ("prediction", "expected_type"),
    [([8, 6.5, 5.75], "disparity"), ([1000, -500, -1250], "disparity"), ([1 / 8, 1 / 6.5, 1 / 5.75], "depth")],
)
def test_disparity_alignment_fits_scale_and_shift(tmp_path, prediction, expected_type):
    metrics = score_saved(tmp_path, create_dataset(tmp_path, [[1, 2, 4]]), [prediction], align="disparity")
    assert (metrics["align"], metrics["prediction_type"]) == ("disparity", expected_type)
    assert metrics["abs_rel"] == pytest.approx(0, abs=1e-6)


def test_disparity_alignment_equals_least_squares(tmp_path):
    generator = np.random.default_rng(0)
    ground_truth = generator.uniform(1, 5, (8, 8)).astype(np.float32)
    disparity = (3 / ground_truth + generator.normal(2, 0.1, (8, 8))).astype(np.float32)
    fitted = np.polyval(np.polyfit(disparity.ravel(), 1 / ground_truth.ravel(), 1), disparity)
    expected = np.abs(np.minimum(1 / fitted, ground_truth.max()) / ground_truth - 1).mean()
    metrics = score_saved(tmp_path, create_dataset(tmp_path, ground_truth), disparity, align="disparity")
    assert metrics["abs_rel"] == pytest.approx(expected, rel=1e-4)


def test_median_alignment_is_per_image_ignores_holes_and_precedes_clamping(tmp_path):
    dataset = create_dataset(tmp_path, [[1, 2, 4, 0]], [[1, 2, 4, 0]])
    metrics = score_saved(tmp_path, dataset, [[1000, 2000, 8000, 9000]], [[1e-5, 2e-5, 4e-5, 1]], align="median")
    assert (metrics["align"], metrics["abs_rel"]) == ("median", pytest.approx((1 / 3 + 0) / 2, abs=1e-6))


def test_known_points_are_seeded_in_image_coordinates_and_not_scored(tmp_path):
    ground_truth = np.arange(24, dtype=np.float32).reshape(4, 6)
    dataset = create_dataset(tmp_path, ground_truth, image=np.zeros((12, 18), np.uint8))
    received = []

    def predict(sample, pixels, known):
        received.append(known)
        columns, rows = ((known[:, :2] - 1) / 3).astype(int).T
        np.testing.assert_array_equal(known[:, 2], ground_truth[rows, columns])
        prediction = ground_truth + 1
        prediction[rows, columns] = 50
        return prediction

    for _ in range(2):
        metrics = evaluate(dataset, predict, point_count=5)
        assert (metrics["point_count"], metrics["rmse"]) == (5, 1)
    assert len(set(received[0][:, 2]) - {0}) == 5
    np.testing.assert_array_equal(*received)
    with pytest.raises(UserError, match="point_count"):
        evaluate(dataset, predict, point_count=23)


def test_a_stale_array_beside_a_different_png_is_rejected(tmp_path):
    dataset = create_dataset(tmp_path, [[2, 2]])
    write_depth_png(tmp_path / "out/0.png", np.full((1, 2), 3.0))
    assert score_saved(tmp_path, dataset, [[3.0004, 3.0004]])["rmse"] == pytest.approx(1.0004)
    with pytest.raises(UserError, match=r"0\.npy and 0\.png hold different"):
        score_saved(tmp_path, dataset, [[6, 6]])
    os.utime(tmp_path / "out/0.png", (0, 0))
    assert score_saved(tmp_path, dataset, [[6, 6]])["rmse"] == 4


@pytest.mark.parametrize("preview", [[[0, 255]], [[[255, 0, 0], [0, 0, 255]]]])
def test_a_preview_beside_an_array_is_ignored(tmp_path, preview):
    (tmp_path / "out").mkdir()
    Image.fromarray(np.uint8(preview)).save(tmp_path / "out/0.png")
    assert score_saved(tmp_path, create_dataset(tmp_path, [[2, 2]]), [[3, 3]])["rmse"] == 1


def test_the_sky_of_a_saved_png_is_scored_as_its_farthest_depth(tmp_path):
    dataset = create_dataset(tmp_path, [[2, 30, 30]])
    write_depth_png(tmp_path / "out/0.png", np.array([[2.0, 30, 0]]))
    assert evaluate(dataset, saved_predictions(tmp_path / "out", dataset))["rmse"] == 0
