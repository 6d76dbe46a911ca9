"""The pixels that the published benchmarks score, and the metrics of one image."""

import math
from dataclasses import dataclass

import numpy as np

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.geometry import Size

type Window = tuple[slice, slice]
"""Rows and columns."""

METRICS = ("d1", "d2", "d3", "abs_rel", "sq_rel", "rmse", "rmse_log", "log10", "silog")
NYU_SIZE = (480, 640)
KB_SIZE = (352, 1216)


@dataclass(frozen=True)
class Protocol:
    """The rules of a depth benchmark.

    Attributes:
        min_depth, max_depth: in metres. Valid ground truth is strictly between them; predictions are clamped.
        crop: the scored region's top, bottom, left and right, as fractions of the whole frame.
        frame_size: the only ground-truth size that the crop is defined for, if there is one.
        kb_crop: whether the papers feed their networks the KB crop of the frame.
    """

    name: str
    min_depth: float = 0.001
    max_depth: float = math.inf
    crop: tuple[float, float, float, float] = (0, 1, 0, 1)
    frame_size: Size | None = None
    kb_crop: bool = False

    def window(self, size: Size) -> Window:
        """Return the scored region of a whole frame of `size`."""
        height, width = size
        if self.frame_size not in (None, (height, width)):
            raise UserError(
                f"the {self.name} protocol is for {' x '.join(map(str, self.frame_size or ()))} depth maps, "
                f"not {height} x {width}. Pass {format_option('protocol', 'none')}."
            )
        top, bottom, left, right = self.crop
        return slice(int(top * height), int(bottom * height)), slice(int(left * width), int(right * width))

    def mask(self, ground_truth: np.ndarray) -> np.ndarray:
        """Return the bool (H, W) mask of scored pixels for a whole frame's (H, W) ground truth in metres."""
        window = self.window(ground_truth.shape)
        mask = np.zeros(ground_truth.shape, bool)
        mask[window] = (ground_truth[window] > self.min_depth) & (ground_truth[window] < self.max_depth)
        return mask

    def score(self, prediction: np.ndarray, ground_truth: np.ndarray) -> dict[str, float] | None:
        """Return the `METRICS` of one image from (H, W) metres of equal size, or None if no pixel is scored."""
        mask = self.mask(ground_truth)
        return self.score_pixels(prediction[mask], ground_truth[mask]) if mask.any() else None

    def score_pixels(self, prediction: np.ndarray, ground_truth: np.ndarray) -> dict[str, float]:
        """Return the `METRICS` of the scored pixels' (N,) metres, after clamping `prediction` to the range."""
        if not np.isfinite(prediction).all():
            farthest = self.max_depth if math.isfinite(self.max_depth) else ground_truth.max()
            prediction = np.nan_to_num(prediction, nan=self.min_depth, posinf=farthest)
        return compute_depth_metrics(np.clip(prediction, self.min_depth, self.max_depth), ground_truth)


_NYU_CROP = (45.5 / 480, 471.5 / 480, 41.5 / 640, 601.5 / 640)  # half pixels make truncation exact
_GARG_CROP = (0.40810811, 0.99189189, 0.03594771, 0.96405229)
_EIGEN_CROP = (0.3324324, 0.91351351, 0.0359477, 0.96405229)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("nyu", max_depth=10, crop=_NYU_CROP, frame_size=NYU_SIZE),
        Protocol("kitti-garg", max_depth=80, crop=_GARG_CROP, kb_crop=True),
        Protocol("kitti-eigen", max_depth=80, crop=_EIGEN_CROP, kb_crop=True),
        Protocol("none"),
    )
}


def get_kb_crop_slices(size: Size) -> Window:
    """Return the KB crop of a KITTI frame of `size`: 352 x 1216, at the bottom centre."""
    top, margin = size[0] - KB_SIZE[0], size[1] - KB_SIZE[1]
    if top < 0 or margin < 0:
        raise UserError(
            f"a {size[0]} x {size[1]} frame is smaller than KITTI's 352 x 1216 crop. "
            f"Pass {format_option('protocol', 'none')}."
        )
    return slice(top, size[0]), slice(margin // 2, margin // 2 + KB_SIZE[1])


def compute_depth_metrics(prediction: np.ndarray, ground_truth: np.ndarray) -> dict[str, float]:
    """Return the `METRICS` of positive depths in metres, both of shape (N,)."""
    ratio = np.maximum(
        prediction / ground_truth, ground_truth / prediction
    )  # in the arrays' own type, as the benchmarks do
    ground_truth = ground_truth.astype(np.float64)
    error, log_error = np.abs(prediction - ground_truth), np.log(prediction / ground_truth)
    relative = error / ground_truth
    values = (
        *(np.count_nonzero(ratio < 1.25**power) / ground_truth.size for power in (1, 2, 3)),
        relative.mean(),
        (relative * error).mean(),
        math.sqrt(np.square(error).mean()),
        math.sqrt(np.square(log_error).mean()),
        np.abs(log_error).mean() / math.log(10),
        100 * log_error.std(),
    )
    return dict(zip(METRICS, map(float, values), strict=True))
