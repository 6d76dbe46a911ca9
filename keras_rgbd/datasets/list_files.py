"""List files: tables with one sample per row."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from keras_rgbd.datasets.columns import FILE_SUFFIXES, SUFFIX_PATTERN, ColumnSelector, FileColumns, is_path
from keras_rgbd.datasets.directories import select_splits
from keras_rgbd.datasets.headings import Role, classify_heading, is_heading, is_neutral
from keras_rgbd.datasets.path_resolution import (
    PathColumn,
    list_base_directories,
    make_relative,
    select_base_directory,
)
from keras_rgbd.datasets.tables import MISSING_VALUES, WHITESPACE, Row, Table, is_number, quote_text, read_table
from keras_rgbd.errors import UserError

LIST_SUFFIXES = (".txt", ".lst", ".csv", ".tsv")

_PATH_END = rf'{SUFFIX_PATTERN}(?=["\s,;|]|$)'
_TOKEN = re.compile(r'"([^"]*)"|\S+')
_PROSE_WORDS = frozenset({"and", "for", "of", "the", "with"})
_PROBE_BYTES = 2**16
_FILE_ROLES = (Role.IMAGE, Role.DEPTH, Role.DISPARITY, Role.MASK, Role.GROUND_TRUTH, Role.FILE)

type Location = tuple[Path, str]
"""A directory, and a file's path relative to it."""


@dataclass(frozen=True)
class ListFile:
    """A parsed list file.

    Attributes:
        skipped_count: the number of lines that start with "#" and could be either a comment or a row.
    """

    table: Table
    selector: ColumnSelector
    columns: FileColumns
    skipped_count: int
    image_root: Path | None
    depth_root: Path | None

    def get_paths(self, column: int | None) -> list[str | None]:
        """Return each row's path in `column`, or None for a missing value. Raise for any other non-path value."""
        if column is None:
            return [None] * len(self.table.rows)
        paths: list[str | None] = []
        for row in self.table.rows:
            field = row.get_field(column)
            is_missing = field.lower() in MISSING_VALUES
            if not is_path(field) and (column == self.columns.image or not is_missing):
                raise self.table.create_error(
                    row,
                    f"expected a file's path in {self.table.describe_column(column)}, got {quote_text(field)}. "
                    f"Correct or remove the row; the supported types are {' '.join(FILE_SUFFIXES)}.",
                )
            paths.append(None if is_missing else field.replace("\\", "/"))
        return paths

    def get_scenes(self) -> list[str | None]:
        """Return each row's value in the scene column, or None."""
        column = self.selector.select_scene()
        fields = ("" if column is None else row.get_field(column) for row in self.table.rows)
        return [None if field.lower() in MISSING_VALUES else field for field in fields]

    def resolve_paths(
        self, images: PathColumn, depths: PathColumn, masks: PathColumn | None = None, *, require_images: bool = True
    ) -> list[list[Location | None]]:
        """Return the locations of each given column's files.

        The columns share one base directory, unless `image_root` or `depth_root` sets another.
        """
        defaults = list_base_directories(self.table.path)
        roots = [(images, self.image_root), (depths, self.depth_root), *([(masks, None)] if masks else [])]
        shared_base = None
        if not self.image_root:
            shared_base = select_base_directory(defaults, [column for column, root in roots if root is None])
        locations = []
        for column, root in roots:
            candidates = [root] if root else [self.image_root, *defaults] if self.image_root else defaults
            base = root or shared_base or select_base_directory(candidates, [column])
            locations.append(column.resolve(base, candidates[0], require_images or column is not images))
        return locations


def read_list_file(
    path: Path, ground_truth: Role, image_root: Path | None = None, depth_root: Path | None = None
) -> ListFile:
    """Parse a list file and select its columns, for a task whose `ground_truth` is `Role.DEPTH` or `Role.MASK`."""
    directories = [directory for directory in (image_root, depth_root, *list_base_directories(path)) if directory]

    def exists(listed_path: str) -> bool:
        bases = [*directories, Path("/")] if listed_path.startswith("/") else directories
        return any((base / make_relative(listed_path)).is_file() for base in bases)

    def get_first_path(line: str) -> str:
        return line[: match.end()] if (match := re.search(_PATH_END, line)) else ""

    table = read_table(
        path,
        is_path,
        is_heading,
        is_comment=lambda line: not exists(get_first_path(line)),  # a file's name may start with "#"
        split_whitespace=_split_paths,
    )
    if not table.rows:
        raise UserError(f"{path}: lists no image files. Each row needs an image's path, then its depth map's.")
    if table.is_header_tentative:
        table = _align_header(table, exists)
    selector = ColumnSelector(table)
    # "#a.jpg" is a commented-out row if a.jpg exists. Otherwise the file "#a.jpg" may be missing.
    skipped_count = sum(
        not comment[1].isspace() and not exists(first_path[1:])
        for comment in table.comments
        if (first_path := get_first_path(comment))
    )
    return ListFile(table, selector, selector.select_files(ground_truth), skipped_count, image_root, depth_root)


