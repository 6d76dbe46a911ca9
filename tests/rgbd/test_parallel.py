import itertools
import threading

import pytest

from keras_rgbd.parallel import thread_map


def test_calls_overlap_and_results_keep_their_order():
    later_call_finished = threading.Event()

    def double_number(number):
        if number == 0:
            assert later_call_finished.wait(300)
        later_call_finished.set()
        return number * 2

    assert list(thread_map(double_number, range(20))) == list(range(0, 40, 2))


def test_read_ahead_of_an_infinite_iterator_is_bounded():
    source = itertools.count()
    assert next(thread_map(str, source, worker_count=2)) == "0"
    assert next(source) == 5  # the item that was yielded, and four more


def test_interrupt_neither_waits_for_calls_nor_starts_more():
    release_event, finished_calls = threading.Event(), []

    def generate_items():
        yield from range(3)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(thread_map(lambda number: finished_calls.append(release_event.wait(300)), generate_items()))
    finished_count = len(finished_calls)
    release_event.set()
    assert finished_count == 0


def test_error_is_raised_after_earlier_results():
    results = thread_map(lambda number: 1 / number, [1, 0, 2])
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)
