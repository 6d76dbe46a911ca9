"""The run directory: its files, its metadata and its lock. No Keras import."""

import contextlib
import hashlib
import json
import platform
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.files.outputs import write_atomically

RUN_FORMAT_VERSION = 1
RUN_METADATA_FILENAME, BEST_CHECKPOINT_FILENAME, LAST_CHECKPOINT_FILENAME, SCORES_FILENAME = (
    "run.json",
    "best.keras",
    "last.keras",
    "scores.json",
)

_MUTABLE_SETTINGS = {"epochs", "xla", "check_all", "verbose"}
"""Settings that may differ when a run is resumed."""

_OPTIONAL_KEYS = {"training data content", "validation data content", "backbone layers", "freeze_edges"}
"""Keys that the runs of version 0.3.0 lack. They are added when such a run is resumed."""


def write_json(path: Path, value: Any) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def read_run_metadata(run: Path) -> dict[str, Any]:
    """Return the run's format, settings and versions."""
    if not (run / RUN_METADATA_FILENAME).is_file():
        raise UserError(
            f"{run}: not a run directory, as it has no {RUN_METADATA_FILENAME}; pass the directory that training wrote"
        )
    try:
        run_metadata = json.loads((run / RUN_METADATA_FILENAME).read_bytes())
        version = run_metadata["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{run / RUN_METADATA_FILENAME}: not valid run metadata; restore it, "
            f"or use {run / BEST_CHECKPOINT_FILENAME} itself"
        ) from error
    if version != RUN_FORMAT_VERSION:
        raise UserError(
            f"{run}: its format is {version} and this version reads {RUN_FORMAT_VERSION}; upgrade keras-rgbd"
        )
    return run_metadata


def get_best_checkpoint_path(run: Path) -> Path:
    """Return the .keras file of the run's best epoch."""
    read_run_metadata(run)
    if not (run / BEST_CHECKPOINT_FILENAME).is_file():
        raise UserError(f"{run}: this run has finished no epoch yet; repeat its command to train it")
    return run / BEST_CHECKPOINT_FILENAME


def compute_fingerprint(items: Iterable[object]) -> str:
    """Return a short string that starts with the number of `items`, and changes with any of them."""
    digest, item_count = hashlib.sha256(), 0
    for item in items:
        digest.update(ascii(item).encode())
        item_count += 1
    return f"{item_count}#{digest.hexdigest()[:12]}"


def resolve_source_name(source: str | Path, out: str | Path) -> str:
    """Return the name under which a run in `out` records its initial model."""
    path = Path(source).resolve()
    if path.is_relative_to(Path(out).resolve()):
        raise UserError(f"{out}: a run can't overwrite its initial model; choose another {format_option('out')}")
    return str(path if path.exists() else source)


def read_resumed_settings(run: Path) -> dict[str, Any]:
    """Return the stored settings of a run that has a checkpoint to resume from. They are empty for a new run."""
    is_resumed = (run / LAST_CHECKPOINT_FILENAME).exists() and (run / RUN_METADATA_FILENAME).exists()
    return read_run_metadata(run)["settings"] if is_resumed else {}


def resolve_defaults(run: Path, defaults: dict[str, Any]) -> dict[str, Any]:
    """Return `defaults` for a new run. A resumed run keeps its own values, which may be another version's defaults."""
    stored = read_resumed_settings(run)
    return {name: stored[name] for name in defaults if name in stored} if stored else defaults


def find_resume_checkpoint(run: Path, source: str) -> Path | None:
    """Return the last checkpoint in `run`, if it was fine-tuned from `source`, which may have changed since."""
    return run / LAST_CHECKPOINT_FILENAME if read_resumed_settings(run).get("source") == source else None


def read_baseline_scores(run: Path) -> dict[str, float] | None:
    """Return the validation scores of a fine-tuned run's source. Version 0.3.0 stored them only when it finished."""
    if scores := read_run_metadata(run).get("before"):
        return scores
    return json.loads((run / SCORES_FILENAME).read_bytes())["before"] if (run / SCORES_FILENAME).exists() else None


def read_backbone_layer_names(run: Path) -> list[str] | None:
    """Return the layers that `freeze_backbone` applies to in a run that is being resumed, or None for a new run.

    The optimiser's stored state depends on them. Version 0.3.0 did not record them, and froze only "backbone".
    """
    settings = read_resumed_settings(run)
    return settings.get("backbone layers", ["backbone"]) if settings else None


def _validate_resume_settings(run: Path, settings: dict[str, Any]) -> None:
    option = format_option("out")
    if run.is_file() or (not (run / RUN_METADATA_FILENAME).exists() and any(run.glob("[!.]*"))):
        raise UserError(f"{run}: exists and is not a run directory; choose a new or empty directory for {option}")
    if not (run / RUN_METADATA_FILENAME).exists():
        return
    stored_settings = read_run_metadata(run)["settings"]
    if not (run / LAST_CHECKPOINT_FILENAME).exists() and not (run / SCORES_FILENAME).exists():
        return  # it stopped in its first epoch, so nothing is overwritten
    for name, value in json.loads(json.dumps(settings)).items():
        stored_value = stored_settings.get(name, value if name in _OPTIONAL_KEYS else None)
        if name in _MUTABLE_SETTINGS or stored_value == value:
            continue
        if name.startswith(("training data", "validation data")):
            raise UserError(
                f"{run}: holds a run on other {name.removesuffix(' content')} (the samples or their files differ); "
                f"restore that data to resume it, or choose another {option}"
            )
        raise UserError(
            f"{run}: holds another run, whose {name} is {stored_value} and not {value}; "
            f"repeat that run's command to resume it, or choose another {option}"
        )
    if not (run / LAST_CHECKPOINT_FILENAME).exists():
        raise UserError(f"{run}: {LAST_CHECKPOINT_FILENAME} is missing; fine-tune this run with another {option}")


def _get_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("keras-rgbd", "keras", "tensorflow", "jax", "torch", "numpy"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@contextlib.contextmanager
def lock_run_directory(
    run: Path, settings: dict[str, Any], devices: str, source_measurements: dict[str, Any]
) -> Iterator[None]:
    """Create the run directory, or check that it holds this same run, and lock it against other processes."""
    _validate_resume_settings(run, settings)
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"{run}: another process is training here; stop it, or choose another {format_option('out')}"
        ) from None
    with lock:
        write_json(
            run / RUN_METADATA_FILENAME,
            {
                "format": RUN_FORMAT_VERSION,
                "settings": settings,
                "devices": devices,
                "versions": _get_versions(),
                **source_measurements,
            },
        )
        yield
