import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.samples import Dataset, hold_out


def create_dataset(*counts):
    samples = [
        SimpleNamespace(name=f"{group}/{frame}.jpg", group=str(group), frame=frame)
        for group, count in enumerate(counts)
        for frame in range(count)
    ]
    random.Random(0).shuffle(samples)
    return Dataset(samples, Path("data"))


def test_slices_and_subsets_are_datasets():
    dataset = Dataset("abcde", Path("data"), skipped=2)
    part = dataset[1:][::-1].subset([0, 2])
    assert (list(part), part[-1], len(part), part.source, part.skipped) == (["e", "c"], "c", 2, Path("data"), 0)


def test_whole_groups_are_held_out():
    train, val = hold_out(create_dataset(*[10] * 20), 0.1)
    assert (len(train), len(val)) == (180, 20)
    assert not {sample.group for sample in train} & {sample.group for sample in val}


@pytest.mark.parametrize(("count", "held_count", "range_count"), [(2, 1, 1), (100, 10, 1), (1000, 100, 5)])
def test_one_group_gives_contiguous_ranges(count, held_count, range_count):
    train, val = hold_out(create_dataset(count), 0.1)
    numbers = {sample.frame for sample in val}
    assert (len(train), len(numbers)) == (count - held_count, held_count)
    assert sum(number - 1 not in numbers for number in numbers) == range_count


def test_groups_too_large_for_the_fraction_give_contiguous_ranges():
    assert [len(part) for part in hold_out(create_dataset(50, 50), 0.1)] == [90, 10]


def test_a_repeated_row_stays_in_one_split():
    train, val = hold_out(create_dataset(10).subset([*range(10)] * 3), 0.2)
    assert len(val) == 6
    assert not {sample.name for sample in train} & {sample.name for sample in val}


def test_one_image_cannot_be_split():
    with pytest.raises(UserError, match="val"):
        hold_out(create_dataset(1), 0.1)
