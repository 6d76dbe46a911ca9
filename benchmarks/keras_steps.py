"""The Keras training steps that `training.py` times, on the backend that KERAS_BACKEND names."""

import dataclasses

import numpy as np
from worker import Workload, run_timed_iterations

import keras_jldcf
import keras_rvtaf
from keras_jldcf.training import settings as saliency_settings
from keras_rgbd.training.data.batches import BatchGenerator
from keras_rgbd.training.devices import connect
from keras_rgbd.training.training_model import build_training_model
from keras_rvtaf.training import settings as depth_settings


def create_step(name: str, precision: str, *dimensions: str) -> Workload:
    """One update through `fit`, of the model that `train` or `fine_tune` compiles. The arguments are as in PyTorch."""
    (batch_size, *shape), rng = map(int, dimensions[:3]), np.random.default_rng(0)
    images, maps = rng.uniform(0, 255, (*shape, 3)).astype("f4"), rng.uniform(0.1, 1, (*shape, 1)).astype("f4")
    is_paper, frozen_layer_names = name in ("rvtaf", "jldcf"), []
    inputs: object
    loss: type
    settings: depth_settings.DepthSettings | saliency_settings.SaliencySettings
    if name in ("rvtaf", "indoor"):
        model = keras_rvtaf.build_rvtaf() if is_paper else keras_rvtaf.load_model(name)
        settings = depth_settings.DepthSettings(**({} if is_paper else depth_settings.FINE_TUNING))
        inputs, loss, frozen_layer_names = (
            images,
            keras_rvtaf.SILogLoss,
            ["room_blend", *(x.name for x in model.edge_layers)],
        )
    else:
        model = keras_jldcf.build_jldcf() if is_paper else keras_jldcf.load_model(name)
        settings = saliency_settings.SaliencySettings(
            **({"freeze_norm": True} if is_paper else saliency_settings.FINE_TUNING)
        )
        inputs, loss = {"rgb": images, "depth": maps}, keras_jldcf.SaliencyLoss
    settings = dataclasses.replace(settings, precision=precision)
    model = build_training_model(model, loss, settings, connect(), ["backbone"], frozen_layer_names)
    print(f"{sum(np.prod(variable.shape) for variable in model.trainable_weights)} trainable parameters")
    batches = BatchGenerator(lambda *_: (inputs, maps), 1).create_endless_dataset(batch_size)
    return lambda: model.fit(batches, steps_per_epoch=1, shuffle=False, verbose=0)


if __name__ == "__main__":
    run_timed_iterations({"step": create_step})
