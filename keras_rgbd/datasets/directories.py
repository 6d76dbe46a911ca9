"""Finding a dataset's files, subdirectories and splits."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from keras_rgbd.errors import UserError, format_option

IMAGE_DIRECTORIES = ("rgb", "lr", "images", "image", "color")
DEPTH_DIRECTORIES = ("depth", "depths")
MASK_DIRECTORIES = ("gt", "masks", "mask")


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that orders "frame2" before "frame10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def remove_suffix(name: str) -> str:
    """Return `name` without its last suffix: "a/b.c.jpg" becomes "a/b.c"."""
    return name.rpartition(".")[0]


def find_subdirectory(directory: Path, names: Iterable[str]) -> Path | None:
    """Return the first subdirectory of `directory` that matches one of the lower-case `names`, ignoring case."""
    children = {child.name.lower(): child for child in sorted(directory.glob("*/"))}
    return next((children[name] for name in names if name in children), None)


def find_files(directory: Path, suffixes: Collection[str]) -> list[str]:
    """Return the relative paths of the non-hidden files below `directory` with one of `suffixes`, in natural order."""
    if not directory.is_dir():
        raise UserError(f"{directory}: no such directory. Check the path.")

    def walk(parent: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
        if (resolved := parent.resolve()) in ancestors:  # a cycle of symbolic links
            return
        try:
            children = list(parent.iterdir())
        except OSError as error:
            raise UserError(f"{parent}: can't be listed ({error.strerror}). Check its permissions.") from None
        for child in children:
            if child.name.startswith("."):
                continue
            if child.suffix.lower() in suffixes:
                yield prefix + child.name
            elif child.is_dir():
                yield from walk(child, f"{prefix}{child.name}/", ancestors | {resolved})

    return sorted(walk(directory, "", frozenset()), key=get_natural_sort_key)


def select_splits(source: Path, splits: Collection[str], split: str | None) -> list[str]:
    """Return which of the `splits` of `source` to load: `split`, all of them for "all", or the only one for None."""
    if split in splits:
        return [str(split)]
    if splits and (split == "all" or (split is None and len(splits) == 1)):
        return list(splits)
    if not splits:
        if split in (None, "all"):
            return []
        raise UserError(f"{source}: has no splits, so {format_option('split', split)} does not apply. Omit the option.")
    problem = f"has no split named {split}" if split else "has several splits"
    raise UserError(f"{source}: {problem}. Pass {format_option('split')} with one of: {', '.join(splits)}.")


def find_split_directory(directory: Path, split: str | None, names: Collection[str] = IMAGE_DIRECTORIES) -> Path | None:
    """Return the parent of a subdirectory with one of `names`: `directory`, or its child that `split` selects.

    If no such subdirectory exists, return `directory`, or None if `split` is given.
    """
    if find_subdirectory(directory, names):
        select_splits(directory, (), split)
        return directory
    splits = [child.name for child in sorted(directory.glob("[!.]*/")) if find_subdirectory(child, names)]
    if splits:
        return directory / select_splits(directory, splits, None if split == "all" else split)[0]
    return None if split else directory


def find_ground_truth_directory(directory: Path, split: str | None, names: Collection[str]) -> Path:
    """For a dataset without images, return the subdirectory with one of `names`, or else the split's directory."""
    root = find_split_directory(directory, split, names) or directory / str(split)
    return find_subdirectory(root, names) or root
