"""From the model that a user names to its runners: prebuilt LiteRT graphs, a cached conversion, an export, or Keras."""

import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.geometry import Size, compute_aspect_distortion
from keras_rgbd.inference.conversion import GraphBuilder, ensure_litert_files, require_modules
from keras_rgbd.inference.prebuilt import open_prebuilt_graphs
from keras_rgbd.inference.runners import LiteRTRunner, Runner, open_export
from keras_rgbd.inference.threads import get_thread_count
from keras_rgbd.registry.presets import ModelRegistry, Preset

RUNTIMES = ("litert", "keras")
RESOLUTIONS = ("standard", "high")


class Runtime:
    """A model's runners.

    Args:
        runners: one for each input size of the standard resolution.
        open_high_resolution: returns those of the high resolution, if the model has one. Called on first use.
    """

    def __init__(
        self,
        runners: Sequence[Runner],
        open_high_resolution: Callable[[], Sequence[Runner]] | None = None,
        num_threads: int | None = None,
    ) -> None:
        self.runners, self.num_threads = runners, get_thread_count(num_threads)
        self._open_high_resolution = open_high_resolution and functools.cache(open_high_resolution)
        self._lock = threading.Lock()

    def select_runner(self, size: Sequence[int], resolution: str = "standard") -> Runner:
        """Return the runner of `resolution` that least distorts an image of `size`, (height, width)."""
        if resolution not in RESOLUTIONS:
            raise UserError(f"resolution must be one of {', '.join(RESOLUTIONS)}, got {resolution!r}")
        runners = self.runners
        if resolution == "high":
            if self._open_high_resolution is None:
                raise UserError(f"This model has no high resolution: omit {format_option('resolution', 'high')}")
            with self._lock:
                runners = self._open_high_resolution()
        return min(runners, key=lambda runner: compute_aspect_distortion(runner.metadata.input_size, size))

    def describe(self) -> dict[str, Any]:
        first = self.runners[0]
        return {
            "runtime": first.runtime,
            "precision": first.export_metadata["precision"],
            "input_size": list(first.metadata.input_size),
        }


def open_runtime(
    source: Any,
    registry: ModelRegistry,
    build_graphs: GraphBuilder,
    runtime: str = "litert",
    num_threads: int | None = None,
) -> Runtime:
    """Open a preset, run directory or .keras file on `runtime`. An export, or a model in memory, has its own runtime.

    `num_threads` does not apply to Keras, whose backend has one thread pool for the whole process.
    """
    if runtime not in RUNTIMES:
        raise UserError(f"runtime must be one of {', '.join(RUNTIMES)}, got {runtime!r}")
    thread_count = get_thread_count(num_threads)
    model = registry.resolve_model(source) if isinstance(source, str | Path) else None
    if isinstance(model, Path) and model.suffix != ".keras":
        runner = open_export(model, thread_count)
        registry.check_task(runner.metadata, source)
        return Runtime([runner], num_threads=thread_count)

    def open_runners(high_size: Size | None = None) -> Sequence[Runner]:
        if model is None or runtime == "keras":
            require_modules("keras")
            from keras_rgbd.export.graph import KerasRunner

            graphs = build_graphs(source, high_size) if high_size else build_graphs(source)
            return [KerasRunner(graph) for graph in graphs]
        resolution = "high" if high_size else "standard"
        if isinstance(model, Preset) and (prebuilt := open_prebuilt_graphs(model, resolution, thread_count)):
            return prebuilt
        paths = ensure_litert_files(model, registry, build_graphs, high_size)
        return [LiteRTRunner.open(path, thread_count) for path in paths]

    runners = open_runners()
    registry.check_task(runners[0].metadata, source)
    high_size = runners[0].metadata.high_input_size
    return Runtime(runners, functools.partial(open_runners, high_size) if high_size else None, thread_count)


def is_batch(images: object) -> bool:
    """Return whether `images` holds several images: a list, a tuple or a (B, H, W, C) array."""
    return isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
