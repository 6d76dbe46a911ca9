"""Predicting depth for images, live frames and video files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.files.images import DecodedImage, ImageLike, read_image
from keras_rgbd.files.video import Video, read_video
from keras_rgbd.geometry import Size
from keras_rgbd.inference.runtime import Runtime, is_batch, open_runtime
from keras_rgbd.parallel import thread_map
from keras_rvtaf.camera import CameraOptions, IntrinsicsLike
from keras_rvtaf.inference.completion.measurements import KnownPoints, SensorDepth
from keras_rvtaf.inference.network import run_network
from keras_rvtaf.inference.result import Depth
from keras_rvtaf.inference.stream import DepthStream, VideoDepthIterator
from keras_rvtaf.presets import DEFAULT_PRESET, REGISTRY


class PredictOptions(TypedDict, total=False):
    """The keywords that `predict`, `create_stream` and `predict_video` share. `predict` describes them."""

    focal: float | None
    fov: float | None
    intrinsics: IntrinsicsLike | None
    scene: str | None
    resolution: str


def _build_graphs(source: Any, size: Size | None = None) -> Sequence[Any]:
    """Import Keras only when a model must be converted, or run in Keras."""
    from keras_rvtaf.serving import build_inference_graphs

    return build_inference_graphs(source, size)


class DepthEstimator:
    """Runs a depth model on images. One estimator may be called from several threads."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    @classmethod
    def load(
        cls, source: Any = DEFAULT_PRESET, runtime: str = "litert", num_threads: int | None = None
    ) -> DepthEstimator:
        """Open a preset, a run directory, a .keras file, an export, or a Keras model from `build_rvtaf`."""
        return cls(open_runtime(source, REGISTRY, _build_graphs, runtime, num_threads))

    @overload
    def predict(
        self,
        photo: ImageLike,
        *,
        known: KnownPoints | None = None,
        sensor_depth: SensorDepth | None = None,
        depth_scale: float | None = None,
        **options: Unpack[PredictOptions],
    ) -> Depth: ...

    @overload
    def predict(
        self,
        photo: list[Any] | tuple[ImageLike, ...],
        *,
        known: Sequence[KnownPoints | None] | None = None,
        sensor_depth: Sequence[SensorDepth | None] | None = None,
        depth_scale: float | None = None,
        **options: Unpack[PredictOptions],
    ) -> list[Depth]: ...

    def predict(
        self,
        photo: Any,
        *,
        focal: float | None = None,
        fov: float | None = None,
        intrinsics: IntrinsicsLike | None = None,
        known: Any = None,
        sensor_depth: Any = None,
        depth_scale: float | None = None,
        scene: str | None = None,
        resolution: str = "standard",
    ) -> Depth | list[Depth]:
        """Return the `Depth` of a path, PIL image or (H, W, 3) RGB array; or a list for a list or (B, H, W, 3).

        Args:
            focal: the focal length in pixels of the upright image. With no camera option, it comes from EXIF, or is
                the model's own.
            fov: instead, the horizontal field of view in degrees.
            intrinsics: instead, (fx, fy, cx, cy), a 3 x 3 matrix, or the path of a ROS or OpenCV calibration file.
            known: (N, 3) measured points: x, y and depth in metres. The result is fitted to them, for any scene.
                For several images, this and `sensor_depth` are lists with one entry for each.
            sensor_depth: a file or (h, w) array of the same view, with holes as 0 or NaN. Its values are kept.
            depth_scale: the units per metre of `sensor_depth`, such as 1000. Floats are metres without it.
            scene: "indoor" accepts the model's scale, whatever its scene classifier decides.
            resolution: "high" adds a second, larger pass for finer outlines.
        """
        is_scale_given = known is not None or sensor_depth is not None
        predict_image = self._bind_options(
            not is_scale_given, focal=focal, fov=fov, intrinsics=intrinsics, scene=scene, resolution=resolution
        )

        def predict_one(arguments: tuple[Any, ...]) -> Depth:
            source, points, sensor_map = arguments
            return predict_image(read_image(source)).fit_measurements(points, sensor_map, depth_scale)

        if not is_batch(photo):
            return predict_one((photo, known, sensor_depth))
        measurements = (
            _split_by_image("known", known, len(photo)),
            _split_by_image("sensor_depth", sensor_depth, len(photo)),
        )
        return list(thread_map(predict_one, zip(photo, *measurements, strict=True)))

    def create_stream(self, *, depth_scale: float | None = None, **options: Unpack[PredictOptions]) -> DepthStream:
        """Return a `DepthStream` for the live frames of one camera. The arguments are those of `predict`."""
        return DepthStream(self._bind_options(False, **options), depth_scale)

    def predict_video(
        self, video: str | Path | Video, *, known: KnownPoints | None = None, **options: Unpack[PredictOptions]
    ) -> VideoDepthIterator:
        """Return an iterable of (seconds, `Depth`). `known` points are in the first frame, and hold until a cut."""
        video = video if isinstance(video, Video) else read_video(video)
        return VideoDepthIterator(video, self._bind_options(False, **options), known)

    def _bind_options(
        self,
        average_views: bool,
        focal: float | None = None,
        fov: float | None = None,
        intrinsics: IntrinsicsLike | None = None,
        scene: str | None = None,
        resolution: str = "standard",
    ) -> Callable[[DecodedImage], Depth]:
        """Validate the options once, and return the function that predicts one image with them."""
        camera_options = CameraOptions(focal, fov, intrinsics)
        if scene not in (None, "indoor"):
            raise UserError(f"{format_option('scene')} must be 'indoor' or None, got {scene!r}")
        self.runtime.select_runner((1, 1), resolution)

        def predict_image(image: DecodedImage) -> Depth:
            depth = run_network(self.runtime, image, camera_options, resolution, average_views and not scene)
            return replace(depth, is_metric=True) if scene and not depth.is_panorama else depth

        return predict_image


def _split_by_image(name: str, measurements: Any, image_count: int) -> Sequence[Any]:
    """Return the entry of `measurements` for each of `image_count` images."""
    if measurements is None:
        return [None] * image_count

    def is_entry(value: Any) -> bool:  # as opposed to a row of numbers
        return value is None or isinstance(value, str | Path) or not len(value) or hasattr(value[0], "__len__")

    is_sequence = isinstance(measurements, list | tuple) or getattr(measurements, "ndim", 0) >= 3
    if is_sequence and len(measurements) == image_count and all(map(is_entry, measurements)):
        return measurements
    if image_count == 1:
        return [measurements]
    raise UserError(
        f"{name} is measured in one image, but {image_count} were passed; pass a list with one entry for each image"
    )
