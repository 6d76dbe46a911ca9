"""Depth for consecutive frames: live ones, and those of a video file."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from keras_rgbd.files.image_metadata import CameraTags
from keras_rgbd.files.images import DecodedImage, ImageLike, read_image
from keras_rgbd.files.video import Frame, Video, sample_frames
from keras_rgbd.inference.temporal import DEFAULT_DECAY, Motion, MotionEstimator
from keras_rgbd.parallel import thread_map
from keras_rgbd.resize import resize_array
from keras_rvtaf.inference.completion.measurements import KnownPoints, SensorDepth
from keras_rvtaf.inference.network import SCENE_SCORE_MARGIN
from keras_rvtaf.inference.result import Depth

_MAX_FLICKER = 0.3  # in log depth; a larger change of one pixel is taken for motion that the flow missed
_SKY_DECAY = 0.7
_SCENE_SCORE_DECAY = 0.8


class DepthStream:
    """Predicts the frames of one camera, in order and in constant memory. Create it with `create_stream`.

    Depth and the sky are averaged along the optical flow, and `is_metric` changes only on sustained evidence. A frame
    without measurements keeps the latest correction. A cut resets all of these.
    """

    def __init__(self, predict_frame: Callable[[DecodedImage], Depth], depth_scale: float | None = None) -> None:
        self._predict_frame, self._depth_scale = predict_frame, depth_scale
        self.reset()

    def reset(self) -> None:
        """Forget the earlier frames, as a cut does."""
        self._motion_estimator = MotionEstimator()
        self._previous: Depth | None = None
        self._sky: np.ndarray | None = None  # the running average of the mask
        self._correction: np.ndarray | None = None  # the log ratio of fitted to predicted depth

    def predict(
        self, frame: ImageLike, *, known: KnownPoints | None = None, sensor_depth: SensorDepth | None = None
    ) -> Depth:
        """Return the `Depth` of the next frame. `known` and `sensor_depth` are this frame's measurements."""
        return self.update(self._predict_frame(read_image(frame)), known, sensor_depth)

    def update(self, depth: Depth, known: KnownPoints | None = None, sensor_depth: SensorDepth | None = None) -> Depth:
        """Like `predict`, for a frame whose own `depth` was computed ahead."""
        motion, previous = self._motion_estimator.update(depth.photo.pixels), self._previous
        if motion is None or previous is None:
            self._sky = self._correction = None
        else:
            depth = self._filter(depth, previous, motion)
            if self._correction is not None:
                self._correction = _carry_correction(self._correction, motion, depth.network_surfaces.shape)
        self._previous = depth

        fitted = depth.fit_measurements(known, sensor_depth, self._depth_scale)
        if fitted is not depth:
            self._correction = np.log(fitted.network_surfaces / depth.network_surfaces)
        elif self._correction is not None:
            fitted = replace(depth, is_metric=True, network_surfaces=depth.network_surfaces * np.exp(self._correction))
        return fitted

    def _filter(self, depth: Depth, previous: Depth, motion: Motion) -> Depth:
        size = depth.network_surfaces.shape
        surfaces = _average_depth(resize_array(previous.network_surfaces, size), depth.network_surfaces, motion)
        sky_mask = None
        if depth.network_sky is not None or previous.network_sky is not None:
            past_sky, sky = (
                np.zeros(size, np.float32) if mask is None else resize_array(mask.astype(np.float32), size)
                for mask in (previous.network_sky if self._sky is None else self._sky, depth.network_sky)
            )
            self._sky = motion.blend(past_sky, sky, _SKY_DECAY)
            sky_mask = self._sky > 0.5
        if sky_mask is None or not sky_mask.any():
            self._sky = sky_mask = None

        evidence = float(np.clip(depth.scene_score, -4 * SCENE_SCORE_MARGIN, 4 * SCENE_SCORE_MARGIN))
        scene_score = _SCENE_SCORE_DECAY * previous.scene_score + (1 - _SCENE_SCORE_DECAY) * evidence
        is_metric = previous.is_metric if abs(scene_score) < SCENE_SCORE_MARGIN else scene_score > 0
        if depth.is_metric == previous.is_metric or depth.camera_selection.mismatch:
            is_metric = depth.is_metric
        return replace(
            depth, is_metric=is_metric, network_surfaces=surfaces, network_sky=sky_mask, scene_score=scene_score
        )


