"""The accuracy and speed of cut-outs. The timings need Linux and an idle machine.

    python -m benchmarks.matting DATA [--model general] [--resolution high] [--skip-speed]

DATA holds mattes/{RGB,GT,objects} and nyu/test.txt. With `pymatting` installed, its closed form is a baseline.
"""

import argparse
import importlib.util
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from keras_jldcf import SaliencyDetector

type Sample = tuple[np.ndarray, np.ndarray]  # uint8 (H, W, 3) RGB, and its true float (H, W) alpha in 0..1

OUTLINE_RADIUS = 5  # in pixels: errors are scored this close to the true outline
TRIMAP_RADIUS = 12  # in pixels: the closed form solves this close to the predicted outline
HOLD_OUT_INTERVAL = 4  # the refiner is trained without every 4th object
COMMAND_SCRIPT = (
    "from keras_rgbd_apps.jldcf.cli import main; assert not main(); print(open('/proc/self/status').read())"
)
GREY, GREEN = (128, 128, 128), (0, 177, 64)


def compute_outline_distance(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest one on the other side of bool `mask`'s outline."""
    inside, outside = (cv2.distanceTransform(x.view(np.uint8), cv2.DIST_L2, 0) for x in (mask, ~mask))
    return inside + outside


def compute_outline_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(actual - expected)[compute_outline_distance(expected > 0.5) <= OUTLINE_RADIUS].mean())


