"""Delimited text tables, as scripts, editors and spreadsheets save them."""

import csv
import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_rgbd.errors import UserError

WHITESPACE = " "
"""The `delimiter` of a table whose fields are separated by runs of whitespace."""

MISSING_VALUES = frozenset({"", "none", "na", "n/a", "#n/a", "<na>", "nan", "null", "-"})
"""The lower-case spellings of an absent value."""

_DELIMITERS = ("\t", ";", ",", "|", WHITESPACE)
_SAMPLE_ROW_COUNT = 100  # the delimiter and the header are inferred from this many rows
_FOOTER = re.compile(r"(?i)(?:grand )?total:?|sum|mean|average|```")
_TOKEN = re.compile(r'"([^"]*)"|(\S+)')
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_NUMBER = re.compile(r"[-+\u2212]?(?:\d[\d.,'\u2019\xa0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?")
_NUMBER_TRANSLATION = str.maketrans("\u2212", "-", " '\u2019")
_COMMA_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d*|\d{1,3}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?")

quote_text = reprlib.Repr(maxstring=200).repr
"""`repr` for error messages, abbreviated beyond 200 characters."""

type FieldPredicate = Callable[[str], bool]
type LineSplitter = Callable[[str], list[str]]


class Row(NamedTuple):
    """A record's first line number, from 1, and its fields without surrounding whitespace."""

    line_number: int
    fields: list[str]

    def get_field(self, column: int) -> str:
        """Return the field at index `column`, or "" if the row is shorter."""
        return self.fields[column] if column < len(self.fields) else ""


@dataclass(frozen=True)
class Table:
    """The contents of a delimited text file.

    Attributes:
        header: the column headings, or [] if there are none. A row of units below them is appended to them.
        is_header_tentative: `header` could also be prose, as it is a comment or is delimited by whitespace.
        rows: the data rows, without trailing empty fields.
        comments: the comment lines.
    """

    path: Path
    delimiter: str
    header: list[str]
    is_header_tentative: bool
    rows: list[Row]
    comments: list[str]

    def create_error(self, row: Row, message: str) -> UserError:
        """Return an error whose message starts with the path and the line number of `row`."""
        return UserError(f"{self.path}, line {row.line_number}: {message}")

    def describe_column(self, column: int) -> str:
        """Return the quoted heading of a column, or else "column N", for error messages."""
        heading = self.header[column] if column < len(self.header) else ""
        return f"column {quote_text(heading)}" if heading else f"column {column + 1}"

    def parse_numbers(
        self, column: int, minimum: float = -math.inf, maximum: float = math.inf, unit: str = ""
    ) -> np.ndarray:
        """Parse a column as float64 (N,), with NaN for `MISSING_VALUES`. A field may end in `unit`.

        In "1,518" the comma is either a decimal or a thousands separator. The range from `minimum` to `maximum`
        decides, or else the column's other values, or else a semicolon delimiter, which implies decimal commas.

        Raises:
            UserError: a value isn't a finite number in that range, or is ambiguous.
        """
        fields = [row.get_field(column) for row in self.rows]
        candidates = {
            field: [value for value in _parse_number(field.lower().removesuffix(unit)) if minimum <= value <= maximum]
            for field in set(fields)
            if field.lower() not in MISSING_VALUES
        }
        unambiguous = [field for field, values in candidates.items() if len(values) == 1]
        has_decimal_comma = self.delimiter == ";" or any(map(_DECIMAL_COMMA.fullmatch, unambiguous))
        numbers = []
        for row, field in zip(self.rows, fields, strict=True):
            values = candidates.get(field, [math.nan])
            if not values or (len(values) > 1 and not has_decimal_comma):
                bounds = [
                    f" {sign} {bound:g}" for sign, bound in ((">=", minimum), ("<=", maximum)) if math.isfinite(bound)
                ]
                problem = (
                    f"could be {values[0]:g} or {values[1]:g}. Use a decimal point and no thousands separator"
                    if values
                    else f"must be a number{' and'.join(bounds)} {unit}".rstrip()
                )
                raise self.create_error(row, f"{quote_text(field)} in {self.describe_column(column)} {problem}.")
            numbers.append(values[0])
        return np.array(numbers, np.float64)


