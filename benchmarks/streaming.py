"""A depth stream against frame-by-frame prediction, on synthetic pans over the images of a data set.

python benchmarks/streaming.py DATA [--model M] [--depth-scale N] [--limit IMAGES]

Flicker is the mean absolute change of log depth of a scene point between frames.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from keras_rgbd.resize import resize_array
from keras_rgbd.samples import select_evenly_spaced
from keras_rvtaf import Depth, DepthEstimator, load_dataset
from keras_rvtaf.datasets import Sample

FRAME_COUNT, STEP, NOISE = 30, 3, 2.0  # the pan moves `STEP` pixels in each frame; sensor noise is out of 255
MARGIN = 16  # keeps NYU's white border out of view
LIVE_SIZE, LIVE_POINT_COUNT = (480, 640), 500


def crop_pan(array: np.ndarray) -> list[np.ndarray]:
    width = array.shape[1] - 2 * MARGIN - STEP * FRAME_COUNT
    return [array[MARGIN:-MARGIN, MARGIN + STEP * index :][:, :width] for index in range(FRAME_COUNT)]


def score_pan(predict: Callable[[np.ndarray], Depth], sample: Sample) -> list[float]:
    """Return the flicker, the AbsRel, and the number of changes of `is_metric`."""
    (pixels, ground_truth), rng = sample.read(), np.random.default_rng(0)
    frames = [np.clip(crop + rng.normal(0, NOISE, crop.shape), 0, 255).astype(np.uint8) for crop in crop_pan(pixels)]
    results = [predict(frame) for frame in frames]
    metres, expected = np.stack([depth.values for depth in results]), np.stack(crop_pan(ground_truth))
    return [
        np.abs(np.log(metres[1:, :, :-STEP] / metres[:-1, :, STEP:])).mean(),
        np.abs(metres[expected > 0] / expected[expected > 0] - 1).mean(),
        float(np.count_nonzero(np.diff([depth.is_metric for depth in results]))),
    ]


def measure_frame_rate(estimator: DepthEstimator, sample: Sample) -> float:
    """Return the frames per second of a stream at `LIVE_SIZE` with `LIVE_POINT_COUNT` new points in each frame."""
    stream, rng, durations = estimator.create_stream(fov=60), np.random.default_rng(0), []
    for crop, ground_truth in zip(*map(crop_pan, sample.read()), strict=True):
        frame, pixels = resize_array(crop, LIVE_SIZE), rng.choice(np.argwhere(ground_truth > 0), LIVE_POINT_COUNT)
        points = np.column_stack([(pixels * np.divide(LIVE_SIZE, crop.shape[:2]))[:, ::-1], ground_truth[*pixels.T]])
        start = time.perf_counter()
        _ = stream.predict(frame, known=points).metres
        durations.append(time.perf_counter() - start)
    return 1 / float(np.median(durations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="indoor-mobile")
    parser.add_argument("--depth-scale", type=float)
    parser.add_argument("--limit", type=int, default=8, help="pan over this many evenly spaced images")
    args = parser.parse_args()

    estimator = DepthEstimator.load(args.model)
    samples = select_evenly_spaced(load_dataset(args.data, depth_scale=args.depth_scale), args.limit)
    predictors: dict[str, Callable[[float | None], Callable[[np.ndarray], Depth]]] = {
        "Frame by frame": lambda focal: lambda frame: estimator.predict(frame, focal=focal),
        "Stream": lambda focal: estimator.create_stream(focal=focal).predict,
    }
    print("| | Flicker | AbsRel | Changes of `is_metric` in a pan |\n|---|--:|--:|--:|")
    for name, create_predictor in predictors.items():
        figures = np.mean([score_pan(create_predictor(sample.focal), sample) for sample in samples], axis=0)
        print(f"| {name} |", " | ".join(f"{figure:.3g}" for figure in figures), "|")
    print(f"{measure_frame_rate(estimator, samples[0]):.0f} frames per second with {LIVE_POINT_COUNT} points")


if __name__ == "__main__":
    main()
