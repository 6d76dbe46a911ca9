"""Time a training step on each Keras backend, and of the same network in PyTorch. Needs Linux and an idle machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from keras_jldcf import presets as saliency_presets
from keras_rvtaf import presets as depth_presets

DIRECTORY = Path(__file__).parent
MODELS = ("jldcf", "rvtaf", "indoor", "general")
FRAMEWORKS = ("pytorch", "tensorflow", "torch", "jax")


def get_dimensions(name: str) -> tuple[int, int, int, int]:
    """Return the default batch size, the input's height and width, and the decoder's width."""
    if name in ("jldcf", "rvtaf"):
        return (1, 320, 320, 64) if name == "jldcf" else (6, 416, 544, 64)
    presets = (*depth_presets.REGISTRY.list_presets(), *saliency_presets.REGISTRY.list_presets())
    (preset,) = (preset for preset in presets if preset.name == name)
    return 4, *preset.metadata.input_size, preset.arguments.get("k") or preset.arguments.get("width", 8)


def time_steps(name: str, framework: str, args: argparse.Namespace) -> str:
    """Return the table row of one model in one framework, which runs in its own process."""
    batch_size, *dimensions = get_dimensions(name)
    batch_size = min(batch_size, args.max_batch_size or batch_size)
    python = args.peer_python if framework in ("pytorch", "torch") else sys.executable
    script = DIRECTORY / ("torch_steps.py" if framework == "pytorch" else "keras_steps.py")
    command = [python, script, "step", name, args.precision, *map(str, (batch_size, *dimensions))]
    environment = os.environ | {"KERAS_BACKEND": framework}
    worker = subprocess.run(command, input="\n" * (1 + args.steps), capture_output=True, text=True, env=environment)
    if worker.returncode:
        raise SystemExit(f"{name} failed in {framework}:\n{worker.stderr}")
    first, *later = map(json.loads, worker.stdout.splitlines())
    median = statistics.median(reply["seconds"] for reply in later)
    (parameter_count,) = (line.split()[0] for line in worker.stderr.splitlines() if "trainable parameters" in line)
    times = f"{first['seconds']:.1f} | {median:.2f}"
    return f"| {name} | {batch_size} | {framework} | {parameter_count} | {times} | {later[-1]['megabytes']:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with this project and its `peers` group")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS, help="pytorch has no Keras")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--max-batch-size", type=int, help="lower the default batch sizes to this")
    parser.add_argument("--steps", type=int, default=3, help="the number of timed steps after the first")
    args = parser.parse_args()
    print("| Model | Batch | Framework | Trainable parameters | First step, s | Median step, s | Peak MB |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name in args.only:
        for framework in args.frameworks:
            print(time_steps(name, framework, args), flush=True)


if __name__ == "__main__":
    main()
