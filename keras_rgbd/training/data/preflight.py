"""Validation of the data files before training starts. No Keras import."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from keras_rgbd.errors import UserError
from keras_rgbd.inference.threads import get_thread_count
from keras_rgbd.parallel import thread_map
from keras_rgbd.registry.cache import compute_sha256
from keras_rgbd.samples import Dataset, hold_out, select_evenly_spaced

FULL_SCAN_LIMIT = 1000
"""A data set of up to this many samples is decoded completely."""

PARTIAL_SCAN_COUNT = 200
"""The number of samples decoded from a larger data set, in addition to those that appear truncated."""

_END_MARKERS = {".png": b"IEND\xaeB`\x82", ".jpg": b"\xff\xd9", ".jpeg": b"\xff\xd9"}


def _read_tail(path: Path) -> tuple[int, bytes]:
    """Return a file's size and its last 64 bytes."""
    try:
        with path.open("rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 64, 0))
            return size, file.read(64)
    except OSError as error:
        raise UserError(f"{path}: can't be read ({error.strerror}); restore it, or remove it from the data") from error


def _has_end_marker(path: Path) -> bool:
    size, tail = _read_tail(path)
    return size > 0 and tail.endswith(_END_MARKERS.get(path.suffix.lower(), b""))


def list_sample_files(sample: Any) -> list[Path]:
    """Return the paths of a sample's image, depth map and mask, where it has them."""
    return [path for name in ("image", "depth", "mask") if (path := getattr(sample, name, None))]


def scan_samples[S, R](samples: Sequence[S], compute_statistics: Callable[[S], R], check_all: bool = False) -> list[R]:
    """Open every file of `samples`, and return the result of `compute_statistics` for each sample that is decoded."""
    if not check_all and len(samples) > FULL_SCAN_LIMIT:
        truncated = [sample for sample in samples if not all(map(_has_end_marker, list_sample_files(sample)))]
        samples = truncated + select_evenly_spaced(samples, PARTIAL_SCAN_COUNT)
    return list(thread_map(compute_statistics, samples, get_thread_count()))


def hash_sample_files(samples: Sequence[Any]) -> list[str]:
    """Return the SHA-256 of each distinct file of `samples`, in order of first use."""
    paths = dict.fromkeys(path for sample in samples for path in list_sample_files(sample))
    return list(thread_map(compute_sha256, paths, get_thread_count()))


def _find_duplicate_images(training_data: Sequence[Any], validation_data: Sequence[Any]) -> dict[int, Any]:
    """Map the index of each training image that is also a validation image, or a copy of one, to that sample."""
    get_digest = functools.cache(compute_sha256)

    def compute_signature(sample: Any) -> int:
        return hash((_read_tail(sample.image), getattr(sample, "index", None)))

    candidates = defaultdict(list)
    for sample in validation_data:
        candidates[compute_signature(sample)].append(sample)
    return {
        index: candidate
        for index, sample in enumerate(training_data)
        for candidate in candidates.get(compute_signature(sample), ())
        if sample.key == candidate.key or get_digest(sample.image) == get_digest(candidate.image)
    }


def require_samples(dataset: Dataset[Any]) -> None:
    if not len(dataset):
        raise UserError(f"{dataset.source}: the data set has no samples; check its path and layout")


def split_dataset[D: Dataset[Any]](data: D, val: D | None) -> tuple[D, D]:
    """Return training and validation data with no image in common. Without `val`, part of `data` is held out."""
    for dataset in (data, val):
        if dataset is not None:
            require_samples(dataset)
    training_data, validation_data = hold_out(data) if val is None else (data, val)
    duplicates = _find_duplicate_images(training_data, validation_data)
    if duplicates and (val is not None or len(duplicates) == len(training_data)):
        index, duplicate = next(iter(duplicates.items()))
        raise UserError(
            f"{duplicate.image}: this validation image is also the training image {training_data[index].name} "
            f"({len(duplicates)} in all), which would inflate the validation metrics; remove them from one data set"
        )
    return training_data.subset(i for i in range(len(training_data)) if i not in duplicates), validation_data
