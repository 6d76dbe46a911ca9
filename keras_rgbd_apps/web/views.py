"""The results as the page shows them: images at the screen's size, and the mesh."""

import io

import numpy as np
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.resize import limit_size, resize_array
from keras_rgbd_apps.web.session import ImageSession
from keras_rgbd_apps.web.settings import Settings
from keras_rvtaf import Depth
from keras_rvtaf.inference.creative.formats import create_glb
from keras_rvtaf.inference.creative.normals import encode_normals
from keras_rvtaf.inference.visualisation import apply_colour_map

DISPLAY_SIZE = 1600  # the longest side, in pixels


def encode_view(session: ImageSession, settings: Settings, name: str) -> bytes:
    """Return the view `name` as a JPEG, as a PNG if it has alpha, or for "mesh" as a GLB."""
    image = session.image
    size = limit_size(image.pixels.shape, DISPLAY_SIZE)

    def resize_depth() -> Depth:
        depth = session.get_depth(settings)
        return depth if size == image.pixels.shape[:2] else depth.resize(size)

    match name:
        case "image":
            return _encode_image(resize_array(image.pixels, size), image.icc)
        case "depth":
            depth = resize_depth()
            values = np.where(depth.surface_mask, depth.values, np.float32(np.nan))
            return _encode_image(apply_colour_map(values, *depth.get_display_range()))
        case "normals":
            return _encode_image(encode_normals(resize_depth().normals))
        case "bokeh":
            (x, y), (height, width) = session.get_focus_point(settings), image.pixels.shape[:2]
            focus_point = (x + 0.5) * size[1] / width, (y + 0.5) * size[0] / height
            return _encode_image(resize_depth().bokeh(focus_point), image.icc)
        case "cutout":
            cutout = session.get_saliency(settings).cutout(*session.get_cutout_options(settings))
            return _encode_image(cutout, image.icc)
        case "mesh":
            return create_glb(session.get_depth(settings))
    raise UserError(f"There is no view named {name!r}")


def _encode_image(pixels: np.ndarray, icc: bytes | None = None) -> bytes:
    # Pillow premultiplies alpha as it resizes, so a cut-out's outline doesn't darken.
    image, file = Image.fromarray(pixels).resize(limit_size(pixels.shape, DISPLAY_SIZE)[::-1]), io.BytesIO()
    image.save(file, "PNG" if image.mode == "RGBA" else "JPEG", quality=92, compress_level=1, icc_profile=icc)
    return file.getvalue()
