"""Finding and reading each image's prediction in a directory that any program wrote."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from keras_rgbd.datasets.directories import find_files, remove_suffix
from keras_rgbd.datasets.pairing import group_by_stem
from keras_rgbd.errors import UserError
from keras_rgbd.files.arrays import extract_single_channel, read_array

_KITTI_LEFT_FRAME = re.compile(r"(\w+_drive_\d{4}_sync)/.*image_02/(?:data/)?(\d+)$")
_NYU_FRAME = re.compile(r"[a-z_]+_(rgb_\d{5})")  # BTS prefixes the scene type; the number alone is unique
_TIMESTAMP_TOLERANCE_SECONDS = 2


def find_predictions(directory: Path, image_names: Iterable[str]) -> dict[str, list[Path]]:
    """Map each image's relative path to its `.npy` file, its `.png` file, or both in that order.

    A prediction has the image's path. Leading directories may be absent from either path, or be joined to the stem
    with underscores as BTS does, provided that the match is one to one.
    """
    files = {
        stem: sorted((directory / name for name in names), key=lambda path: path.suffix.lower())
        for stem, names in group_by_stem(find_files(directory, (".npy", ".png"))).items()
    }
    stems_by_ending = defaultdict(list)
    for stem in files:
        for ending in _list_path_suffixes(stem):
            stems_by_ending[ending].append(stem)
    stems_by_nyu_frame = defaultdict(list)
    for stem in files:
        if match := _NYU_FRAME.fullmatch(stem):
            stems_by_nyu_frame[match[1]].append(stem)

    aliases = {name: _list_aliases(name) for name in image_names}
    image_counts = Counter(alias for names in aliases.values() for alias in names)
    images_by_stem: dict[str, str] = {}
    for name, names in aliases.items():
        stem = remove_suffix(name)
        unique_aliases = [alias for alias in names if image_counts[alias] == 1]
        # An exact path is this image's, even where it is also the end of another image's path.
        matches = (
            [alias for alias in (name, stem) if alias in files and (alias == stem or image_counts[alias] == 1)]
            or [alias for alias in unique_aliases if alias in files][:1]
            or stems_by_ending[stem]
            or [match for alias in unique_aliases for match in stems_by_nyu_frame[alias]]
        )
        if name in matches and image_counts[stem] > 1:
            matches = [name]
        if not matches and any(f"{alias}.relative" in stems_by_ending for alias in names):
            raise UserError(f"{directory}: the prediction for {name} is relative depth, with no unit. Predict metres.")
        if len(matches) != 1 or images_by_stem.setdefault(matches[0], name) != name:
            candidates = matches or [alias for alias in names if alias in files]
            paths = " or ".join(files[match][0].relative_to(directory).as_posix() for match in candidates[:2])
            problem = f"can't tell whether {paths} is the prediction" if candidates else "there is no prediction"
            raise UserError(f"{directory}: {problem} for {name}. Save it as {stem}.png or {stem}.npy.")
    return {name: files[stem] for stem, name in images_by_stem.items()}


def read_prediction(
    paths: Sequence[Path],
    read: Callable[[Path], np.ndarray],
    is_equivalent: Callable[[np.ndarray, Path], bool],
) -> np.ndarray:
    """Read the first of an image's `paths`, and raise if it may be a stale `.npy` beside a different `.png`.

    Args:
        is_equivalent: whether the `.png` at a path holds the values of the `.npy`, to its own precision.
    """
    values = read(paths[0])
    for path in paths[1:]:
        if path.stat().st_mtime < paths[0].stat().st_mtime - _TIMESTAMP_TOLERANCE_SECONDS:
            continue
        is_colour_preview = extract_single_channel(read_array(path)[0]) is None
        if not is_colour_preview and not is_equivalent(values, path):
            raise UserError(f"{paths[0]} and {path.name} hold different predictions. Remove the stale one.")
    return values


def _list_aliases(name: str) -> list[str]:
    """Return the stems that the prediction for the image or ground-truth file `name` may have, most specific first."""
    stem = remove_suffix(name)
    image_stem = re.sub(r"sync_depth_(?=\d+$)", "rgb_", stem).removesuffix(".depth")
    endings = [ending for path in (stem, image_stem, name) for ending in _list_path_suffixes(path)]
    aliases = [*endings, *(ending.replace("/", "_") for ending in endings)]
    if match := _KITTI_LEFT_FRAME.search(stem):
        aliases.append(f"{match[1]}_{match[2]}")
    return list(dict.fromkeys(aliases))


def _list_path_suffixes(path: str) -> list[str]:
    """Return "a/b/c", "b/c" and "c" for "a/b/c"."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
