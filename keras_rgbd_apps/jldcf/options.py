"""The command-line options that describe saliency data."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras_jldcf.datasets import Dataset

_DATA_OPTIONS = ("masks", "image_root", "depth_root", "split")


def add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add("--masks", metavar="DIR", type=Path, help="the directory of ground-truth masks (default: GT/ in DATA)")
    add("--image-root", metavar="DIR", type=Path, help="the directory that image paths are relative to")
    add("--depth-root", metavar="DIR", type=Path, help="the directory that depth paths are relative to")
    add("--split", metavar="NAME", help="the part of DATA to read, such as train, where it has several")


def load_dataset_from_args(
    args: argparse.Namespace, path: Path, require_images: bool = True, **changes: object
) -> Dataset:
    """Load the dataset at `path` as the options say. `changes` overrides some of them."""
    from keras_jldcf.datasets import load_dataset

    options = {**vars(args), **changes}
    return load_dataset(path, require_images=require_images, **{name: options[name] for name in _DATA_OPTIONS})
