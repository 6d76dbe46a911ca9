"""A depth model's accuracy on NYU frames: whole, at other focal lengths, and within its own uncertainty.

python benchmarks/trust.py LIST [--model M] [--others IMAGE_OR_DIRECTORY...], where LIST names NYU frames.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from keras_rgbd.parallel import thread_map
from keras_rvtaf import DepthEstimator, load_dataset
from keras_rvtaf.datasets import Sample
from keras_rvtaf.evaluation.protocols import PROTOCOLS

CROPS = {"zoom 1.5": np.s_[80:400, 106:533], "upright 3:4": np.s_[:, 140:500]}
INSIDE_BORDER = np.s_[8:472, 8:632]


def score_frame(estimator: DepthEstimator, sample: Sample, with_crops: bool) -> dict[str, float]:
    """Return one frame's metrics on the pixels that the NYU protocol scores, with the focal length given."""
    image, ground_truth = sample.read()
    valid_mask = PROTOCOLS["nyu"].mask(ground_truth)
    depth = estimator.predict(image, focal=sample.focal, scene="indoor")
    ratios, uncertainty = depth.metres[valid_mask] / ground_truth[valid_mask], depth.uncertainty[valid_mask]
    errors = np.abs(ratios - 1)
    metrics = (PROTOCOLS["nyu"].score(depth.metres, ground_truth) or {}) | {
        "AbsRel of the most certain 80%": errors[uncertainty <= np.quantile(uncertainty, 0.8)].mean(),
        "within the 90% interval": np.mean(np.abs(np.log(ratios)) <= uncertainty),
    }
    if with_crops:
        metrics["no metres, without the border"] = not estimator.predict(image[INSIDE_BORDER]).is_metric
        for name, crop in CROPS.items():
            metres = estimator.predict(image[crop], focal=sample.focal, scene="indoor").metres
            crop_ratios = metres[valid_mask[crop]] / ground_truth[crop][valid_mask[crop]]
            metrics[f"rise in AbsRel, {name}"] = np.abs(crop_ratios - 1).mean() - errors.mean()
    return metrics


def count_metric_images(estimator: DepthEstimator, path: Path) -> str:
    image_paths = sorted(path.rglob("*.jpg")) if path.is_dir() else [path]
    return f"metres for {sum(estimator.predict(x).is_metric for x in image_paths)} of {len(image_paths)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list_path", type=Path, metavar="LIST")
    parser.add_argument("--model", default="indoor")
    parser.add_argument("--others", type=Path, nargs="*", default=[])
    parser.add_argument("--crop-every", type=int, default=1, metavar="N", help="score the crops on every Nth frame")
    args = parser.parse_args()
    estimator, columns = DepthEstimator.load(args.model), defaultdict(list)
    jobs = ((sample, index % args.crop_every == 0) for index, sample in enumerate(load_dataset(args.list_path)))
    for metrics in thread_map(lambda job: score_frame(estimator, *job), jobs):
        for name, value in metrics.items():
            columns[name].append(value)
    means = {name: round(float(np.mean(values)), 4) for name, values in columns.items()}
    print(json.dumps(means | {str(path): count_metric_images(estimator, path) for path in args.others}, indent=2))


if __name__ == "__main__":
    main()