def _split_paths(line: str) -> list[str]:
    """Split at whitespace, except that an unquoted path extends from the previous path's end to its own suffix."""
    fields: list[str] = []
    pending: list[re.Match[str]] = []
    for token in _TOKEN.finditer(line):
        if token[1] is not None or (not pending and token[0].lower() in MISSING_VALUES):
            fields += [*(match[0] for match in pending), token[0] if token[1] is None else token[1]]
            pending = []
        elif token[0].lower().endswith(FILE_SUFFIXES):
            fields.append(line[(pending or [token])[0].start() : token.end()])
            pending = []
        else:
            pending.append(token)
    return fields + [match[0] for match in pending]


def _align_header(table: Table, exists: Callable[[str], bool]) -> Table:
    """Keep a tentative header only if it describes the rows, and separate paths from the fields before them."""
    header = table.header
    if table.delimiter == WHITESPACE:
        for candidate in (header, _join_headings(header)):
            headed = replace(table, header=candidate, rows=[_split_prefixes(row, candidate) for row in table.rows])
            if _is_header_valid(headed):
                return _require_file_fields(_split_numeric_prefixes(headed, exists))
        return _split_numeric_prefixes(replace(table, header=[]), exists)
    return table if _is_header_valid(table) else replace(table, header=[])


def _is_header_valid(table: Table) -> bool:
    has_same_width = any(len(row.fields) == len(table.header) for row in table.rows)
    return has_same_width and _PROSE_WORDS.isdisjoint(table.header) and ColumnSelector(table).is_header_consistent()


def _join_headings(words: Sequence[str]) -> list[str]:
    """Join the words of "image path depth path focal length (px)" into three headings."""
    headings: list[str] = []
    for word in words:
        if headings and (is_neutral(word) or word.startswith(("(", "["))):
            headings[-1] += f" {word}"
        else:
            headings.append(word)
    return headings


def _split_prefixes(row: Row, header: Sequence[str]) -> Row:
    """Where `row` is shorter than `header`, split a leading non-file field or missing value off a path."""
    fields = list(row.fields)
    for column, heading in enumerate(header):
        if not column < len(fields) < len(header):
            break
        if is_path(fields[column]):
            is_file_column = classify_heading(heading) in _FILE_ROLES and heading.lower() not in ("frame", "name")
            if not is_file_column or fields[column].split()[0].lower() in MISSING_VALUES:
                fields[column : column + 1] = fields[column].split(maxsplit=1)
    return Row(row.line_number, fields)


def _split_numeric_prefixes(table: Table, exists: Callable[[str], bool]) -> Table:
    """Make a column of the row numbers or timestamps before a path, if the file exists only without them."""
    for column, field in reversed(list(enumerate(table.rows[0].fields))):
        parts = field.split(maxsplit=1)
        if len(parts) == 2 and is_number(parts[0]) and not exists(field) and exists(parts[1]):
            rows = [
                Row(
                    number,
                    [*fields[:column], *" ".join(fields[column : column + 1]).split(maxsplit=1), *fields[column + 1 :]],
                )
                for number, fields in table.rows
            ]
            header = table.header and [*table.header[:column], "", *table.header[column:]]
            table = replace(table, header=header, rows=rows)
    return table


def _require_file_fields(table: Table) -> Table:
    """Raise for a short row of a whitespace-delimited table, in which an empty field shifts the later ones."""
    roles = [classify_heading(heading) for heading in table.header]
    last_file_column = max(column for column, role in enumerate(roles) if role in _FILE_ROLES and role is not Role.FILE)
    for row in table.rows:
        if len(row.fields) <= last_file_column:
            raise table.create_error(
                row, f"has {len(row.fields)} of the header's {len(roles)} fields. Write None for a missing file."
            )
    return table


def find_list_files(directory: Path) -> dict[str, Path]:
    """Return a directory's list files by split: "train" is `train.txt` or `data/nyu2_train.csv`."""
    list_paths = {}
    for path in sorted([*directory.glob("[!.]*"), *directory.glob("data/nyu2_*")]):
        if path.suffix.lower() in LIST_SUFFIXES and not path.stem.lower().startswith("readme") and path.is_file():
            with path.open("rb") as file:
                if re.search(_PATH_END.encode(), file.read(_PROBE_BYTES)):
                    list_paths[path.stem.removeprefix("nyu2_")] = path
    return list_paths


def select_list_file(directory: Path, split: str | None) -> Path | None:
    """Return the list file in `directory` that `split` names, or its only one, or None if it has none."""
    list_paths = find_list_files(directory)
    if not list_paths:
        return None
    return list_paths[select_splits(directory, list_paths, None if split == "all" else split)[0]]
