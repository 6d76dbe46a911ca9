"""The sample and dataset types of every saliency layout."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_rgbd import samples
from keras_rgbd.files.alignment import resize_to_image
from keras_rgbd.files.depth import read_raw_depth
from keras_rgbd.files.images import read_image
from keras_rgbd.files.masks import read_mask
from keras_rgbd.geometry import Size

if TYPE_CHECKING:
    import tensorflow as tf


@dataclass(frozen=True, slots=True)
class Sample:
    """The paths of an image, its depth map (or None) and its ground-truth mask.

    Attributes:
        name: the image's relative path.
        scene: the scene or sequence, comparable across datasets, or None if unknown.
    """

    name: str
    image: Path
    depth: Path | None
    mask: Path
    scene: str | None = None

    @property
    def key(self) -> str:
        """The image's resolved path, which is equal for samples of the same file in different datasets."""
        return str(self.image.resolve())

    @property
    def group(self) -> str:
        """The directory part of `name`."""
        return self.name.rpartition("/")[0]

    def read(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Return uint8 (H, W, 3) RGB, float32 (H, W) depth in any unit with 0 for a hole, and a bool (H, W) mask."""
        pixels = read_image(self.image).pixels
        size = pixels.shape[:2]
        depth = resize_to_image(read_raw_depth(self.depth), size, self.depth) if self.depth else None
        return pixels, depth, resize_to_image(read_mask(self.mask), size, self.mask)


@dataclass(frozen=True, eq=False)
class Dataset(samples.Dataset[Sample]):
    """A sequence of saliency samples."""

    def to_tf_dataset(
        self, batch_size: int, image_size: Size | None = None, *, augment: bool = False, seed: int = 0, **options: Any
    ) -> tf.data.Dataset:
        """Return a finite `tf.data.Dataset` of `(inputs, targets)` batches for `model.fit`. Imports TensorFlow.

        Args:
            image_size: the (height, width) of each batch.
            augment: apply the training augmentation, and reshuffle in each epoch.
            options: further arguments of `keras_jldcf.training.pipeline.create_tf_dataset`.
        """
        from keras_jldcf.training.pipeline import create_tf_dataset

        return create_tf_dataset(self, batch_size, image_size, augment=augment, seed=seed, **options)
