"""Overlapping slow steps on threads, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from keras_rgbd.errors import escape_control_characters


def thread_map[A, B](function: Callable[[A], B], items: Iterable[A], worker_count: int = 2) -> Iterator[B]:
    """Like `map`, on threads: results and errors come in order, and `2 * worker_count` items are read ahead.

    On an error, Ctrl-C or `close()`, calls that haven't started are cancelled, and running ones aren't awaited.
    """
    executor = ThreadPoolExecutor(worker_count)
    try:
        yield from executor.map(function, items, buffersize=2 * worker_count)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def score_samples[A, B](score: Callable[[A], B], samples: Sequence[A]) -> Iterable[B]:
    """Yield each sample's score, with a progress bar. Three threads let reading, predicting and scoring overlap."""
    return show_progress(thread_map(score, samples, 3), len(samples), "Scoring")


def show_progress[A](items: Iterable[A], total: int | None, description: str) -> Iterable[A]:
    """Yield `items`, counted by a progress bar on standard error if that is a terminal."""
    from tqdm import tqdm

    return tqdm(items, escape_control_characters(description), total, leave=False, unit="image", disable=None)
