"""The depth of one image, and the files that it is saved as."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from keras_rgbd.errors import UserError, format_option, select_wording
from keras_rgbd.files.arrays import write_array
from keras_rgbd.files.depth import write_depth_png, write_relative_png
from keras_rgbd.files.images import PANEL_SIZE, DecodedImage, write_image
from keras_rgbd.files.ownership import OutputTarget
from keras_rgbd.files.results import OutputFormat, create_target, save_result, select_formats
from keras_rgbd.geometry import Size
from keras_rgbd.resize import limit_size, resize_array, resize_sparse_depth
from keras_rvtaf.camera import Camera
from keras_rvtaf.camera.selection import CameraSelection, CameraSource
from keras_rvtaf.inference.completion.fit import MIN_POINTS_AGAINST_SKY, Completion, complete_depth
from keras_rvtaf.inference.completion.measurements import (
    KnownPoints,
    SensorDepth,
    create_outside_error,
    rasterise_points,
    rasterise_sensor_depth,
)
from keras_rvtaf.inference.creative.bokeh import render_bokeh
from keras_rvtaf.inference.creative.disparity import compute_disparity, compute_disparity_range
from keras_rvtaf.inference.creative.focus import measure_focus_depth
from keras_rvtaf.inference.creative.formats import build_creative_formats
from keras_rvtaf.inference.creative.normals import compute_normals
from keras_rvtaf.inference.creative.surfaces import DepthView
from keras_rvtaf.inference.point_cloud import build_point_cloud, write_ply
from keras_rvtaf.inference.upsampling import upsample_depth, upsample_mask
from keras_rvtaf.inference.visualisation import render_preview


@dataclass(frozen=True, eq=False)
class Depth:
    """An image's depth along the camera's axis. Maps are (H, W) at the upright image's size, and computed on demand.

    Attributes:
        photo: the image.
        is_metric: whether the model's scale applies to this image, or measurements have supplied one.
        camera_selection: the camera, its source, and the region inside any bars.
        network_surfaces: positive float32 (h, w) depth of the whole view at the network's resolution, with surfaces
            extended into the sky. It is in metres only if `is_metric`.
        max_depth: the model's range, in the same unit.
        network_sky: bool (h, w), or None where there is no sky.
        network_uncertainty: float32 `uncertainty` at the network's resolution, or None if the model has none.
        scene_score: the scene classifier's log-odds that the model's scale applies.
        completion: the measurements that the depth was fitted to, if any.
    """

    photo: DecodedImage
    is_metric: bool
    camera_selection: CameraSelection
    network_surfaces: np.ndarray
    max_depth: float
    network_sky: np.ndarray | None = None
    network_uncertainty: np.ndarray | None = None
    scene_score: float = 0.0
    completion: Completion | None = None

    def __repr__(self) -> str:
        return f"<Depth of {self.photo.name}: {self.format_summary()}>"

    @property
    def camera(self) -> Camera:
        """The camera, in the image's own pixels."""
        return self.camera_selection.camera

    @property
    def camera_source(self) -> CameraSource:
        """Where `camera` came from: "options", "exif", or "model" if it is assumed."""
        return self.camera_selection.source

    @property
    def is_panorama(self) -> bool:
        """Whether the image is tagged as a panorama, which has no metres and no 3-D points."""
        return self.camera_selection.is_panorama

    @property
    def non_metric_reason(self) -> str | None:
        """Why the depth is only relative, as a clause. None if `is_metric`."""
        if self.is_metric:
            return None
        return self.camera_selection.mismatch or "the model doesn't know the scale of this kind of scene"

    @property
    def network_output(self) -> np.ndarray:
        """float32 (h, w): `values` at the network's resolution."""
        if self.network_sky is None:
            return self.network_surfaces
        return np.where(self.network_sky, self._get_sky_depth(self.network_surfaces), self.network_surfaces)

    @cached_property
    def sky_mask(self) -> np.ndarray:
        """bool (H, W). It is empty for a model that was not trained on the sky."""
        sky_mask = np.zeros(self.photo.pixels.shape[:2], bool)
        if self.network_sky is not None:
            window = self.camera_selection.window
            sky_mask[window] = upsample_mask(self.network_sky, self.photo.pixels)[window]
            if self.completion:
                sky_mask = self.completion.correct_sky(sky_mask)
        return sky_mask

    @cached_property
    def surface_mask(self) -> np.ndarray:
        """bool (H, W): the pixels that have a depth, which are all but the sky and the bars of a letterboxed image."""
        surface_mask = self.completion.measured > 0 if self.completion else np.zeros_like(self.sky_mask)
        window = self.camera_selection.window
        surface_mask[window] = ~self.sky_mask[window]
        return surface_mask

    @cached_property
    def values(self) -> np.ndarray:
        """float32 (H, W) depth, in metres only if `is_metric`. Outside `surface_mask`, it is finite and the maximum."""
        upsample = self.completion.upsample if self.completion else upsample_depth
        values = upsample(self.network_surfaces, self.photo.pixels)
        if not self.surface_mask.all():
            np.copyto(values, self._get_sky_depth(values), where=~self.surface_mask)
        return values

    @property
    def metres(self) -> np.ndarray:
        """`values` in metres. Raises `UserError` unless `is_metric`."""
        if not self.is_metric:
            hint = "" if self.is_panorama else f". For metres, {format_metric_hint()}"
            shape = select_wording(command="", python=". `.relative` has the shape")
            raise UserError(f"{self.photo.name} has no metres, because {self.non_metric_reason}{hint}{shape}")
        return self.values

    @cached_property
    def relative(self) -> np.ndarray:
        """float32 (H, W) depth, min-max normalised over `surface_mask`: the nearest point is 0, and the sky is 1."""
        nearest = self.values.min()
        farthest = np.float32(cv2.minMaxLoc(self.values, self.surface_mask.view(np.uint8))[1])
        relative = self.values - nearest
        relative /= max(farthest - nearest, 1e-12)
        if not self.surface_mask.all():
            np.copyto(relative, 1, where=~self.surface_mask)
        return relative

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """float32 (H, W): 90% of true depths lie within metres · exp(±uncertainty)."""
        if self.completion:
            return self.completion.compute_uncertainty(self.network_surfaces)
        if self.network_uncertainty is None:
            raise UserError("This model has no uncertainty: use a preset, or a run fine-tuned from one")
        return resize_array(self.network_uncertainty, self.photo.pixels.shape).copy()

    @property
    def view(self) -> DepthView:
        """The arrays that the creative formats are computed from."""
        return DepthView(self.values, self.surface_mask, self.camera, self.camera_selection.window)

    @cached_property
    def disparity(self) -> np.ndarray:
        """float32 (H, W) inverse depth in 0..1: the nearest point is 1, and the sky or else the farthest point is 0."""
        return compute_disparity(self.view, *compute_disparity_range(self.view, bool(self.sky_mask.any())))

    @cached_property
    def normals(self) -> np.ndarray:
        """float32 (H, W, 3) unit normals in the axes of `point`. (0, 0, -1) faces the camera, as the sky does."""
        self.require_camera_model()
        return compute_normals(self.view)

    def bokeh(self, focus_point: Sequence[float] | None = None) -> np.ndarray:
        """Return the image as uint8 RGB, in focus at the pixel (x, y) or by default on the nearest large object."""
        try:
            return render_bokeh(self.photo.pixels, self.view, measure_focus_depth(self.view, focus_point))
        except UserError as error:
            raise UserError(f"{self.photo.name}: {error}") from None

    def point(self, x: float, y: float) -> np.ndarray:
        """Return the point at column `x` and row `y`: (3,) metres right of, below and ahead of the camera."""
        height, width = self.metres.shape
        if not (0 <= x < width and 0 <= y < height):
            raise UserError(f"{self.photo.name}: {create_outside_error(x, y, (height, width))}")
        if not self.surface_mask[int(y), int(x)]:
            region = "the sky" if self.sky_mask[int(y), int(x)] else "the image's border"
            raise UserError(f"{self.photo.name}: pixel {x:g},{y:g} is on {region}, which has no depth")
        return self.camera.unproject(x, y, self.metres[int(y), int(x)])

    def distance(self, a: tuple[float, float], b: tuple[float, float]) -> float:
        """Return the metres between the points at two (x, y) pixels."""
        return float(np.linalg.norm(self.point(*a) - self.point(*b)))

    def point_cloud(self, mask: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 (N, 3) points and uint8 (N, 3) colours, of all surfaces or those in a bool (H, W) `mask`.

        The unit is the metre if `is_metric`, and otherwise the median depth. Flying pixels at edges are left out.
        """
        self.require_camera_model()
        depth = self.values * self.surface_mask
        if not self.is_metric:
            depth /= np.median(self._sample_surfaces())
        return build_point_cloud(depth, self.photo.pixels, self.camera, mask)

    def save_point_cloud(self, path: str | Path, mask: np.ndarray | None = None) -> None:
        """Write `point_cloud(mask)` as a binary PLY file."""
        write_ply(path, *self.point_cloud(mask), "metres" if self.is_metric else "median depths")

    def require_camera_model(self) -> None:
        """Raise `UserError` if `camera` does not describe the image's projection."""
        if self.is_panorama:
            raise UserError(
                f"{self.photo.name} is a panorama, which has no metres or 3-D points; export a perspective view of it"
            )

    def fit_measurements(
        self,
        known: KnownPoints | None = None,
        sensor_depth: SensorDepth | None = None,
        depth_scale: float | None = None,
    ) -> Depth:
        """Return the depth fitted to measurements, or this object if there are none. See `DepthEstimator.predict`."""
        if known is None and sensor_depth is None:
            return self
        self.require_camera_model()
        size = self.photo.pixels.shape[:2]
        try:
            sensor_map = None if sensor_depth is None else rasterise_sensor_depth(sensor_depth, size, depth_scale)
            measured = rasterise_points(() if known is None else known, size)
            if sensor_map is not None:
                np.copyto(measured, sensor_map, where=sensor_map > 0)
            usable = measured * self.surface_mask
            if not usable.any():
                if measured.any() and sensor_map is None and not isinstance(known, np.ndarray):
                    raise UserError("every known point is on the sky or the image's border; measure a nearer surface")
                return self
            if np.count_nonzero(usable) >= MIN_POINTS_AGAINST_SKY:
                np.copyto(usable, measured, where=self.sky_mask & (measured < self.max_depth))
            surfaces, completion = complete_depth(self.network_surfaces, self.photo.pixels, usable, self.is_metric)
        except UserError as error:
            raise UserError(f"{self.photo.name}: {error}") from None
        if sensor_map is not None:
            np.copyto(completion.measured, sensor_map, where=sensor_map > 0)
        scale = float(np.median(surfaces[::8, ::8] / self.network_surfaces[::8, ::8]))
        return replace(
            self, is_metric=True, network_surfaces=surfaces, max_depth=self.max_depth * scale, completion=completion
        )

    def apply_scale(self, factor: float) -> Depth:
        """Return the same shape in metres, `factor` times as far."""
        scale = np.float32(factor)
        return replace(
            self,
            is_metric=True,
            network_surfaces=self.network_surfaces * scale,
            max_depth=self.max_depth * factor,
            completion=self.completion and replace(self.completion, measured=self.completion.measured * scale),
        )

    def resize(self, size: Size) -> Depth:
        """Return the same result for a copy of the image at `size`, with the camera scaled to match."""
        completion = self.completion
        return replace(
            self,
            photo=DecodedImage(resize_array(self.photo.pixels, size), icc=self.photo.icc, name=self.photo.name),
            camera_selection=self.camera_selection.resized(self.photo.pixels.shape[:2], size),
            completion=completion and replace(completion, measured=resize_sparse_depth(completion.measured, size)),
        )

    def get_display_range(self) -> tuple[float, float]:
        """Return the 1st and 99th percentiles of the surfaces' depth."""
        return self._display_range

    def preview(self, display_range: tuple[float, float] | None = None) -> np.ndarray:
        """Return the image beside its depth, above a colour bar over `display_range`, as uint8 RGB."""
        size = limit_size(self.photo.pixels.shape, PANEL_SIZE)
        depth = self if size == self.photo.pixels.shape[:2] else self.resize(size)
        values = depth._mask_holes(depth.values, np.nan)
        low, high = display_range or self.get_display_range()
        return render_preview(depth.photo.pixels, values, low, high, "m" if self.is_metric else None)

    def format_summary(self) -> str:
        """Return one line with the range of depth and the source of the focal length."""
        if not self.is_metric:
            return f"relative depth only, because {self.non_metric_reason}"
        low, high = self.get_display_range()
        source = {"options": "as given", "exif": "from EXIF", "model": "assumed"}[self.camera_source]
        remark = ", as the image was cropped" if self.camera_selection.is_cropped else ""
        return f"{low:.2f} to {high:.2f} m, focal length {self.camera.focal:.0f} px {source}{remark}"

    def save(
        self,
        stem: str | Path | OutputTarget,
        formats: Iterable[str] = ("png", "preview"),
        *,
        focus_point: Sequence[float] | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write STEM.png and so on, for `formats` in `build_formats`, and return the paths. `focus_point` is `bokeh`'s.

        Relative depth is STEM.relative.png. Only an unmodified result of the same image is replaced, or of any image
        with `overwrite`. If another file has one of the names, an unused stem is chosen.
        """
        target = create_target(stem, self.photo, overwrite)
        return save_result(self, target, "rvtaf", select_formats(build_formats(focus_point), formats))

    @cached_property
    def _display_range(self) -> tuple[float, float]:
        low, high = np.percentile(self._sample_surfaces(), (1, 99))
        return float(low), float(high)

    def _mask_holes(self, values: np.ndarray, fill_value: float) -> np.ndarray:
        """Return float32 (H, W) `values` with `fill_value` outside `surface_mask`, copied only if that changes them."""
        return values if self.surface_mask.all() else np.where(self.surface_mask, values, np.float32(fill_value))

    def _get_sky_depth(self, depth: np.ndarray) -> np.float32:
        return np.float32(max(self.max_depth, depth.max()))

    def _sample_surfaces(self) -> np.ndarray:
        """Return (N,) depths from all over the network's map, without the sky unless there is nothing else."""
        window = self.camera_selection.resized(self.photo.pixels.shape[:2], self.network_surfaces.shape).window
        samples = self.network_surfaces[window][::2, ::2]
        if self.network_sky is None or (is_sky := self.network_sky[window][::2, ::2]).all():
            return samples.ravel()
        return samples[~is_sky]


def format_metric_hint() -> str:
    """Return the ways to get metres for an image that has none, as a clause."""
    known = select_wording(command="--known X,Y,METRES", python="known=[(x, y, metres)]")
    return (
        f"pass a measured point ({known}), pass a strip's field of view ({format_option('fov')}), "
        f"declare a room ({format_option('scene', 'indoor')}), or fine-tune on such images"
    )


def get_scale_tag(depth: Depth) -> str:
    return "" if depth.is_metric else ".relative"


def _write_png(depth: Depth, path: Path) -> None:
    """The sky and any bars are holes. Without the sky, the unit follows the scene and not the model's range."""
    if depth.is_metric:
        write_depth_png(path, depth._mask_holes(depth.metres, 0))
    else:
        write_relative_png(path, depth._mask_holes(depth.relative, np.nan))


_DATA_FORMATS: dict[str, OutputFormat[Depth]] = {
    "png": OutputFormat(".png", _write_png, get_scale_tag),
    "npy": OutputFormat(
        ".npy",
        lambda depth, path: write_array(path, depth.metres if depth.is_metric else depth.relative),
        get_scale_tag,
    ),
    "preview": OutputFormat(".preview.jpg", lambda depth, path: write_image(path, depth.preview()), get_scale_tag),
    "ply": OutputFormat(".ply", Depth.save_point_cloud, get_scale_tag),
    "uncertainty": OutputFormat(
        ".uncertainty.npy", lambda depth, path: write_array(path, depth.uncertainty), get_scale_tag
    ),
}


def build_formats(focus_point: Sequence[float] | None = None) -> dict[str, OutputFormat[Depth]]:
    """Return the table of output formats, for this focus point of the bokeh."""
    return _DATA_FORMATS | build_creative_formats(focus_point)