class VideoDepthIterator:
    """A video's depth. Iterating yields (seconds, `Depth`) from a new `DepthStream`, so each shot has its own scale.

    Attributes:
        video: the file.
        is_metric: whether any of a dozen frames spread over the video has metres.
        is_fitted: whether the first frame was fitted to at least one `known` point.
    """

    def __init__(
        self, video: Video, predict_frame: Callable[[DecodedImage], Depth], known: KnownPoints | None = None
    ) -> None:
        self.video, self._predict_frame, self._known = video, predict_frame, known
        self._display_ranges: dict[bool, tuple[float, float]] = {}
        scale = None
        for index, pixels in enumerate(sample_frames(video)):
            depth = self._predict(pixels)
            if index == 0 and (fitted := depth.fit_measurements(known)) is not depth:
                scale = float(np.median(fitted.network_surfaces / depth.network_surfaces))
            self._extend_display_range(depth if scale is None else depth.apply_scale(scale))
        self.is_fitted = scale is not None
        self.is_metric = True in self._display_ranges

    def __iter__(self) -> Iterator[tuple[float, Depth]]:
        def predict(frame: Frame) -> tuple[float, Depth]:
            return frame.seconds, self._predict(frame.pixels)

        stream = DepthStream(self._predict_frame)
        for index, (seconds, depth) in enumerate(thread_map(predict, self.video)):
            yield seconds, stream.update(depth, self._known if index == 0 else None)

    def get_display_range(self, depth: Depth) -> tuple[float, float]:
        """Return the colour scale for a frame: one for all of the video's metric frames, and one for the others."""
        if depth.is_metric not in self._display_ranges:
            self._extend_display_range(depth)
        return self._display_ranges[depth.is_metric]

    def _predict(self, pixels: np.ndarray) -> Depth:
        tags = CameraTags(is_panorama=self.video.is_panorama)
        return self._predict_frame(DecodedImage(pixels, camera_tags=tags, name=str(self.video.path)))

    def _extend_display_range(self, depth: Depth) -> None:
        limits = *depth.get_display_range(), *self._display_ranges.get(depth.is_metric, ())
        self._display_ranges[depth.is_metric] = min(limits), max(limits)


def _average_depth(previous: np.ndarray, current: np.ndarray, motion: Motion) -> np.ndarray:
    """Return the next value of the running average of positive float32 (h, w) depth."""
    # As the camera advances, all depth falls by one distance. Without that term, the average would lag behind.
    travel = motion.compute_expansion() * float(np.median(current[::8, ::8]))
    change = np.log(motion.warp(previous) / current) - np.clip(travel / current, -0.1, 0.1)
    # Pixels with no past follow the common change of scale, so that no seam shows between them and the others.
    common_change = float(np.median(change[::8, ::8]))
    local_change = change - common_change
    weight = resize_array(motion.confidence, current.shape) * np.clip(
        2 - np.abs(local_change) * (2 / _MAX_FLICKER), 0, 1
    )
    return current * np.exp(DEFAULT_DECAY * (common_change + weight * local_change))


def _carry_correction(correction: np.ndarray, motion: Motion, size: tuple[int, ...]) -> np.ndarray:
    """Move a correction to the next frame. Pixels with no past take the average of the tracked ones around them."""
    warped, confidence = motion.warp(resize_array(correction, size)), resize_array(motion.confidence, size)
    window = (max(size) // 4 | 1,) * 2
    median = float(np.median(warped[::8, ::8]))
    surroundings = median + cv2.blur(confidence * (warped - median), window) / (cv2.blur(confidence, window) + 0.05)
    return surroundings + confidence * (warped - surroundings)
