"""A tiny depth model and data set, and a program that trains the one on the other: tiny.py DATA RUN OPTIONS."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
from PIL import Image

from keras_rgbd.layers import ConvNorm, attach_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf.datasets import load_dataset
from keras_rvtaf.layers import DepthHead
from keras_rvtaf.training.api import train

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
SETTINGS = {"epochs": 4, "batch_size": 4, "learning_rate": 0.01, "precision": "float32", "verbose": False}
# Adam would hide a gradient of the wrong scale.
SGD = {"optimizer": "sgd", "momentum": 0.9, "epochs": 2}


def write_pairs(directory, sample_count=11, size=(24, 32), focal=30, seed=0):
    """Write images whose red channel encodes their depth, 1 to 5 m, and return the path of their list file."""
    rng = np.random.default_rng(seed)
    directory.mkdir(parents=True)
    for index in range(sample_count):
        image = np.asarray(Image.fromarray(rng.integers(0, 256, (3, 4, 3), np.uint8)).resize(size[::-1]))
        Image.fromarray(image).save(directory / f"{index}.png")
        np.save(directory / f"{index}.npy", (1 + image[..., 0] / 64).astype("float32"))
    (directory / "list.txt").write_text("".join(f"{index}.png {index}.npy {focal}\n" for index in range(sample_count)))
    return directory / "list.txt"


def write_triplets(directory):
    """Write six images of a bright square with their masks and depth maps, and return `directory`."""
    rng = np.random.default_rng(0)
    for index in range(6):
        mask = np.zeros((40, 48), np.uint8)
        mask[index + 4 : index + 24, 3 * index : 3 * index + 20] = 255
        image = mask[..., None] // 2 + rng.integers(0, 100, (40, 48, 3), np.uint8)
        for name, array in (("RGB", image), ("GT", mask), ("depth", 200 - mask // 2)):
            (directory / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(directory / name / f"{index}.png")
    return directory


def build_model(dropout=0.0, max_depth=10.0):
    keras.utils.set_random_seed(1)
    image = keras.Input((None, None, 3))
    x = keras.layers.Rescaling(1 / 255)(attach_metadata(image, ModelMetadata("depth", (24, 32), max_depth=max_depth)))
    x = keras.Sequential([keras.layers.Conv2D(4, 1)], name="backbone")(x)
    x = keras.layers.Dropout(dropout)(ConvNorm(4, name="norm")(x))
    return keras.Model(image, DepthHead(max_depth, name="head")([x])[0])


def fit(pairs, out, dropout=0.0, **settings):
    model = build_model(dropout)
    return model, train(model, load_dataset(pairs), out, **{**SETTINGS, **settings})


def read_last_state(run):
    """The last checkpoint's weights, its optimiser's variables, and its history without the times."""
    with zipfile.ZipFile(run / "last.keras") as archive, np.load(archive.open("state.npz")) as state:
        history = [{**row, "seconds": 0} for row in json.loads(archive.read("history.json"))]
        return keras.saving.load_model(run / "last.keras").get_weights(), list(state.values()), history


def assert_same_final_state(run, other, tolerance=0.0):
    (weights, state, history), expected = read_last_state(run), read_last_state(other)
    for actual_value, expected_value in zip(weights + state, expected[0] + expected[1], strict=True):
        np.testing.assert_allclose(actual_value, expected_value, rtol=tolerance, atol=tolerance)
    for row, expected_row in zip(history, expected[2], strict=True):
        for name in ("step", "learning_rate", "loss", "val_abs_rel"):
            np.testing.assert_allclose(row[name], expected_row[name], rtol=tolerance)


def start_training_process(pairs, out, env=None, **options):
    command = [sys.executable, __file__, str(pairs), str(out), json.dumps(options)]
    return subprocess.Popen(command, env={**ENVIRONMENT, **(env or {})}, stdout=subprocess.PIPE, text=True)


class _KillCallback(keras.callbacks.Callback):
    """SIGKILL in the second step of an epoch, or when that epoch's checkpoint is half written."""

    def __init__(self, epoch, saving):
        super().__init__()
        self.epoch, self.saving, self.armed = epoch, saving, False

    def kill(self, *args, **kwargs):
        os.kill(os.getpid(), signal.SIGKILL)

    def on_epoch_begin(self, epoch, logs=None):
        self.armed = epoch + 1 == self.epoch
        if self.armed and self.saving:
            np.savez = self.kill

    def on_train_batch_end(self, batch, logs=None):
        if self.armed and batch == 1 and not self.saving:
            self.kill()


def _main(pairs, out, kill=None, devices=None, **settings):
    import tensorflow as tf

    from keras_rgbd.errors import UserError
    from keras_rgbd.training.devices import connect

    if devices:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
    report = {"devices": str(connect()), "written": [], "errors": []}
    sys.addaudithook(lambda event, args: report["written"].append(str(args[1])) if event == "os.rename" else None)
    for rejected in [{"batch_size": 6}, {"accumulate": 2}] if devices else []:
        try:
            fit(pairs, out, **rejected)
        except UserError as error:
            report["errors"].append(str(error))
    if devices:  # each replica's one sample of each batch, identified by the sum of its depth
        batches = connect().strategy.experimental_distribute_dataset(
            load_dataset(pairs)[:8].to_tf_dataset(4, augment=True)
        )
        report["distributed_epochs"] = [
            [float(np.sum(x, dtype="float64")) for _, targets in batches for x in targets.values] for _ in range(2)
        ]
    model, _ = fit(pairs, out, callbacks=[_KillCallback(*kill)] if kill else [], **settings)
    print(json.dumps({**report, "weights": [weight.tolist() for weight in model.get_weights()]}))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), Path(sys.argv[2]), **json.loads(sys.argv[3]))
