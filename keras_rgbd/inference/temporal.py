"""Damping the flicker of per-frame predictions: optical flow, cut detection and a running average along the flow."""

import cv2
import numpy as np

from keras_rgbd.resize import limit_size, resize_array

DEFAULT_DECAY = 0.9

_ANALYSIS_SIDE = 192  # motion is estimated at this longest side
_MIN_ANALYSIS_SIDE = 32  # the optical flow needs this many pixels along each axis
_WINDOW = (5, 5)
_COMPRESSION_NOISE = 4.0  # the change of a window's mean colour, out of 255, that compression and resampling cause
_MAX_SENSOR_NOISE = 8.0  # the largest mean absolute change per pixel that is attributed to the sensor
_MAX_EXPOSURE_CHANGE = 12.0  # out of 255, between two frames
_CUT_FRACTION = 0.5  # at a cut, the flow fails to explain more than this fraction of the frame


class Motion:
    """The motion from the previous frame to the current one. It applies to maps of any size that cover the frame.

    Attributes:
        flow: float32 (h, w, 2), the x and y offset in its own pixels from each pixel to its previous position.
        confidence: float32 (h, w) in 0..1; 0 where a pixel was not visible before, or looked different.
    """

    def __init__(self, flow: np.ndarray, confidence: np.ndarray) -> None:
        self.flow, self.confidence = flow, confidence
        self._positions: dict[tuple[int, ...], np.ndarray] = {}

    def warp(self, previous: np.ndarray) -> np.ndarray:
        """Move a float32 map of the previous frame to the current one. Its edge is repeated where the view is new."""
        size = previous.shape[:2]
        if size not in self._positions:
            self._positions[size] = _compute_positions(self.flow, size)
        return _remap(previous, self._positions[size])

    def blend(self, previous: np.ndarray, current: np.ndarray, decay: float = DEFAULT_DECAY) -> np.ndarray:
        """Return the next value of a running average of float32 (h, w) maps, where `previous` has weight `decay`."""
        return current + resize_array(decay * self.confidence, current.shape) * (self.warp(previous) - current)

    def compute_expansion(self) -> float:
        """Return the median relative growth of the scene in the image, which is positive as the camera advances."""
        flow = self.flow[::8, ::8]
        divergence = np.diff(flow[1:, :, 0], axis=1) + np.diff(flow[:, 1:, 1], axis=0)
        return -float(np.median(divergence)) / 16


class MotionEstimator:
    """Tracks the frames of one stream."""

    def __init__(self) -> None:
        self._optical_flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._optical_flow.setFinestScale(1)
        self._previous: tuple[tuple[int, ...], np.ndarray, np.ndarray] | None = None

    def update(self, frame: np.ndarray) -> Motion | None:
        """Take the next uint8 (H, W, 3) frame. Return None for the first one, and after a cut or a change of size."""
        height, width = (max(side, _MIN_ANALYSIS_SIDE) for side in limit_size(frame.shape, _ANALYSIS_SIDE))
        small = resize_array(cv2.resize(frame, (2 * width, 2 * height)), (height, width))
        grey, colours = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), cv2.blur(small.astype(np.float32), (3, 3))
        previous, self._previous = self._previous, (frame.shape, grey, colours)
        if previous is None or previous[0] != frame.shape:
            return None
        flow = self._optical_flow.calc(grey, previous[1], None)  # type: ignore[call-overload]
        positions = _compute_positions(flow, grey.shape)
        mismatch = _compute_mismatch(colours - _remap(previous[2], positions))
        is_inside = cv2.inRange(positions, (-1, -1), (width, height)) > 0
        if np.mean((mismatch == 1) | ~is_inside) > _CUT_FRACTION:
            return None
        return Motion(flow, (1 - cv2.dilate(mismatch, np.ones(_WINDOW, np.uint8))) * is_inside)


class TemporalFilter:
    """A running average of one map along the motion of a stream. It starts again at a cut.

    Args:
        decay: the weight of the past at a tracked pixel, from 0 (no damping) to below 1.
    """

    def __init__(self, decay: float = DEFAULT_DECAY) -> None:
        self.decay = decay
        self._motion_estimator = MotionEstimator()
        self._average = np.empty((0, 0), np.float32)

    def __call__(self, frame: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Take the next uint8 (H, W, 3) frame and its finite (h, w) map, and return the float32 (h, w) average."""
        motion, values = self._motion_estimator.update(frame), values.astype(np.float32)
        if motion is not None and self._average.shape == values.shape:
            values = motion.blend(self._average, values, self.decay)
        self._average = values.copy()
        return values


def _compute_positions(flow: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Return float32 (H, W, 2): the previous x and y of each pixel of a map of `size`."""
    x, y = cv2.split(resize_array(flow, size))
    x = x * (size[1] / flow.shape[1]) + np.arange(size[1], dtype=np.float32)
    y = y * (size[0] / flow.shape[0]) + np.arange(size[0], dtype=np.float32)[:, None]
    return cv2.merge([x, y])


def _remap(array: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return cv2.remap(array, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _compute_mismatch(change: np.ndarray) -> np.ndarray:
    """Convert a float32 (h, w, 3) difference of frames to (h, w): 0 where noise explains it, up to 1 where it can't."""
    exposure_change = np.clip(np.median(change[::8, ::8]), -_MAX_EXPOSURE_CHANGE, _MAX_EXPOSURE_CHANGE)
    mean_absolute_change = np.maximum.reduce(cv2.split(cv2.blur(np.abs(change - exposure_change), _WINDOW)))
    noise = min(float(np.quantile(mean_absolute_change[::4, ::4], 0.25)), _MAX_SENSOR_NOISE)
    return np.clip(mean_absolute_change / (_COMPRESSION_NOISE + noise) - 1, 0, 1)
