"""Running a command's jobs, and reporting each in one line."""

import contextlib
import itertools
import logging
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from keras_rgbd.errors import escape_control_characters
from keras_rgbd.files import ownership
from keras_rgbd.inference.threads import concurrent_call_count
from keras_rgbd.parallel import thread_map
from keras_rgbd_apps.commands.execution import describe_error, is_verbose, print_error
from keras_rgbd_apps.commands.jobs import PredictionJob

_MAX_WORKER_COUNT = 3  # reading, predicting and writing overlap
_MIN_IMAGE_COUNT_TO_DIVIDE_THREADS = 16  # fewer images don't repay the start-up of more interpreters


def run_jobs(
    jobs: Sequence[PredictionJob], process_job: Callable[[PredictionJob], str], num_threads: int | None = None
) -> int:
    """Process the images, a few at a time, and then the videos. Print the line that `process_job` returns for each.

    No failure of one job stops the others, and an error that several share is printed once.

    Returns:
        The exit code: 1 if any job failed, else 0.
    """
    image_jobs, video_jobs = ([job for job in jobs if job.is_video == is_video] for is_video in (False, True))
    worker_count = min(num_threads or _MAX_WORKER_COUNT, _MAX_WORKER_COUNT)
    image_call_count = worker_count if len(image_jobs) >= _MIN_IMAGE_COUNT_TO_DIVIDE_THREADS else 1

    def attempt_job(job: PredictionJob) -> tuple[PredictionJob, str, bool]:
        try:
            with concurrent_call_count.set(1 if job.is_video else image_call_count):
                line, has_failed = process_job(job), False
        except Exception as error:
            if is_verbose():
                traceback.print_exception(error)
            line, has_failed = describe_error(error), True
        return job, line.replace(str(job.source), job.name), has_failed

    if len(jobs) > 1 or video_jobs:
        _raise_allocator_thresholds()
    error_counts: Counter[str] = Counter()
    with _log_first_record_only(ownership.logger):
        outcomes = itertools.chain(thread_map(attempt_job, image_jobs, worker_count), map(attempt_job, video_jobs))
        for job, line, has_failed in outcomes:
            if not has_failed:
                print(escape_control_characters(line), flush=True)
                continue
            error_counts[line] += 1
            if error_counts[line] == 1:
                print_error(line if line.startswith(f"{job.name}:") else f"{job.name}: {line}")
    if repeat_count := error_counts.total() - len(error_counts):
        print_error(f"{repeat_count} more of the {len(jobs)} inputs failed for the same reason")
    return int(bool(error_counts))


def _raise_allocator_thresholds() -> None:
    """Make glibc reuse freed arrays, which it otherwise unmaps and then faults in again for every image.

    Freeing a block of up to 32 MiB raises its mmap threshold to that size, and its trim threshold to twice that
    (see mallopt(3)). The block is never touched, so it costs nothing with another allocator.
    """
    np.empty(16 * 2**20, np.uint8)


@contextlib.contextmanager
def _log_first_record_only(logger: logging.Logger) -> Iterator[None]:
    record_indices = itertools.count()

    def is_first(_: logging.LogRecord) -> bool:
        return next(record_indices) == 0

    logger.addFilter(is_first)
    try:
        yield
    finally:
        logger.removeFilter(is_first)
