"""How a saliency model uses depth: measured or estimated, where colour hides the object, and when it is corrupt."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import ttest_rel

from keras_jldcf import SaliencyDetector, load_dataset
from keras_jldcf.metrics import s_measure
from keras_rgbd.files.masks import convert_to_uint8
from keras_rgbd.parallel import thread_map
from keras_rgbd.resize import resize_array


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds rgbd-real/, camouflage/ and duts-test/")
    parser.add_argument("--model", default="general")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth image of duts-test")
    args = parser.parse_args()
    detector = SaliencyDetector.load(args.model)

    def read_samples(name: str, stride: int = 1) -> list[Any]:
        return [sample.read() for sample in load_dataset(args.data / name)[::stride]]

    def predict_maps(samples: list[Any], depths: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        return list(thread_map(lambda i: detector.predict(samples[i][0], depths[i]).probability, range(len(samples))))

    def score_maps(samples: list[Any], maps: list[np.ndarray]) -> np.ndarray:
        return np.array([s_measure(convert_to_uint8(x), mask) for x, (_, _, mask) in zip(maps, samples, strict=True)])

    for name in ("camouflage", "rgbd-real"):
        samples = read_samples(name)
        maps = predict_maps(samples, [depth for _, depth, _ in samples])
        inverted_maps = predict_maps(samples, [255 - depth for _, depth, _ in samples])
        change = np.mean([np.abs(a - b).mean() for a, b in zip(maps, inverted_maps, strict=True)])
        scores = score_maps(samples, maps)
        print(f"{name}: S {scores.mean():.4f}; inverting depth changes a pixel by {change:.5f}")
    estimated = score_maps(samples, predict_maps(samples, [None] * len(samples)))
    low, high = ttest_rel(scores, estimated).confidence_interval()
    print(f"rgbd-real, estimated: S {estimated.mean():.4f}; measured depth adds {low:.4f} to {high:.4f} (95%, paired)")

    samples, rng = read_samples("duts-test", args.every), np.random.default_rng(0)
    images = [image for image, _, _ in samples]
    unrelated = [1 + depth.relative for depth in detector.estimator.predict(images[-1:] + images[:-1])]
    depths_by_kind: dict[str, Sequence[np.ndarray | None]] = {
        "estimated": [None] * len(images),
        "constant": [np.ones(x.shape[:2], "float32") for x in images],
        "random": [rng.uniform(1, 2, x.shape[:2]).astype("float32") for x in images],
        "another image's": [resize_array(depth, x.shape) for depth, x in zip(unrelated, images, strict=True)],
    }
    for kind, depths in depths_by_kind.items():
        print(f"duts-test, {kind} depth: S {score_maps(samples, predict_maps(samples, depths)).mean():.4f}", flush=True)


if __name__ == "__main__":
    main()
