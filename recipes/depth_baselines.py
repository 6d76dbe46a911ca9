"""Baselines on VAL for a depth run: the mean map of DATA, and a model scaled to each image's true median depth."""

import argparse
import sys
from pathlib import Path

import numpy as np

from keras_rgbd.resize import resize_array, resize_sparse_depth
from keras_rgbd_apps.commands.execution import run_command
from keras_rgbd_apps.rvtaf.options import add_camera_options, add_data_options, load_dataset_from_args
from keras_rvtaf import DepthEstimator
from keras_rvtaf.datasets import Dataset, Sample
from keras_rvtaf.evaluation import Predict, evaluate


def create_mean_map_predictor(data: Dataset) -> Predict:
    """Predict each pixel's mean depth. A pixel that is never valid takes its row's mean, or else the overall one."""
    total, valid_count = np.zeros((2, *data[0].size()))
    for sample in data:
        depth = resize_sparse_depth(sample.read()[1], total.shape)
        total += depth
        valid_count += depth > 0
    mean = np.full(total.shape, total.sum() / valid_count.sum())
    for sums, counts in ((total.sum(1, keepdims=True), valid_count.sum(1, keepdims=True)), (total, valid_count)):
        np.divide(sums, counts, out=mean, where=counts > 0)
    return lambda sample, pixels: mean


def create_median_scaled_predictor(source: str) -> Predict:
    estimator = DepthEstimator.load(source)

    def predict(sample: Sample, pixels: np.ndarray) -> np.ndarray:
        ground_truth = sample.read()[1]
        depth = resize_array(estimator.predict(pixels, scene="indoor").metres, ground_truth.shape)
        return depth * np.median(ground_truth[ground_truth > 0]) / np.median(depth[ground_truth > 0])

    return predict


def main(args: argparse.Namespace) -> None:
    baselines = {"mean map": create_mean_map_predictor(load_dataset_from_args(args, args.data))}
    if args.model:
        baselines[f"{args.model}, median-scaled"] = create_median_scaled_predictor(args.model)
    for name, predict in baselines.items():
        scores = evaluate(load_dataset_from_args(args, args.val), predict)
        print(f"{name}:", *(f"{metric} {scores[metric]:.3f}" for metric in ("d1", "abs_rel", "rmse")), sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("val", metavar="VAL", type=Path)
    parser.add_argument("--model", metavar="M", help="a preset or a run directory to score after median scaling")
    add_data_options(parser)
    add_camera_options(parser)
    args = parser.parse_args()
    sys.exit(run_command(lambda: main(args)))
