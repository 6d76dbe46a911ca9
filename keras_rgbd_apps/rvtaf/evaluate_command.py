"""`rvtaf evaluate`."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from keras_rgbd_apps.commands.evaluation import EMPTY_MODEL_DESCRIPTION, SUMMARY, add_evaluation_options, print_scores
from keras_rgbd_apps.commands.parser import CommandParser
from keras_rgbd_apps.rvtaf import options
from keras_rvtaf.presets import REGISTRY

if TYPE_CHECKING:
    import numpy as np

    from keras_rvtaf.datasets import Dataset, Sample

_UNIT_MISMATCH_LOG10 = 1.5  # a mean error of a factor of 30 comes from a wrong unit, not from a model


def add_evaluate_command(program: CommandParser) -> None:
    parser = program.add_command("evaluate", run_evaluate, SUMMARY)
    add_evaluation_options(parser, "depth maps")
    parser.add_argument("--protocol", choices=("nyu", "kitti-garg", "kitti-eigen", "none"), help="default: DATA's own")
    parser.add_argument(
        "--align",
        choices=("median", "disparity"),
        help="fit each prediction to its ground truth first: by the median, or by scale and shift in disparity",
    )
    parser.add_argument(
        "--point-count",
        metavar="N",
        type=int,
        default=0,
        help="pass N seeded ground-truth pixels with each image, and score the others",
    )
    options.add_data_options(parser)
    options.add_camera_options(parser)


def run_evaluate(args: argparse.Namespace) -> None:
    from keras_rvtaf.evaluation import evaluate, saved_predictions

    dataset = options.load_dataset_from_args(args, args.data, require_images=not args.predictions)
    if args.predictions:
        predict = saved_predictions(args.predictions, dataset, args.depth_scale)
        scores = evaluate(dataset, predict, args.protocol, align=args.align, point_count=args.point_count)
        scores |= EMPTY_MODEL_DESCRIPTION
    else:
        scores = _evaluate_model(args, dataset)
    print_scores(scores, args.json)
    if scores["log10"] > _UNIT_MISMATCH_LOG10:
        print(
            f"warning: predictions and ground truth differ by a factor of {10 ** scores['log10']:.0f}, so their units "
            "probably differ. --depth-scale is units per metre (100 for centimetres, 1000 for millimetres); "
            "--align scores predictions that have no unit.",
            file=sys.stderr,
        )


def _evaluate_model(args: argparse.Namespace, dataset: Dataset) -> dict[str, Any]:
    from keras_rvtaf.camera import CameraOptions
    from keras_rvtaf.evaluation import evaluate
    from keras_rvtaf.inference.estimator import DepthEstimator

    estimator = DepthEstimator.load(args.model, args.runtime, args.threads)
    focal_source = "data" if options.parse_camera_options(args) == CameraOptions() else "options"
    camera_sources = set()

    def predict(sample: Sample, pixels: np.ndarray, known: Any = None) -> np.ndarray:
        camera_sources.add(focal_source if sample.focal else "model")
        # Every image is scored, including those that the scene classifier would deny metres.
        return estimator.predict(pixels, focal=sample.focal, known=known, scene="indoor").metres

    scores = evaluate(
        dataset,
        predict,
        args.protocol,
        crop_input=args.model not in REGISTRY.preset_names,
        align=args.align,
        prediction_type="depth",
        point_count=args.point_count,
    )
    return scores | estimator.runtime.describe() | {"camera_source": "+".join(sorted(camera_sources))}
