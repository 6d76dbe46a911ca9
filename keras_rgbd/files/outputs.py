"""Atomic writes: an output appears complete or not at all, and a killed writer's temporary files are removed later."""

import errno
import functools
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from keras_rgbd.errors import UserError

_TEMPORARY_NAME = re.compile(r"(\.partial-[0-9a-f]{12})(\.[^.]*)?")
_WRITE_ERROR_HINTS = {
    errno.ENOSPC: "free some disk space",
    errno.EDQUOT: "free some disk space",
    errno.ENAMETOOLONG: "use a shorter name",
}


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield an unused path beside `path`, with its suffix, at which to create a file or a directory.

    It is renamed to `path` when the block ends, and removed if the block raises. An existing file is replaced; a
    non-empty directory never is. Results that must not replace users' files go through `ownership.stage_outputs`.
    """
    path = Path(path)
    if _TEMPORARY_NAME.fullmatch(path.parent.name):  # the enclosing write is atomic already
        path.parent.mkdir(exist_ok=True)
        yield path
        return
    with report_write_errors(path):
        if path.is_dir() and any(path.iterdir()):
            raise UserError(f"{path}: is a non-empty directory; remove it or choose another output path")
        with reserve_temporary_path(path.parent, path.suffix) as temporary_path:
            yield temporary_path
            temporary_path.replace(path)


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to a `UserError` that names `path`, the cause, and the fix for that cause."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(errno.ENOTDIR) if isinstance(error, FileExistsError) else error.strerror or error
        hint = _WRITE_ERROR_HINTS.get(error.errno or 0, "choose a writable directory")
        raise UserError(f"{path}: can't be written ({cause}); {hint}") from error


def check_directory_is_writable(directory: Path) -> None:
    """Raise a `UserError` unless `directory` takes new files, or can be created. Nothing is left on disk."""
    with report_write_errors(directory):
        for ancestor in (directory, *directory.absolute().parents):
            try:
                ancestor.lstat()
            except FileNotFoundError:
                continue
            tempfile.TemporaryFile(dir=ancestor).close()
            return


@contextmanager
def reserve_temporary_path(directory: Path, suffix: str = "") -> Iterator[Path]:
    """Create `directory`, and yield an unused hidden path in it. Whatever is at that path afterwards is removed.

    A lock is held meanwhile, by which `remove_abandoned_files` tells this writer from a killed one.
    """
    directory.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_files_once(directory.absolute())
    name = f".partial-{secrets.token_hex(6)}"
    path, lock_path = directory / f"{name}{suffix}", directory / f"{name}.lock"
    try:
        with FileLock(lock_path):
            try:
                yield path
            finally:
                _remove_path(path)
    finally:
        _remove_path(lock_path)


def remove_abandoned_files(directory: Path) -> None:
    """Remove the temporary files that killed processes left in `directory`. Those of running processes stay."""
    with suppress(OSError):
        for path in directory.iterdir():
            if match := _TEMPORARY_NAME.fullmatch(path.name):
                lock_path = directory / f"{match[1]}.lock"
                with suppress(OSError), FileLock(lock_path, blocking=False):  # times out if the writer is running
                    _remove_path(path)
                    _remove_path(lock_path)


# Listing the directory at every write would take time quadratic in the file count.
_remove_abandoned_files_once = functools.lru_cache(1024)(remove_abandoned_files)


def _remove_path(path: Path) -> None:
    try:
        path.rmdir() if path.is_dir(follow_symlinks=False) else path.unlink(missing_ok=True)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
