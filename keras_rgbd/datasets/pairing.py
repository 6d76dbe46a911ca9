"""Pairing each image with the file of the same stem in another directory, in linear time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from keras_rgbd.datasets.directories import find_files, remove_suffix
from keras_rgbd.errors import UserError
from keras_rgbd.files.depth import DEPTH_SUFFIXES


def group_by_stem(names: Iterable[str]) -> dict[str, list[str]]:
    """Group relative paths by the path without its suffix."""
    groups = defaultdict(list)
    for name in names:
        groups[remove_suffix(name)].append(name)
    return dict(groups)


def create_stem_lookup(
    image_names: Iterable[str], directory: Path, suffixes: Collection[str], description: str
) -> Callable[[str], Path]:
    """Return a function from one of `image_names` to the file below `directory` that differs only in its suffix.

    The function raises `UserError` unless exactly one image and one file have the stem.

    Args:
        description: what the files are, for error messages, such as "mask".
    """
    images, files = group_by_stem(image_names), group_by_stem(find_files(directory, suffixes))

    def find_file(image_name: str) -> Path:
        stem = remove_suffix(image_name)
        match files.get(stem, []), images[stem]:
            case [], _:
                raise UserError(f"{directory}: no {description} for {image_name}. Add one named {stem}.png.")
            case [first, second, *_], _:
                raise UserError(
                    f"{directory}: {first} and {second} could both be the {description} of {image_name}. Remove one."
                )
            case [name], [first, second, *_]:
                raise UserError(
                    f"{directory / name}: could belong to {first} or {second}, which have the same stem. Rename one."
                )
        return directory / files[stem][0]

    return find_file


def pair_by_stem(
    image_names: Sequence[str], directory: Path, suffixes: Collection[str], description: str
) -> list[Path]:
    """Return the file for each of `image_names`, as `create_stem_lookup` finds it."""
    return list(map(create_stem_lookup(image_names, directory, suffixes, description), image_names))


def pair_inputs(depth_path: Path, inputs: Iterable[Path], sources: Collection[Path]) -> Callable[[Path], Path]:
    """Return a function from one of a command's `sources` to its depth file. It raises `UserError` if unpaired.

    Args:
        depth_path: the depth file of a single source, or a directory of depth files.
        inputs: the command's arguments. A source below one of them is paired by its path relative to it.
    """
    if not depth_path.exists():
        raise UserError(f"{depth_path}: no such file or directory. Check the path.")
    if not depth_path.is_dir():
        if len(sources) > 1:
            raise UserError(
                f"{depth_path}: is not a directory, and there are {len(sources)} inputs. "
                "Pass a directory with a depth map for each."
            )
        return lambda source: depth_path
    roots, names = set(inputs), {}
    for source in sources:
        root = next((parent for parent in reversed(source.parents) if parent in roots), source.parent)
        names[source] = source.relative_to(root).as_posix()
    find_file = create_stem_lookup(names.values(), depth_path, DEPTH_SUFFIXES, "depth map")
    return lambda source: find_file(names[source])
