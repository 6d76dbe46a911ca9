import dataclasses
import shutil

import numpy as np
import pytest
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.training.data import preflight
from keras_rvtaf.datasets import Sample, load_dataset
from keras_rvtaf.training.api import train
from keras_rvtaf.training.dataset_statistics import compute_dataset_statistics
from tests import tiny


@pytest.fixture
def list_path(tmp_path):
    return tiny.write_pairs(tmp_path / "pairs")


def test_statistics_count_saturated_depth_as_holes(list_path):
    millimetres = np.repeat(np.array([0, 65535, 1000, 2000, 2000, 2000, 2000, 4000], np.uint16), 4)
    for index in range(11):
        Image.fromarray(np.tile(millimetres * np.uint16(index > 0), (24, 1))).save(list_path.parent / f"{index}d.png")
    list_path.write_text(list_path.read_text().replace(".npy", "d.png"))
    statistics = compute_dataset_statistics(load_dataset(list_path, depth_scale=1000))
    assert (
        len(statistics.training_data),
        len(statistics.validation_data),
        statistics.frame_size,
        statistics.empty_count,
    ) == (10, 1, (24, 32), 1)
    assert (statistics.near, statistics.median, statistics.far, statistics.max_depth) == (1, 2, 4, 4.4)
    assert statistics.hole_fraction == pytest.approx(0.1 + 0.9 * 0.25)
    with pytest.raises(UserError, match="all holes"):
        compute_dataset_statistics(load_dataset(list_path, depth_scale=1000, max_depth=0.5))


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("problem", ["truncated", "can't be read"])
def test_a_corrupt_file_stops_the_run_before_training(list_path, tmp_path, monkeypatch, is_large, problem):
    if is_large:
        monkeypatch.setattr(preflight, "FULL_SCAN_LIMIT", 2)
        monkeypatch.setattr(preflight, "PARTIAL_SCAN_COUNT", 2)
    data, image_path = load_dataset(list_path), list_path.parent / "4.png"
    image_path.write_bytes(image_path.read_bytes()[:200]) if problem == "truncated" else image_path.unlink()
    with pytest.raises(UserError, match=rf"4\.png: .*{problem}"):
        train(tiny.build_model(), data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_images_shared_with_validation_are_detected_even_as_copies(list_path, tmp_path):
    data = load_dataset(list_path)
    copies = load_dataset(shutil.copytree(list_path.parent, tmp_path / "copy") / list_path.name)
    for val in (data[7:], copies[7:]):
        with pytest.raises(UserError, match=r"also the training image 7\.png \(1 in all\)"):
            compute_dataset_statistics(data[:8], val)
    assert len(compute_dataset_statistics(data[:8], copies[8:]).training_data) == 8
    shutil.copy(list_path.parent / "10.png", list_path.parent / "2.png")
    assert [sample.name for sample in compute_dataset_statistics(data).training_data] == [
        f"{index}.png" for index in range(10) if index != 2
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": 0}, "epochs must be at least 1, got 0"),
        ({"batch_size": 6, "accumulate": 4}, "a divisor of the batch size"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"crop": (25, 8)}, "smaller crop"),
        ({"protocol": "nyu"}, "protocol.*none"),
    ],
)
def test_invalid_settings_are_rejected_before_training(pairs, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        tiny.fit(pairs, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_range_that_is_too_short_is_rejected(pairs, tmp_path):
    with pytest.raises(UserError, match="beyond the model's 2 m"):
        train(tiny.build_model(max_depth=2), load_dataset(pairs), tmp_path)


def test_few_samples_of_a_large_data_set_are_decoded_before_training(pairs, tmp_path, monkeypatch):
    data, reads, read = load_dataset(pairs), [], Sample.read_unresized
    monkeypatch.setattr(Sample, "read_unresized", lambda sample: reads.append(sample) or read(sample))
    rows = [dataclasses.replace(data[index % 10], name=str(index)) for index in range(5000)]
    settings = {**tiny.SETTINGS, "epochs": 1, "steps_per_epoch": 2}
    train(tiny.build_model(), dataclasses.replace(data, samples=rows), tmp_path, val=data[10:], **settings)
    assert len(reads) < 400


def test_a_scene_shared_with_validation_is_named_before_training(pairs, tmp_path, capsys):
    data = load_dataset(pairs)
    scenes = ["kitchen_0001"] * 4 + ["bedroom_0002"] * 7
    data = dataclasses.replace(
        data, samples=[dataclasses.replace(x, scene=s) for x, s in zip(data, scenes, strict=True)]
    )
    with pytest.raises(UserError, match="crop"):
        train(tiny.build_model(), data[:8], tmp_path, val=data[8:], crop=(99, 99), verbose=False)
    assert "same scene or drive (bedroom_0002)" in capsys.readouterr().err
