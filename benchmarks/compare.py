"""Time keras-rgbd and its baselines, interleaved on the same cores. Needs Linux and an idle machine."""

import argparse
import contextlib
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from keras_jldcf import presets as saliency_presets
from keras_rgbd.registry.presets import ModelRegistry
from keras_rvtaf import presets as depth_presets

DIRECTORY = Path(__file__).parent
GROUPS = ("indoor", "general", "network", "process", "metrics", "rvtaf", "resnet101", "vgg16")
MODES = ("float32", "channels-last", "bfloat16")
EXPORT_SUFFIXES = {
    "LiteRT float32": ".tflite",
    "LiteRT int8": "+int8.tflite",
    "ONNX float32": ".onnx",
    "ONNX int8": "+int8.onnx",
}


@dataclass
class BenchmarkProcess:
    """A worker's command and its timings. With `includes_startup`, each iteration is a new process, timed whole."""

    label: str
    command: list[str]
    is_baseline: bool = False
    includes_startup: bool = False
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0.0

    def start(self) -> subprocess.Popen:
        pipe = subprocess.PIPE
        return subprocess.Popen(self.command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)

    def run_iteration(self, process: subprocess.Popen | None = None) -> float:
        """Return the seconds of one iteration in `process`, or in a new process from its start to its exit."""
        if process is None:
            start = time.perf_counter()
            with self.start() as process:
                self.run_iteration(process)
            return time.perf_counter() - start
        print(file=process.stdin, flush=True)
        if not (line := process.stdout and process.stdout.readline()):
            raise SystemExit(f"This worker failed; run it alone to see why: echo | {shlex.join(self.command)}")
        reply = json.loads(line)
        self.megabytes = reply["megabytes"]
        return reply["seconds"]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def run_interleaved(benchmarks: list[BenchmarkProcess], iteration_count: int) -> None:
    """Run each benchmark once to warm it up, then time them round-robin."""
    with contextlib.ExitStack() as stack:
        processes = [None if each.includes_startup else stack.enter_context(each.start()) for each in benchmarks]
        for iteration in range(1 + iteration_count):
            for benchmark, process in zip(benchmarks, processes, strict=True):
                time.sleep(0.2)  # the previous worker's threads stop spinning
                seconds = benchmark.run_iteration(process)
                if iteration:
                    benchmark.seconds.append(seconds)


