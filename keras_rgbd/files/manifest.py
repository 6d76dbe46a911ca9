"""The hidden manifest of an output directory: which files are results, and of which inputs.

It is an SQLite file, for indexed lookups and for a lock that holds across threads and processes.
"""

import hashlib
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from keras_rgbd.errors import UserError

MANIFEST_FILENAME = ".keras-rgbd-outputs"

_LOCK_TIMEOUT_SECONDS = 120
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS outputs (name PRIMARY KEY, digest, kind, base_name, stem, number,"
    " source_key, source_path, source_digest)",
    *(
        f"CREATE INDEX IF NOT EXISTS by_{column} ON outputs ({column}, base_name)"
        for column in ("stem", "source_key", "source_path", "source_digest")
    ),
    "CREATE INDEX IF NOT EXISTS by_number ON outputs (base_name, number)",
)


class OutputRecord(NamedTuple):
    """One written file. Paths are relative to the manifest's directory, so that it can move.

    Attributes:
        name: The file's path.
        digest: The SHA-256 of its content when it was written.
        kind: The producer and the format, such as "rvtaf .png".
        base_name: The stem that was requested.
        stem: The stem that was used.
        number: The index of `stem` among the alternatives to `base_name`.
        source_key: The SHA-256 of the input's absolute path.
        source_path: The input's path, or "" for an array.
        source_digest: The SHA-256 of the input's content.
    """

    name: str
    digest: str
    kind: str
    base_name: str
    stem: str
    number: int
    source_key: str
    source_path: str
    source_digest: str


class Manifest:
    """The records of one directory. Text is stored as bytes, because a file name needn't be valid UTF-8."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def find_records(self, max_count: int = -1, **fields: str) -> list[OutputRecord]:
        """Return the records whose `fields` have the given values."""
        condition = " AND ".join(f"{field} = ?" for field in fields) or "TRUE"
        rows = self._execute(f"SELECT * FROM outputs WHERE {condition} LIMIT ?", *fields.values(), max_count)
        return [OutputRecord._make(os.fsdecode(v) if isinstance(v, bytes) else v for v in row) for row in rows]

    def get_max_number(self, base_name: str) -> int:
        return self._execute("SELECT MAX(number) FROM outputs WHERE base_name = ?", base_name).fetchone()[0] or 0

    def add_record(self, record: OutputRecord) -> None:
        self._execute(f"REPLACE INTO outputs VALUES ({', '.join('?' * len(record))})", *record)

    def remove_record(self, record: OutputRecord) -> None:
        self._execute("DELETE FROM outputs WHERE name = ?", record.name)

    def _execute(self, statement: str, *values: str | int) -> sqlite3.Cursor:
        return self._connection.execute(statement, [os.fsencode(v) if isinstance(v, str) else v for v in values])


@contextmanager
def lock_manifest(directory: Path) -> Iterator[Manifest]:
    """Yield the manifest of `directory`, to one writer at a time.

    Changes are committed even if the block raises, because they describe files that have already been moved.
    """
    path = _get_writable_path(directory)
    try:
        with _connect(path) as connection:
            for statement in ("PRAGMA synchronous = OFF", "BEGIN IMMEDIATE", *_SCHEMA):
                connection.execute(statement)
            try:
                yield Manifest(connection)
            finally:
                if connection.in_transaction:
                    connection.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise UserError(f"{path}: can't be written ({error}); choose a writable directory") from error
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path}: is corrupt ({error}); delete it, which loses no result") from error


def read_records(directory: Path) -> dict[Path, OutputRecord]:
    """Return the records of `directory` by path; none if its manifest is missing or unreadable."""
    records: dict[Path, OutputRecord] = {}
    for path in filter(Path.is_file, {directory / MANIFEST_FILENAME, _get_writable_path(directory)}):
        with suppress(sqlite3.Error), _connect(path) as connection:
            records |= {directory / record.name: record for record in Manifest(connection).find_records()}
    return records


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_digest(path: Path, digest: str) -> bool:
    """Whether `path` is a regular file, not a link, with that content."""
    with suppress(OSError):
        return path.is_file(follow_symlinks=False) and compute_digest(path) == digest
    return False


def _get_writable_path(directory: Path) -> Path:
    """In a shared directory whose manifest belongs to another user, this user has a separate one."""
    path = directory / MANIFEST_FILENAME
    if sys.platform != "win32" and path.exists() and not os.access(path, os.W_OK):
        return directory / f"{MANIFEST_FILENAME}-{os.getuid()}"
    return path


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path.absolute(), timeout=_LOCK_TIMEOUT_SECONDS, autocommit=True))
