"""From the paths on a command line to a list of inputs, each with an output target of its own."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from keras_rgbd.errors import UserError
from keras_rgbd.files.manifest import compute_digest
from keras_rgbd.files.outputs import check_directory_is_writable, remove_abandoned_files
from keras_rgbd.files.ownership import OutputTarget
from keras_rgbd.files.video import is_video
from keras_rgbd_apps.commands.inputs import (
    DEFAULT_OUTPUT_DIRECTORIES,
    find_own_results,
    is_stream,
    scan_directory,
    spool_stream,
)


@dataclass(frozen=True)
class PredictionJob:
    """One input.

    Attributes:
        source: The file to read. For a pipe, that is a temporary copy.
        name: The path as the user knows it.
        target: To be passed to a result's `save` in place of a stem.
    """

    source: Path
    name: str
    target: OutputTarget
    is_video: bool


def plan_jobs(inputs: Sequence[Path], output_directory: Path, protect: Sequence[Path] = ()) -> list[PredictionJob]:
    """List the images and videos in `inputs`, with their targets under `output_directory`.

    A directory's tree is mirrored; several directories each get a subdirectory. A named file is listed even if it is
    missing, so that it fails alone. `protect` has the files and directories that other options read: a directory
    scan skips them, and no output replaces them.
    """
    check_directory_is_writable(output_directory)
    mirrored_paths = _map_output_paths(inputs, output_directory, protect)
    if not mirrored_paths:
        raise UserError(
            f"{', '.join(map(str, inputs))}: no images or videos found; "
            "earlier results are skipped in a directory, so name such files one by one"
        )
    source_stems = {path.stem for path in mirrored_paths}
    paired_paths = (file for path in protect for file in path.rglob("*") if file.stem in source_stems)
    protected_paths = frozenset(os.path.realpath(path) for path in (*mirrored_paths, *protect, *paired_paths))

    jobs = [_create_job(path, mirrored.parent, protected_paths) for path, mirrored in mirrored_paths.items()]
    for directory in {path.parent for path in mirrored_paths.values()}:
        remove_abandoned_files(directory)
    return _number_colliding_targets(jobs, protected_paths)


def _create_job(path: Path, directory: Path, protected_paths: frozenset[str]) -> PredictionJob:
    source, is_video_container = path, False
    identity: Path | memoryview = path
    if is_stream(path):  # it has no lasting path, so its content identifies it
        source, is_video_container = spool_stream(path)
        identity = memoryview(compute_digest(source).encode())
    target = OutputTarget(directory / source.stem, identity, protected_paths=protected_paths)
    return PredictionJob(source, str(path), target, is_video_container or is_video(source))


def _map_output_paths(inputs: Sequence[Path], output_directory: Path, protect: Sequence[Path]) -> dict[Path, Path]:
    """Map each input file, once, to the path that a copy of it would have under `output_directory`."""
    excluded_paths = {os.path.realpath(path) for path in (output_directory, *protect)}
    scans = {path: scan_directory(path, excluded_paths) for path in inputs if path.is_dir()}
    # When a command is repeated, a shell pattern such as * also matches what it wrote.
    own_results = find_own_results([file for path in inputs for file in scans.get(path, [path])], output_directory)
    source_directories = {
        os.path.realpath(path)
        for path, files in scans.items()
        if files
        or not (
            path.name in DEFAULT_OUTPUT_DIRECTORIES
            or path.suffix == ".frames"
            or os.path.realpath(path) in excluded_paths
        )
    }
    unique_pairs: dict[tuple[str, str], tuple[Path, Path]] = {}
    for path in inputs:
        pairs = [] if path in own_results else [(path, output_directory / path.name)]
        if path in scans:
            root = output_directory / path.resolve().name if len(source_directories) > 1 else output_directory
            pairs = [(file, root / file.relative_to(path)) for file in scans[path]]
        for source, mirrored_path in pairs:
            unique_pairs.setdefault((os.path.realpath(source.parent), source.name), (source, mirrored_path))
    return dict(unique_pairs.values())


def _number_colliding_targets(jobs: list[PredictionJob], input_paths: frozenset[str]) -> list[PredictionJob]:
    """Number the jobs that share a stem in the order given, so that names don't depend on which thread ends first."""
    input_keys = set(map(_normalise_path, input_paths))
    stem_counts = Counter(_normalise_path(job.target.base_stem) for job in jobs)
    name_counts: Counter[str] = Counter()
    numbered_jobs = []
    for job in jobs:
        stem, number = job.target.base_stem, 0
        if stem_counts[_normalise_path(stem)] > 1 or _normalise_path(os.path.realpath(f"{stem}.png")) in input_keys:
            name_key = _normalise_path(stem.parent / job.source.name)
            name_counts[name_key] += 1
            number = name_counts[name_key]
        numbered_jobs.append(replace(job, target=replace(job.target, number=number)))
    return numbered_jobs


def _normalise_path(path: str | Path) -> str:
    """Paths that are one file on a case-insensitive file system give the same string."""
    return unicodedata.normalize("NFD", str(path)).casefold()
