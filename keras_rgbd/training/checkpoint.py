"""The last checkpoint: a .keras file that also holds the training state, so that one rename saves both atomically."""

import json
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_rgbd.errors import UserError
from keras_rgbd.files.outputs import write_atomically

type History = list[dict[str, float]]
"""A row for each finished epoch."""


def _list_state_variables(training_model: keras.Model) -> list[Any]:
    """Return the variables that are not weights: the optimiser's, and the seeds of random layers."""
    excluded = {id(variable) for variable in training_model.weights + training_model.metrics_variables}
    return training_model.optimizer.variables + [
        variable for variable in training_model.variables if id(variable) not in excluded
    ]


def save_model(model: keras.Model, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        model.save(temporary_path)


def save_checkpoint(path: Path, model: keras.Model, training_model: keras.Model, history: History) -> None:
    """Save `model` with the training state of `training_model`, its compiled copy."""
    with write_atomically(path) as temporary_path:
        model.save(temporary_path)
        with zipfile.ZipFile(temporary_path, "a") as archive:
            archive.writestr("history.json", json.dumps(history))
            with archive.open("state.npz", "w", force_zip64=True) as member:
                np.savez(member, *(variable.numpy() for variable in _list_state_variables(training_model)))


def restore_checkpoint(path: Path, model: keras.Model, training_model: keras.Model) -> History:
    """Restore both models from the file that `save_checkpoint` wrote, and return its history."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("state.npz") as member, np.load(member) as state:
            history = json.loads(archive.read("history.json"))
            for variable, value in zip(_list_state_variables(training_model), state.values(), strict=True):
                variable.assign(value)
        model.load_weights(path)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise UserError(f"{path}: the file is corrupt; fine-tune {path.parent} into another run directory") from error
    training_model.set_weights(model.get_weights())
    return history
