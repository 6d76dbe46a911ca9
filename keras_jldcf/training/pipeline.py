"""A saliency data set as a `tf.data.Dataset`, for `model.fit`."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_jldcf.datasets import Dataset
from keras_jldcf.model import JLDCF
from keras_jldcf.presets import FALLBACK_DEPTH_PRESET
from keras_jldcf.training.preprocessing import EstimatedDepthStore, SaliencyPreprocessor
from keras_jldcf.training.settings import SaliencySettings
from keras_rgbd.geometry import Size
from keras_rgbd.layers import get_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.training.data.batches import DEFAULT_CACHE_BYTES, BatchGenerator, SampleCache
from keras_rgbd.training.data.preflight import require_samples
from keras_rgbd.training.settings import require_size


def create_tf_dataset(
    dataset: Dataset,
    batch_size: int,
    image_size: Size | None = None,
    *,
    augment: bool = False,
    seed: int = 0,
    model: keras.Model | None = None,
    input_context: tf.distribute.InputContext | None = None,
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    **augmentation: Any,
) -> tf.data.Dataset:
    """Return one epoch of float32 batches: {"rgb": (B, H, W, 3) in 0..255, "depth": (B, H, W, 1)}, and masks in 0..1.

    A missing depth map is estimated when it is first read, and kept in a temporary directory.

    Args:
        image_size: (H, W). By default the input size of `model`, or else the paper's 320 × 320.
        augment: shuffle and mirror, differently in each epoch.
        model: a model whose inputs, and whose estimator of missing depth, the batches must match.
        input_context: under `distribute_datasets_from_function`, selects one shard of the global `batch_size`.
        cache_bytes: the memory in which decoded samples are kept between epochs.
        augmentation: `flip`, `colour`, `zoom` and `spoil_depth`, as in `SaliencySettings`.
    """
    require_samples(dataset)
    if unknown := augmentation.keys() - {"flip", "colour", "zoom", "spoil_depth"}:
        raise TypeError(f"to_tf_dataset() got an unexpected keyword argument {min(unknown)!r}")
    settings = SaliencySettings(seed=seed, **augmentation)
    metadata, input_names = ModelMetadata("saliency", JLDCF.default_input_size), ["rgb", "depth"]
    if model:
        model = JLDCF.from_model(model)
        metadata, input_names = get_metadata(model), list(model.input)
    depth_store = None
    if any(sample.depth is None for sample in dataset):
        directory = Path(tempfile.mkdtemp(prefix="keras-rgbd-depth-"))
        depth_store = EstimatedDepthStore(directory, metadata.depth_model or FALLBACK_DEPTH_PRESET)
        weakref.finalize(depth_store, shutil.rmtree, directory, ignore_errors=True)
    preprocess = SaliencyPreprocessor(
        dataset,
        require_size("image_size", image_size or metadata.input_size),
        settings if augment else settings.without_augmentation(),
        input_names,
        depth_store,
        SampleCache(cache_bytes),
    )
    return BatchGenerator(preprocess, len(dataset), seed, augment).create_epoch_dataset(batch_size, input_context)
