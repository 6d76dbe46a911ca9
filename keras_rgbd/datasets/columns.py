"""Selecting a list file's columns, once per file: by its header, or else by position."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from keras_rgbd.datasets.headings import Role, classify_heading, has_role_word, has_word, is_unqualified
from keras_rgbd.datasets.tables import MISSING_VALUES, Table, quote_text, split_words
from keras_rgbd.errors import UserError, select_wording
from keras_rgbd.files.arrays import ARRAY_SUFFIXES
from keras_rgbd.files.images import IMAGE_SUFFIXES

FILE_SUFFIXES = tuple(sorted({*IMAGE_SUFFIXES, *ARRAY_SUFFIXES}))
SUFFIX_PATTERN = f"(?i:{'|'.join(map(re.escape, FILE_SUFFIXES))})"

_INNER_SUFFIX = re.compile(rf'{SUFFIX_PATTERN}"?[\s,;|]')
_ANY_SUFFIX = re.compile(r"(?i)\.[a-z]\w{1,4}$")
_PLACEHOLDER_HEADING = re.compile(r"(?i)(?:(?:v|x|col|column|field|unnamed)?[\s_:.]*\d+)?")  # R's V1, pandas' 0
_FOCAL_LENGTH_RANGE = (100, 20_000)  # pixels; an unrecognised column in this range may hold focal lengths


def is_path(field: str) -> bool:
    """Return whether `field` is the path of one image or array file."""
    return field.lower().endswith(FILE_SUFFIXES) and not _INNER_SUFFIX.search(field)


class FileColumns(NamedTuple):
    """The column index of each kind of file, or None if the list has no such column."""

    image: int
    depth: int | None
    mask: int | None


class ColumnSelector:
    """Assigns roles to the columns of a list file's `table`."""

    def __init__(self, table: Table) -> None:
        self._table = table
        width = max(len(table.header), *(len(row.fields) for row in table.rows))
        self._headings = [*table.header, *[""] * (width - len(table.header))]
        self._roles = [
            None if _PLACEHOLDER_HEADING.fullmatch(heading) else classify_heading(heading) for heading in self._headings
        ]
        self._values: list[list[str]] = [[] for _ in range(width)]
        for row in table.rows:
            for values, field in zip(self._values, row.fields, strict=False):
                if field.lower() not in MISSING_VALUES:
                    values.append(field)
        self._path_columns = [
            column
            for column, values in enumerate(self._values)
            if values and 2 * sum(value.lower().endswith(FILE_SUFFIXES) for value in values) >= len(values)
        ]
        words = {column: set(split_words(self._values[column][0])) for column in self._path_columns}
        common_words = set.intersection(*words.values()) if len(words) > 1 else set()
        self._path_words = {column: column_words - common_words for column, column_words in words.items()}

    def is_header_consistent(self) -> bool:
        """Return whether the header names an image and a depth or mask column in agreement with their contents."""
        images = self._find_columns(Role.IMAGE, Role.FILE)
        maps = self._find_columns(Role.DEPTH, Role.DISPARITY, Role.MASK, Role.GROUND_TRUTH)
        return bool(images and maps) and not all(map(self._has_depth_paths, images))

    def select_files(self, ground_truth: Role) -> FileColumns:
        """Return the file columns of a task whose `ground_truth` is `Role.DEPTH` or `Role.MASK`."""
        if not self._path_columns:
            raise UserError(f"{self._table.path}: has no column of image paths. Each row needs an image's path.")
        if any(self._roles[column] for column in self._path_columns):
            return self._select_by_header(ground_truth)
        columns = self._select_by_position(ground_truth)
        is_confirmed = columns.depth is not None and self._has_depth_paths(columns.depth)
        if not is_confirmed and not all(_PLACEHOLDER_HEADING.fullmatch(self._headings[i]) for i in self._path_columns):
            raise self._create_header_error("its header names no image or depth column")
        return columns

    def select_scene(self) -> int | None:
        """Return the column that names each sample's scene or sequence, if there is one."""
        columns = (column for column, role in enumerate(self._roles) if role is Role.SCENE)
        return next((column for column in columns if not has_word(self._get_words(column), "type|class")), None)

    def select_focal_length(self, files: FileColumns) -> int | None:
        """Return the column of focal lengths in pixels, or None if no column could hold focal lengths."""
        others = [column for column, values in enumerate(self._values) if values and column not in self._path_columns]
        if not any(self._roles) and files.depth is not None and files.depth + 1 in others:
            return files.depth + 1
        columns = [column for column in others if self._roles[column] is Role.FOCAL_LENGTH]
        in_pixels = [column for column in columns if not self._has_word(column, r".*mm.*|millimet.*|eq|equiv.*|cm|m")]
        if columns and not in_pixels:
            raise UserError(
                f"{self._table.path}: {self._describe(columns)} is not in pixels. Add a focal_px column "
                f"(millimetres x image width / sensor width), "
                f"or pass {select_wording(command='--focal or --fov', python='lens')}."
            )
        if in_pixels:
            in_pixels = [column for column in in_pixels if not self._has_word(column, "fy|y")] or in_pixels
            in_pixels = [column for column in in_pixels if self._has_word(column, "f?px|pixels?|fx")] or in_pixels
            if any(self._values[column] != self._values[in_pixels[0]] for column in in_pixels):
                raise self._create_ambiguity_error(in_pixels, Role.FOCAL_LENGTH, "focal_px")
            return in_pixels[0]
        if columns := [column for column in others if not self._roles[column] and self._resembles_focal_length(column)]:
            raise UserError(
                f"{self._table.path}: {self._describe(columns[:1])} could be the focal length in pixels. "
                'Give it the heading "focal" if it is, or "note" if it is not.'
            )
        return None

    def _select_by_header(self, ground_truth: Role) -> FileColumns:
        unknown = [column for column in self._path_columns if self._roles[column] is None]
        images = self._find_columns(Role.IMAGE) or self._find_columns(Role.FILE)
        if not images and len(unknown) == 1:
            images, unknown = unknown, []
        image = self._select_one(images, Role.IMAGE, "image")
        if image is None:
            raise self._create_header_error("its header names no image column")
        if ground_truth is Role.DEPTH:
            depths = self._find_columns(Role.DEPTH, Role.GROUND_TRUTH) or unknown
            depth, mask = self._select_one(self._drop_labels(depths), Role.DEPTH, "depth"), None
            if depth is None:
                raise self._create_header_error("its header names no depth column")
        else:
            depth = self._select_one(
                self._find_columns(Role.DEPTH) or self._find_columns(Role.DISPARITY), Role.DEPTH, "depth"
            )
            mask = self._select_one(self._find_columns(Role.MASK, Role.GROUND_TRUTH), Role.MASK, "mask")
            if unknown and None in (depth, mask):
                raise self._create_header_error(f"{self._describe(unknown[:1])} could be the depth map or the mask")
        column = depth if ground_truth is Role.DEPTH else mask
        if column is not None and self._has_word(column, "pred.*|estimated?|output"):
            raise self._create_header_error(f"{self._describe([column])} holds predictions, not the ground truth")
        if depth is not None and self._has_word(image, "left") and self._has_word(depth, "right"):
            raise self._create_header_error(f"{self._describe([image, depth])} belong to different cameras")
        return FileColumns(image, depth, mask)

    def _select_by_position(self, ground_truth: Role) -> FileColumns:
        """Take the file columns as image, depth, mask. Raise if their paths indicate another order."""
        image = self._path_columns[0]
        others = [
            column
            for column in range(image + 1, len(self._values))
            if column in self._path_columns
            or not self._values[column]
            or (column < self._path_columns[-1] and self._has_file_names(column))
        ]
        depth = others[0] if others else None
        mask = others[1] if len(others) > 1 and ground_truth is Role.MASK else None
        if self._has_depth_paths(image) and others:
            raise self._create_order_error(image, Role.IMAGE, Role.DEPTH)
        if depth is None:
            return FileColumns(image, None, None)
        mask_roles = (Role.MASK, Role.GROUND_TRUTH) if ground_truth is Role.MASK else (Role.MASK,)
        if not self._has_depth_paths(depth) and has_role_word(self._path_words.get(depth, ()), *mask_roles):
            raise self._create_order_error(depth, Role.DEPTH, Role.MASK)
        if mask is not None and self._has_depth_paths(mask):
            raise self._create_order_error(mask, Role.MASK, Role.DEPTH)
        # BTS's lists may continue after the focal length with the right camera's files.
        if ground_truth is Role.DEPTH and depth + 1 in self._path_columns:
            columns = [column for column in others if column in self._path_columns]
            if list(filter(self._has_depth_paths, columns)) != [depth]:
                raise self._create_header_error(f"{self._describe(columns)} could each be the depth map")
        return FileColumns(image, depth, mask)

    def _select_one(self, columns: list[int], role: Role, heading: str) -> int | None:
        """Narrow `columns` to one: an unqualified heading wins unless another says "gt", then the left camera."""
        if len(columns) > 1 and not any(has_role_word(self._get_words(i), Role.GROUND_TRUTH) for i in columns):
            columns = [column for column in columns if is_unqualified(self._headings[column])] or columns
        columns = [column for column in columns if not self._has_word(column, "right.*")] or columns
        if len(columns) > 1:
            raise self._create_ambiguity_error(columns, role, heading)
        return columns[0] if columns else None

    def _drop_labels(self, columns: list[int]) -> list[int]:
        """Beside a depth column, a column of labels is a segmentation."""
        return [
            column
            for column in columns
            if self._roles[column] is Role.DEPTH or not self._has_word(column, "labels?|annotations?")
        ] or columns

    def _find_columns(self, *roles: Role) -> list[int]:
        """Return the columns with these roles that hold file names or are empty: "image_id" may hold neither."""
        return [
            column
            for column, role in enumerate(self._roles)
            if role in roles and (not self._values[column] or self._has_file_names(column))
        ]

    def _has_file_names(self, column: int) -> bool:
        """Unsupported file types count, so that they are reported instead of ignored."""
        return any(map(_ANY_SUFFIX.search, self._values[column]))

    def _resembles_focal_length(self, column: int) -> bool:
        """A focal length is in a typical range, and is fractional or constant, unlike an identifier."""
        try:
            values = self._table.parse_numbers(column, *_FOCAL_LENGTH_RANGE)
        except UserError:
            return False
        return bool((values % 1 > 0).any()) or (len(values) > 1 and len(set(self._values[column])) == 1)

    def _has_depth_paths(self, column: int) -> bool:
        words = self._path_words.get(column, ())
        return has_role_word(words, Role.DEPTH) and not has_word(words, "rgb|colou?r")

    def _get_words(self, column: int) -> list[str]:
        return split_words(self._headings[column])

    def _has_word(self, column: int, pattern: str) -> bool:
        return has_word(self._get_words(column), pattern)

    def _describe(self, columns: Sequence[int]) -> str:
        return " and ".join(map(self._table.describe_column, columns))

    def _create_header_error(self, cause: str) -> UserError:
        header = f" (the header is {quote_text(','.join(self._table.header))})" if self._table.header else ""
        return UserError(
            f"{self._table.path}: {cause}{header}. Name the columns in a header row, with image, depth, mask or focal."
        )

    def _create_order_error(self, column: int, role: Role, apparent_role: Role) -> UserError:
        path = quote_text(self._values[column][0])
        return self._create_header_error(
            f"by its position, {self._describe([column])} is the {role}, but {path} looks like a {apparent_role}"
        )

    def _create_ambiguity_error(self, columns: Sequence[int], role: Role, heading: str) -> UserError:
        return UserError(
            f"{self._table.path}: {self._describe(columns)} could each be the {role}. "
            f'Give the one to read the heading "{heading}", and the others "note".'
        )
