"""A depth model on what the presets' recipe holds out: rendered edges, sky masks, and images of each kind of scene.

    python -m benchmarks.scenes ROOT RENDERED [--model M] [--resolution high]

ROOT is the recipe's. RENDERED holds frames of `recipes.presets.render`, from a seed that training didn't use.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from keras_rgbd.files.images import read_image
from keras_rgbd.files.masks import read_map
from keras_rgbd.resize import resize_array
from keras_rgbd.samples import select_evenly_spaced
from keras_rvtaf import DepthEstimator
from recipes.presets.data.pools import CANONICAL_FOCAL, HOLD_OUT_INTERVAL, SCENES, get_scene_index

EDGE_RATIO, EDGE_RADIUS = 1.15, 3
SKY_SOURCES = ("ade_sky_a", "labelmefacade", "stanford_bg")  # not video frames, whose neighbours are in training
MAX_IMAGES_PER_SCENE = 60


def list_held_out_images(source_directory: Path) -> list[Path]:
    return sorted(source_directory.glob("*.jpg"))[::HOLD_OUT_INTERVAL]


def measure_edge_error(estimator: DepthEstimator, frame_path: Path, resolution: str) -> float:
    """Return the mean absolute log error near depth discontinuities, after aligning the frame's median scale."""
    with np.load(frame_path) as frame:
        image, ground_truth, aspect = frame["rgb"], frame["depth"].astype("float32"), float(frame["aspect"])
    size = len(image)
    image = resize_array(image, (round(size * max(1 / aspect, 1)), round(size * max(aspect, 1))))
    metres = estimator.predict(image, scene="indoor", resolution=resolution).metres
    valid_mask, log_depth = np.isfinite(ground_truth), np.log(np.minimum(ground_truth, 1e4))
    errors = np.log(cv2.resize(metres, (size, size))) - log_depth
    is_edge = np.zeros((size, size), "uint8")
    is_edge[1:] |= np.abs(np.diff(log_depth, axis=0)) > np.log(EDGE_RATIO)
    is_edge[:, 1:] |= np.abs(np.diff(log_depth, axis=1)) > np.log(EDGE_RATIO)
    is_near_edge = cv2.dilate(is_edge, np.ones((2 * EDGE_RADIUS,) * 2, "uint8")).astype(bool) & valid_mask
    return float(np.abs(errors - np.median(errors[valid_mask]))[is_near_edge].mean()) if is_near_edge.any() else np.nan


def score_sky(estimator: DepthEstimator, root: Path) -> dict[str, object]:
    """Score the images that are at least 5% sky. It is farthest if its median exceeds 95% of the other pixels."""
    is_farthest, ious = [], []
    for path in (x for source in SKY_SOURCES for x in list_held_out_images(root / "photos" / source)):
        expected = read_map(path.with_suffix(".sky.png")) > 127
        if expected.mean() >= 0.05:
            depth = estimator.predict(path, scene="indoor")
            is_farthest.append(np.median(depth.metres[expected]) >= np.percentile(depth.metres[~expected], 95))
            ious.append((depth.sky_mask & expected).sum() / (depth.sky_mask | expected).sum())
    return {"sky is farthest": f"{sum(is_farthest)} of {len(ious)}", "sky IoU": round(float(np.mean(ious)), 3)}


def count_metric_images(estimator: DepthEstimator, root: Path) -> dict[str, str]:
    """Count the images of each scene class that get metres, without and with a focal length. Labels are by source."""
    paths_by_scene = defaultdict(list, {"DUTS": sorted((root / "duts-val").glob("*.jpg"))})
    for meta_path in sorted((root / "photos").glob("*/meta.json")):
        if (index := get_scene_index(meta_path.parent.name, json.loads(meta_path.read_text())["kind"])) >= 0:
            paths_by_scene[SCENES[index]] += list_held_out_images(meta_path.parent)
    counts = {}
    for scene, paths in paths_by_scene.items():
        images = [read_image(path).pixels for path in select_evenly_spaced(paths, MAX_IMAGES_PER_SCENE)]
        assumed = sum(estimator.predict(x).is_metric for x in images)
        known = sum(estimator.predict(x, focal=CANONICAL_FOCAL * x[..., 0].size ** 0.5).is_metric for x in images)
        counts[f"metres, {scene}"] = f"{assumed} of {len(images)}; {known} with a focal length"
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="ROOT")
    parser.add_argument("rendered", type=Path, metavar="RENDERED")
    parser.add_argument("--model", default="indoor")
    parser.add_argument("--resolution", choices=("standard", "high"), default="standard", help="for the edges")
    parser.add_argument("--edges-only", action="store_true")
    args = parser.parse_args()
    estimator = DepthEstimator.load(args.model)
    edge_errors = [measure_edge_error(estimator, x, args.resolution) for x in sorted(args.rendered.glob("*.npz"))]
    results: dict[str, object] = {"edge error": round(float(np.nanmean(edge_errors)), 4)}
    if not args.edges_only:
        results |= score_sky(estimator, args.root) | count_metric_images(estimator, args.root)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
