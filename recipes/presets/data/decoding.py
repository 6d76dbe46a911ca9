"""How each source's files become the files that pools.py reads. A converter turns one frame into {suffix: bytes}."""

import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

FileReader = Callable[[str], bytes]  # a file's path to its content
Frame = dict[str, Any]  # "photo", its path; for depth also "scene" and "focal_px"; for LiDAR "points" and "projection"
Files = dict[str, bytes]
Converter = Callable[[FileReader, Frame], Files]

SKY = 65535
LONG_SIDE, WIDE_HEIGHT = 512, 288  # a pair's greatest size; the second is for frames over twice as wide as high
IMAGE_AREA = 384 * 288


def decode_image(data: bytes, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, "uint8"), flags)
    if image is None:
        raise ValueError("a file can't be decoded as an image")
    return image


def encode_image(suffix: str, image: np.ndarray, *options: int) -> bytes:
    return cv2.imencode(suffix, image, options)[1].tobytes()


def _encode_pillow_image(image: Image.Image, kind: str, **options: int) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _decode_bgr(data: bytes) -> np.ndarray:
    return decode_image(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)


def _limit_size(bgr: np.ndarray) -> np.ndarray:
    height, width = bgr.shape[:2]
    scale = min(1, WIDE_HEIGHT / height if width > 2 * height else LONG_SIDE / max(height, width))
    return cv2.resize(bgr, (round(width * scale), round(height * scale)), interpolation=cv2.INTER_AREA)


