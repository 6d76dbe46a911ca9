"""The command-line options that both `train` commands share."""

import argparse
import dataclasses
import re
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size
from keras_rgbd.training.settings import CHOICES, TrainingSettings
from keras_rgbd_apps.commands.execution import run_command

BACKBONE_HELP = "resnet101, resnet50, vgg16, dinov2_small, dinov2_base, dinov2_large or mobilenetv3"


def parse_size(text: str) -> Size:
    """Parse HEIGHTxWIDTH."""
    if not (match := re.fullmatch(r"([1-9]\d{0,3})[xX×]([1-9]\d{0,3})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size: write HEIGHTxWIDTH, such as 240x320")
    return int(match[1]), int(match[2])


def add_source_option(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--from",
        dest="source",
        metavar="M",
        default=default,
        help='a preset, a run directory or a .keras file to fine-tune, or "scratch" for the paper\'s model and '
        "settings (default: %(default)s)",
    )


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add DATA, --out, --val and the common settings. An omitted option is None."""
    parser.add_argument("data", metavar="DATA", type=Path, help="the training data")
    parser.add_argument(
        "--out", metavar="RUN", type=Path, required=True, help="the run directory; resumed if it exists"
    )
    parser.add_argument("--val", metavar="DATA", type=Path, help="validation data (default: a tenth of DATA)")
    parser.add_argument("--val-split", metavar="NAME", help="the part of --val to read, where it has several")
    add = parser.add_argument_group("training").add_argument
    switch = argparse.BooleanOptionalAction
    add("--epochs", metavar="N", type=int)
    add("--batch-size", metavar="N", type=int, help="samples in an update, over all devices")
    add("--accumulate", metavar="N", type=int, help="compute each batch in N micro-batches, to save memory")
    add("--steps-per-epoch", metavar="N", type=int, help="updates between checkpoints (default: one pass)")
    add("--optimizer", choices=CHOICES["optimizer"])
    add("--learning-rate", metavar="RATE", type=float, help="the peak learning rate")
    add("--size", metavar="HxW", type=parse_size, help="the size that whole frames are resized to")
    add("--freeze-backbone", action=switch, help="freeze the backbone, or the paper's encoder")
    add("--freeze-norm", action=switch, help="freeze batch normalisation")
    add("--flip", action=switch, help="mirror half of the samples")
    add("--colour", metavar="STRENGTH", type=float, help="of the colour augmentation; 0 for none")
    add("--zoom", metavar="FACTOR", type=float, help="the largest random magnification; 1 for none")
    add("--seed", metavar="N", type=int)
    add("--precision", choices=CHOICES["precision"], help="default: mixed where the hardware supports it")
    add("--xla", action=switch, help="compile the step (default: on a single GPU)")
    add("--check-all", action="store_true", default=None, help="decode every file first, however many there are")


def get_explicit_options(args: argparse.Namespace, names: Collection[str]) -> dict[str, Any]:
    """Return those of the options `names` that the user passed."""
    return {name: value for name, value in vars(args).items() if name in names and value is not None}


def build_training_arguments(
    args: argparse.Namespace, settings_class: type[TrainingSettings], load_dataset: Callable[..., Any]
) -> dict[str, Any]:
    """Return the user's arguments of `train`: the data, and fields of `settings_class`. Raise if one is invalid."""
    settings = get_explicit_options(args, [field.name for field in dataclasses.fields(settings_class)])
    settings_class(**{**settings, "accumulate": 1})  # the batch size may come later, from the recipe
    data = load_dataset(args, args.data)
    val = load_dataset(args, args.val, split=args.val_split) if args.val else None
    return {"data": data, "out": args.out, "val": val, **settings}


def run_train_command(
    args: argparse.Namespace,
    package: ModuleType,
    build_arguments: Callable[[argparse.Namespace], dict[str, Any]],
    architecture_options: Collection[str],
    run_from_scratch: Callable[[argparse.Namespace], dict[str, float]],
) -> dict[str, float]:
    """Train a new model, or call `package.fine_tune`, as --from selects, and return the validation scores.

    Args:
        build_arguments: returns the user's arguments of `fine_tune`, as `build_training_arguments` does.
        architecture_options: the options that are rejected in fine-tuning, which keeps a model's architecture.
    """
    if args.source == "scratch":
        return run_from_scratch(args)
    for name in get_explicit_options(args, architecture_options):
        raise UserError(f"--{name.replace('_', '-')} can't change {args.source}: omit it, or pass --from scratch")
    arguments = build_arguments(args)  # first, because accessing `fine_tune` imports Keras
    return package.fine_tune(args.source, **arguments)


def run_recipe(
    description: str | None,
    add_arguments: Callable[[argparse.ArgumentParser], None],
    run: Callable[[argparse.Namespace], object],
) -> int:
    """Parse a recipe's command line, call `run` with the commands' error handling, and return the exit status."""
    parser = argparse.ArgumentParser(description=description, suggest_on_error=True)
    add_arguments(parser)
    args = parser.parse_args()
    return run_command(lambda: run(args))
