"""The worker process of `compare.py`. Workloads and baselines both run under it."""

import json
import resource
import sys
import time
from collections.abc import Callable, Mapping

type Workload = Callable[[], object]


def run_timed_iterations(factories: Mapping[str, Callable[..., Workload]]) -> None:
    """Create the workload that the arguments name. For each line of standard input, run it and print a JSON line."""
    replies, sys.stdout = sys.stdout, sys.stderr
    workload = factories[sys.argv[1]](*sys.argv[2:])
    for _ in sys.stdin:
        start = time.perf_counter()
        workload()
        seconds = time.perf_counter() - start
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"seconds": seconds, "megabytes": megabytes}), file=replies, flush=True)
