"""Images a second of `to_tf_dataset`, beside the same work in a two-worker PyTorch `DataLoader`.

    KERAS_RGBD_PEER_PYTHON=peers/bin/python python benchmarks/input_pipeline.py nyu/dev_train.txt

DATA is a list of NYU pairs. Both sides decode each pair, take a random 416 × 544 crop, mirror half of the crops,
change brightness, saturation and hue, and return shuffled float32 batches of 6. The baseline uses the same OpenCV
calls as this package, which are faster than torchvision's. Each side runs in its own process, in alternation.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

BATCH_SIZE, CROP_SIZE, EPOCH_COUNT = 6, (416, 544), 3
RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


class BaselineDataset:
    """A map-style PyTorch data set of (image path, depth path, depth scale) rows."""

    def __init__(self, rows: list[list[Any]]) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        image_path, depth_path, scale = self.rows[index]
        rng = np.random.default_rng()
        image: Any = cv2.imread(image_path, cv2.IMREAD_COLOR_RGB)
        depth: Any = cv2.imread(depth_path, cv2.IMREAD_UNCHANGED)
        top, left = rng.integers(np.subtract(depth.shape, CROP_SIZE) + 1)
        image, depth = (x[top : top + CROP_SIZE[0], left : left + CROP_SIZE[1]] for x in (image, depth))
        if rng.random() < 0.5:
            image, depth = cv2.flip(image, 1), cv2.flip(depth, 1)
        brightness, saturation, hue = rng.uniform(-1, 1, 3)
        cos, sin = ((1 + 0.2 * saturation) * f(math.radians(18 * hue)) for f in (math.cos, math.sin))
        matrix = (1 + 0.2 * brightness) * np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        image = cv2.transform(image, np.linalg.inv(RGB_TO_YIQ) @ matrix @ RGB_TO_YIQ)
        return image, depth[..., None] / np.float32(scale)


class BaselineBatches:
    """The workers send uint8 images, which is faster than float32, and the main process converts each batch."""

    def __init__(self, rows: list[list[Any]]) -> None:
        from torch.utils.data import DataLoader

        self.loader = DataLoader(
            BaselineDataset(rows),
            BATCH_SIZE,
            True,
            num_workers=2,
            persistent_workers=True,
            multiprocessing_context="fork",
        )

    def __iter__(self) -> Any:
        return ((images.float(), depth) for images, depth in self.loader)


def create_batches(side: str, data: str) -> Iterable[Any]:
    if side == "DataLoader":
        return BaselineBatches(json.load(sys.stdin))
    from keras_rvtaf import load_dataset

    options = {"cache_bytes": 0} if side == "to_tf_dataset, no cache" else {}
    return load_dataset(data).to_tf_dataset(BATCH_SIZE, CROP_SIZE, augment=True, **options)


def measure_epoch(batches: Iterable[Any]) -> float:
    """Return the images a second of one epoch."""
    start = time.perf_counter()
    image_count = sum(len(images) for images, _ in batches)
    return image_count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        batches = create_batches(args.side, args.data)
        return print(json.dumps([measure_epoch(batches) for _ in range(EPOCH_COUNT)]))

    from keras_rvtaf import load_dataset

    rows = json.dumps([[str(sample.image), str(sample.depth), sample.scale] for sample in load_dataset(args.data)])
    interpreters = dict.fromkeys(("to_tf_dataset", "to_tf_dataset, no cache"), sys.executable)
    interpreters["DataLoader"] = os.environ.get("KERAS_RGBD_PEER_PYTHON", sys.executable)
    rates: dict[str, list[list[float]]] = {side: [] for side in interpreters}
    for _ in range(args.repeats):
        for side, python in interpreters.items():
            command = [python, __file__, args.data, "--side", side]
            process = subprocess.run(command, input=rows, stdout=subprocess.PIPE, text=True, check=True)
            rates[side].append(json.loads(process.stdout))
    print("| Images a second, median | First epoch | Later epochs |\n|---|--:|--:|")
    for side, runs in rates.items():
        first, later = statistics.median(x[0] for x in runs), statistics.median(y for x in runs for y in x[1:])
        print(f"| {side} | {first:.0f} | {later:.0f} |")


if __name__ == "__main__":
    main()
