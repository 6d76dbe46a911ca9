"""A dataset as a sequence of small records, and its train/validation split."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, overload

from keras_rgbd.datasets.directories import get_natural_sort_key
from keras_rgbd.errors import UserError, format_option

_MAX_RANGE_COUNT = 5
_MIN_RANGE_LENGTH = 20


@dataclass(frozen=True)
class LazySequence[S](Sequence[S]):
    """`create_item(row)` for each row, computed on access: a list file's rows are far smaller than its samples."""

    create_item: Callable[[Any], S]
    rows: Sequence[Any]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[S]:
        return map(self.create_item, self.rows)

    def __getitem__(self, index: Any) -> Any:
        return (
            LazySequence(self.create_item, self.rows[index])
            if isinstance(index, slice)
            else self.create_item(self.rows[index])
        )


@dataclass(frozen=True, eq=False)
class Dataset[S](Sequence[S]):
    """Samples that read their files on demand. Each has a `name`, a `key`, a `group` and a `scene`.

    Attributes:
        source: the directory or file that was loaded.
        skipped: the number of entries that gave no sample, such as rows without ground truth. 0 for a subset.
    """

    samples: Sequence[S] = field(repr=False)
    source: Path
    skipped: int = 0

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[S]:
        return iter(self.samples)

    @overload
    def __getitem__(self, index: int) -> S: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> S | Self:
        return self.subset(range(len(self))[index]) if isinstance(index, slice) else self.samples[index]

    def subset(self, indices: Iterable[int]) -> Self:
        """Return the samples at `indices`, in that order."""
        return replace(self, samples=LazySequence(self.samples.__getitem__, list(indices)), skipped=0)


def select_evenly_spaced[S](samples: Sequence[S], max_count: int) -> list[S]:
    """Return at most `max_count` samples, evenly spaced from the first to the last."""
    sample_count = min(max_count, len(samples))
    return [samples[index * (len(samples) - 1) // max(sample_count - 1, 1)] for index in range(sample_count)]


def find_shared_scenes(first: Iterable[Any], second: Iterable[Any]) -> list[str]:
    """Return the scenes, drives or sequences that both datasets have samples of, in natural order."""
    scenes = {sample.scene for sample in first} & {sample.scene for sample in second}
    return sorted(filter(None, scenes), key=get_natural_sort_key)


def hold_out[D: Dataset[Any]](dataset: D, validation_fraction: float = 0.1) -> tuple[D, D]:
    """Split `dataset` into (train, validation), deterministically.

    Adjacent frames are correlated, so validation takes whole groups (scenes or drives) that total about
    `validation_fraction` of the images. If the groups are too few or too large, it takes contiguous ranges of frames.
    """
    if not 0 < validation_fraction < 1:
        raise UserError(f"validation_fraction must be in (0, 1), got {validation_fraction}. A typical value is 0.1.")
    rows = [(sample.name, sample.group) for sample in dataset]
    groups = dict(rows)
    if len(groups) < 2:
        raise UserError(
            f"{dataset.source}: one image can't be split for validation. Add images, or pass {format_option('val')}."
        )
    image_count = min(max(round(validation_fraction * len(groups)), 1), len(groups) - 1)
    held_out = _select_whole_groups(groups, image_count) or _select_contiguous_ranges(
        sorted(groups, key=get_natural_sort_key), image_count
    )
    train = dataset.subset(index for index, (name, _) in enumerate(rows) if name not in held_out)
    return train, dataset.subset(index for index, (name, _) in enumerate(rows) if name in held_out)


def _select_whole_groups(groups: dict[str, str], image_count: int) -> set[str]:
    """Return the names in whole groups that total 0.5 to 1.5 times `image_count`, or an empty set."""
    members = defaultdict(list)
    for name, group in groups.items():
        members[group].append(name)
    selected: set[str] = set()
    max_count = min(1.5 * image_count, len(groups) - 1)
    for group in random.Random(0).sample(sorted(members), len(members)):
        if len(selected) < image_count and len(selected) + len(members[group]) <= max_count:
            selected.update(members[group])
    return selected if len(selected) >= image_count / 2 else set()


def _select_contiguous_ranges(names: list[str], image_count: int) -> set[str]:
    """Return `image_count` names in evenly spaced ranges, of which the last ends with the last name."""
    range_count = min(max(image_count // _MIN_RANGE_LENGTH, 1), _MAX_RANGE_COUNT)
    remaining_count = len(names) - image_count
    return {
        names[index + remaining_count * (index * range_count // image_count + 1) // range_count]
        for index in range(image_count)
    }
