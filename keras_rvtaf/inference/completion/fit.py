"""The steps of completion, in order: anchors, refinement, fusion at full size, and the remaining uncertainty."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from keras_rgbd.resize import resize_array
from keras_rvtaf.inference.completion.dense import detect_outliers, refine_depth, smooth_gaps
from keras_rvtaf.inference.completion.measurements import validate_measurements
from keras_rvtaf.inference.completion.sparse import MAX_ANCHOR_COUNT, fit_anchors, sample_pixels, select_anchors
from keras_rvtaf.inference.upsampling import snap_edges, upsample_depth

MIN_POINTS_AGAINST_SKY = 50  # with fewer, a point on the predicted sky can't be checked against its neighbours
_MAX_SKY_CORRECTION = 0.03  # the radius around such a point that becomes a surface, over the root of the image's area
_MAX_SMOOTHED_COUNT = 50  # more measurements add detail that a guided filter would blur

# The 90% interval of log depth, calibrated on validation data. Distances are in square roots of the image's area.
_PRIOR_ROUGHNESS = {True: 0.3, False: 1.7}  # by whether the prediction was metric; it stands in for too few anchors
_PRIOR_ANCHOR_COUNT = 15  # the number of anchors at which it has half the weight
_DISTANCE_GAIN = 0.71
_EXTRAPOLATION_WEIGHT = 0.74  # the distance that equals one unit of log depth outside the measured range
_EDGE_GAIN, _EDGE_EXPONENT, _EDGE_DISTANCE = 5.4, 0.27, 0.053
_MIN_UNCERTAINTY = 0.001


@dataclass(frozen=True, eq=False)
class Completion:
    """What a fit at the network's size leaves to be done at the image's size.

    Attributes:
        measured: the measured map of the values that the result keeps.
        roughness: how quickly the prediction's error changes over the image; see `AnchorFit`.
    """

    measured: np.ndarray
    roughness: float

    def upsample(self, coarse_depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Resize the fitted float32 (h, w) map to that of uint8 (H, W, 3) `pixels`, through the measurements."""
        valid_mask = self.measured > 0
        point_count = np.count_nonzero(valid_mask)
        depth = (upsample_depth if point_count <= _MAX_SMOOTHED_COUNT else snap_edges)(coarse_depth, pixels)
        if point_count > MAX_ANCHOR_COUNT:
            magnification = math.sqrt(depth.size / coarse_depth.size)
            log_depth = refine_depth(np.log(depth, out=depth), self.measured, max(magnification, 2), 2)
            depth = smooth_gaps(np.exp(log_depth, out=log_depth), self.measured)
        return cv2.copyTo(self.measured, valid_mask.view(np.uint8), depth)

    def correct_sky(self, sky_mask: np.ndarray) -> np.ndarray:
        """Return bool (H, W) `sky_mask` without the surroundings of the measurements that lie on it."""
        is_measured = sky_mask & (self.measured > 0)
        if not is_measured.any():
            return sky_mask
        spacing = math.sqrt(sky_mask.size / cv2.countNonZero(self.measured))
        radius = min(spacing, _MAX_SKY_CORRECTION * math.sqrt(sky_mask.size))
        return sky_mask & (cv2.distanceTransform((~is_measured).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) > radius)

    def compute_uncertainty(self, coarse_depth: np.ndarray) -> np.ndarray:
        """Return half the 90% interval of log depth, float32 (H, W), for the fitted float32 (h, w) map.

        It grows with the root of the distance to the nearest measurement, outside the range of the measured depths,
        and at depth edges.
        """
        size, hole_mask = self.measured.shape, self.measured == 0
        distances = cv2.distanceTransform(hole_mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
        distances = np.minimum(distances / math.sqrt(math.prod(size)), 10)
        log_depth = np.log(coarse_depth)
        nearest, farthest, _, _ = cv2.minMaxLoc(self.measured, (~hole_mask).view(np.uint8))
        extrapolation = np.abs(
            log_depth - np.clip(log_depth, *np.log([nearest + 1e-6, farthest + 1e-6], dtype=np.float32))
        )
        spacing = math.sqrt(coarse_depth.size / max(cv2.countNonZero(self.measured), 1))
        side = 2 * round(np.clip(spacing / 3, 1, 6)) + 1
        edges = cv2.blur(np.abs(log_depth - cv2.blur(log_depth, (2 * side + 1,) * 2)), (side, side))

        uncertainty = np.sqrt(distances + resize_array(_EXTRAPOLATION_WEIGHT * extrapolation, size) * hole_mask)
        uncertainty *= _DISTANCE_GAIN * self.roughness
        edges = resize_array(_EDGE_GAIN * self.roughness**_EDGE_EXPONENT * edges, size)
        uncertainty += edges * np.sqrt(distances / (distances + _EDGE_DISTANCE))
        return uncertainty + np.float32(_MIN_UNCERTAINTY)


def complete_depth(
    depth: np.ndarray, pixels: np.ndarray, measured: np.ndarray, is_metric: bool = False
) -> tuple[np.ndarray, Completion]:
    """Fit positive float32 (h, w) `depth` to the measured map of uint8 (H, W, 3) `pixels`, which is not empty.

    If `depth` already `is_metric`, measurements that seem to be in another unit raise `UserError`.

    Returns:
        The float32 (h, w) map in metres, and the `Completion`, whose measurements exclude outliers.
    """
    indices = np.flatnonzero(measured > 0)
    anchors = select_anchors(indices, measured.shape)
    validate_measurements(measured.take(anchors), sample_pixels(depth, anchors, measured.shape), is_metric)
    fit = fit_anchors(np.log(depth), pixels, anchors, np.log(measured.take(anchors)))
    log_depth, inliers = fit.log_depth, measured.copy()
    if len(anchors) == len(indices):
        inliers.put(anchors[~fit.inlier_mask], 0)
    else:
        inliers.put(detect_outliers(measured, indices, resize_array(np.exp(log_depth), measured.shape)), 0)
        if measured.size < depth.size:
            log_depth = resize_array(log_depth, measured.shape)
        log_depth = refine_depth(log_depth, inliers, math.sqrt(log_depth.size / MAX_ANCHOR_COUNT) / 2, 1)

    prior_weight = 1 / (1 + (len(fit.roughness) / _PRIOR_ANCHOR_COUNT) ** 2)
    observed = float(np.mean(fit.roughness)) if len(fit.roughness) else 0.0
    roughness = prior_weight * _PRIOR_ROUGHNESS[is_metric] + (1 - prior_weight) * observed
    return resize_array(np.exp(log_depth), depth.shape), Completion(inliers, roughness)
