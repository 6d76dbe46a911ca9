"""The number of CPU threads that inference uses."""

import contextlib
import math
import os
from collections.abc import Iterator
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path

from keras_rgbd.errors import UserError, select_wording

MAX_DEFAULT_THREAD_COUNT = 8  # one image does not keep more threads busy

concurrent_call_count = ContextVar("concurrent_call_count", default=1)
"""The number of threads that predict at once. Their calls share a runner's threads, which is faster than queueing."""


def get_thread_count(num_threads: int | None = None) -> int:
    """Return `num_threads`, validated, or by default the number of CPUs that the affinity mask and quota allow."""
    if num_threads is None:
        quotas = [math.ceil(quota) for quota in read_cpu_quotas()]
        return min(os.process_cpu_count() or 1, MAX_DEFAULT_THREAD_COUNT, *quotas)
    if not isinstance(num_threads, Integral) or num_threads < 1:
        option = select_wording(command="--threads", python="num_threads")
        raise UserError(f"{option} must be a positive integer, got {num_threads!r}")
    return int(num_threads)


def read_cpu_quotas(root: Path = Path("/")) -> Iterator[float]:
    """Yield the quota, in CPUs, of each cgroup that limits this process: its own and their ancestors, in v1 and v2."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:  # not Linux
        return
    for _, controllers, name in (line.split(":", 2) for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        filenames = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        cgroup = Path(name.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            directory = root / "sys/fs/cgroup" / controllers / ancestor
            with contextlib.suppress(OSError):  # a container mounts only its own part of the hierarchy
                quota, period = b" ".join((directory / filename).read_bytes() for filename in filenames).split()
                if quota.isdigit():  # "max" or "-1" if unlimited
                    yield int(quota) / int(period)
