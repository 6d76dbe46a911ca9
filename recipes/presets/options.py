"""The command line of both ways to train the presets."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import keras


def parse_options(
    description: str | None, preset_names: Sequence[str], argv: Sequence[str] | None
) -> argparse.Namespace:
    """`names` in the result follows the order of `preset_names`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="ROOT")
    parser.add_argument("names", nargs="*", choices=preset_names, metavar="NAME", help="by default, every preset")
    parser.add_argument(
        "--validation", type=Path, required=True, help="the directory of rooms.txt, closeups.txt and outdoor.txt"
    )
    parser.add_argument("--steps", type=int, help="train each model for this many steps, instead of its own count")
    parser.add_argument("--out", type=Path, help="write the presets here, instead of into the packages")
    args = parser.parse_intermixed_args(argv)
    if keras.backend.backend() != "jax":
        parser.error("set KERAS_BACKEND=jax")
    args.names = [name for name in preset_names if name in args.names or not args.names]
    return args
