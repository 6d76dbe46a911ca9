"""Time each output format of a depth result at 12 megapixels, from the network's output to the written file."""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from keras_rgbd import assets
from keras_rvtaf import DepthEstimator
from keras_rvtaf.inference.result import build_formats
from keras_rvtaf.presets import DEFAULT_PRESET

RUN_COUNT = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", type=Path, help="default: the sample, enlarged to 12 megapixels")
    parser.add_argument("--model", default=DEFAULT_PRESET)
    parser.add_argument("--format", default="disparity,normals,glb,bokeh")
    args = parser.parse_args()
    image = args.image or np.asarray(Image.open(assets.IMAGE_PATH).resize((4243, 2828)))
    depth = DepthEstimator.load(args.model).predict(image)
    print("| Format | Seconds | CPU seconds | MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        for name in args.format.split(","):
            output_format = build_formats()[name]
            path, runs = Path(directory) / f"result{output_format.suffix}", []
            for _ in range(RUN_COUNT):
                start, cpu_start = time.perf_counter(), time.process_time()
                output_format.write(replace(depth), path)  # the copy has no cached maps
                runs.append((time.perf_counter() - start, time.process_time() - cpu_start))
            seconds, cpu_seconds = map(statistics.median, zip(*runs, strict=True))
            print(f"| `{name}` | {seconds:.2f} | {cpu_seconds:.2f} | {path.stat().st_size / 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    main()
