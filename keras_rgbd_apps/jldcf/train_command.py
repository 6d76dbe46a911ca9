"""`jldcf train`, whose options the recipes share. Keras is imported only once they have been checked."""

import argparse
from typing import Any

import keras_jldcf
from keras_jldcf.presets import DEFAULT_PRESET
from keras_jldcf.training.settings import SaliencySettings
from keras_rgbd_apps.commands.ablation import Variants, run_ablation_command
from keras_rgbd_apps.commands.training_options import (
    BACKBONE_HELP,
    add_source_option,
    add_training_options,
    build_training_arguments,
    get_explicit_options,
    run_recipe,
    run_train_command,
)
from keras_rgbd_apps.jldcf.options import add_data_options, load_dataset_from_args

_ARCHITECTURE = ("backbone", "pretrained", "width", "fusion", "modalities", "joint")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_option(parser, DEFAULT_PRESET)
    add_scratch_arguments(parser)


def add_scratch_arguments(parser: argparse.ArgumentParser) -> None:
    """Add all options except --from."""
    add_training_options(parser)
    add = parser.add_argument_group("saliency training").add_argument
    add("--iou", metavar="WEIGHT", type=float, help="of the soft IoU loss, beside the cross-entropy")
    add("--spoil-depth", metavar="FRACTION", type=float, help="of the samples whose depth is corrupted")
    add = parser.add_argument_group("model", "when training from scratch; the defaults are the paper's").add_argument
    switch = argparse.BooleanOptionalAction
    add("--backbone", metavar="NAME", help=BACKBONE_HELP)
    add("--pretrained", action=switch, help="download the backbone's weights (the default, at width 64)")
    add("--width", metavar="N", type=int, help="the first layer's and the decoder's channels (64)")
    add("--fusion", metavar="NAME", help="cm or concat")
    add("--modalities", metavar="NAME", help="rgbd, rgb or depth")
    add("--joint", action=switch, help="one backbone for both inputs (the default)")
    add_data_options(parser)


def _build_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return build_training_arguments(args, SaliencySettings, load_dataset_from_args)


def run_from_scratch(
    args: argparse.Namespace, settings: dict[str, Any] | None = None, architecture: dict[str, Any] | None = None
) -> dict[str, float]:
    """Train a new model. The user's options override a recipe's `settings` and `architecture`."""
    arguments = _build_arguments(args)
    architecture = {**(architecture or {}), **get_explicit_options(args, _ARCHITECTURE)}
    is_pretrained = architecture.pop("pretrained", architecture.get("width", 64) == 64)
    architecture["weights"] = "imagenet" if is_pretrained else None
    from keras_jldcf.training.api import train_from_scratch

    return train_from_scratch(
        architecture=architecture, **{"freeze_norm": is_pretrained, **(settings or {}), **arguments}
    )


def run_training_recipe(description: str | None, architecture: dict[str, Any], settings: dict[str, Any]) -> int:
    """Run a recipe that trains `build_jldcf(**architecture)` with `settings`, and return the exit status."""
    return run_recipe(description, add_scratch_arguments, lambda args: run_from_scratch(args, settings, architecture))


def run_ablation_recipe(description: str | None, variants: Variants) -> int:
    """Run a recipe that trains each variant with the paper's settings."""

    def train(args: argparse.Namespace, variant: dict[str, Any]) -> dict[str, float]:
        return run_from_scratch(args, architecture=variant)

    return run_ablation_command(
        description, add_scratch_arguments, variants, train, ("s_measure", "max_f", "max_e", "mae")
    )


def run(args: argparse.Namespace) -> dict[str, float]:
    """Train, and return the validation scores."""
    return run_train_command(args, keras_jldcf, _build_arguments, _ARCHITECTURE, run_from_scratch)
