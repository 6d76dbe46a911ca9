"""Training the bottleneck, and then the decoder, on cached features."""

from collections.abc import Callable
from pathlib import Path

import jax
import keras
import numpy as np

from keras_rgbd.geometry import Size
from keras_rgbd.layers import get_metadata
from keras_rvtaf.layers.experts import ROOM_RANGE_FRACTION
from recipes.presets.frozen.configs import Stage
from recipes.presets.frozen.models import build_bottleneck, build_decoder, has_room_expert
from recipes.presets.frozen.sampling import create_view_sampler, flip_view, get_input_names, open_views, predict_views
from recipes.presets.frozen.views import VIEW_SIZE
from recipes.presets.training.labelling import resize_batch
from recipes.presets.training.losses import compute_depth_loss
from recipes.presets.training.trainer import Batch, LearningRates, Trainer


def _compute_coarse_loss(outputs: Batch, targets: Batch) -> dict[str, jax.Array]:
    """At this resolution a sensor's gradients are reliable too."""
    return compute_depth_loss(outputs, targets | {"sharp": 0.25 + 0.25 * targets["sharp"]})


def train_bottleneck(model: keras.Model, root: Path, preset: str, stage: Stage) -> None:
    """Train the general bottleneck by itself, so that it also learns rooms and its errors differ from the expert's."""
    part = build_bottleneck(model)
    first_view = {name: x[:1] for name, x in open_views(root, "pairs", preset).items()}
    size = predict_views(part, first_view, 1)["depth"].shape[1:3]
    _fit(part, _compute_coarse_loss, root, preset, stage, size)


def train_decoder(model: keras.Model, root: Path, preset: str, stage: Stage, size: Size) -> None:
    """Train the decoder and the uncertainty at the preset's input `size`."""
    model.get_layer("head").calibration.assign([1.0, 0.0])
    _fit(build_decoder(model), compute_depth_loss, root, preset, stage, size)


def centre_scale(model: keras.Model, root: Path, preset: str) -> None:
    """Remove the bias in scale that the decoder's small batches leave, as measured on the views of the pool "val".

    The reference is the room expert if there is one: it was fitted to many more rooms than that pool has.
    """
    views = open_views(root, "val", preset)
    size = get_metadata(model).input_size
    depth = predict_views(build_decoder(model), views | {"image": np.asarray(resize_batch(views["image"], size))})[
        "depth"
    ]
    expected = views["log"]
    if has_room_expert(model):
        room_depth = ROOM_RANGE_FRACTION * predict_views(build_bottleneck(model, "room_coarse"), views)["depth"]
        expected = np.log(resize_batch(room_depth, VIEW_SIZE)[..., 0])
    errors = np.log(resize_batch(depth, VIEW_SIZE)[..., 0]) - expected
    bias = model.get_layer("head").logit.bias
    bias.assign(bias - np.mean([np.median(x[mask]) for x, mask in zip(errors, views["valid"], strict=True)]))


def _fit(part: keras.Model, loss: Callable, root: Path, preset: str, stage: Stage, size: Size) -> None:
    rates = LearningRates(stage.learning_rate, 0, use_muon=True, weight_decay=stage.weight_decay)
    trainer = Trainer(part, flip_view, loss, rates)
    pools, fractions = [open_views(root, x, preset) for x in stage.pool_fractions], [*stage.pool_fractions.values()]
    sampler = create_view_sampler(pools, fractions, get_input_names(part), stage.batch_size, size)
    trainer.fit(sampler, [max(size)], stage.step_count, lambda line: print(f"{preset}, {line}", flush=True))
    trainer.assign_weights()
