"""Image files inside a TensorFlow graph: the counterpart of `read_image` in `serve_bytes`."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from keras_rgbd.export.graph import InferenceGraph, Tensors
from keras_rgbd.layers import Tensor

MAX_PIXELS = 25_000_000
MAX_BYTES = 32 * 2**20
MAX_BATCH = 32
_HEAD_LENGTH = 2**18  # EXIF is looked for in this many bytes at the file's start
_ORIENTATION, _EXIF_IFD, _FOCAL_35MM = 0x0112, 0x8769, 0xA405


class DecodedImageTensor(NamedTuple):
    """Upright pixels (H, W, C) as stored, and the focal length in pixels from EXIF, or 0."""

    pixels: Tensor
    focal: Tensor


def decode_image(content: Tensor, channels: int = 3, dtype: tf.DType = tf.uint8) -> DecodedImageTensor:
    """Decode a JPEG or PNG file. A file beyond the limits is rejected from its header."""
    head = tf.cast(
        tf.io.decode_raw(tf.strings.substr(content, 0, _HEAD_LENGTH), tf.uint8, fixed_length=_HEAD_LENGTH), tf.int64
    )
    head = tf.reshape(head, [_HEAD_LENGTH])
    is_png = tf.reduce_all(head[:4] == list(b"\x89PNG"))
    is_jpeg = tf.reduce_all(head[:2] == [0xFF, 0xD8])
    with tf.control_dependencies([tf.Assert(is_png | is_jpeg, ["Send a JPEG or PNG file"])]):
        dimensions = tf.cond(
            is_png,
            lambda: tf.reduce_sum(tf.reshape(head[16:24], (2, 4)) * [2**24, 2**16, 2**8, 1], 1),
            lambda: tf.image.extract_jpeg_shape(content, tf.int64)[:2],
        )
    dimensions = tf.cast(dimensions, tf.float32)
    is_within_limits = (tf.reduce_prod(dimensions) <= MAX_PIXELS) & (tf.strings.length(content) <= MAX_BYTES)
    with tf.control_dependencies(
        [tf.Assert(is_within_limits, [f"Send at most {MAX_PIXELS} pixels and {MAX_BYTES} bytes"])]
    ):
        pixels = tf.cond(
            is_png,
            lambda: tf.io.decode_png(content, channels, dtype),
            lambda: tf.cast(tf.io.decode_jpeg(content, channels, dct_method="INTEGER_ACCURATE"), dtype),
        )

    orientation, millimetres = _parse_exif(head)
    orientation = tf.where(orientation > 0, orientation, _parse_xmp_orientation(content))

    def is_orientation(*values: int) -> Tensor:
        return tf.reduce_any(orientation == tf.constant(values, tf.int64))

    pixels = tf.cond(is_orientation(5, 6, 7, 8), lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
    pixels = tf.reverse(pixels, tf.boolean_mask([0, 1], [is_orientation(3, 4, 7, 8), is_orientation(2, 3, 6, 7)]))
    focal = tf.cast(millimetres, tf.float32) * tf.norm(dimensions) / math.hypot(36, 24)
    return DecodedImageTensor(tf.ensure_shape(pixels, (None, None, channels)), focal)


def _parse_exif(head: Tensor) -> tuple[Tensor, Tensor]:
    """Return the orientation and the 35 mm equivalent focal length in a file's first bytes, each 0 if absent."""

    def find_end(marker: bytes) -> Tensor:
        matches = tf.reduce_all([head[i : _HEAD_LENGTH - 8 + i] == byte for i, byte in enumerate(marker)], 0)
        return tf.reduce_min(tf.concat([tf.where(matches)[:, 0] + len(marker), [_HEAD_LENGTH]], 0))

    start = tf.minimum(find_end(b"Exif\0\0"), find_end(b"eXIf"))

    def read_integer(offset: Tensor, length: int) -> Tensor:
        indices = tf.range(length, dtype=tf.int64)
        digits = tf.gather(head, tf.minimum(start + offset[..., None] + indices, _HEAD_LENGTH - 1))
        little_endian = tf.gather(head, tf.minimum(start, _HEAD_LENGTH - 1)) == ord("I")
        return tf.reduce_sum(digits * 256 ** tf.where(little_endian, indices, indices[::-1]), -1)

    def read_tag(ifd_offset: Tensor, tag: int, length: int) -> Tensor:
        entries = ifd_offset + 2 + 12 * tf.range(read_integer(ifd_offset, 2))
        present = (read_integer(entries, 2) == tag) & (start < _HEAD_LENGTH) & (ifd_offset > 0)
        return tf.reduce_sum(read_integer(entries + 8, length) * tf.cast(present, tf.int64))

    first_ifd = read_integer(tf.constant(4, tf.int64), 4)
    return read_tag(first_ifd, _ORIENTATION, 2), read_tag(read_tag(first_ifd, _EXIF_IFD, 4), _FOCAL_35MM, 2)


def _parse_xmp_orientation(content: Tensor) -> Tensor:
    """Return the value of tiff:Orientation, as an attribute or an element, in a file's first bytes. 0 if absent."""
    # The first piece precedes the name. A value follows it as `="6"` or `>6`.
    pieces = tf.strings.split(tf.strings.substr(content, 0, _HEAD_LENGTH), "tiff:Orientation", maxsplit=1)
    text = tf.strings.substr(tf.concat([pieces, [""]], 0)[1], 0, 3)
    codes = tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=3), tf.int64) - ord("0")
    return tf.reduce_max(tf.where((codes >= 1) & (codes <= 8), codes, tf.zeros_like(codes)))


def encode_png(values: Tensor, dtype: tf.DType) -> Tensor:
    """Return a grey PNG file of (H, W, 1) values, rounded."""
    return tf.io.encode_png(tf.cast(tf.round(values), dtype), compression=1)


def run_closest_graph(
    graphs: Sequence[InferenceGraph], pixels: Tensor, predict: Callable[[InferenceGraph], Tensors]
) -> Tensors:
    """Return the result of `predict` for the graph whose input size distorts `pixels` least."""
    height, width = tf.unstack(tf.cast(tf.shape(pixels)[:2], tf.float32))
    distortions = [
        tf.abs(tf.math.log(g.metadata.input_size[1] / g.metadata.input_size[0] * height / width)) for g in graphs
    ]
    return tf.switch_case(tf.argmin(distortions, output_type=tf.int32), [lambda g=g: predict(g) for g in graphs])


def build_batch_signature(
    predict: Callable[[Tensors], Tensors], inputs: Sequence[str], outputs: dict[str, tf.DType]
) -> Callable:
    """Return a `tf.function` that maps `predict`, a function of one set of files, over a batch."""

    def serve(*files: Tensor) -> Tensors:
        with tf.control_dependencies([tf.Assert(tf.size(files[0]) <= MAX_BATCH, [f"Send at most {MAX_BATCH} images"])]):
            named = {name: tf.identity(batch) for name, batch in zip(inputs, files, strict=True)}
        return tf.map_fn(predict, named, parallel_iterations=1, fn_output_signature=outputs)

    return tf.function(serve, [tf.TensorSpec([None], tf.string, name) for name in inputs], autograph=False)
