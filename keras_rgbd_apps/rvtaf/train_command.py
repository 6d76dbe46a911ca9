"""`rvtaf train`, whose options the recipes share. Keras is imported only once they have been checked."""

import argparse
from typing import Any

import keras_rvtaf
from keras_rgbd_apps.commands.ablation import Variants, run_ablation_command
from keras_rgbd_apps.commands.training_options import (
    BACKBONE_HELP,
    add_source_option,
    add_training_options,
    build_training_arguments,
    get_explicit_options,
    parse_size,
    run_recipe,
    run_train_command,
)
from keras_rgbd_apps.rvtaf.options import add_camera_options, add_data_options, load_dataset_from_args
from keras_rvtaf.presets import DEFAULT_PRESET
from keras_rvtaf.training.settings import KITTI, NYU, DepthSettings

_ARCHITECTURE = ("width", "vit_width", "vit_positions", "fusion", "backbone")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_option(parser, DEFAULT_PRESET)
    add_scratch_arguments(parser)


def add_scratch_arguments(parser: argparse.ArgumentParser) -> None:
    """Add all options except --from."""
    add_training_options(parser)
    add = parser.add_argument_group("depth training").add_argument
    add("--crop", metavar="HxW", type=parse_size, help="train on random windows of this size in the stored frames")
    add("--kb-crop", action=argparse.BooleanOptionalAction, help="use only KITTI's 352x1216 crop of each frame")
    add("--freeze-edges", action=argparse.BooleanOptionalAction, help="freeze a preset's layers finer than stride 8")
    add("--protocol", metavar="P", help="score validation by nyu, kitti-garg, kitti-eigen or none (default: DATA's)")
    add = parser.add_argument_group("model", "when training from scratch; the defaults are the paper's").add_argument
    add("--width", metavar="N", type=int, help="the finest feature's channels (64)")
    add("--vit-width", metavar="N", type=int, help="the transformers' width (1024)")
    add("--vit-positions", metavar="DIGITS", help="transformer blocks at each of the five stages (00023)")
    add("--fusion", metavar="NAME", help="afm, sff, seafm or secfm")
    add("--backbone", "--encoder", metavar="NAME", help=f"a pretrained backbone: {BACKBONE_HELP}")
    add_data_options(parser)
    add_camera_options(parser)


def _build_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return build_training_arguments(args, DepthSettings, load_dataset_from_args)


def run_from_scratch(
    args: argparse.Namespace, settings: dict[str, Any] | None = None, architecture: dict[str, Any] | None = None
) -> dict[str, float]:
    """Train a new model. The user's options override a recipe's `settings` and `architecture`.

    Without `settings`, NYU and KITTI data get the paper's crops.
    """
    arguments = _build_arguments(args)
    if settings is None:
        settings = {"nyu": NYU, "kitti-garg": KITTI}.get(arguments["data"].protocol, {})
    from keras_rvtaf.training.api import train_from_scratch

    return train_from_scratch(
        architecture={**(architecture or {}), **get_explicit_options(args, _ARCHITECTURE)}, **settings | arguments
    )


def run_training_recipe(description: str | None, architecture: dict[str, Any], settings: dict[str, Any]) -> int:
    """Run a recipe that trains `build_rvtaf(**architecture)` with `settings`, and return the exit status."""
    return run_recipe(description, add_scratch_arguments, lambda args: run_from_scratch(args, settings, architecture))


def run_ablation_recipe(description: str | None, variants: Variants) -> int:
    """Run a recipe that trains each variant as the paper's ablations do: 70 epochs on NYU."""

    def train(args: argparse.Namespace, variant: dict[str, Any]) -> dict[str, float]:
        return run_from_scratch(args, {**NYU, "epochs": 70}, variant)

    return run_ablation_command(
        description, add_scratch_arguments, variants, train, ("d1", "d2", "d3", "rmse", "abs_rel")
    )


def run(args: argparse.Namespace) -> dict[str, float]:
    """Train, and return the validation scores."""
    return run_train_command(args, keras_rvtaf, _build_arguments, _ARCHITECTURE, run_from_scratch)
