"""A frozen backbone's feature maps for stored views, computed with int8 weights as in the shipped preset."""

import threading
from concurrent.futures import ThreadPoolExecutor
from os import process_cpu_count
from pathlib import Path

import numpy as np

from keras_rgbd.inference.runners import LiteRTRunner
from keras_rgbd.resize import resize_array


def write_features(model_path: Path, view_directory: Path, view_count: int | None) -> None:
    """Write the features of the first `view_count` views, or of all, into VIEW_DIRECTORY/MODEL_STEM.

    For each of the backbone's outputs, mapI.npy is (N, h, w, C) int8, and scaleI.npy is its (N, 1, 1, C) float32 step.
    An interrupted call continues at the first view without features.
    """
    images, directory = np.load(view_directory / "image.npy", mmap_mode="r"), view_directory / model_path.stem
    state = threading.local()

    def compute_features(image: np.ndarray) -> dict[str, np.ndarray]:
        if not hasattr(state, "runner"):  # one thread each is faster than one interpreter on every core
            state.runner = LiteRTRunner.open(model_path, 1)
        image = resize_array(image, state.runner.metadata.input_size)
        features: dict[str, np.ndarray] = {}
        for name, (values,) in sorted(state.runner({"image": image[None].astype("float32")}).items(), reverse=True):
            scale = np.abs(values).max((0, 1), keepdims=True) / 127 + 1e-12
            features |= {name: np.round(values / scale).astype("int8"), name.replace("map", "scale"): scale}
        return features

    directory.mkdir(exist_ok=True)
    mode = "r+" if (directory / "scale0.npy").exists() else "w+"
    files = {
        name: np.lib.format.open_memmap(directory / f"{name}.npy", mode, value.dtype, (len(images), *value.shape))
        for name, value in compute_features(images[0]).items()
    }

    def write_row(row: int) -> None:
        for name, value in compute_features(images[row]).items():  # scale0 is last, and marks the row as complete
            files[name][row] = value

    with ThreadPoolExecutor(process_cpu_count()) as executor:
        list(executor.map(write_row, np.flatnonzero(files["scale0"][:view_count, 0, 0, 0] == 0)))