def _encode_pair(bgr: np.ndarray, metres: np.ndarray, units_per_metre: int) -> Files:
    """In `metres`, 0 and NaN are unknown and infinity is sky."""
    metres = cv2.resize(metres.astype("float32"), bgr.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    codes = np.round(metres * units_per_metre)
    codes = np.select([np.isposinf(metres), (codes > 0) & (codes < SKY)], [SKY, codes], 0).astype("uint16")
    return {
        ".jpg": encode_image(".jpg", bgr, cv2.IMWRITE_JPEG_QUALITY, 88),
        ".png": encode_image(".png", codes, cv2.IMWRITE_PNG_COMPRESSION, 4),
    }


def _rasterise_points(x: np.ndarray, y: np.ndarray, z: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A depth map of the nearest point in each pixel."""
    is_visible = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0]) & (z > 0)
    depth = np.full(shape[:2], np.inf)
    np.minimum.at(depth, (y[is_visible].astype(int), x[is_visible].astype(int)), z[is_visible])
    return np.nan_to_num(depth, posinf=0)


def _register_7scenes_depth(metres: np.ndarray) -> np.ndarray:
    """7-Scenes' depth camera (focal length 585) to its colour camera (525). The baseline is fitted to images' edges."""
    y, x = np.nonzero(metres)
    z = metres[y, x]
    u, v = ((x - 320) / 585 * z - 0.025) / z * 525 + 320, (y - 240) / 585 * 525 + 240
    return _rasterise_points(u.round(), v.round(), z, metres.shape)


def _convert_middlebury_disparity(pixels: np.ndarray) -> np.ndarray:
    """Middlebury's focal length × baseline / disparity. 250 stands in for each scene's offset, 196 to 300."""
    return np.where(pixels > 0, 598.4 / (pixels.astype("float32") + 250), 0)


def _convert_ray_lengths(bits: np.ndarray) -> np.ndarray:
    """Mid-Air stores the float16 length of each ray of a square 90° camera."""
    rays, half = bits.astype("uint16").view("float16").astype("float32"), len(bits) / 2
    y, x = np.indices(rays.shape) - (half - 0.5)
    return np.where(rays > 6e4, np.inf, rays / np.sqrt(1 + (x**2 + y**2) / half**2))


def _decode_princeton_depth(codes: np.ndarray) -> np.ndarray:
    """Convert uint16 millimetres, stored rotated left by three bits, to metres. 0 is unknown."""
    codes = codes.astype("uint16")
    millimetres = (codes >> 3) | (codes << 13)
    return np.where(millimetres < 8000, millimetres / 1000, 0)


@dataclass(frozen=True)
class DenseDepthConverter:
    """An image and a depth image, whose path is the frame's "depth" or else the image's with `pattern` replaced."""

    pattern: str = ""
    replacement: str = ""
    divisor: float = 1000
    max_depth: float = 1e6
    margin: int = 0
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray

    def __call__(self, read: FileReader, frame: Frame, units_per_metre: int) -> Files:
        bgr = _decode_bgr(read(frame["photo"]))
        depth_path = frame.get("depth") or re.sub(self.pattern, self.replacement, frame["photo"])
        values = decode_image(read(depth_path)) / self.divisor
        metres = self.convert(np.where(values <= self.max_depth, values, 0))
        inner = slice(self.margin, -self.margin or None)
        return _encode_pair(_limit_size(bgr[inner, inner]), metres[inner, inner], units_per_metre)


def _convert_lidar_frame(read: FileReader, frame: Frame, units_per_metre: int) -> Files:
    """The frame's 3 × 4 "projection", composed from the rig's calibration and poses, takes points to pixels."""
    bgr, data, kitti = _decode_bgr(read(frame["photo"])), read(frame["points"]), frame["points"].endswith(".bin")
    cloud = np.frombuffer(data, "<f4").reshape(-1, 4) if kitti else np.load(io.BytesIO(data))["data"]
    projection, small = np.array(frame["projection"]), _limit_size(bgr)
    points = cloud[:, :3] @ projection[:, :3].T + projection[:, 3]
    x, y, z = points[cloud[:, 0] > 1 if kitti else points[:, 2] > 1.5].T  # nearer points are the car itself
    x, y = (x / z + 0.5) * small.shape[1] / bgr.shape[1], (y / z + 0.5) * len(small) / len(bgr)
    return _encode_pair(small, _rasterise_points(x, y, z, small.shape), units_per_metre)


def _convert_android_frame(read: FileReader, frame: Frame, units_per_metre: int) -> Files:
    """Convert a 240 × 180 Android DEPTH16 buffer, whose low 13 bits are millimetres."""
    codes = np.frombuffer(read(frame["photo"].replace("image.jpg", "depth16.bin")), "<u2").reshape(180, 240)
    return _encode_pair(_limit_size(_decode_bgr(read(frame["photo"]))), (codes & 0x1FFF) / 1000, units_per_metre)


def _convert_nyu_frame(read: FileReader, frame: Frame, units_per_metre: int, window: tuple[slice, slice]) -> Files:
    """The image as it is, and the depth within a window."""
    millimetres = decode_image(read(re.sub(r"rgb_(\d+)\.jpg", r"sync_depth_\1.png", frame["photo"])))
    metres = np.zeros(millimetres.shape)
    metres[window] = millimetres[window] / 1000
    image = read(frame["photo"])
    return _encode_pair(_decode_bgr(image), metres, units_per_metre) | {".jpg": image}


def _convert_duts_frame(read: FileReader, frame: Frame) -> Files:
    mask = decode_image(read(re.sub(r"Image/(.*)\.jpg", r"Mask/\1.png", frame["photo"])), cv2.IMREAD_GRAYSCALE)
    bilevel = encode_image(".png", (mask > 127).astype("uint8") * 255, cv2.IMWRITE_PNG_BILEVEL, 1)
    return {".jpg": read(frame["photo"]), ".png": bilevel}


def _open_image(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "BMP", "WEBP"])


def _open_downscaled(data: bytes) -> Image.Image:
    image = _open_image(data)
    scale = min(1, math.sqrt(IMAGE_AREA / (image.width * image.height)))
    size = int(image.width * scale), int(image.height * scale)
    image.draft("RGB", size)
    return ImageOps.exif_transpose(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))


def _convert_image(read: FileReader, frame: Frame) -> Files:
    return {".jpg": _encode_pillow_image(_open_downscaled(read(frame["photo"])), "JPEG", quality=82)}


def _convert_without_bars(read: FileReader, frame: Frame) -> Files:
    """Cut off white bars, and two more pixels beside each."""
    image = _open_downscaled(read(frame["photo"]))
    white = np.asarray(image.convert("L")) > 242
    x, y = (np.flatnonzero(white.mean(axis) < 0.9).tolist() for axis in (0, 1))
    left, right = x[0] + 2 * (x[0] > 0), x[-1] + 1 - 2 * (x[-1] < image.width - 1)
    top, bottom = y[0] + 2 * (y[0] > 0), y[-1] + 1 - 2 * (y[-1] < image.height - 1)
    return {".jpg": _encode_pillow_image(image.crop((left, top, right, bottom)), "JPEG", quality=82)}


@dataclass(frozen=True)
class SkyMaskConverter:
    """An image and its labels, whose path is the image's with `pattern` replaced."""

    pattern: str
    replacement: str
    is_sky: Callable[[bytes], np.ndarray]

    def __call__(self, read: FileReader, frame: Frame) -> Files:
        image = _open_downscaled(read(frame["photo"]))
        sky = self.is_sky(read(re.sub(self.pattern, self.replacement, frame["photo"])))
        mask = Image.fromarray(sky.astype("uint8") * 255).resize(image.size, Image.Resampling.BILINEAR)
        mask = mask.point(lambda value: 255 * (value > 127))
        return {".jpg": _encode_pillow_image(image, "JPEG", quality=82), ".sky.png": _encode_pillow_image(mask, "PNG")}


def _decode_labels(data: bytes, mode: str | None = None) -> np.ndarray:
    return np.asarray(_open_image(data).convert(mode) if mode else _open_image(data))


DEPTH_CONVERTERS: dict[str, Callable[[FileReader, Frame, int], Files]] = {
    "7scenes_kitchen": DenseDepthConverter(r"color\.jpg", "depth.png", max_depth=20, convert=_register_7scenes_depth),
    "flsea": DenseDepthConverter(r"rgb/(.*)\.tiff", r"depth/\1_depth.tif", 1),
    "graspnet": DenseDepthConverter("color", "depth"),
    "greenhouse": DenseDepthConverter("/rgb/", "/depth/", max_depth=8),
    "hololens": DenseDepthConverter("images", "depth"),
    "honor_office": _convert_android_frame,
    "iphone_desk": DenseDepthConverter(r"query/rgb/(.*)\.jpg", r"depth/\1.png"),
    "midair": DenseDepthConverter(r"/rgb/(.*)\.JPEG", r"/depth/\1.PNG", 1, convert=_convert_ray_lengths),
    "middlebury": DenseDepthConverter("/RGB/(.*)color", r"/Depth/\1depth", 1, convert=_convert_middlebury_disparity),
    "nyu": partial(_convert_nyu_frame, window=np.s_[30:472, 25:615]),
    "nyu-val": partial(_convert_nyu_frame, window=np.s_[45:471, 41:601]),  # Eigen's crop
    "nyu_raw_train": DenseDepthConverter(r"\.jpg", ".png", 25.5, max_depth=9.99, margin=8),
    "princeton_tracking": DenseDepthConverter(divisor=1, convert=_decode_princeton_depth),
    "realsense_office": DenseDepthConverter(r"color/(.*)\.jpg", r"depth/\1.png", max_depth=5),
    "realsense_person": DenseDepthConverter("color", "depth", max_depth=6),
    "strawberry": DenseDepthConverter("rgb", "depth", max_depth=6),
    "sun3d_studyroom": DenseDepthConverter("color", "depth"),
    "tum_cabinet": DenseDepthConverter(r"raw_imgs/(.*)rgb_raw\.jpg", r"depth_imgs/\1depth_raw.png", 5000),
    "tum_desk": DenseDepthConverter(divisor=5000),
    "tum_people": DenseDepthConverter("color", "depth", 5000),
    "ucl_objects": DenseDepthConverter("rgb", "depth", max_depth=6),
    "uw_scenes": DenseDepthConverter("color", "depth", 10000),
    **dict.fromkeys(("carla_lidar", "ddad", "kitti_object", "kitti_sfnd", "view_of_delft"), _convert_lidar_frame),
    **dict.fromkeys(
        ("nlpr_indoor", "nlpr_museum", "nlpr_outdoor_near"),
        DenseDepthConverter(r"RGB/(.*)\.jpg", r"transToPNG/\1_Depth.png", max_depth=10),
    ),
}
IMAGE_CONVERTERS: dict[str, Converter] = {  # every source in neither table is plain images
    "ade_sky_a": SkyMaskConverter(r"/original/(.*)\.jpg", r"/mask/\1.png", lambda x: _decode_labels(x, "L") > 0),
    "camvid": SkyMaskConverter("/(train|val|test)/", r"/\1annot/", lambda x: _decode_labels(x) == 0),
    "duts": _convert_duts_frame,
    "duts-val": _convert_duts_frame,
    "house_rooms_kaggle": _convert_without_bars,
    "idd_lite": SkyMaskConverter(
        r"leftImg8bit(.*)_image\.jpg", r"gtFine\1_label.png", lambda x: _decode_labels(x) == 6
    ),
    "labelmefacade": SkyMaskConverter(
        r"images/(.*)\.jpg", r"labels/\1.png", lambda x: (_decode_labels(x, "RGB") == (0, 128, 128)).all(2)
    ),
    "stanford_bg": SkyMaskConverter(
        r"/images/(.*)\.jpg", r"/labels/\1.regions.txt", lambda x: np.loadtxt(io.BytesIO(x)) == 0
    ),
}


def get_converter(name: str, properties: dict[str, Any]) -> Converter:
    if name in DEPTH_CONVERTERS:
        return lambda read, frame: DEPTH_CONVERTERS[name](read, frame, properties["units_per_metre"])
    return IMAGE_CONVERTERS.get(name, _convert_image)
