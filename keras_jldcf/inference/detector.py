"""Finding the salient object in an image, from its colour and its given or estimated depth."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np

from keras_jldcf.inference.boxes import Box, keep_objects_in_box, resolve_bounding_box
from keras_jldcf.inference.estimated_depth import estimate_depth
from keras_jldcf.inference.result import Saliency
from keras_jldcf.matting.alpha import select_objects
from keras_jldcf.presets import DEFAULT_PRESET, FALLBACK_DEPTH_PRESET, REGISTRY
from keras_rgbd.errors import UserError
from keras_rgbd.files.alignment import check_aligned
from keras_rgbd.files.depth import read_raw_depth
from keras_rgbd.files.images import DecodedImage, ImageLike, read_image
from keras_rgbd.files.video import Frame, Video, read_video
from keras_rgbd.geometry import Size
from keras_rgbd.inference.runners import prepare_inputs
from keras_rgbd.inference.runtime import Runtime, is_batch, open_runtime
from keras_rgbd.inference.temporal import TemporalFilter
from keras_rgbd.parallel import thread_map
from keras_rgbd.resize import limit_size, resize_array
from keras_rvtaf.inference.estimator import DepthEstimator

type Coordinates = Sequence[float]  # x0, y0, x1, y1 in pixels of the upright image

# Context around a box, as a fraction of its longer side. The network is trained on objects that have surroundings.
BOX_CONTEXT, ZOOM_CONTEXT = 0.15, 0.3
MIN_ZOOM_GAIN = 3.0  # a second pass must show the object in this many times as many pixels
MIN_ZOOM_OVERLAP = 0.6  # the IoU of the two passes below which the second has found another object
MIN_EDGE_CONTRAST = 4  # of 255, between neighbouring cells of a 64-cell grid


def _build_graphs(source: Any, size: Size | None = None) -> Sequence[Any]:
    """Import Keras only when a model must be converted, or run in Keras."""
    from keras_jldcf.serving import build_inference_graphs

    return build_inference_graphs(source, size)


class SaliencyDetector:
    """Runs a saliency model on images. One detector may be called from several threads."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._estimator: DepthEstimator | None = None
        self._lock = threading.Lock()

    @classmethod
    def load(
        cls, source: Any = DEFAULT_PRESET, runtime: str = "litert", num_threads: int | None = None
    ) -> SaliencyDetector:
        """Open a preset, a run directory, a .keras file, an export, or a Keras model from `build_jldcf`."""
        return cls(open_runtime(source, REGISTRY, _build_graphs, runtime, num_threads))

    @property
    def estimator(self) -> DepthEstimator:
        """The model that estimates a missing depth map. It is loaded when first needed."""
        with self._lock:
            if self._estimator is None:
                runner = self.runtime.runners[0]
                runtime = "keras" if runner.runtime == "keras" else "litert"
                source = runner.metadata.depth_model or FALLBACK_DEPTH_PRESET
                self._estimator = DepthEstimator.load(source, runtime, self.runtime.num_threads)
            return self._estimator

    @overload
    def predict(
        self,
        photo: ImageLike,
        depth: Any = None,
        *,
        bounding_box: Coordinates | None = None,
        resolution: str = "standard",
    ) -> Saliency: ...
    @overload
    def predict(
        self,
        photo: list[ImageLike] | tuple[ImageLike, ...],
        depth: Any = None,
        *,
        bounding_box: Coordinates | None = None,
        resolution: str = "standard",
    ) -> list[Saliency]: ...
    def predict(
        self, photo: Any, depth: Any = None, *, bounding_box: Coordinates | None = None, resolution: str = "standard"
    ) -> Any:
        """Return the `Saliency` of a path, PIL image or (H, W, 3) RGB array; or a list, for a list or (B, H, W, 3).

        Args:
            depth: A file, PIL image or (h, w) array of the same view, in any unit and either polarity, or one for
                each image. Where it is None, depth is estimated.
            bounding_box: (x0, y0, x1, y1) in pixels of the upright image. It selects the object, which is segmented
                at the box's own resolution. Without one, a small object in a large image gets such a second pass.
            resolution: "standard", or "high" to run the network on a larger input, for thin parts and gaps.
        """
        if is_batch(photo):
            depths = [None] * len(photo) if depth is None else depth
            if not isinstance(depths, list | tuple | np.ndarray) or len(depths) != len(photo):
                raise UserError(f"{len(photo)} images need a list of {len(photo)} depth maps, or depth=None")
            pairs = zip(photo, depths, strict=True)
            predict_one = partial(self.predict, bounding_box=bounding_box, resolution=resolution)
            return list(thread_map(lambda pair: predict_one(*pair), pairs))
        image, depth_map = _read_inputs(photo, depth)
        saliency = self._detect(image, depth_map, bounding_box, resolution)
        return self._zoom_in(saliency, depth_map, resolution) if bounding_box is None else saliency

    def create_stream(self, *, bounding_box: Coordinates | None = None, resolution: str = "standard") -> SaliencyStream:
        """Return a predictor for consecutive frames, which damps flicker. It has `predict`'s options."""
        return SaliencyStream(partial(self._detect, coordinates=bounding_box, resolution=resolution))

    def predict_video(self, video: Video | str | Path, **options: Any) -> Iterator[tuple[float, Saliency]]:
        """Yield (seconds, `Saliency`) for each frame, from a stream with these `options`, in constant memory."""
        video = video if isinstance(video, Video) else read_video(video)
        stream, name = self.create_stream(**options), str(video.path)

        def detect_frame(frame: Frame) -> tuple[float, Saliency]:
            return frame.seconds, stream._detect(DecodedImage(frame.pixels, name=name), None)

        for seconds, saliency in thread_map(detect_frame, video):
            yield seconds, stream._damp_flicker(saliency)

    def _detect(
        self, image: DecodedImage, depth_map: np.ndarray | None, coordinates: Coordinates | None, resolution: str
    ) -> Saliency:
        bounds = Box.from_size(image.pixels.shape)
        if coordinates is None:
            return self._detect_in_window(image, depth_map, bounds, resolution)
        box = resolve_bounding_box(coordinates, bounds.size, image.name)
        saliency = self._detect_in_window(image, depth_map, box.expand(BOX_CONTEXT).intersect(bounds), resolution)
        output = saliency.network_output
        selected = keep_objects_in_box(output, box.project(saliency.window, output.shape))
        return replace(saliency, network_output=selected, bounding_box=box)

    def _zoom_in(self, saliency: Saliency, depth_map: np.ndarray | None, resolution: str) -> Saliency:
        """Segment a small object again in a window around it. Return `saliency` if that gains nothing."""
        bounds, is_object = saliency.window, select_objects(saliency.network_output) > 127
        grid = Box.from_size(is_object.shape)
        window = Box.from_mask(is_object).project(grid, bounds.size).expand(ZOOM_CONTEXT).intersect(bounds)
        if not window.area or bounds.area < MIN_ZOOM_GAIN * max(window.area, is_object.size):
            return saliency
        cells = window.project(bounds, grid.size)  # whole pixels of the first pass, so that the two maps align
        zoomed = self._detect_in_window(saliency.photo, depth_map, cells.project(grid, bounds.size), resolution)
        first = is_object[cells.slices]
        second = resize_array(zoomed.network_output, first.shape) > 0.5
        return zoomed if np.sum(first & second) >= MIN_ZOOM_OVERLAP * np.sum(first | second) else saliency

    def _detect_in_window(
        self, image: DecodedImage, depth_map: np.ndarray | None, window: Box, resolution: str
    ) -> Saliency:
        runner = self.runtime.select_runner(window.size, resolution)
        input_size = runner.metadata.input_size
        # The image is reduced once for both networks.
        pixels = resize_array(image.pixels[window.slices], limit_size(window.size, 3 * max(input_size)))
        if "depth" not in runner.export_metadata["inputs"]:
            depth_source = "estimated" if runner.metadata.depth_model else "none"
            if depth_map is not None and runner.metadata.depth_model:
                raise UserError(f"{image.name}: this export estimates depth itself; pass none, or export with depth")
            depth_map = None
        elif depth_map is None:
            depth_map, depth_source = estimate_depth(self.estimator, pixels), "estimated"
        else:
            depth_window = window.project(Box.from_size(image.pixels.shape), depth_map.shape)
            depth_map, depth_source = depth_map[depth_window.slices], "given"
        output = runner(prepare_inputs(input_size, pixels, depth_map))["saliency"][0, ..., 0]
        if depth_source != "given" and _is_featureless(pixels):  # its estimated depth shows shapes that aren't there
            output = np.zeros_like(output)
        return Saliency(image, output, depth_source, window, window, self.runtime.num_threads)


