import os
import shutil
import subprocess
import sys

import numpy as np

from recipes.matting.model import build_refiner, load_weights
from recipes.presets.data.pools import build_pool


def test_two_steps_write_weights_that_change_the_refiners_output(data, tmp_path):
    (tmp_path / "duts").mkdir()
    for image_path in sorted((data / "duts-val/RGB").iterdir())[:4]:
        shutil.copy(image_path, tmp_path / "duts")
        shutil.copy(data / "duts-val/GT" / f"{image_path.stem}.png", tmp_path / "duts")
    build_pool(tmp_path, "duts")
    shutil.copytree(tmp_path / "pools/duts", tmp_path / "pools/photos")

    inputs, outputs = np.random.default_rng(0).random((1, 96, 96, 5), "float32"), []
    model, weights_path = build_refiner(96, 96), tmp_path / "refiner.safetensors"
    command = [sys.executable, "-m", "recipes.matting.train", tmp_path, "--objects", data / "mattes/objects", "--tiny"]
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    for learning_rate in ("0", "3e-3"):
        options = ["--steps", "2", "--learning-rate", learning_rate, "--output", weights_path]
        subprocess.run([*command, *options], env=environment, check=True)
        load_weights(model, weights_path)
        outputs.append(np.asarray(model(inputs)))
    assert 1e-4 < np.abs(outputs[1] - outputs[0]).mean() < 10
