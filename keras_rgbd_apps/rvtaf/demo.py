"""`rvtaf demo`: the depth of three kinds of scene, one of them beside its ground truth."""

from pathlib import Path

import numpy as np

from keras_rgbd import assets
from keras_rgbd.errors import escape_control_characters
from keras_rgbd.files.depth import read_depth
from keras_rgbd.files.images import write_image
from keras_rgbd.files.ownership import OutputTarget
from keras_rgbd.files.results import OutputFormat, save_result
from keras_rgbd.resize import resize_array
from keras_rvtaf.evaluation.protocols import compute_depth_metrics
from keras_rvtaf.inference.estimator import DepthEstimator
from keras_rvtaf.inference.visualisation import render_panels

KNOWN_PIXEL = (380, 320)  # x and y, on the engine


def run_demo(estimator: DepthEstimator, output_directory: Path) -> str:
    """Write demo.jpg in `output_directory`, and return the text that describes it."""
    comparison, summary = _compare_with_ground_truth(estimator)
    depths = estimator.predict(list(assets.OTHER_IMAGE_PATHS))
    figure = np.vstack([comparison, _join_previews([depth.preview() for depth in depths], comparison.shape[1])])
    summaries = [summary, *(f"{Path(depth.photo.name).stem.title()}: {depth.format_summary()}." for depth in depths)]
    target = OutputTarget(output_directory / "demo", assets.IMAGE_PATH)
    (path,) = save_result(
        figure, target, "rvtaf", [OutputFormat(".jpg", lambda pixels, path: write_image(path, pixels))]
    )
    return "\n".join([*summaries, f"Wrote {escape_control_characters(str(path))}", assets.CREDIT, assets.OTHER_CREDIT])


def _join_previews(previews: list[np.ndarray], width: int) -> np.ndarray:
    """Return uint8 RGB `previews` side by side at one height, `width` pixels wide in all."""
    aspect_ratios = [preview.shape[1] / preview.shape[0] for preview in previews]
    height = round(width / sum(aspect_ratios))
    widths = np.diff(np.round(np.cumsum([0, *aspect_ratios]) * width / sum(aspect_ratios))).astype(int).tolist()
    return np.hstack([resize_array(preview, (height, part)) for preview, part in zip(previews, widths, strict=True)])


def _compare_with_ground_truth(estimator: DepthEstimator) -> tuple[np.ndarray, str]:
    """Return the uint8 RGB panels of the sample, and a line with the errors. A prediction without metres is omitted."""
    depth = estimator.predict(assets.IMAGE_PATH, focal=assets.FOCAL_LENGTH)
    ground_truth = read_depth(assets.DEPTH_PATH)
    valid_mask = ground_truth > 0
    x, y = KNOWN_PIXEL
    predictions = {"from the image alone": depth.metres} if depth.is_metric else {}
    predictions["with one known point"] = depth.fit_measurements([(x, y, ground_truth[y, x])]).metres

    maps = {title.capitalize(): metres for title, metres in predictions.items()} | {"Ground truth": ground_truth}
    low, high = np.percentile([metres[valid_mask] for metres in maps.values()], (0.5, 99.5))
    errors = (
        f"{compute_depth_metrics(metres[valid_mask], ground_truth[valid_mask])['abs_rel']:.0%} {title}"
        for title, metres in predictions.items()
    )
    summary = f"Motorcycle: {depth.format_summary()}. The mean error is {', and '.join(errors)} (--known)."
    return render_panels([("Image", depth.photo.pixels), *maps.items()], low, high, "m"), summary
