"""The full-size files that the page offers."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from keras_jldcf.inference import result as saliency_result
from keras_rgbd.errors import UserError
from keras_rgbd.files.results import OutputFormat
from keras_rgbd_apps.web.session import ImageSession
from keras_rgbd_apps.web.settings import Settings
from keras_rvtaf.inference import result as depth_result


@dataclass(frozen=True)
class Download:
    """One file. Its name is the image's stem and `ending`."""

    label: str
    ending: str
    write: Callable[[Path], object]


def list_downloads(session: ImageSession, settings: Settings) -> dict[str, Download]:
    """Return the files that exist for this image and these settings, by name."""
    depth, saliency = session.get_depth(settings), session.get_saliency(settings)
    depth_formats = depth_result.build_formats(session.get_focus_point(settings))
    saliency_formats = saliency_result.build_formats(*session.get_cutout_options(settings))
    downloads = {}

    def add(name: str, label: str, result: Any, output_format: OutputFormat[Any], prefix: str = "") -> None:
        ending = prefix + output_format.get_tag(result) + output_format.suffix
        downloads[name] = Download(label, ending, partial(output_format.write, result))

    add("depth", "Depth map", depth, depth_formats["png"], ".depth")
    add("array", "Depth array", depth, depth_formats["npy"], ".depth")
    if depth.is_metric and (depth.completion or depth.network_uncertainty is not None):
        add("uncertainty", "Uncertainty", depth, depth_formats["uncertainty"])
    add("disparity", "Disparity", depth, depth_formats["disparity"])
    if not depth.is_panorama and depth.surface_mask.any():
        add("normals", "Normals", depth, depth_formats["normals"])
        add("normals-controlnet", "Normals for ControlNet", depth, depth_formats["normals-controlnet"])
        add("mesh", "Mesh", depth, depth_formats["glb"])
        add("cloud", "Point cloud", depth, depth_formats["ply"], ".depth")
    add("bokeh", "Bokeh", depth, depth_formats["bokeh"])
    if saliency.has_object:
        add("cutout", "Cut-out", saliency, saliency_formats["cutout"])
        add("alpha", "Alpha matte", saliency, saliency_formats["alpha"])
        add("mask", "Saliency map", saliency, saliency_formats["png"], ".mask")
    if measurement := session.get_measurement(settings):
        write = partial(depth.save_point_cloud, mask=measurement.mask)
        downloads["object"] = Download("Object's point cloud", ".object.ply", write)
    return downloads


def encode_download(session: ImageSession, settings: Settings, name: str) -> bytes:
    if not (download := list_downloads(session, settings).get(name)):
        raise UserError(f"This image has no {name} file with these settings.")
    with tempfile.TemporaryDirectory(prefix="jldcf-app-") as directory:
        download.write(path := Path(directory) / f"result{download.ending}")
        return path.read_bytes()
