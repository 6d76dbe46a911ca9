"""Naming and writing results so that nothing else is lost. docs/outputs.md states the rules.

The files of one input are written to a temporary directory. Then, under the manifest's lock, they are moved to the
first stem at which each path is unused or holds an unmodified result of the same input, producer and format.
"""

import functools
import hashlib
import itertools
import logging
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from keras_rgbd.errors import UserError, escape_control_characters
from keras_rgbd.files.manifest import Manifest, OutputRecord, compute_digest, has_digest, lock_manifest
from keras_rgbd.files.outputs import report_write_errors, reserve_temporary_path

logger = logging.getLogger(__name__)

_MAX_MOVED_INPUT_RECORDS = 16  # bounds the search among many byte-identical inputs


@dataclass(frozen=True)
class OutputTarget:
    """Where the results of one input go.

    Attributes:
        base_stem: The requested path, less the suffixes.
        source: The input file, or the content of an input that has no file.
        number: The index of the preferred stem, for `get_stem`.
        protected_paths: The real paths of other inputs, which stay even if they are earlier results.
        overwrite: Whether unmodified results of other inputs are replaced too.
        allow_renaming: Whether another stem is used if the requested one is in use. If not, that is an error.
    """

    base_stem: Path
    source: Path | memoryview
    number: int = 0
    protected_paths: Container[str] = frozenset()
    overwrite: bool = False
    allow_renaming: bool = True

    def get_stem(self, number: int) -> str:
        """Return "a", "a.jpg", "a.jpg-2" and so on for the input a.jpg; "b", "b", "b-2" for any other base stem."""
        name = self.base_stem.name
        if number and isinstance(self.source, Path) and self.source.stem == name:
            name = self.source.name
        return name if number < 2 else f"{name}-{number}"


@dataclass(frozen=True)
class _StagedFile:
    temporary_path: Path
    ending: str  # what follows the stem, such as ".relative.png" or ".frames/000000.png"
    kind: str


class OutputBatch:
    """What `stage_outputs` yields.

    Attributes:
        paths: After the block, the written files in order; the files of a subdirectory are listed as that directory.
    """

    def __init__(self, temporary_directory: Path, producer: str) -> None:
        self._temporary_directory, self._producer = temporary_directory, producer
        self.files: list[_StagedFile] = []
        self.paths: list[Path] = []

    def add_file(self, ending: str, format_key: str | None = None, suffix: str = "") -> Path:
        """Return the temporary path at which to write the file that will be named STEM + `ending`.

        Earlier results of this input with the same `format_key` (by default `ending`) are removed even if their
        names differ. That is how STEM.relative.png supersedes STEM.png. The temporary path has `suffix`, by default
        the last one of `ending`.
        """
        path = self._temporary_directory / f"{len(self.files)}{suffix or Path(f'_{ending}').suffix}"
        self.files.append(_StagedFile(path, ending, f"{self._producer} {format_key or ending}"))
        return path


@contextmanager
def stage_outputs(target: OutputTarget, producer: str) -> Iterator[OutputBatch]:
    """Yield a batch whose files all appear when the block ends, or none if it raises.

    `producer` is "rvtaf" or "jldcf": neither replaces the results of the other.
    """
    directory = target.base_stem.parent
    with report_write_errors(directory), reserve_temporary_path(directory) as temporary_directory:
        temporary_directory.mkdir()
        batch = OutputBatch(temporary_directory, producer)
        yield batch
        commit = _Commit(target, batch.files)
        with lock_manifest(directory) as manifest:
            stem = commit.move_files(manifest)
        batch.paths = list(dict.fromkeys(directory / (stem + file.ending.partition("/")[0]) for file in batch.files))


@contextmanager
def stage_named_output(path: Path, producer: str, format_key: str) -> Iterator[Path]:
    """Yield the temporary path for a file whose exact name the user chose, such as a plot.

    It replaces only an unmodified file of the same `producer` and `format_key`, and otherwise raises a `UserError`.
    """
    target = OutputTarget(path, memoryview(b""), overwrite=True, allow_renaming=False)
    with stage_outputs(target, producer) as batch:
        yield batch.add_file("", format_key, path.suffix)


@functools.lru_cache(16)
def _compute_source_digest(path: str, *_version: int) -> str:
    """Cached, because each frame of a video may be saved on its own."""
    return compute_digest(Path(path))