class SaliencyStream:
    """Predicts consecutive frames of one camera, in order. `SaliencyDetector.create_stream` returns one."""

    def __init__(self, detect: Callable[[DecodedImage, np.ndarray | None], Saliency]) -> None:
        self._detect, self._filter = detect, TemporalFilter()

    def predict(self, frame: ImageLike, depth: Any = None) -> Saliency:
        """Return the next frame's `Saliency`, averaged with earlier ones wherever the image is still."""
        return self._damp_flicker(self._detect(*_read_inputs(frame, depth)))

    def _damp_flicker(self, saliency: Saliency) -> Saliency:
        pixels = saliency.photo.pixels[saliency.window.slices]
        return replace(saliency, network_output=self._filter(pixels, saliency.network_output))


def _is_featureless(pixels: np.ndarray) -> bool:
    """Whether uint8 (H, W, 3) `pixels` have no edge: only one colour, a smooth gradient or sensor noise."""
    cells = resize_array(pixels, limit_size(pixels.shape, 64)).astype(np.int16)
    return all(np.abs(np.diff(cells, axis=axis)).max(initial=0) < MIN_EDGE_CONTRAST for axis in (0, 1))


def _read_inputs(source: ImageLike, depth: Any) -> tuple[DecodedImage, np.ndarray | None]:
    image = read_image(source)
    if depth is None:
        return image, None
    depth_map = read_raw_depth(depth)
    check_aligned(depth_map, image.pixels.shape[:2], depth if isinstance(depth, str | Path) else "The depth map")  # type: ignore[arg-type]
    return image, depth_map
