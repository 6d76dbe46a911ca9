"""Resolving the paths in a list file against one base directory."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from keras_rgbd.datasets.tables import Row, Table, quote_text
from keras_rgbd.errors import UserError, format_option


def list_base_directories(list_path: Path) -> list[Path]:
    """Return the directories that a list file's paths may be relative to, in order of precedence."""
    return [list_path.parent, Path(os.path.abspath(list_path.parent)).parent]  # noqa: PTH100 (keeps symbolic links)


def make_relative(path: str) -> str:
    """Return a listed path with forward slashes and no leading "./" or "/". BTS starts relative paths with "/"."""
    return path.replace("\\", "/").removeprefix("./").lstrip("/")


def _contains_any(directory: Path, names: Iterable[str]) -> bool:
    is_directory = functools.cache(lambda name: os.path.isdir(f"{directory}/{name}"))  # noqa: PTH112
    return any(is_directory(name.rpartition("/")[0]) and (directory / name).is_file() for name in names)


@dataclass(frozen=True)
class PathColumn:
    """The paths in one column of a list file.

    Attributes:
        paths: one for each row of `table`, as listed, or None.
        option: the argument of `load_dataset` that sets the column's base directory.
        subdirectories: directories below the base that the paths may omit, as those of an unpacked archive.
    """

    table: Table
    paths: Sequence[str | None]
    option: str
    subdirectories: Sequence[str] = ()

    def is_below(self, base_directory: Path) -> bool:
        """Return whether any of the files exists below `base_directory`."""
        names = [make_relative(path) for path in self.paths if path]
        return any(_contains_any(base_directory / subdirectory, names) for subdirectory in ("", *self.subdirectories))

    def resolve(self, base_directory: Path, prefix: Path, must_exist: bool = True) -> list[tuple[Path, str] | None]:
        """Return each row's (directory, relative path), or None.

        An absolute path inside `prefix` is made relative to it. Paths with the same first component share a
        directory, and if `must_exist`, the first of them is checked.
        """
        absolute_prefix = prefix.absolute().as_posix().rstrip("/") + "/"
        groups: dict[tuple[Path, bool, str], list[tuple[int, str]]] = defaultdict(list)
        for index, listed_path in enumerate(self.paths):
            if listed_path:
                path = listed_path.replace("\\", "/")
                is_inside = path.startswith(absolute_prefix)
                name = make_relative(path.removeprefix(absolute_prefix))
                top, separator, _ = name.partition("/")
                key = prefix if is_inside else base_directory, path.startswith("/"), top if separator else ""
                groups[key].append((index, name))
        locations: list[tuple[Path, str] | None] = [None] * len(self.paths)
        for (base, has_leading_slash, _), members in groups.items():
            candidates = [base, *(base / subdirectory for subdirectory in self.subdirectories)]
            if has_leading_slash:
                candidates.append(Path("/"))
            names = [name for _, name in members]
            directory = next((candidate for candidate in candidates if _contains_any(candidate, names)), base)
            if must_exist and not (directory / names[0]).is_file():
                raise self._create_missing_error(self.table.rows[members[0][0]], names[0], directory)
            for index, name in members:
                locations[index] = directory, name
        return locations

    def _create_missing_error(self, row: Row, name: str, directory: Path) -> UserError:
        return self.table.create_error(
            row,
            f"{quote_text(name)} does not exist in {directory.absolute()}. Restore the file, correct the row, "
            f"or pass {format_option(self.option)} with the directory that the path is relative to.",
        )


def select_base_directory(candidates: Sequence[Path], columns: Sequence[PathColumn]) -> Path:
    """Return the first candidate that holds any listed file, so that a missing file never changes the choice."""
    return next((base for base in candidates if any(column.is_below(base) for column in columns)), candidates[0])
