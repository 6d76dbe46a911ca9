"""Depth completion against two baselines, for each number of measured points.

python benchmarks/completion.py DATA [--model M] [--counts 20,500] [--depth-scale N] [--limit FRAMES]

Points are drawn at random from the ground-truth pixels that the data set's protocol scores. AbsRel is computed on the
other such pixels, for each frame, and then averaged.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.interpolate import griddata

from keras_rgbd.parallel import show_progress
from keras_rgbd.samples import select_evenly_spaced
from keras_rvtaf import Depth, DepthEstimator, load_dataset
from keras_rvtaf.evaluation.protocols import PROTOCOLS

MAX_SCORED_COUNT = 20_000  # pixels in each frame
OUTLIER_FRACTION = 0.05


def interpolate_points(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Interpolate (N, 3) points linearly at (M, 2) pixels, with the nearest value outside their convex hull."""
    nearest = griddata(points[:, :2], points[:, 2], queries, "nearest")
    if np.linalg.matrix_rank(points[:, :2] - points[0, :2]) < 2:
        return nearest
    linear = griddata(points[:, :2], points[:, 2], queries, "linear")
    return np.where(np.isnan(linear), nearest, linear)


def add_outliers(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a copy of `points` in which `OUTLIER_FRACTION` are 1.5 to 3 times too far or too near."""
    outlier_count, corrupted = round(OUTLIER_FRACTION * len(points)), points.copy()
    corrupted[:outlier_count, 2] *= rng.uniform(1.5, 3, outlier_count) ** rng.choice([-1, 1], outlier_count)
    return corrupted


def score_frame(
    depth: Depth, ground_truth: np.ndarray, valid_mask: np.ndarray, point_count: int, rng: np.random.Generator
) -> Iterator[tuple[str, float]]:
    """Yield the name and the value of each figure, or nothing if too few pixels would be left to score."""
    pixels = rng.permutation(np.argwhere(valid_mask)[:, ::-1])
    measured, queries = pixels[:point_count], pixels[point_count:][:MAX_SCORED_COUNT]
    if len(queries) < 20:
        return
    points = np.column_stack([measured, ground_truth[*measured.T[::-1]]])
    scored = tuple(queries.T[::-1])

    def compute_abs_rel(metres: np.ndarray) -> float:
        return float(np.abs(metres / ground_truth[scored] - 1).mean())

    scale = np.median(points[:, 2] / depth.values[*measured.T[::-1]])
    yield "One scale", compute_abs_rel(scale * depth.values[scored])
    yield "Linear interpolation", compute_abs_rel(interpolate_points(points, queries))
    start = time.perf_counter()
    completed = depth.fit_measurements(points)
    metres = completed.values[scored]
    milliseconds = 1000 * (time.perf_counter() - start)
    yield "Completion", compute_abs_rel(metres)
    yield "With 5% outliers", compute_abs_rel(depth.fit_measurements(add_outliers(points, rng)).values[scored])
    yield "Within the interval", np.mean(np.abs(np.log(metres / ground_truth[scored])) <= completed.uncertainty[scored])
    yield "Fit and upsampling, ms", milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="indoor")
    parser.add_argument("--counts", default="1,2,5,20,100,500,5000,50000")
    parser.add_argument("--depth-scale", type=float)
    parser.add_argument("--limit", type=int, default=10**9, help="score this many evenly spaced frames")
    args = parser.parse_args()

    dataset, estimator = load_dataset(args.data, depth_scale=args.depth_scale), DepthEstimator.load(args.model)
    figures: dict[int, dict[str, list[float]]] = {int(count): defaultdict(list) for count in args.counts.split(",")}
    samples, rng = select_evenly_spaced(dataset, args.limit), np.random.default_rng(0)
    for sample in show_progress(samples, len(samples), "Completing"):
        pixels, ground_truth = sample.read()
        valid_mask = PROTOCOLS[dataset.protocol or "none"].mask(ground_truth)
        depth = estimator.predict(pixels, focal=sample.focal)
        for point_count, values in figures.items():
            for name, value in score_frame(depth, ground_truth, valid_mask, point_count, rng):
                values[name].append(value)

    names = list(next(iter(figures.values())))
    print("| Points | Frames |", " | ".join(names), "|\n|" + "--:|" * (len(names) + 2))
    for point_count, values in figures.items():
        if values:
            fields = (f"{np.mean(values[name]):.3g}" for name in names)
            print(f"| {point_count} | {len(values['Completion'])} |", " | ".join(fields), "|")


if __name__ == "__main__":
    main()
