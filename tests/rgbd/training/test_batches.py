import numpy as np
import pytest
import tensorflow as tf

from keras_rgbd.training.data.augmentation import CropWindow, jitter_colour
from keras_rgbd.training.data.batches import BatchGenerator, SampleCache


def create_numbered_example(index, rng):
    return np.array([index, rng.random()], "float32"), np.zeros(1, "uint8")


def read_inputs(batches):
    return np.concatenate([inputs for inputs, _ in batches.as_numpy_iterator()])


def read_endless(sample_count, seed, batch_count, *arguments):
    generator = BatchGenerator(create_numbered_example, sample_count, seed)
    return read_inputs(generator.create_endless_dataset(*arguments).take(batch_count))


def test_endless_batches_are_full_and_each_pass_has_every_sample():
    rows = read_endless(5, 0, 10, 2)
    passes = rows[:, 0].reshape(4, 5)
    assert (np.sort(passes) == np.arange(5)).all()
    assert len(np.unique(passes, axis=0)) > 1
    assert len(set(rows[:, 1])) == 20


def test_examples_depend_only_on_the_seed_and_position():
    expected = read_endless(7, 3, 5, 4)
    np.testing.assert_array_equal(read_endless(7, 3, 3, 4, 8), expected[8:])
    for shard_index in (0, 1):
        np.testing.assert_array_equal(read_endless(7, 3, 5, 2, 0, shard_index, 2), expected[shard_index::2])
    assert not np.array_equal(read_endless(7, 4, 5, 4), expected)


def test_consecutive_epochs_equal_the_endless_sequence():
    batches = BatchGenerator(create_numbered_example, 7, seed=3).create_epoch_dataset(3)
    assert len(batches) == 3
    np.testing.assert_array_equal(np.concatenate([read_inputs(batches) for _ in range(2)]), read_endless(7, 3, 2, 7))


def test_an_unshuffled_epoch_is_in_order_and_repeats_exactly():
    batches = BatchGenerator(create_numbered_example, 5, shuffle=False).create_epoch_dataset(2)
    assert read_inputs(batches)[:, 0].tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(read_inputs(batches), read_inputs(batches))


def test_input_contexts_select_disjoint_shards_of_equal_size():
    shards = [
        BatchGenerator(create_numbered_example, 9).create_epoch_dataset(4, tf.distribute.InputContext(2, index, 2))
        for index in (0, 1)
    ]
    assert [len(shard) for shard in shards] == [2, 2]
    assert len({index for shard in shards for index in read_inputs(shard)[:, 0]}) == 8


@pytest.mark.parametrize(("max_bytes", "expected_reads"), [(30, [0, 1, 2]), (25, [0, 1, 2, 2]), (0, [0, 1, 2] * 2)])
def test_the_cache_keeps_samples_up_to_its_limit(max_bytes, expected_reads):
    cache, reads = SampleCache(max_bytes), []
    for index in [0, 1, 2] * 2:
        (array,) = cache.get_or_read(index, lambda index=index: reads.append(index) or (np.full(10, index, "uint8"),))
        assert array[0] == index
    assert reads == expected_reads


def test_sparse_depth_is_never_blended():
    depth = np.array([[0, 10], [0, 0]], "float32")
    actual = CropWindow(0, 0, 2, 2).transform_depth(depth, (4, 4))
    np.testing.assert_array_equal(actual, np.kron(depth, np.ones((2, 2))))
    assert set(CropWindow(0, 0, 9, 9, True).transform_depth(np.tile(depth, (5, 5)), (5, 7)).ravel()) == {0, 10}


def test_colour_jitter_preserves_grey_and_changes_brightness_by_at_most_a_fifth():
    image = np.array([[[100, 100, 100], [150, 100, 50]]], np.uint8)
    results = np.array([jitter_colour(image, np.random.default_rng(seed))[0] for seed in range(200)], int)
    grey, colour = results.swapaxes(0, 1)
    assert np.ptp(grey, axis=1).max() <= 1
    assert 80 <= grey.min() < 83 < 117 < grey.max() <= 120
    hue = (colour[:, 1] - colour[:, 2]) / (colour[:, 0] - colour[:, 2])
    assert 0.1 < hue.min() < 0.4 < 0.6 < hue.max() < 0.9
