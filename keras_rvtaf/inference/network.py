"""Running a depth graph on one image, with that image's camera."""

import math

import cv2
import numpy as np

from keras_rgbd.files.images import DecodedImage
from keras_rgbd.inference.runners import Arrays, Runner, prepare_inputs
from keras_rgbd.inference.runtime import Runtime
from keras_rgbd.resize import limit_size, resize_array
from keras_rvtaf.camera import CameraOptions
from keras_rvtaf.camera.borders import Window
from keras_rvtaf.camera.selection import CameraSelection, select_camera
from keras_rvtaf.inference.result import Depth
from keras_rvtaf.inference.upsampling import separate_sky

SCENE_SCORE_MARGIN = 1.5  # log-odds; within it, a shift of a few pixels can change the scene classifier's decision
_MAX_VIEW_SIDE = 1024  # in pixels; the extra views are cut from a reduced copy of a larger image
_DETAIL_SIGMA = 0.02  # as a fraction of the side: the high resolution supplies what is finer than this


def run_network(
    runtime: Runtime, image: DecodedImage, options: CameraOptions, resolution: str, average_views: bool = False
) -> Depth:
    """Return the model's own depth for `image`.

    With `average_views`, a scene score within `SCENE_SCORE_MARGIN` is averaged over three more views of the image.
    """
    size = image.pixels.shape[:2]
    selection = select_camera(image, options, runtime.select_runner(size).metadata)
    pixels = image.pixels[selection.window]
    runner, detail_runner = (runtime.select_runner(pixels.shape[:2], name) for name in ("standard", resolution))
    outputs, max_depth = _run_graph(runner, pixels, selection)
    surfaces, sky = _split_sky(outputs)
    if detail_runner is not runner:
        detail, sky = _split_sky(_run_graph(detail_runner, pixels, selection)[0])
        surfaces = _merge_detail(surfaces, detail, outputs.get("sky"), sky)

    scene_score = _get_scene_score(outputs)
    if average_views and abs(scene_score) < SCENE_SCORE_MARGIN and not selection.mismatch:
        view_size = limit_size(pixels.shape, _MAX_VIEW_SIDE)
        view_selection, pixels = selection.resized(pixels.shape[:2], view_size), resize_array(pixels, view_size)
        rows, columns = (side // 32 for side in pixels.shape[:2])
        views = pixels[:, ::-1], pixels[rows:, columns:], pixels[: len(pixels) - rows, ::-1][:, columns:]
        scene_score += sum(_get_scene_score(_run_graph(runner, view, view_selection)[0]) for view in views)
        scene_score /= 1 + len(views)

    def pad(array: np.ndarray) -> np.ndarray:
        return _pad_to_image(array, selection.window, size)

    return Depth(
        image,
        is_metric=scene_score > 0 and not selection.mismatch,
        camera_selection=selection,
        network_surfaces=pad(surfaces),
        max_depth=max_depth,
        network_sky=None if sky is None else pad(sky.astype(np.float32)) > 0.5,
        network_uncertainty=pad(outputs["uncertainty"]) if "uncertainty" in outputs else None,
        scene_score=scene_score,
    )


def _run_graph(runner: Runner, pixels: np.ndarray, selection: CameraSelection) -> tuple[Arrays, float]:
    """Return the graph's outputs for the selected camera, as (h, w) maps or (1,) values, and its maximum depth."""
    metadata = runner.metadata
    inputs = prepare_inputs(metadata.input_size, np.ascontiguousarray(pixels))
    normalised_focal_length = selection.camera.focal / math.sqrt(pixels.shape[0] * pixels.shape[1])
    focal_scale = 1.0
    if selection.source != "model" and metadata.normalised_focal_length:
        inputs["focal"][:] = normalised_focal_length * math.sqrt(math.prod(metadata.input_size))
        focal_scale = normalised_focal_length / metadata.normalised_focal_length
    outputs = {name: array[0, ..., 0] if array.ndim == 4 else array[0] for name, array in runner(inputs).items()}
    if "focal" not in runner.export_metadata["inputs"]:  # an export with a fixed camera can't apply another
        outputs["depth"] = outputs["depth"] * np.float32(focal_scale)
    return outputs, (metadata.max_depth or 0) * focal_scale


def _get_scene_score(outputs: Arrays) -> float:
    """Return the log-odds that the depth is metric. A graph that outputs only its decision counts as confident."""
    if "scene_score" in outputs:
        return float(outputs["scene_score"].item())
    return 2 * SCENE_SCORE_MARGIN * (1 if outputs["is_metric"].item() > 0.5 else -1)


def _split_sky(outputs: Arrays) -> tuple[np.ndarray, np.ndarray | None]:
    """Return positive depth with the surfaces extended into the sky, and the sky's mask, or None if there is no sky."""
    depth = np.maximum(outputs["depth"], 1e-4)  # a quantised graph can output 0
    if "sky" not in outputs or not (sky_mask := outputs["sky"] > 0.5).any():
        return depth, None
    return separate_sky(depth, sky_mask)


def _merge_detail(
    depth: np.ndarray, detail: np.ndarray, sky: np.ndarray | None, detail_sky: np.ndarray | None
) -> np.ndarray:
    """Return `detail` with the low frequencies of the smaller `depth`, whose metres are the calibrated ones."""
    log_ratios = np.log(depth) - resize_array(np.log(detail), depth.shape)
    weights = np.ones_like(log_ratios)
    for mask in (sky, detail_sky):
        if mask is not None:
            weights *= 1 - resize_array(mask.astype(np.float32), depth.shape)

    def average(weights: np.ndarray) -> np.ndarray:
        sums = cv2.GaussianBlur(cv2.merge([weights * log_ratios, weights]), (0, 0), _DETAIL_SIGMA * max(depth.shape))
        return sums[..., 0] / (sums[..., 1] + 1e-6)

    # Where the two place an edge differently, their ratio is extreme. Averaging it in would add a halo.
    smooth_ratios = average(weights / (1 + ((log_ratios - average(weights)) / 0.1) ** 2) ** 2)
    return detail * np.exp(resize_array(smooth_ratios, detail.shape))


def _pad_to_image(array: np.ndarray, window: Window, size: tuple[int, ...]) -> np.ndarray:
    """Extend a float32 map of `window` to one of the whole image of `size`, by repeating its edge."""
    if all(part == slice(0, side) for part, side in zip(window, size, strict=True)):
        return array
    coordinates = []
    for part, side, length in zip(window, size, array.shape, strict=True):
        scale = length / (part.stop - part.start)
        padded_length = round(side * scale)
        coordinates.append(((np.arange(padded_length) + 0.5) * side / padded_length - part.start) * scale - 0.5)
    y, x = (grid.astype(np.float32) for grid in np.meshgrid(*coordinates, indexing="ij"))
    return cv2.remap(array, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
