"""Time a default fine-tune on 100 images, from before its imports, and print its validation scores.

It uses only the public API, so with another version of the packages on PYTHONPATH it times that version.
"""

import argparse
import importlib
import json
import time
from pathlib import Path

TASKS = {"depth": ("keras_rvtaf", "indoor"), "saliency": ("keras_jldcf", "general")}
IMAGE_COUNT = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path, help=f"a data set, of which {IMAGE_COUNT} evenly spaced samples are used")
    parser.add_argument("--out", type=Path, required=True, help="a new run directory")
    parser.add_argument("--from", dest="source", help="another model than the default preset")
    parser.add_argument("--settings", type=json.loads, default={}, help="a JSON object that overrides the defaults")
    args = parser.parse_args()

    start, (package_name, preset) = time.perf_counter(), TASKS[args.task]
    package = importlib.import_module(package_name)
    import keras

    step_times: list[float] = []

    class StepTimer(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: object = None) -> None:
            step_times.append(time.perf_counter() - start)
            if len(step_times) == 1:
                print(f"The first step ended after {step_times[0]:.1f} s", flush=True)

    dataset = package.load_dataset(args.data)
    dataset = dataset[:: max(len(dataset) // IMAGE_COUNT, 1)][:IMAGE_COUNT]
    scores = package.fine_tune(args.source or preset, dataset, args.out, callbacks=[StepTimer()], **args.settings)
    print(f"{len(step_times)} steps in {time.perf_counter() - start:.0f} s: {json.dumps(scores)}")


if __name__ == "__main__":
    main()
