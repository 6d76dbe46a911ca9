"""One open image, and its results for any settings."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from PIL import ImageColor

from keras_jldcf.inference.compositing import BackgroundLike
from keras_jldcf.inference.detector import SaliencyDetector
from keras_jldcf.inference.measurement import Measurement, measure
from keras_jldcf.inference.result import Saliency
from keras_rgbd.errors import UserError
from keras_rgbd.files.images import DecodedImage
from keras_rgbd_apps.web.settings import Pixel, Settings
from keras_rvtaf import Depth, DepthEstimator
from keras_rvtaf.inference.creative.focus import find_focus_point

CROP_MARGIN = 0.05


class ImageSession:
    """Computes an image's results, and caches the latest of each kind. Callers hold `lock`.

    Attributes:
        background_image: the image behind the cut-out, for the background "image".
    """

    def __init__(
        self, image: DecodedImage, estimator: DepthEstimator, detector: SaliencyDetector, focal: float | None = None
    ) -> None:
        self.image, self.lock = image, threading.Lock()
        self.background_image: DecodedImage | None = None
        self._estimator, self._detector, self._focal = estimator, detector, focal
        self._cache: dict[str, tuple[Hashable, Any]] = {}

    def predict_depth(self, settings: Settings) -> Depth:
        """Return the model's depth for the camera and the scene in `settings`, without the known points."""

        def predict() -> Depth:
            focal, scene = None if settings.fov else self._focal, "indoor" if settings.is_room else None
            return self._estimator.predict(self.image, fov=settings.fov, focal=focal, scene=scene)

        return self._get_cached("prediction", (settings.fov, settings.is_room), predict)

    def fit_depth(self, settings: Settings) -> tuple[Depth, str | None]:
        """Return the depth fitted to the known points. If they are rejected, return the model's, and the cause."""
        predicted = self.predict_depth(settings)

        def fit() -> tuple[Depth, str | None]:
            try:
                return predicted.fit_measurements(settings.known or None), None
            except UserError as error:
                return predicted, str(error).removeprefix(f"{self.image.name}: ")

        return self._get_cached("depth", (predicted, settings.known), fit)

    def get_depth(self, settings: Settings) -> Depth:
        return self.fit_depth(settings)[0]

    def get_saliency(self, settings: Settings) -> Saliency:
        box = settings.bounding_box
        return self._get_cached("saliency", box, lambda: self._detector.predict(self.image, bounding_box=box))

    def get_measurement(self, settings: Settings) -> Measurement | None:
        """Return the salient object's size, or None without metres or without an object."""
        depth, saliency = self.get_depth(settings), self.get_saliency(settings)

        def measure_object() -> Measurement | None:
            is_measurable = depth.is_metric and saliency.has_object and (saliency.mask & depth.surface_mask).any()
            return measure(saliency, depth) if is_measurable else None

        return self._get_cached("measurement", (depth, saliency), measure_object)

    def get_focus_point(self, settings: Settings) -> Pixel:
        depth = self.get_depth(settings)
        return settings.focus_point or self._get_cached("focus", depth, lambda: find_focus_point(depth.view))

    def get_cutout_options(self, settings: Settings) -> tuple[BackgroundLike | None, float | None]:
        """Return the `background` and the `crop_margin` for `Saliency.cutout`."""
        # Only these names and colours pass: any other string would be opened as a path.
        backgrounds = {"transparent": None, "blur": "blur", "image": self.background_image}
        if settings.background in backgrounds:
            background: Any = backgrounds[settings.background]
        else:
            background = _parse_colour(settings.background)
        return background, CROP_MARGIN if settings.is_cropped else None

    def _get_cached[Result](self, kind: str, key: Hashable, compute: Callable[[], Result]) -> Result:
        if kind not in self._cache or self._cache[kind][0] != key:
            self._cache[kind] = key, compute()
        return self._cache[kind][1]


def _parse_colour(text: str) -> tuple[int, ...]:
    try:
        return ImageColor.getrgb(text)
    except ValueError:
        raise UserError(f"background must be transparent, blur, image or a colour, got {text!r}") from None
