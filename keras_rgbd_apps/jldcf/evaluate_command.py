"""`jldcf evaluate`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_rgbd_apps.commands.evaluation import EMPTY_MODEL_DESCRIPTION, SUMMARY, add_evaluation_options, print_scores
from keras_rgbd_apps.commands.parser import CommandParser
from keras_rgbd_apps.jldcf import options

if TYPE_CHECKING:
    import numpy as np

    from keras_jldcf.datasets import Dataset, Sample
    from keras_jldcf.evaluation.metrics import Summary


def add_evaluate_command(program: CommandParser) -> None:
    parser = program.add_command("evaluate", run_evaluate, SUMMARY)
    add_evaluation_options(parser, "masks")
    parser.add_argument("--estimate-depth", action="store_true", help="ignore DATA's depth maps")
    parser.add_argument("--curves", metavar="FILE", type=Path, help="plot the precision-recall and F curves")
    options.add_data_options(parser)


def run_evaluate(args: argparse.Namespace) -> None:
    from keras_jldcf.evaluation import evaluate, saved_predictions

    dataset = options.load_dataset_from_args(args, args.data, require_images=not args.predictions)
    if args.predictions:
        scores, summary = evaluate(dataset, saved_predictions(args.predictions, dataset))
        scores |= EMPTY_MODEL_DESCRIPTION | {"depth_source": None}
    else:
        scores, summary = _evaluate_model(args, dataset)
    print_scores(scores, args.json)  # before the plot, whose failure must not discard them
    if args.curves:
        from keras_jldcf.evaluation.curves import plot_curves

        plot_curves(summary, args.curves)


def _evaluate_model(args: argparse.Namespace, dataset: Dataset) -> tuple[dict[str, Any], Summary]:
    from keras_jldcf.evaluation import evaluate
    from keras_jldcf.inference.detector import SaliencyDetector
    from keras_rgbd.files.masks import convert_to_uint8

    detector = SaliencyDetector.load(args.model, args.runtime, args.threads)
    depth_sources = set()

    def predict(sample: Sample) -> np.ndarray:
        saliency = detector.predict(sample.image, None if args.estimate_depth else sample.depth)
        depth_sources.add(saliency.depth_source)
        return convert_to_uint8(saliency.probability)

    scores, summary = evaluate(dataset, predict)
    return scores | detector.runtime.describe() | {"depth_source": "+".join(sorted(depth_sources))}, summary
