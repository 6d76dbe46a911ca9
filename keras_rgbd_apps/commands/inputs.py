"""Finding a command's inputs: in directories, apart from earlier results, and on pipes."""

import atexit
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import UnidentifiedImageError

from keras_rgbd.errors import UserError
from keras_rgbd.files.decoding import buffer_stream, open_file, open_image
from keras_rgbd.files.images import IMAGE_SUFFIXES
from keras_rgbd.files.manifest import OutputRecord, has_digest, read_records
from keras_rgbd.files.video import VIDEO_SUFFIXES, read_video

STANDARD_INPUT = Path("-")
DEFAULT_OUTPUT_DIRECTORIES = frozenset({"rvtaf-out", "jldcf-out"})

_INPUT_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


def scan_directory(directory: Path, excluded_paths: set[str]) -> list[Path]:
    """List the images and videos below `directory` in order, except unmodified results and `excluded_paths`.

    Links are followed, but not in a cycle. What can't be read is listed, so that it fails alone.
    """
    parent_records = read_records(directory.parent) if directory.suffix == ".frames" else {}
    try:
        return list(_walk_directory(directory, excluded_paths, parent_records))
    except OSError:
        return [directory]


def _walk_directory(
    directory: Path, excluded_paths: set[str], parent_records: dict[Path, OutputRecord]
) -> Iterator[Path]:
    excluded_paths = excluded_paths | {os.path.realpath(directory)}
    records = read_records(directory)
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") or path.name in DEFAULT_OUTPUT_DIRECTORIES:
            continue
        if os.path.realpath(path) in excluded_paths:
            continue
        if path.is_dir():
            try:
                yield from _walk_directory(path, excluded_paths, records)
            except OSError:
                yield path
        elif path.suffix.lower() in _INPUT_SUFFIXES and (path.is_file() or not path.exists()):  # a FIFO would block
            record = records.get(path) or parent_records.get(path)
            if not ((record and has_digest(path, record.digest)) or _is_written_depth(path)):
                yield path


def _is_written_depth(path: Path) -> bool:
    """Our depth PNG files are marked, so even a copy with no manifest is known not to be a photograph."""
    if path.suffix.lower() == ".png":
        with contextlib.suppress(UserError), open_file(path) as file:
            return "depth_format" in open_image(file, path).info
    return False


def find_own_results(paths: list[Path], output_directory: Path) -> set[Path]:
    """Return the members of `paths` that are results, in `output_directory`, of other members.

    A shell pattern such as *.jpg matches those when a command with `--out .` is repeated.
    """
    real_paths = {path: Path(os.path.realpath(path)) for path in paths}
    members, root = set(real_paths.values()), Path(os.path.realpath(output_directory))
    result_paths = {
        path
        for directory in {member.parent for member in members if member.is_relative_to(root)}
        for path, record in read_records(directory).items()
        if path in members
        and Path(os.path.normpath(directory / record.source_path)) in members
        and has_digest(path, record.digest)
    }
    return {path for path in paths if real_paths[path] in result_paths}


def is_stream(path: Path) -> bool:
    return path in (STANDARD_INPUT, Path("/dev/stdin")) or path.is_fifo()


def spool_stream(path: Path) -> tuple[Path, bool]:
    """Copy a pipe or standard input to a temporary file, because a video is read twice.

    Returns:
        The copy's path, and whether it holds a video container.
    """
    if path == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
        raise UserError("-: nothing is piped to standard input; redirect a file to it, or name the file")
    directory = Path(tempfile.mkdtemp(prefix="keras-rgbd-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    copy_path = directory / (path.name if path.suffix else "stdin")
    with contextlib.nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as stream:
        copy_path.write_bytes(buffer_stream(stream, path).read())
    try:
        with open_file(copy_path) as file:
            open_image(file, path)
    except UserError as error:
        if isinstance(error.__cause__, UnidentifiedImageError):
            with contextlib.suppress(UserError):
                read_video(copy_path)
                return copy_path, True
    return copy_path, False
