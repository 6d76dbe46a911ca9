"""The `rvtaf` command."""

import argparse
from collections.abc import Sequence

from keras_rgbd_apps.commands.parser import CommandParser, get_export_options
from keras_rgbd_apps.rvtaf import options, train_command
from keras_rgbd_apps.rvtaf.evaluate_command import add_evaluate_command
from keras_rgbd_apps.rvtaf.predict_command import add_predict_command
from keras_rvtaf.presets import DEFAULT_PRESET, REGISTRY


def run_export(args: argparse.Namespace) -> None:
    from keras_rvtaf.serving import export

    data = (
        options.load_dataset_from_args(args, args.calibrate, focal=None, fov=None, intrinsics=None)
        if args.calibrate
        else None
    )
    print(export(args.model, calibrate=data, **get_export_options(args), **vars(options.parse_camera_options(args))))


def run_demo_command(args: argparse.Namespace) -> None:
    from keras_rgbd_apps.rvtaf.demo import run_demo
    from keras_rvtaf import DepthEstimator

    print(run_demo(DepthEstimator.load(args.model, args.runtime, args.threads), args.out))


def load_models(name: str) -> None:
    from keras_rvtaf import DepthEstimator

    DepthEstimator.load(name)


def main(argv: Sequence[str] | None = None) -> int:
    program = CommandParser("rvtaf", "Depth in metres from one image.", REGISTRY, DEFAULT_PRESET)

    add_predict_command(program)
    add_evaluate_command(program)

    train_command.add_arguments(
        program.add_command("train", train_command.run, "fine-tune or train a model", model=False)
    )

    parser = program.add_export_command(run_export)
    options.add_data_options(parser)
    options.add_camera_options(parser)

    program.add_output_option(
        program.add_command("demo", run_demo_command, "estimate the depth of three sample images")
    )
    program.add_download_command(load_models)
    return program.run(argv)
