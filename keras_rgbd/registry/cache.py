"""Where downloads and converted models are stored."""

import hashlib
import json
import os
from pathlib import Path

import platformdirs

CACHE_ENVIRONMENT_VARIABLE = "KERAS_RGBD_CACHE"
MANIFEST_FILENAME = "sha256.json"


def get_cache_override() -> Path | None:
    """Return the directory that KERAS_RGBD_CACHE names, if it is set."""
    override = os.environ.get(CACHE_ENVIRONMENT_VARIABLE)
    return Path(override).expanduser() if override else None


def get_cache_directory() -> Path:
    return get_cache_override() or platformdirs.user_cache_path("keras-rgbd")


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_verified_files(directory: Path) -> list[Path]:
    """Return the files of a cache entry, or [] if any is missing or corrupt."""
    try:
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        is_valid = all(compute_sha256(directory / name) == digest for name, digest in manifest.items())
    except OSError, ValueError:
        return []
    return [directory / name for name in manifest] if is_valid else []