class _Commit:
    """Selects the stem for staged files, and moves them there. Hashing them comes before the lock is taken."""

    def __init__(self, target: OutputTarget, files: list[_StagedFile]) -> None:
        self._target, self._directory, self._base_name = target, target.base_stem.parent, target.base_stem.name
        self._digests = {file: compute_digest(file.temporary_path) for file in files}
        if isinstance(target.source, Path):
            self._real_source = os.path.realpath(target.source)
            self._source_key = hashlib.sha256(os.fsencode(self._real_source)).hexdigest()
            self._source_digest, self._source_path = self._source_key, self._real_source
            with suppress(OSError):  # the input was removed after it was read
                status = target.source.stat()
                self._source_digest = _compute_source_digest(self._real_source, status.st_size, status.st_ctime_ns)
            with suppress(ValueError):  # on Windows, there is no relative path to another drive
                self._source_path = os.path.relpath(self._real_source, os.path.realpath(self._directory))
        else:
            self._real_source = self._source_path = ""
            self._source_key = self._source_digest = hashlib.sha256(target.source).hexdigest()

    def move_files(self, manifest: Manifest) -> str:
        """Return the stem that the files now have."""
        earlier_records = self._find_earlier_records(manifest)
        earlier_stems = sorted({(record.number, record.stem) for record in earlier_records})
        number, stem = self._select_stem(manifest, earlier_stems)
        source = self._source_key, self._source_path, self._source_digest
        for file, digest in self._digests.items():
            name = stem + file.ending
            (self._directory / name).parent.mkdir(exist_ok=True)
            file.temporary_path.replace(self._directory / name)
            manifest.add_record(OutputRecord(name, digest, file.kind, self._base_name, stem, number, *source))
        self._remove_stale_files(manifest, stem)

        preferred_stem = self._target.get_stem(self._target.number)
        if stem != preferred_stem and (number, stem) not in earlier_stems:
            logger.warning(
                escape_control_characters(
                    f"note: {self._directory / preferred_stem}.* is in use by files that aren't unmodified results of "
                    f"this input. They are kept, and the new results are named {stem}.*"
                )
            )
        return stem

    def _find_earlier_records(self, manifest: Manifest) -> list[OutputRecord]:
        if self._target.overwrite:
            return []
        records = manifest.find_records(source_key=self._source_key, base_name=self._base_name)
        if not records and self._source_path:  # the input or the output directory may have moved
            records = [
                *manifest.find_records(source_path=self._source_path, base_name=self._base_name),
                *manifest.find_records(
                    _MAX_MOVED_INPUT_RECORDS, source_digest=self._source_digest, base_name=self._base_name
                ),
            ]
        return [r for r in records if self._has_same_source(r) and os.path.lexists(self._directory / r.name)]

    def _select_stem(self, manifest: Manifest, earlier_stems: list[tuple[int, str]]) -> tuple[int, str]:
        if not self._target.allow_renaming and not self._is_available(manifest, self._base_name):
            raise UserError(
                f"{self._target.base_stem}: exists, and isn't an unmodified output of this command; "
                "remove it or choose another name"
            )
        first_unused = 2 if self._target.overwrite else max(manifest.get_max_number(self._base_name) + 1, 2)
        numbers = itertools.chain((self._target.number, self._target.number or 1), itertools.count(first_unused))
        candidates = itertools.chain(earlier_stems, ((number, self._target.get_stem(number)) for number in numbers))
        return next((number, stem) for number, stem in candidates if self._is_available(manifest, stem))

    def _is_available(self, manifest: Manifest, stem: str) -> bool:
        """Whether no other input's results have `stem`, and each file can take its path."""
        return all(
            self._has_same_source(record) or not os.path.lexists(self._directory / record.name)
            for record in manifest.find_records(stem=stem)
        ) and all(self._can_write(manifest, stem + file.ending, file) for file in self._digests)

    def _can_write(self, manifest: Manifest, name: str, file: _StagedFile) -> bool:
        path = self._directory / name
        try:
            path.lstat()
        except FileNotFoundError:
            return path.parent.is_dir() or not os.path.lexists(path.parent)
        except NotADirectoryError:
            return False
        except OSError:  # such as a name that is too long; no file has been moved yet
            with report_write_errors(path):
                raise
        for record in manifest.find_records(name=name):
            if record.kind != file.kind or not self._has_same_source(record):
                return False
            if self._is_disposable(path, record.digest):
                return True
        return self._is_disposable(path, self._digests[file])  # an identical file whose record was lost

    def _remove_stale_files(self, manifest: Manifest, stem: str) -> None:
        """Remove this input's earlier files in the formats just written, if no new file has replaced them."""
        kinds, names = {file.kind for file in self._digests}, {stem + file.ending for file in self._digests}
        records = manifest.find_records(source_key=self._source_key, base_name=self._base_name)
        for record in {*records, *manifest.find_records(stem=stem)}:
            path = self._directory / record.name
            is_stale = record.kind in kinds and record.name not in names and self._has_same_source(record)
            if is_stale and self._is_result_path(record) and self._is_disposable(path, record.digest):
                path.unlink()
                manifest.remove_record(record)
                if path.parent != self._directory:
                    with suppress(OSError):  # it holds other files
                        path.parent.rmdir()

    def _is_result_path(self, record: OutputRecord) -> bool:
        """A manifest may have come from elsewhere, so it can't name files outside its directory."""
        return (self._directory / record.name).resolve().is_relative_to(self._directory.resolve())

    def _is_disposable(self, path: Path, digest: str) -> bool:
        real_path = os.path.realpath(path)
        is_input = real_path == self._real_source or real_path in self._target.protected_paths
        return not is_input and has_digest(path, digest)

    def _has_same_source(self, record: OutputRecord) -> bool:
        """An input is the same if its path is, or if its content is and the recorded path holds no other file."""
        if self._target.overwrite or record.source_key == self._source_key:
            return True
        return record.source_digest == self._source_digest and (
            record.source_path == self._source_path or not (self._directory / record.source_path).is_file()
        )
