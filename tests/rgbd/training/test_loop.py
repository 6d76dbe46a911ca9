import csv
import json
import shutil
import signal

import keras
import numpy as np
import pytest
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from keras_rgbd.errors import UserError
from keras_rgbd.layers import get_metadata
from keras_rgbd.registry.run_directory import get_best_checkpoint_path
from keras_rgbd.training.callbacks import TrainingCallbackList
from keras_rgbd.training.data.batches import SampleCache
from keras_rvtaf import SILogLoss, load_dataset
from tests import tiny


def create_epoch_callback(epoch, action):
    callback = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda index, logs: index + 1 == epoch and action(callback.model)
    )
    return callback


@pytest.fixture(scope="module")
def uninterrupted_run(pairs, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    return run, *tiny.fit(pairs, run, dropout=0.2)


def read_files(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_a_run_directory_has_all_its_files(uninterrupted_run):
    run, model, scores = uninterrupted_run
    images = {"curves.png", "samples.jpg", "predictions.jpg"}
    files = {"run.json", "best.keras", "last.keras", "log.csv", "scores.json", "tensorboard"}
    assert {path.name for path in run.glob("[!.]*")} == images | files
    run_metadata = json.loads((run / "run.json").read_text())
    assert (run_metadata["format"], run_metadata["settings"]["seed"], run_metadata["settings"]["size"]) == (
        1,
        0,
        [24, 32],
    )
    assert run_metadata["versions"]["keras"] == keras.__version__
    log = list(csv.DictReader((run / "log.csv").read_text().splitlines()))
    assert scores["abs_rel"] == min(float(row["val_abs_rel"]) for row in log)
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("val_d1")] == [1, 2, 3, 4]

    best = keras.saving.load_model(get_best_checkpoint_path(run))
    assert all(map(np.array_equal, best.get_weights(), model.get_weights(), strict=True))
    metadata = get_metadata(best)
    assert (metadata.input_size, metadata.max_depth, metadata.normalised_focal_length) == (
        (24, 32),
        10,
        pytest.approx(30 / (24 * 32) ** 0.5),
    )


def test_every_epoch_has_the_same_number_of_steps(uninterrupted_run):
    history = tiny.read_last_state(uninterrupted_run[0])[2]
    assert [row["step"] for row in history] == [3, 6, 9, 12]
    assert 0 < history[-1]["loss"] < history[0]["loss"]
    assert history[-1]["learning_rate"] == pytest.approx(0.003)


def test_a_run_resumed_after_ctrl_c_equals_an_uninterrupted_run(pairs, uninterrupted_run, tmp_path):
    def interrupt(model):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tiny.fit(pairs, tmp_path, dropout=0.2, callbacks=[create_epoch_callback(2, interrupt)])
    assert len(tiny.read_last_state(tmp_path)[2]) == 2
    assert tiny.fit(pairs, tmp_path, dropout=0.2)[1] == uninterrupted_run[2]
    tiny.assert_same_final_state(tmp_path, uninterrupted_run[0])


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_run_resumes_after_sigkill_in_an_epoch_and_while_saving(pairs, uninterrupted_run, tmp_path):
    for epoch, saving in ((2, False), (3, True)):
        with tiny.start_training_process(pairs, tmp_path, dropout=0.2, kill=(epoch, saving)) as child:
            assert child.wait(300) == -signal.SIGKILL
        assert len(tiny.read_last_state(tmp_path)[2]) == epoch - 1
        assert bool(list(tmp_path.glob(".partial-*.keras"))) == saving
    assert tiny.fit(pairs, tmp_path, dropout=0.2)[1] == uninterrupted_run[2]
    tiny.assert_same_final_state(tmp_path, uninterrupted_run[0])
    assert not list(tmp_path.glob(".partial-*"))


def test_a_finished_run_is_kept_and_can_be_extended(pairs, uninterrupted_run, tmp_path):
    run = shutil.copytree(uninterrupted_run[0], tmp_path / "moved")
    before = read_files(run)
    model, scores = tiny.fit(pairs, run, dropout=0.2)
    assert (scores, read_files(run)) == (uninterrupted_run[2], before)
    assert all(map(np.array_equal, model.get_weights(), uninterrupted_run[1].get_weights(), strict=True))
    tiny.fit(pairs, run, dropout=0.2, epochs=5)
    assert [row["step"] for row in tiny.read_last_state(run)[2]] == [3, 6, 9, 12, 15]


def test_another_run_is_never_overwritten(pairs, uninterrupted_run, tmp_path):
    run = shutil.copytree(uninterrupted_run[0], tmp_path / "run")
    before = read_files(run)
    with pytest.raises(UserError, match="whose batch_size is 4 and not 2"):
        tiny.fit(pairs, run, batch_size=2)
    with pytest.raises(UserError, match="on other training data"):
        tiny.fit(tiny.write_pairs(tmp_path / "other", seed=1), run)
    with FileLock(run / ".lock"), pytest.raises(UserError, match="another process is training here"):
        tiny.fit(pairs, run)
    with pytest.raises(UserError, match="is not a run directory"):
        tiny.fit(pairs, pairs.parent)
    assert read_files(run) == before


def test_a_corrupt_checkpoint_and_a_newer_format_are_named(pairs, uninterrupted_run, tmp_path):
    run = shutil.copytree(uninterrupted_run[0], tmp_path / "run")
    (run / "last.keras").write_bytes((run / "last.keras").read_bytes()[:500])
    with pytest.raises(UserError, match=r"last\.keras: the file is corrupt"):
        tiny.fit(pairs, run)
    (run / "run.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="format is 2"):
        get_best_checkpoint_path(run)
    with pytest.raises(UserError, match="not a run directory"):
        get_best_checkpoint_path(tmp_path)


def test_a_nan_loss_stops_the_run_and_preserves_the_checkpoints(pairs, tmp_path):
    def assign_nan(model):
        model.trainable_weights[-1].assign([np.nan])

    with pytest.raises(UserError, match="NaN or infinite in epoch 3"):
        tiny.fit(pairs, tmp_path, callbacks=[create_epoch_callback(2, assign_nan)])
    weights, state, history = tiny.read_last_state(tmp_path)
    best = keras.saving.load_model(get_best_checkpoint_path(tmp_path)).get_weights()
    assert len(history) == 2
    assert all(np.isfinite(array).all() for array in weights + state + best)


def test_a_file_that_becomes_corrupt_during_the_run_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(SampleCache, "get_or_read", lambda cache, index, read: read())
    pairs = tiny.write_pairs(tmp_path / "pairs")
    callback = create_epoch_callback(1, lambda model: (pairs.parent / "3.png").write_bytes(b""))
    with pytest.raises(UserError, match=r"3\.png: is empty"):
        tiny.fit(pairs, tmp_path / "run", epochs=50, callbacks=[callback])


@pytest.mark.parametrize(("name", "part"), [("3.npy", "training"), ("10.npy", "validation")])
def test_resuming_is_rejected_if_the_content_of_a_file_changed(pairs, uninterrupted_run, tmp_path, name, part):
    run, copy = (
        shutil.copytree(uninterrupted_run[0], tmp_path / "run"),
        shutil.copytree(pairs.parent, tmp_path / "copy"),
    )
    assert tiny.fit(copy / pairs.name, run, dropout=0.2)[1] == uninterrupted_run[2]
    np.save(copy / name, 1.5 * np.load(copy / name))
    with pytest.raises(UserError, match=f"on other {part} data"):
        tiny.fit(copy / pairs.name, run, dropout=0.2)


def test_callbacks_receive_the_validation_metrics_and_loss(pairs, tmp_path):
    history, path = keras.callbacks.History(), tmp_path / "checkpoint.keras"
    callbacks = [
        keras.callbacks.EarlyStopping("val_abs_rel", min_delta=10, mode="min"),
        keras.callbacks.ModelCheckpoint(path, save_best_only=True),
        history,
    ]
    tiny.fit(pairs, tmp_path / "run", callbacks=callbacks)
    rows = tiny.read_last_state(tmp_path / "run")[2]
    assert history.history["val_abs_rel"] == [row["val_abs_rel"] for row in rows[:2]]
    assert len(rows) == 2
    image, depth = load_dataset(pairs)[10].read()
    expected_loss = SILogLoss()(depth[None], keras.saving.load_model(path)(np.float32(image[None])))
    assert min(history.history["val_loss"]) == pytest.approx(float(expected_loss), rel=1e-4)


@pytest.mark.parametrize(("hook", "expected"), [("on_epoch_end", [15, 31]), ("on_train_batch_end", list(range(40)))])
def test_the_loss_is_read_from_the_device_at_every_step_only_for_a_users_batch_hook(hook, expected):
    read_steps = []

    class DeviceScalar:
        def __float__(self):
            read_steps.append(step)
            return 0.0

    callback = keras.callbacks.LambdaCallback(**{hook: lambda index, logs: None})
    callback_list = TrainingCallbackList([], [callback], None, epoch_count=1, step_count=40)
    for step in range(40):
        callback_list.on_train_batch_end(step, {"loss": DeviceScalar()})
    assert read_steps == expected
