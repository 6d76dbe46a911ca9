"""Training samples as memory-mapped arrays. An image of any aspect ratio is resized to POOL_SIZE × POOL_SIZE.

Depth is stored for the canonical camera: metres × CANONICAL_FOCAL / (focal length / sqrt(width × height)).
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from recipes.presets.data.decoding import decode_image, encode_image

POOL_NAMES = ("val", "pairs", "sky", "rendered", "duts-val", "duts", "photos")
POOL_SIZE = 448
CANONICAL_FOCAL = 0.9361335882380122  # NYU's
UNKNOWN, NOT_SKY, SKY = 0, 65534, 65535  # every other code is a log depth
LOG_MIN_DEPTH, LOG_STEP = math.log(0.01), 2e-4
DISCONTINUITY_RATIO = 1.1  # sensors are unreliable beside a step of this ratio
HOLD_OUT_INTERVAL = 25  # every 25th image of each unlabelled source is kept out of training

SCENES = ("room", "closeup", "street", "other", "unsupported")
SCENE_BY_KIND = {"indoor": "room", "closeup": "closeup", "outdoor": "street"} | dict.fromkeys(
    ("chart", "drawing", "aerial", "macro"), "unsupported"
)
SCENE_BY_SOURCE = {
    "grocery": "closeup",
    **dict.fromkeys(("camvid", "idd_lite", "labelmefacade", "houses_front"), "street"),
    **dict.fromkeys(("duts", "human_seg", "bsds500", "io_outdoor", "flsea", "midair"), "other"),
    "nlpr_outdoor_near": None,
}


class Sample(NamedTuple):
    rgb: np.ndarray
    label: np.ndarray  # uint16: depth codes, or a mask in 0..255
    metric: bool = True  # the depth's scale is right
    sharp: bool = True  # its edges are right
    weight: float = 1.0  # the sampling weight
    scene: int = -1  # the index in SCENES that the source implies, or -1


@dataclass(frozen=True)
class Pool:
    rgb: np.ndarray
    label: np.ndarray
    attributes: np.ndarray  # (N, 4): metric, sharp, weight, scene
    scene: np.ndarray  # (N, len(SCENES)): the teacher's probabilities, or 0 without them

    @classmethod
    def open(cls, directory: Path, label: str = "label") -> Pool:
        rgb, labels = (np.load(directory / f"{name}.npy", mmap_mode="r") for name in ("rgb", label))
        attributes = np.load(directory / "attributes.npy")
        if label == "pseudo":
            attributes[:, :2] = 1
        scene_path = directory / "scene.npy"
        scene = np.load(scene_path) if scene_path.exists() else np.zeros((len(rgb), len(SCENES)), "float32")
        return cls(rgb, labels, attributes, scene)


def get_scene_index(source_name: str, kind: str) -> int:
    scene = SCENE_BY_SOURCE.get(source_name, SCENE_BY_KIND.get(kind))
    return SCENES.index(scene) if scene else -1


def encode_depth(depth: np.ndarray) -> np.ndarray:
    """Canonical depth, with 0 for unknown and infinity for sky, to codes."""
    codes = np.clip((np.log(np.clip(depth, 1e-3, 1e4)) - LOG_MIN_DEPTH) / LOG_STEP, 1, NOT_SKY - 1).round()
    return np.select([np.isposinf(depth), depth > 0], [SKY, codes], UNKNOWN).astype("uint16")


def _resize_to_square(image: np.ndarray) -> np.ndarray:
    return cv2.resize(
        image, (POOL_SIZE, POOL_SIZE), interpolation=cv2.INTER_AREA if len(image) > POOL_SIZE else cv2.INTER_CUBIC
    )


def _read_image(path: Path, flags: int = cv2.IMREAD_COLOR_RGB) -> np.ndarray:
    return decode_image(path.read_bytes(), flags)


def _mask_discontinuities(depth: np.ndarray) -> np.ndarray:
    window = np.ones((5, 5), "uint8")
    high = cv2.dilate(depth, window)
    low = cv2.erode(np.where(depth > 0, np.minimum(depth, 1e6), 1e6).astype("f4"), window)
    return np.where(high > DISCONTINUITY_RATIO * low, 0, depth)


def _load_pair(path: Path, meta: dict[str, Any], part: tuple[float, float], weight: float, raw: bool) -> Sample:
    rgb, stored = _read_image(path), _read_image(path.with_suffix(".png"), cv2.IMREAD_UNCHANGED)
    depth = np.where(stored == 65535, np.inf, stored / meta["units_per_metre"]).astype("float32")
    columns = np.s_[:, int(part[0] * rgb.shape[1]) : int(part[1] * rgb.shape[1])]
    rgb, depth = rgb[columns], depth[columns]
    if not (meta["synthetic"] or raw):
        depth = _mask_discontinuities(depth)
    metric = bool(meta["metric"] and meta["focal"])
    if metric:
        depth = depth * CANONICAL_FOCAL * math.sqrt(depth.size) / meta["focal"]
    elif (valid_depth := depth[(depth > 0) & np.isfinite(depth)]).size:
        depth = depth * 3 / np.median(valid_depth)
    label = cv2.resize(encode_depth(depth), (POOL_SIZE, POOL_SIZE), interpolation=cv2.INTER_NEAREST_EXACT)
    scene = get_scene_index(path.parent.name, meta["kind"])
    return Sample(_resize_to_square(rgb), label, metric, meta["synthetic"], weight, scene)


def _load_image(path: Path, kind: str, mask: str | None) -> Sample:
    label = np.zeros((POOL_SIZE, POOL_SIZE), "uint16")
    if mask:
        label = cv2.resize(_read_image(path.with_suffix(mask), cv2.IMREAD_GRAYSCALE), (POOL_SIZE, POOL_SIZE)).astype(
            "uint16"
        )
    if mask == ".sky.png":  # people's outlines of the sky are loose
        inside, outside = (cv2.erode(x.astype("uint8"), np.ones((7, 7))) > 0 for x in (label > 127, label < 128))
        label = np.select([inside, outside], [SKY, NOT_SKY], UNKNOWN).astype("uint16")
    weight, scene = 1.5 if kind == "indoor" else 1, get_scene_index(path.parent.name, kind)
    return Sample(_resize_to_square(_read_image(path)), label, False, False, weight, scene)


def _load_rendered(path: Path, seed: int) -> Sample:
    """Load a rendered frame, with random defocus and JPEG compression."""
    with np.load(path) as frame:
        rgb, depth, camera = frame["rgb"], frame["depth"].astype("float32"), float(frame["camera"])
        indoors = frame["kind"] == 0
    rng, disparity = np.random.default_rng(seed), 1 / np.maximum(depth, 0.05)
    if rng.random() < 0.25:
        focus = np.percentile(disparity[POOL_SIZE // 4 : -POOL_SIZE // 4, POOL_SIZE // 4 : -POOL_SIZE // 4], 80) + 1e-3
        blend = np.clip(1.6 * np.abs(disparity / focus - 1) - 0.3, 0, 1)[..., None]
        rgb = (rgb + blend * (cv2.GaussianBlur(rgb, (0, 0), rng.uniform(1, 5)) - rgb.astype("float32"))).astype("uint8")
    rgb = decode_image(encode_image(".jpg", rgb, cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))))
    if indoors:  # a sensor stops at the window, and the renderer doesn't
        depth = np.where(depth < 16, depth, 0)
    return Sample(rgb, encode_depth(depth * CANONICAL_FOCAL / camera))


def _list_sources(directory: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    return ((path.parent, json.loads(path.read_text())) for path in sorted(directory.glob("*/meta.json")))


def _subsample(paths: list[Path], max_count: int | None) -> list[Path]:
    return paths[:: math.ceil(len(paths) / max_count)] if max_count and paths else paths


def list_loaders(root: Path, name: str, max_count: int | None = None) -> Iterator[Callable[[], Sample]]:
    """Yield a function that reads each sample. `max_count` limits the images of each source without depth."""
    if name in ("pairs", "val"):
        for directory, meta in _list_sources(root / name):
            frames = meta.pop("frames")
            parts = [(0, 1), (0, 0.45), (0.25, 0.75), (0.3, 0.7), (0.55, 1)] if meta.get("wide") else [(0, 1)]
            # Frames of one scene repeat each other, so a source counts by its scenes too.
            source_weight = math.sqrt(len(frames) * len({frame["scene"] for frame in frames.values()})) ** 0.8
            weight = meta.get("favour", 1) * source_weight / len(frames) / len(parts)
            for stem, frame in frames.items():
                attributes = meta | {"focal": frame["focal_px"]}
                yield from (
                    partial(_load_pair, directory / f"{stem}.jpg", attributes, x, weight, name == "val") for x in parts
                )
    elif name in ("photos", "rooms", "sky"):
        for directory, meta in _list_sources(root / "photos"):
            paths = sorted(directory.glob("*.jpg"))
            del paths[::HOLD_OUT_INTERVAL]
            paths = _subsample(paths, max_count)
            if name == "photos" or (name, meta["kind"]) == ("rooms", "indoor"):
                yield from (partial(_load_image, path, meta["kind"], None) for path in paths)
            elif name == meta["kind"] == "sky":
                yield from (partial(_load_image, path, "sky", ".sky.png") for path in paths)
    elif name == "rendered":
        yield from (
            partial(_load_rendered, path, seed) for seed, path in enumerate(sorted((root / name).glob("*.npz")))
        )
    else:
        paths = _subsample(sorted((root / name).glob("*.jpg")), max_count)
        yield from (partial(_load_image, path, "saliency", ".png") for path in paths)


def _write_samples(directory: Path, tasks: Sequence[tuple[int, Callable[[], Sample]]]) -> list[tuple[float, ...]]:
    rgb, label = (np.load(directory / f"{name}.npy", mmap_mode="r+") for name in ("rgb", "label"))
    attributes = []
    for index, read in tasks:
        rgb[index], sample_label, *rest = read()
        if sample_label.any():  # the file of an unlabelled pool stays sparse
            label[index] = sample_label
        attributes.append(tuple(rest))
    return attributes


def build_pool(root: Path, name: str, max_count: int | None = None) -> None:
    """Write ROOT/pools/NAME. Its attributes.npy comes last, and marks it as complete."""
    tasks, directory = list(enumerate(list_loaders(root, name, max_count))), root / "pools" / name
    directory.mkdir(parents=True, exist_ok=True)
    np.lib.format.open_memmap(directory / "rgb.npy", "w+", "uint8", (len(tasks), POOL_SIZE, POOL_SIZE, 3))
    np.lib.format.open_memmap(directory / "label.npy", "w+", "uint16", (len(tasks), POOL_SIZE, POOL_SIZE))
    with ThreadPoolExecutor() as workers:
        results = workers.map(
            partial(_write_samples, directory), (tasks[start : start + 64] for start in range(0, len(tasks), 64))
        )
        np.save(directory / "partial.npy", np.array([attributes for part in results for attributes in part], "float32"))
    (directory / "partial.npy").rename(directory / "attributes.npy")
    print(f"{name}: {len(tasks)} samples", flush=True)
