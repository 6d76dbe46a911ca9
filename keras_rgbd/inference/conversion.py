"""Converting a Keras model for LiteRT once, into the cache."""

import functools
import hashlib
import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_rgbd.dependencies import describe_missing_module
from keras_rgbd.errors import UserError, format_option
from keras_rgbd.geometry import Size
from keras_rgbd.registry import downloads
from keras_rgbd.registry.cache import (
    CACHE_ENVIRONMENT_VARIABLE,
    compute_sha256,
    get_cache_directory,
    list_verified_files,
)
from keras_rgbd.registry.presets import ModelRegistry, Preset

if TYPE_CHECKING:
    from keras_rgbd.export.graph import InferenceGraph

type GraphBuilder = Callable[..., Sequence[InferenceGraph]]
"""From a model source, and optionally a `size`, to its graphs. It is pickled for the conversion process."""

_GRAPH_SOURCE_PATTERNS = ("*.py", "backbones/*.py", "export/*.py", "layers/*.py")
_MODEL_PACKAGES = ("keras_rgbd", "keras_rvtaf", "keras_jldcf")
_SOURCE_ROOT = Path(__file__).parents[2]


def ensure_litert_files(
    model: Preset | Path, registry: ModelRegistry, build_graphs: GraphBuilder, size: Size | None = None
) -> list[Path]:
    """Return the LiteRT files of a preset or .keras file, at `size` or at its standard input sizes.

    A cache that has them is only read. Otherwise one process at a time converts the model.
    """
    if isinstance(model, Preset):
        source, precision, fingerprint = model.name, model.precision, model.fingerprint
    else:
        source, precision, fingerprint = str(model.resolve()), "float32", compute_sha256(model)
    key = hashlib.sha256(f"{_hash_graph_sources()} {fingerprint} {size}".encode()).hexdigest()[:24]
    directory = get_cache_directory() / "litert" / f"{registry.task}-{key}"
    if paths := list_verified_files(directory):
        return paths

    import filelock

    require_modules("tensorflow", "keras")
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(directory.with_suffix(".lock")).acquire()
    except OSError as error:
        raise UserError(
            f"{source} must be converted once, and the cache {directory.parent} can't be written ({error.strerror}): "
            f"set {CACHE_ENVIRONMENT_VARIABLE} to a writable directory"
        ) from error
    with lock:
        if not list_verified_files(directory):
            if isinstance(model, Preset) and model.backbone:
                downloads.download_backbone_weights(model.backbone)
            shutil.rmtree(directory, ignore_errors=True)
            if sys.stderr.isatty():
                print(f"Converting {source} for LiteRT. This happens once.", file=sys.stderr)
            build = functools.partial(build_graphs, size=size) if size else build_graphs
            job = functools.partial(_convert_model, build, source, precision, directory)
            if isinstance(model, Path) and _has_custom_layers(model):
                job()  # only this process has imported them
            else:
                _run_in_subprocess(job, source)
    return list_verified_files(directory)


def require_modules(*module_names: str) -> None:
    """Raise a UserError that says what to install if a module is missing. Imports none of them."""
    for module_name in module_names:
        if find_spec(module_name) is None:
            raise UserError(describe_missing_module(module_name))


def _hash_graph_sources() -> str:
    """Return a digest of the modules that define and convert graphs, so that other code never reuses a conversion."""
    digest = hashlib.sha256()
    for package, pattern in itertools.product(_MODEL_PACKAGES, _GRAPH_SOURCE_PATTERNS):
        for path in sorted((_SOURCE_ROOT / package).glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _has_custom_layers(path: Path) -> bool:
    """Return whether a .keras file names a class or function from outside Keras and this project."""
    packages = set()

    def record_package(entry: dict[str, Any]) -> dict[str, Any]:
        if "registered_name" in entry and "class_name" in entry:
            packages.add(str(entry.get("module")).partition(".")[0])
        return entry

    try:
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("config.json"), object_hook=record_package)
    except zipfile.BadZipFile, KeyError, ValueError:
        return False  # the loader names the cause
    return not packages <= {"keras", *_MODEL_PACKAGES}


def _convert_model(build_graphs: GraphBuilder, source: str, precision: str, directory: Path) -> None:
    from keras_rgbd.export.convert import write_cache_entry

    write_cache_entry(build_graphs(source), precision, directory)


def _run_in_subprocess(job: Callable[[], None], source: str) -> None:
    """Run `job` in a new interpreter, which frees TensorFlow's memory and shares no Keras backend, policy or GPU."""
    overrides = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as temporary_directory:
        report_path = Path(temporary_directory, "error.json")
        process = subprocess.run(
            [sys.executable, "-P", "-m", __name__, report_path],
            input=pickle.dumps(job),
            env=os.environ | overrides,
            capture_output=not os.environ.get("KERAS_RGBD_VERBOSE"),
        )
        if not process.returncode:
            return
        report = json.loads(report_path.read_bytes()) if report_path.exists() else {}
    if report.get("is_user_error"):
        raise UserError(report["message"])
    cause = f"{report['type']}: {report['message'][:200]}" if report else f"exit status {process.returncode}"
    raise UserError(f"{source}: converting for LiteRT failed ({cause}); try {format_option('runtime', 'keras')}")


if __name__ == "__main__":
    try:
        pickle.load(sys.stdin.buffer)()
    except Exception as error:
        is_user_error, message = isinstance(error, UserError | OSError), " ".join(str(error).split())
        report = {"type": type(error).__name__, "message": message, "is_user_error": is_user_error}
        Path(sys.argv[1]).write_text(json.dumps(report), encoding="utf-8")
        raise
