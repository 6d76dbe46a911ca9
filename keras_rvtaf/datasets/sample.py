"""The sample and dataset types of every depth layout."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import ExifTags, Image

from keras_rgbd import samples
from keras_rgbd.errors import UserError
from keras_rgbd.files.alignment import check_aligned, resize_to_image
from keras_rgbd.files.decoding import check_size
from keras_rgbd.files.depth import read_depth, zero_depth_outside_range, zero_invalid_depth
from keras_rgbd.files.images import read_image
from keras_rgbd.geometry import Size

if TYPE_CHECKING:
    import tensorflow as tf

HDF5_SUFFIXES = (".h5", ".mat")


@dataclass(frozen=True, slots=True)
class Sample:
    """The paths of an image and its ground-truth depth.

    Attributes:
        name: the image's relative path, which identifies it within the dataset.
        image, depth: their files. For NYU's `.mat` and FastDepth's `.h5`, both are that file.
        scale: the depth file's units per metre, or None if the file must state them or hold metres.
        focal: the focal length in pixels of the stored image, or None if unknown.
        index: the index in a `.mat` file, from 0.
        group: the directory, scene or drive that `hold_out` keeps in one split.
        min_depth, max_depth: in metres. Depth outside this range is a hole.
        scene: the scene, drive or sequence, comparable across datasets, or None if unknown.
    """

    name: str
    image: Path
    depth: Path
    scale: float | None = None
    focal: float | None = None
    index: int | None = None
    group: str = ""
    min_depth: float | None = None
    max_depth: float | None = None
    scene: str | None = None

    @property
    def key(self) -> str:
        """The image's resolved path and index, equal for samples of the same image in different datasets."""
        return f"{self.image.resolve()}{'' if self.index is None else f'#{self.index}'}"

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the image as uint8 (H, W, 3) RGB, and its depth as float32 (H, W) metres with 0 for a hole."""
        pixels, metres = self.read_unresized()
        return pixels, resize_to_image(metres, pixels.shape[:2], self.depth)

    def read_unresized(self) -> tuple[np.ndarray, np.ndarray]:
        """Like `read`, but the depth map keeps its stored size."""
        pixels = self._read_hdf5_image() if self._is_hdf5 else read_image(self.image).pixels
        metres = self.read_depth()
        check_aligned(metres, pixels.shape[:2], self.depth)
        return pixels, metres

    def read_depth(self) -> np.ndarray:
        """Return the depth map alone, at its stored size, as float32 (h, w) metres with 0 for a hole."""
        metres = self._read_hdf5_depth() if self._is_hdf5 else read_depth(self.depth, self.scale)
        return zero_depth_outside_range(metres, self.min_depth, self.max_depth)

    def size(self) -> Size:
        """Return the upright image's (height, width). For a JPEG or PNG with no rotation tag, read only the header."""
        with suppress(OSError, Image.DecompressionBombError), Image.open(self.image, formats=("JPEG", "PNG")) as image:
            has_metadata = "exif" in image.info or "xmp" in image.info
            if not has_metadata or image.getexif().get(ExifTags.Base.Orientation, 1) in (1, 2, 3, 4):
                return image.height, image.width
        return self.read_unresized()[0].shape[:2]

    @property
    def _is_hdf5(self) -> bool:
        return self.image.suffix.lower() in HDF5_SUFFIXES

    def _read_hdf5_image(self) -> np.ndarray:
        values = self._read_hdf5_array(("rgb",) if self.index is None else ("images",), (3,), "u1")
        return np.ascontiguousarray(np.moveaxis(values, 0, -1) if self.index is None else values.T)

    def _read_hdf5_depth(self) -> np.ndarray:
        values = self._read_hdf5_array(("depth",) if self.index is None else ("rawDepths", "depths"), (), "f")
        return zero_invalid_depth(values if self.index is None else values.T)

    def _read_hdf5_array(self, keys: tuple[str, ...], channel_shape: tuple[int, ...], type_code: str) -> np.ndarray:
        """Read this sample's array under the first of `keys` that exists, after validating its shape and dtype."""
        import h5py

        try:
            with h5py.File(self.image) as file:
                array = file[next((key for key in keys if key in file), keys[0])]
                shape = array.shape if self.index is None else array.shape[1:]
                if len(shape) < 2 or shape[:-2] != channel_shape or not array.dtype.str[1:].startswith(type_code):
                    raise TypeError(f"unexpected shape {shape} or dtype {array.dtype}")
                check_size(shape[-2], shape[-1], self.image)
                return array[() if self.index is None else self.index]
        except (OSError, KeyError, IndexError, TypeError) as error:
            raise UserError(
                f"{self.image}: is missing or corrupt, or has neither the layout of NYU's .mat nor that of "
                "FastDepth's .h5 files. Download it again."
            ) from error


@dataclass(frozen=True, eq=False)
class Dataset(samples.Dataset[Sample]):
    """A sequence of depth samples.

    Attributes:
        min_depth, max_depth: the range in metres, or None where neither the layout nor the caller sets one.
        protocol: the name of the layout's default evaluation protocol.
    """

    min_depth: float | None = None
    max_depth: float | None = None
    protocol: str = "none"

    def to_tf_dataset(
        self, batch_size: int, image_size: Size | None = None, *, augment: bool = False, seed: int = 0, **options: Any
    ) -> tf.data.Dataset:
        """Return a finite `tf.data.Dataset` of `(inputs, targets)` batches for `model.fit`. Imports TensorFlow.

        Args:
            image_size: the (height, width) of each batch.
            augment: apply the training augmentation, and reshuffle in each epoch.
            options: further arguments of `keras_rvtaf.training.pipeline.create_tf_dataset`.
        """
        from keras_rvtaf.training.pipeline import create_tf_dataset

        return create_tf_dataset(self, batch_size, image_size, augment=augment, seed=seed, **options)