def is_number(field: str) -> bool:
    """Return whether `field` is a decimal number in any locale's notation."""
    return _NUMBER.fullmatch(field) is not None


def split_words(text: str) -> list[str]:
    """Return the lower-case words of a heading or a path: "leftRGB_path2" has "left", "rgb" and "path"."""
    return [word.lower() for word in _WORD.findall(text)]


def read_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 text file, without their terminators."""
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise UserError(f'{path}: is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).') from None
    except OSError as error:
        raise UserError(f"{path}: can't be read ({error.strerror}). Check the path.") from None


def _split_whitespace(line: str) -> list[str]:
    return [quoted or plain for quoted, plain in _TOKEN.findall(line)]


def read_table(
    path: str | Path,
    is_value: FieldPredicate,
    is_heading: FieldPredicate,
    *,
    is_comment: Callable[[str], bool] = lambda line: True,
    split_whitespace: LineSplitter = _split_whitespace,
) -> Table:
    """Parse a UTF-8 table, with one delimiter for the whole file: tab, semicolon, comma, bar or whitespace.

    Blank rows, comments, titles, repetitions of the header and a last row of totals are omitted from the rows.

    Args:
        is_value: recognises a field that only a data row has. The delimiter is the one that yields most of them.
        is_heading: recognises the heading of a column that the caller reads.
        is_comment: decides for each line that starts with "#".
        split_whitespace: splits a line of a whitespace-delimited table into fields.
    """
    path = Path(path)
    lines = read_lines(path)
    comments = {}
    for line_number, line in enumerate(lines, 1):
        if len(line) > csv.field_size_limit():
            raise UserError(f"{path}, line {line_number}: exceeds the limit of {csv.field_size_limit()} characters.")
        if line.lstrip().startswith("#") and is_comment(line.strip()):
            comments[line_number] = line.strip()

    def parse(delimiter: str, strict: bool = False) -> Iterator[Row]:
        return _parse_rows(path, lines, comments, delimiter, split_whitespace, strict)

    delimiter = max(_DELIMITERS, key=lambda delimiter: _score_rows(parse(delimiter), is_value))
    header, rows = _split_header(list(parse(delimiter, strict=True)), is_value, is_heading)
    is_header_tentative = delimiter == WHITESPACE
    if not header and rows and (above := [text for number, text in comments.items() if number < rows[0].line_number]):
        for row in _parse_rows(path, [above[-1].lstrip("# ")], (), delimiter, split_whitespace, False):
            if _is_header(row, is_value, is_heading):
                header, is_header_tentative = row.fields, True
    if _has_row_names(header, rows, is_value, is_heading):
        header = ["", *header]
    table = Table(path, delimiter, header, is_header_tentative, rows, list(comments.values()))
    if header and not is_header_tentative and is_heading(header[-1]):  # a last column of free text may hold delimiters
        for row in rows:
            if len(row.fields) > len(header):
                raise table.create_error(
                    row,
                    f"has {len(row.fields)} fields, but the header has {len(header)}. "
                    f"Give every column a heading, and quote any field that contains {delimiter!r}.",
                )
    return table


def _parse_rows(
    path: Path,
    lines: Sequence[str],
    comment_line_numbers: Collection[int],
    delimiter: str,
    split_whitespace: LineSplitter,
    strict: bool,
) -> Iterator[Row]:
    """Yield the non-empty records. Invalid quoting raises `UserError` if `strict`, and otherwise ends the iteration."""
    first_line_number = 0  # of the record being parsed; 0 between records
    padding = re.compile(f'(?<![^{delimiter} ])("[^"]+") +(?=[{delimiter}]|$)')  # strict parsing rejects it

    def iterate_lines() -> Iterator[str]:
        nonlocal first_line_number
        for line_number, line in enumerate(lines, 1):
            if first_line_number or line_number not in comment_line_numbers:  # "#" is text inside a quoted field
                first_line_number = first_line_number or line_number
                yield (padding.sub(r"\1", line) if '" ' in line and delimiter != WHITESPACE else line) + "\n"

    records = (
        map(split_whitespace, iterate_lines())
        if delimiter == WHITESPACE
        else csv.reader(iterate_lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    )
    try:
        for record in records:
            fields = [field.strip() for field in record]
            while fields and not fields[-1]:
                fields.pop()
            if fields:
                yield Row(first_line_number, fields)
            first_line_number = 0
    except csv.Error as error:
        if strict:
            raise UserError(f"{path}, line {first_line_number}: invalid CSV ({error}). Check its quotes.") from None


def _score_rows(rows: Iterator[Row], is_value: FieldPredicate) -> tuple[int, bool]:
    """Return the number of values in the first rows, and whether the rows with values have the same width above 1."""
    counts = [(sum(map(is_value, row.fields)), len(row.fields)) for row in islice(rows, _SAMPLE_ROW_COUNT)]
    widths = {width for value_count, width in counts if value_count}
    return sum(value_count for value_count, _ in counts), len(widths) == 1 and widths != {1}


def _is_header(row: Row, is_value: FieldPredicate, is_heading: FieldPredicate) -> bool:
    return not any(map(is_value, row.fields)) and sum(map(is_heading, row.fields)) >= 2


def _split_header(rows: list[Row], is_value: FieldPredicate, is_heading: FieldPredicate) -> tuple[list[str], list[Row]]:
    """Return the header, or [], and the data rows."""
    value_counts = [sum(map(is_value, row.fields)) for row in rows[:_SAMPLE_ROW_COUNT]]
    first_value_index = next((index for index, count in enumerate(value_counts) if count), len(value_counts))
    # A title may contain one value, such as a year or a file name.
    end = next((index for index, count in enumerate(value_counts) if count >= 2), first_value_index)
    header_indices = [index for index in range(end) if _is_header(rows[index], is_value, is_heading)]
    if header_indices:
        header = rows[header_indices[-1]].fields
        start = next(index for index in header_indices if rows[index].fields == header) + 1
    else:
        start = first_value_index
        has_header = 0 < start < len(rows) and len(rows[start - 1].fields) >= len(rows[start].fields) > 1
        header = rows[start - 1].fields if has_header else []
    rows = [row for row in rows[start:] if row.fields != header]
    if rows and _FOOTER.fullmatch(next(filter(None, rows[-1].fields))):
        rows.pop()
    if header and rows and not re.search(r"[\d.]", "".join(rows[0].fields)):  # units, or a horizontal rule
        units = rows.pop(0)
        header = [f"{heading} {units.get_field(column)}".rstrip(" -=") for column, heading in enumerate(header)]
    return header, rows


def _has_row_names(header: list[str], rows: list[Row], is_value: FieldPredicate, is_heading: FieldPredicate) -> bool:
    """Return whether the first column holds row names that have no heading, as R's `write.table` saves them."""
    if not header or not rows or any(len(row.fields) != len(header) + 1 for row in rows):
        return False
    if is_value(rows[0].fields[0]):
        return all(row.fields[0] == str(number) for number, row in enumerate(rows, 1))
    return is_heading(header[0]) or not is_value(rows[0].fields[1])


def _parse_number(text: str) -> list[float]:
    """Return every finite value that `text` can denote, the one with a decimal comma first."""
    text = unicodedata.normalize("NFKC", text).translate(_NUMBER_TRANSLATION)
    spellings = [] if "," in text else [text]
    if _DECIMAL_COMMA.fullmatch(text):
        spellings.append(text.replace(".", "").replace(",", "."))
    if _COMMA_GROUPS.fullmatch(text):
        spellings.append(text.replace(",", ""))
    try:
        return list(filter(math.isfinite, map(float, spellings)))
    except ValueError:
        return []
