"""The `jldcf` command."""

import argparse
from collections.abc import Sequence

from keras_jldcf.presets import DEFAULT_PRESET, REGISTRY
from keras_rgbd_apps.commands.parser import CommandParser, get_export_options
from keras_rgbd_apps.jldcf import options, train_command
from keras_rgbd_apps.jldcf.evaluate_command import add_evaluate_command
from keras_rgbd_apps.jldcf.measure_command import add_measure_command
from keras_rgbd_apps.jldcf.predict_command import add_predict_command


def run_export(args: argparse.Namespace) -> None:
    from keras_jldcf.serving import export

    data = options.load_dataset_from_args(args, args.calibrate) if args.calibrate else None
    print(export(args.model, calibrate=data, photo_only=args.photo_only, **get_export_options(args)))


def run_demo(args: argparse.Namespace) -> None:
    from keras_jldcf.inference.detector import SaliencyDetector
    from keras_rgbd import assets

    detector = SaliencyDetector.load(args.model, args.runtime, args.threads)
    saliency = detector.predict(assets.IMAGE_PATH, assets.DEPTH_PATH)
    paths = saliency.save(args.out / "demo", ("preview", "cutout", "png"))
    print(f"{saliency.format_summary().capitalize()}.\nWrote {', '.join(map(str, paths))}\n{assets.CREDIT}")


def load_models(name: str) -> None:
    from keras_jldcf.inference.detector import SaliencyDetector
    from keras_rvtaf import DepthEstimator

    _ = SaliencyDetector.load(name).estimator
    if name == DEFAULT_PRESET:
        DepthEstimator.load()  # `measure` and `app` use it


def run_app(args: argparse.Namespace) -> None:
    from keras_rgbd_apps.web.server import serve

    serve(args.model, args.depth_model, args.runtime, args.port, args.threads)


def main(argv: Sequence[str] | None = None) -> int:
    program = CommandParser(
        "jldcf", "The salient object in an image, from its colour and depth.", REGISTRY, DEFAULT_PRESET
    )

    add_predict_command(program)
    add_evaluate_command(program)
    add_measure_command(program)

    parser = program.add_command("app", run_app, "try both models in a local web UI")
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")
    parser.add_argument("--depth-model", metavar="M", default="indoor", help="default: %(default)s")

    train_command.add_arguments(
        program.add_command("train", train_command.run, "fine-tune or train a model", model=False)
    )

    parser = program.add_export_command(run_export)
    parser.add_argument("--photo-only", action="store_true", help="put the depth network inside")
    options.add_data_options(parser)

    program.add_output_option(program.add_command("demo", run_demo, "cut the salient object out of a sample image"))
    program.add_download_command(load_models)
    return program.run(argv)