def create_group(name: str, args: argparse.Namespace, output_directory: Path) -> list[BenchmarkProcess]:
    """Return the benchmarks that are timed together, and write the files that they read."""
    image_path, duts = args.data / "formats" / "tum" / "rgb.jpg", args.data / "duts-test"

    def create_workload(label: str, *arguments: object) -> BenchmarkProcess:
        command = [sys.executable, DIRECTORY / "workloads.py", *arguments]
        return BenchmarkProcess(label, list(map(str, command)), includes_startup=name == "process")

    def create_baseline(label: str, *arguments: object) -> BenchmarkProcess:
        command = [args.peer_python, DIRECTORY / "baselines.py", *arguments]
        return BenchmarkProcess(label, list(map(str, command)), is_baseline=True, includes_startup=name == "process")

    def create_networks(label: str, model: str, height: int, width: int) -> list[BenchmarkProcess]:
        label = f"{label}, {height} × {width}"
        return [create_baseline(f"{label}, {mode}", "network", model, height, width, mode) for mode in args.modes]

    def create_presets(registry: ModelRegistry, default: str) -> list[BenchmarkProcess]:
        variants = [(preset, "standard") for preset in registry.preset_names]
        if any(preset.name == default and preset.metadata.high_input_size for preset in registry.list_presets()):
            variants.append((default, "high"))
        return [create_workload("`{}`, {}".format(*each), registry.task, *each, image_path) for each in variants]

    def create_exports(label: str, stem: str) -> list[BenchmarkProcess]:
        paths = {kind: args.exports / (stem + suffix) for kind, suffix in EXPORT_SUFFIXES.items()}
        if missing := [path.name for path in paths.values() if not path.exists()]:
            options = ["--keep", args.exports, "--data", args.data, "--only", *missing]
            subprocess.run([sys.executable, DIRECTORY / "check_exports.py", *options], check=True, stdout=sys.stderr)
        return [create_workload(f"{label}, {kind}", "export", path) for kind, path in paths.items()]

    match name:
        case "indoor":
            baselines = create_networks("Depth Anything V2 Small", "depth-anything", 518, 686)
            return create_presets(depth_presets.REGISTRY, depth_presets.DEFAULT_PRESET) + baselines
        case "general":
            return create_presets(saliency_presets.REGISTRY, saliency_presets.DEFAULT_PRESET)
        case "network":
            sizes = {preset.name: preset.metadata.input_size for preset in depth_presets.REGISTRY.list_presets()}
            networks = [create_workload(f"`{each}`, network", "network", each) for each in ("indoor", "indoor-mobile")]
            return networks + create_networks("Depth Anything V2 Small", "depth-anything", *sizes["indoor"])
        case "process":
            return [
                create_workload(
                    "`rvtaf predict`", "command", "rvtaf", "predict", image_path, "--out", output_directory
                ),
                create_baseline("a Depth Anything V2 Small script", "script", image_path, output_directory),
            ]
        case "metrics":
            options = ["--format", "png", "--model", "general-mobile", "--out", output_directory]
            create_workload("", "command", "jldcf", "predict", duts / "RGB", *options).run_iteration()
            arguments = ["command", "jldcf", "evaluate", duts, "--predictions", output_directory]
            return [
                create_workload("`jldcf evaluate --predictions`", *arguments),
                create_baseline("pysodmetrics", "metrics", duts / "GT", output_directory),
            ]
        case "rvtaf":
            return create_exports("the paper's RVTAF", "rvtaf-afm") + create_networks("GLPDepth", "glpdepth", 480, 640)
        case _:
            baselines = create_networks(f"JL-DCF in PyTorch, {name}", name, 320, 320)
            return create_exports(f"the paper's JL-DCF, {name}", f"jldcf-{name}") + baselines


def print_rows(benchmarks: list[BenchmarkProcess]) -> None:
    fastest_baseline = min((each.median for each in benchmarks if each.is_baseline), default=None)
    for each in benchmarks:
        speedup = f"{fastest_baseline / each.median:.1f}" if fastest_baseline and not each.is_baseline else ""
        times = f"{1000 * each.median:.0f} | {1000 * min(each.seconds):.0f} to {1000 * max(each.seconds):.0f}"
        print(f"| {each.label} | {times} | {each.megabytes:.0f} | {speedup} |", flush=True)


def main() -> None:
    has_bfloat16 = b"bf16" in Path("/proc/cpuinfo").read_bytes()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds formats/; some groups need nyu/, duts-train/ or duts-test/")
    parser.add_argument("--peer-python", required=True, help="a Python that has the `peers` dependency group")
    parser.add_argument("--exports", type=Path, default=Path("runs/exports"), help="keeps the papers' exported models")
    parser.add_argument("--only", nargs="+", metavar="GROUP", choices=GROUPS, default=GROUPS, help=", ".join(GROUPS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES if has_bfloat16 else MODES[:2])
    parser.add_argument("--turns", type=int, default=5, help="the number of timed iterations")
    args = parser.parse_args()

    print("| | Median, ms | Range, ms | Peak MB | × the fastest baseline |\n|---|--:|--:|--:|--:|")
    for name in args.only:
        with tempfile.TemporaryDirectory() as output_directory:
            benchmarks = create_group(name, args, Path(output_directory))
            run_interleaved(benchmarks, args.turns)
        print_rows(benchmarks)


if __name__ == "__main__":
    main()
