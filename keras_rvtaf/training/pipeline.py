"""A depth data set as a `tf.data.Dataset`, for `model.fit`."""

import math
import statistics
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size
from keras_rgbd.layers import get_metadata
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rgbd.samples import select_evenly_spaced
from keras_rgbd.training.data.batches import DEFAULT_CACHE_BYTES, BatchGenerator, SampleCache
from keras_rgbd.training.data.preflight import require_samples
from keras_rgbd.training.settings import require_size
from keras_rvtaf.datasets import Dataset
from keras_rvtaf.model import RVTAF
from keras_rvtaf.training.dataset_statistics import read_frame
from keras_rvtaf.training.preprocessing import DepthPreprocessor, scale_size
from keras_rvtaf.training.settings import PAPER_CROPS, resolve_settings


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
    """Return one epoch of float32 batches: RGB (B, H, W, 3) in 0..255, and metres (B, H, W, 1) with 0 for a hole.

    Whole frames are resized to `image_size`. With `augment`, an `image_size` in the proportions of the paper's crop
    (416 × 544 of a 480 × 640 frame, 352 × 704 of KITTI's) takes that crop at a random position instead.

    Args:
        image_size: (H, W). By default the input size of `model`, or else the size of the frames or the paper's crop.
        augment: shuffle, mirror and change colours, differently in each epoch.
        model: a trained model, to whose camera and range the targets are converted.
        input_context: under `distribute_datasets_from_function`, selects one shard of the global `batch_size`.
        cache_bytes: the memory in which decoded samples are kept between epochs.
        augmentation: `flip`, `colour`, `zoom`, `crop` and `kb_crop`, as in `DepthSettings`.
    """
    require_samples(dataset)
    if unknown := augmentation.keys() - {"flip", "colour", "zoom", "crop", "kb_crop"}:
        raise TypeError(f"to_tf_dataset() got an unexpected keyword argument {min(unknown)!r}")
    settings = resolve_settings(dataset.protocol, {"seed": seed, **augmentation})
    frame_size = statistics.mode(read_frame(x, settings.kb_crop)[1].shape for x in select_evenly_spaced(dataset, 5))
    metadata = get_metadata(RVTAF.from_model(model)) if model else ModelMetadata("depth", frame_size)
    image_size = require_size("image_size", image_size) if image_size else metadata.input_size if model else None
    if not augment:
        settings = settings.without_augmentation()
    elif "crop" not in augmentation and (crop := PAPER_CROPS.get(frame_size)):
        height, width = image_size or crop
        settings = replace(settings, crop=crop if math.isclose(height * crop[1], width * crop[0]) else None)
    crop_size = settings.crop or frame_size
    if crop_size[0] > frame_size[0] or crop_size[1] > frame_size[1]:
        raise UserError(f"{dataset.source}: crop {crop_size} exceeds the frame size {frame_size}")
    image_size = image_size or crop_size

    preprocess = DepthPreprocessor(dataset, frame_size, metadata, settings, image_size, SampleCache(cache_bytes))
    batches = BatchGenerator(preprocess, len(dataset), seed, augment).create_epoch_dataset(batch_size, input_context)
    batches.frame_size = scale_size(frame_size, image_size, crop_size)  # read by `TaskModel.fit`
    return batches
