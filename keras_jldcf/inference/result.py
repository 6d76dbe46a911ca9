"""The saliency of one image, and the files that it is saved as."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from keras_jldcf.inference import compositing
from keras_jldcf.inference.boxes import Box
from keras_jldcf.inference.compositing import BackgroundLike
from keras_jldcf.matting.alpha import estimate_matte
from keras_jldcf.matting.foreground import estimate_foreground, soften_rim
from keras_rgbd.files.images import PANEL_SIZE, DecodedImage, write_image
from keras_rgbd.files.masks import write_mask
from keras_rgbd.files.ownership import OutputTarget
from keras_rgbd.files.results import OutputFormat, create_target, save_result, select_formats
from keras_rgbd.resize import apply_guided_upsampling, limit_size, resize_array

JPEG_QUALITY = 95  # of a cut-out on a background
GUIDED_FILTER_OPTIONS: dict[str, Any] = {"radius": 2, "eps": 1e-4}  # chosen on validation images


@dataclass(frozen=True, eq=False)
class Saliency:
    """The salient object of one image. Full-resolution maps are computed when they are first read.

    Attributes:
        network_output: The network's float32 (h, w) probabilities, for `window`.
        depth_source: "given", "estimated", or "none" for a model that reads colour alone.
        window: The part of the image that the network was shown.
        bounding_box: The part of `window` that can hold the object. Every map is 0 outside it.
        num_threads: The number of threads that compute `alpha` and cut-outs.
    """

    photo: DecodedImage
    network_output: np.ndarray
    depth_source: str
    window: Box
    bounding_box: Box
    num_threads: int

    def __repr__(self) -> str:
        return f"<Saliency of {self.photo.name}: {self.format_summary()}>"

    @cached_property
    def probability(self) -> np.ndarray:
        """float32 (H, W) in 0..1 at the upright image's size, not normalised. The benchmarks score this map."""
        pixels = self.photo.pixels[self.window.slices]
        return self._pad_to_image(apply_guided_upsampling(self.network_output, pixels, **GUIDED_FILTER_OPTIONS))

    @property
    def mask(self) -> np.ndarray:
        """bool (H, W): where `probability` is above 0.5."""
        return self.probability > 0.5

    @cached_property
    def alpha(self) -> np.ndarray:
        """float32 (H, W) in 0..1: the fraction of each pixel that the object covers. It is the cut-out's opacity."""
        return self._matte / np.float32(255)

    @property
    def has_object(self) -> bool:
        """Whether any pixel of `alpha` is above 0.5."""
        return bool(self._matte.max() > 127)

    def cutout(self, background: BackgroundLike | None = None, crop_margin: float | None = None) -> np.ndarray:
        """Return the object as uint8 (H, W, 4) RGBA, or as (H, W, 3) RGB on `background`.

        Opaque pixels are the image's own, soft ones have the object's colour alone, and transparent ones are 0.

        Args:
            background: "blur", a colour ("white", "#rrggbb" or (r, g, b) in 0..255), or an image, scaled to cover.
            crop_margin: Crop to the object, centred, with this fraction of its longer side on every side.
        """
        window = Box.from_size(self.photo.pixels.shape)
        if crop_margin is not None:
            window = compositing.find_crop_window([self.alpha], crop_margin, self.photo.name)
        return self.render_window(window, background)

    def render_window(self, window: Box, background: BackgroundLike | None = None) -> np.ndarray:
        """Return `window` of the cut-out, which may extend past the image."""
        backdrop = None if background is None else compositing.resolve_background(background)
        rgba = compositing.crop_to_window(estimate_foreground(self.photo.pixels, self._matte, self.num_threads), window)
        if backdrop is None:
            return rgba
        return compositing.composite_cutout(
            rgba, compositing.render_background(backdrop, self.photo, self._matte, window)
        )

    def preview(self) -> np.ndarray:
        """Return the image beside its cut-out, as uint8 RGB with panels of at most `PANEL_SIZE` pixels."""
        reduced = self._resize(limit_size(self.photo.pixels.shape, PANEL_SIZE))
        return compositing.render_preview(reduced.photo.pixels, reduced.cutout())

    def format_summary(self) -> str:
        coverage = np.mean(self.network_output > 0.5) * self.window.area / Box.from_size(self.photo.pixels.shape).area
        return f"the object covers {coverage:.0%} (depth: {self.depth_source})"

    def save(
        self,
        stem: str | Path | OutputTarget,
        formats: Iterable[str] = ("png", "preview"),
        background: BackgroundLike | None = None,
        crop_margin: float | None = None,
        *,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write STEM.png and so on, for `formats` in `build_formats`, and return the paths.

        `background` and `crop_margin` are `cutout`'s. Only an unmodified result of the same image is replaced, or of
        any image with `overwrite`. If another file has one of the names, an unused stem is chosen.
        """
        target = create_target(stem, self.photo, overwrite)
        return save_result(self, target, "jldcf", select_formats(build_formats(background, crop_margin), formats))

    @cached_property
    def _matte(self) -> np.ndarray:
        """`alpha` as uint8. What is transparent in the image stays so."""
        matte = estimate_matte(self.photo.pixels[self.window.slices], self.network_output, self.num_threads)
        matte = self._pad_to_image(soften_rim(matte))
        return matte if self.photo.alpha is None else cv2.multiply(matte, self.photo.alpha, scale=1 / 255)

    def _pad_to_image(self, values: np.ndarray) -> np.ndarray:
        """Place a map of `window` in one of the whole image that is 0 outside `bounding_box`."""
        size = self.photo.pixels.shape[:2]
        if self.bounding_box.size == size:
            return values
        padded = np.zeros(size, values.dtype)
        padded[self.bounding_box.slices] = values[self.bounding_box.project(self.window, values.shape).slices]
        return padded

    def _resize(self, size: tuple[int, int]) -> Saliency:
        """Return the same prediction for a copy of the image of `size`."""
        image, bounds = self.photo, Box.from_size(self.photo.pixels.shape)
        if size == bounds.size:
            return self
        alpha = None if image.alpha is None else resize_array(image.alpha, size)
        return replace(
            self,
            photo=replace(image, pixels=resize_array(image.pixels, size), alpha=alpha),
            window=self.window.project(bounds, size),
            bounding_box=self.bounding_box.project(bounds, size),
        )


def build_formats(
    background: BackgroundLike | None = None, crop_margin: float | None = None
) -> dict[str, OutputFormat[Saliency]]:
    """Return the table of output formats, for these options of the cut-out."""

    def write_cutout(saliency: Saliency, path: Path) -> None:
        image = saliency.photo
        write_image(path, saliency.cutout(background, crop_margin), image.icc, image.dpi, JPEG_QUALITY)

    return {
        "png": OutputFormat(".png", lambda saliency, path: write_mask(path, saliency.probability)),
        "alpha": OutputFormat(".alpha.png", lambda saliency, path: write_image(path, saliency._matte)),
        "cutout": OutputFormat(".cutout.png" if background is None else ".cutout.jpg", write_cutout),
        "preview": OutputFormat(".preview.jpg", lambda saliency, path: write_image(path, saliency.preview())),
    }
