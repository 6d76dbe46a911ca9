"""Time whole commands, from start to exit, on small and large inputs. Needs GNU time and an idle machine."""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from keras_rgbd import assets
from keras_rgbd.files.video import write_video

COMMANDS = [
    "rvtaf predict vga.jpg",
    "KERAS_RGBD_CACHE=$(mktemp -d -p .) rvtaf predict vga.jpg",
    "rvtaf predict 12mp.jpg",
    "rvtaf predict vga.jpg --scene indoor",
    "rvtaf predict 12mp.jpg --scene indoor",
    "python predict_1000_times.py",
    "rvtaf predict 1000-images --model indoor-mobile",
    "rvtaf predict 1000-images --model indoor-mobile --format png",
    "rvtaf predict 120-frames.mp4 --model indoor-mobile",
    "jldcf predict vga.jpg --format cutout",
    "jldcf predict 12mp.jpg --format cutout",
    "jldcf measure vga.jpg",
    "rvtaf evaluate data/nyu/dev_val.txt",
    "rvtaf export --format litert --quantize int8 --out depth.tflite",
    "rvtaf train data/formats/densedepth --out run --epochs 1 --steps-per-epoch 10",
]
NETWORK_SCRIPT = f"""
import sys
sys.path.append({str(Path(__file__).parent.resolve())!r})
from workloads import create_network_workload
run_network = create_network_workload("indoor-mobile")
for _ in range(1000):
    run_network()
"""
MAX_RUN_COUNT, MAX_SECONDS = 5, 30  # a command is repeated until it reaches either


def write_inputs(directory: Path, data_directory: Path) -> None:
    (directory / "data").symlink_to(data_directory.resolve())
    (directory / "predict_1000_times.py").write_text(NETWORK_SCRIPT, encoding="utf-8")
    Image.open(assets.IMAGE_PATH).resize((640, 480)).save(directory / "vga.jpg", quality=92)
    image = Image.open(assets.IMAGE_PATH).resize((4000, 3000))
    image.save(directory / "12mp.jpg", quality=92)
    (directory / "1000-images").mkdir()
    for index, path in zip(range(1000), itertools.cycle(sorted((data_directory / "nyu" / "train").glob("*.jpg")))):
        shutil.copy(path, directory / "1000-images" / f"{index}.jpg")
    with write_video(directory / "120-frames.mp4", 30) as video:
        pixels = np.asarray(image.reduce(2))
        for index in range(120):
            video.write(pixels[400:1120, 4 * index :][:, :1280])


def measure_command(command: str, directory: Path) -> tuple[float, float]:
    """Return the seconds and the peak resident megabytes of one run, with no earlier outputs in `directory`."""
    for name in ("rvtaf-out", "jldcf-out", "run"):
        shutil.rmtree(directory / name, ignore_errors=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    timed_command = f"/usr/bin/time --format %M --output kilobytes.txt env {command}"
    start = time.perf_counter()
    process = subprocess.run(timed_command, shell=True, cwd=directory, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"{command}\n{process.stderr}")
    return seconds, int((directory / "kilobytes.txt").read_text(encoding="utf-8")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds nyu/ and formats/")
    parser.add_argument("--only", default="", metavar="TEXT", help="time only the commands that contain this")
    args = parser.parse_args()
    print("| Command | Seconds | Peak MB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        write_inputs(Path(directory), args.data)
        for command in (command for command in COMMANDS if args.only in command):
            runs: list[tuple[float, float]] = []
            while len(runs) < MAX_RUN_COUNT and sum(seconds for seconds, _ in runs) < MAX_SECONDS:
                runs.append(measure_command(command, Path(directory)))
            seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
            print(f"| `{command}` | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
