"""The tf.data pipeline of `to_tf_dataset` and `train`. Each example depends only on the seed and its position."""

import functools
import itertools
import threading
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import tensorflow as tf

from keras_rgbd.errors import UserError

type Preprocessor = Callable[[int, np.random.Generator], Any]
"""From a sample index and a generator for its augmentation to (inputs, targets), arrays of fixed shapes."""

DEFAULT_CACHE_BYTES = 2**31

_without_autograph = tf.autograph.experimental.do_not_convert


class SampleCache:
    """Keeps decoded samples in memory until they take `max_bytes`. Safe on any thread.

    Nothing is evicted: every epoch reads each sample once, so replacing entries would gain nothing.
    """

    def __init__(self, max_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        self._free_bytes = max_bytes
        self._entries: dict[int, Any] = {}
        self._lock = threading.Lock()

    def get_or_read[T: tuple[Any, ...]](self, index: int, read: Callable[[], T]) -> T:
        """Return the arrays of sample `index`, calling `read` unless they are cached. Callers must not modify them."""
        if index in self._entries:
            return self._entries[index]
        arrays = read()
        byte_count = sum(array.nbytes for array in arrays if array is not None)
        with self._lock:
            if index not in self._entries and byte_count <= self._free_bytes:
                self._entries[index] = arrays
                self._free_bytes -= byte_count
        return arrays


class BatchGenerator:
    """An endless sequence of examples: consecutive passes over `sample_count` samples, each shuffled if `shuffle`.

    Attributes:
        error: the exception that `preprocess` raised, if any. tf.data replaces it with an `OpError`.
    """

    def __init__(self, preprocess: Preprocessor, sample_count: int, seed: int = 0, shuffle: bool = True) -> None:
        self.preprocess, self.sample_count, self.seed, self.shuffle = preprocess, sample_count, seed, shuffle
        self.error: Exception | None = None
        self._get_order = functools.lru_cache(2)(
            lambda pass_index: np.random.default_rng((seed, 0, pass_index)).permutation(sample_count)
        )

    def __getitem__(self, position: int) -> Any:
        pass_index, index = divmod(position, self.sample_count)
        if self.shuffle:
            index = int(self._get_order(pass_index)[index])
        return self.preprocess(index, np.random.default_rng((self.seed, 1, position)))

    def create_endless_dataset(
        self, batch_size: int, start: int = 0, shard_index: int = 0, shard_count: int = 1
    ) -> tf.data.Dataset:
        """Return full float32 batches of every `shard_count`th example from position `start` + `shard_index`."""
        positions = tf.data.Dataset.counter(start + shard_index, shard_count)
        return self._load_batches(positions, batch_size, drop_remainder=True)

    def create_epoch_dataset(
        self, batch_size: int, input_context: tf.distribute.InputContext | None = None
    ) -> tf.data.Dataset:
        """Return float32 batches of one pass. If `shuffle`, each iteration is the next pass.

        With an `input_context`, `batch_size` is global, and only that input pipeline's shard is read.
        """
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise UserError(f"batch_size must be a positive integer, got {batch_size!r}")
        context = input_context or tf.distribute.InputContext()
        shard_size = self.sample_count // context.num_input_pipelines  # equal shards keep the workers in step
        pass_indices = itertools.count() if self.shuffle else itertools.repeat(0)

        def list_positions() -> np.ndarray:
            start = next(pass_indices) * self.sample_count + context.input_pipeline_id
            return start + context.num_input_pipelines * np.arange(shard_size, dtype=np.int64)

        def start_pass(_: tf.Tensor) -> tf.data.Dataset:
            positions = tf.ensure_shape(tf.numpy_function(list_positions, [], tf.int64), [shard_size])
            return tf.data.Dataset.from_tensor_slices(positions)

        positions = tf.data.Dataset.range(1).flat_map(_without_autograph(start_pass))
        positions = positions.apply(tf.data.experimental.assert_cardinality(shard_size))
        return self._load_batches(positions, context.get_per_replica_batch_size(batch_size), drop_remainder=False)

    def _load_batches(self, positions: tf.data.Dataset, batch_size: int, drop_remainder: bool) -> tf.data.Dataset:
        template = self[0]
        leaves = tf.nest.flatten(template)

        def read_example(position: np.int64) -> list[np.ndarray]:
            try:
                return tf.nest.flatten(self[int(position)])
            except Exception as error:
                self.error = error
                raise

        def load_example(position: tf.Tensor) -> Any:
            arrays = tf.numpy_function(read_example, [position], [leaf.dtype for leaf in leaves])
            shaped = [tf.ensure_shape(array, leaf.shape) for array, leaf in zip(arrays, leaves, strict=True)]
            return tf.nest.pack_sequence_as(template, shaped)

        def cast_batch(*batch: Any) -> Any:
            return tf.nest.map_structure(lambda x: tf.cast(x, tf.float32), batch)

        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        return (
            positions.map(_without_autograph(load_example), tf.data.AUTOTUNE, deterministic=True)
            .batch(batch_size, drop_remainder=drop_remainder)
            .map(_without_autograph(cast_batch))
            .prefetch(2)
            .with_options(options)
        )
