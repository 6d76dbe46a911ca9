"""Reading measured points from a CSV file."""

import re
from pathlib import Path

import numpy as np

from keras_rgbd.datasets.tables import Table, is_number, read_table, split_words
from keras_rgbd.errors import UserError

_METRES_PER_UNIT = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("cm", "centimetres", "centimeters"), 0.01),
    **dict.fromkeys(("mm", "millimetres", "millimeters"), 0.001),
    **dict.fromkeys(("ft", "feet"), 0.3048),
    **dict.fromkeys(("inch", "inches"), 0.0254),
}
# For each column, its headings in order of preference: beside u and v, x and y are coordinates in space.
_HEADINGS = {
    "x": ({"u", "column", "col"}, {"x"}),
    "y": ({"v", "row"}, {"y"}),
    "depth": ({"depth"}, {"z"}, {"distance", "d"}, set(_METRES_PER_UNIT)),
}
_HEADING_WORDS = {word for choices in _HEADINGS.values() for words in choices for word in words}


def read_known_points(path: Path) -> np.ndarray:
    """Return float64 (N, 3) rows of x, y and metres, with NaN for an empty field.

    A header selects the columns and may state the unit of depth. Without one, there must be exactly these three.
    """
    table = read_table(path, _is_quantity, lambda field: not _HEADING_WORDS.isdisjoint(split_words(field)))
    if not table.rows:
        raise UserError(f"{path}: has no points; each row must hold x and y in pixels, and metres")
    x_column, y_column, depth_column = columns = _select_columns(table)
    _reject_thousands_points(table, columns)
    unit_words = (
        [word for word in split_words(table.header[depth_column]) if word in _METRES_PER_UNIT] if table.header else []
    )
    metres_per_unit = _METRES_PER_UNIT[unit_words[-1]] if unit_words else 1.0
    unit = unit_words[-1] if unit_words else "m"
    x, y = (table.parse_numbers(column, unit="px") for column in (x_column, y_column))
    if np.nanmax(np.abs([x, y]), initial=0) <= 1 and np.nan_to_num(np.mod([x, y], 1)).any():
        raise UserError(f"{path}: x and y are all within 0..1; they must be in pixels, not fractions of the image")
    return np.column_stack([x, y, table.parse_numbers(depth_column, unit=unit) * metres_per_unit])


def _is_quantity(field: str) -> bool:
    """Return whether `field` is a number, with or without a unit."""
    return is_number(field.rstrip("cmpx "))


def _reject_thousands_points(table: Table, columns: list[int]) -> None:
    """Raise `UserError` for a value such as 1.200 if other values have decimal commas."""
    fields = [(row, row.get_field(column)) for row in table.rows for column in columns]
    if any(re.search(r",(\d\d?|\d{4,})\b(?!\.)", field) for _, field in fields):
        for row, field in fields:
            if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", field):
                raise table.create_error(row, f"{field!r} is ambiguous beside decimal commas. Remove the separator.")


def _select_columns(table: Table) -> list[int]:
    heading_words = [set(split_words(heading)) for heading in table.header]
    matches = {
        name: next(
            filter(None, ([i for i, words in enumerate(heading_words) if words & choice] for choice in choices)), []
        )
        for name, choices in _HEADINGS.items()
    }
    for name, columns in matches.items():
        if len(columns) > 1:
            descriptions = " and ".join(map(table.describe_column, columns))
            raise UserError(f"{table.path}: {descriptions} could each be {name}; keep or name only one")
    selected = [columns[0] for columns in matches.values() if columns]
    if len(set(selected)) == 3:
        if any(heading_words[column] & _METRES_PER_UNIT.keys() for column in selected[:2]):
            raise UserError(f"{table.path}: x and y must be in pixels of the image; project the 3-D points first")
        return selected
    width = max(len(row.fields) for row in table.rows)
    is_in_order = all(columns in ([], [index]) for index, columns in enumerate(matches.values()))
    if width != 3 or len(table.header) not in (0, 3) or not is_in_order:
        raise UserError(f"{table.path}: has {width} columns; expected three, or a header that names x, y and depth")
    if short_row := next((row for row in table.rows if len(row.fields) < 2), None):
        raise table.create_error(short_row, "has one field; expected x, y and metres.")
    return [0, 1, 2]