def composite_object(cutout: Image.Image, backdrop: Image.Image) -> Sample:
    """Centre `cutout` on `backdrop`, and store the result as a JPEG."""
    layer = Image.new("RGBA", backdrop.size)
    layer.paste(cutout, ((layer.width - cutout.width) // 2, (layer.height - cutout.height) // 2))
    Image.alpha_composite(backdrop.convert("RGBA"), layer).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=92)
    return np.asarray(Image.open(file)), np.asarray(layer)[..., 3] / 255


def load_real_mattes(data: Path) -> Iterator[Sample]:
    for path in sorted((data / "mattes/RGB").iterdir()):
        alpha = Image.open(data / "mattes/GT" / f"{path.stem}.png").convert("L")
        yield np.asarray(Image.open(path)), np.asarray(alpha) / 255


def load_held_out_objects(data: Path) -> Iterator[Image.Image]:
    for path in sorted((data / "mattes/objects").iterdir())[::HOLD_OUT_INTERVAL]:
        yield ImageOps.contain(Image.open(path).convert("RGBA"), (640, 480))


def load_composites(data: Path) -> Iterator[Sample]:
    """Yield the held-out objects on blurred rooms, at 800 × 600."""
    room_names = [line.split()[0].lstrip("/") for line in (data / "nyu/test.txt").read_text().splitlines()]
    for cutout, name in zip(load_held_out_objects(data), room_names[::20], strict=False):
        room = Image.open(data / "nyu" / name).resize((800, 600), box=(16, 12, 624, 468))  # without the white border
        yield composite_object(cutout, room.filter(ImageFilter.GaussianBlur(4)))


def solve_closed_form(pixels: np.ndarray, mask: np.ndarray, radius: int = TRIMAP_RADIUS) -> np.ndarray:
    from pymatting import estimate_alpha_cf

    trimap = np.where(compute_outline_distance(mask) <= radius, 0.5, mask)
    return estimate_alpha_cf(pixels / 255, trimap) if {0, 1} <= set(np.unique(trimap)) else trimap


def measure_green_rim(detector: SaliencyDetector, cutout: Image.Image, resolution: str) -> float:
    """Shoot a grey copy of `cutout` on green, put it on white, and return the mean width of its green rim in pixels."""
    grey = Image.new("RGB", cutout.size, GREY)
    grey.putalpha(cutout.getchannel("A"))
    pixels, alpha = composite_object(grey, Image.new("RGB", (800, 600), GREEN))
    red, green, blue = np.moveaxis(detector.predict(pixels, resolution=resolution).cutout("white").astype(int), 2, 0)
    distance = compute_outline_distance(alpha > 0.5)
    is_rim = (green - np.maximum(red, blue) > 30) & (distance <= OUTLINE_RADIUS)
    return float(is_rim.sum() / np.sum((distance <= 1) & (alpha > 0.5)))


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the median wall time of 5 calls, after one to warm up."""
    durations = []
    for _ in range(6):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return float(np.median(durations[1:]))


def report_accuracy(detector: SaliencyDetector, data: Path, resolution: str, has_baseline: bool) -> None:
    print(f"Mean error of alpha within {OUTLINE_RADIUS} px of the true outline, median over images")
    for name, samples in (("real hair and fur", load_real_mattes(data)), ("composites", load_composites(data))):
        errors: dict[str, list[float]] = {}
        for pixels, expected in samples:
            saliency = detector.predict(pixels, resolution=resolution)
            mattes = {"probability": saliency.probability, "alpha": saliency.alpha}
            if has_baseline:
                mattes["closed form"] = solve_closed_form(pixels, saliency.mask)
            for method, actual in mattes.items():
                errors.setdefault(method, []).append(compute_outline_error(actual, expected))
        medians = ", ".join(f"{method} {np.median(values):.3f}" for method, values in errors.items())
        print(f"  {name} ({len(errors['alpha'])} images): {medians}")
    widths = [measure_green_rim(detector, cutout, resolution) for cutout in load_held_out_objects(data)]
    print(f"Green rim ({len(widths)} images): mean {np.mean(widths):.3f} px, maximum {np.max(widths):.3f} px")


def report_speed(detector: SaliencyDetector, data: Path, model: str, resolution: str, has_baseline: bool) -> None:
    photo = Image.fromarray(next(load_real_mattes(data))[0])
    pixels = np.asarray(photo.resize((1224, 816), Image.Resampling.LANCZOS))
    probability_seconds = measure_seconds(lambda: detector.predict(pixels, resolution=resolution).probability)
    cutout_seconds = measure_seconds(lambda: detector.predict(pixels, resolution=resolution).cutout())
    results = [detector.predict(pixels, resolution=resolution) for _ in range(7)]
    alpha_seconds = measure_seconds(lambda: results.pop().alpha)
    print(f"1 megapixel: probability {probability_seconds:.3f} s, cut-out {cutout_seconds:.3f} s")
    print(f"  of which alpha {alpha_seconds:.3f} s")
    if has_baseline:
        for radius in (TRIMAP_RADIUS, 2 * TRIMAP_RADIUS):
            seconds = measure_seconds(partial(solve_closed_form, pixels, results[0].mask, radius))
            print(f"  closed form within {radius} px of the outline {seconds:.3f} s")

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.jpg")
        photo.resize((4242, 2828), Image.Resampling.LANCZOS).save(path, quality=92)
        command = [sys.executable, "-c", COMMAND_SCRIPT, "predict", str(path), "--format", "cutout"]
        command += ["--model", model, "--resolution", resolution, "--out", f"{directory}/out"]
        seconds = measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        peak_kib = int(subprocess.check_output(command, text=True).partition("VmHWM:")[2].split()[0])
    print(f"12 megapixels, whole command: {seconds:.2f} s, {peak_kib * 1024 / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="general")
    parser.add_argument("--resolution", choices=("standard", "high"), default="standard")
    parser.add_argument("--skip-speed", action="store_true", help="for a machine that is busy")
    args = parser.parse_args()
    detector, has_baseline = SaliencyDetector.load(args.model), importlib.util.find_spec("pymatting") is not None
    report_accuracy(detector, args.data, args.resolution, has_baseline)
    if not args.skip_speed:
        report_speed(detector, args.data, args.model, args.resolution, has_baseline)


if __name__ == "__main__":
    main()
