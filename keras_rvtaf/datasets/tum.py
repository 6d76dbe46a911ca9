"""A TUM RGB-D sequence, whose colour and depth frames have different timestamps."""

from pathlib import Path

import numpy as np

from keras_rgbd.datasets.directories import select_splits
from keras_rgbd.datasets.tables import read_lines
from keras_rgbd.errors import UserError
from keras_rvtaf.datasets.options import TUM, DatasetOptions
from keras_rvtaf.datasets.sample import Dataset

_MAX_OFFSET_SECONDS = 0.02
_FOCAL_LENGTHS = {"freiburg1": 517.3064, "freiburg2": 520.9086, "freiburg3": 535.4}


def load_tum(options: DatasetOptions) -> Dataset | None:
    """Pair frames one to one by timestamp, closest first. Images without a depth frame are skipped."""
    root = options.path
    if not ((root / "rgb.txt").is_file() and (root / "depth.txt").is_file()):
        return None
    select_splits(root, (), options.split)
    image_times, image_names = _read_frame_list(root / "rgb.txt")
    depth_times, depth_names = _read_frame_list(root / "depth.txt")
    starts = np.searchsorted(depth_times, image_times - _MAX_OFFSET_SECONDS)
    stops = np.searchsorted(depth_times, image_times + _MAX_OFFSET_SECONDS)
    candidates = [(image, depth) for image in range(len(image_names)) for depth in range(starts[image], stops[image])]
    pairs: dict[int, int] = {}
    paired_depths = set()
    for image, depth in sorted(candidates, key=lambda pair: abs(image_times[pair[0]] - depth_times[pair[1]])):
        if image not in pairs and depth not in paired_depths:
            pairs[image] = depth
            paired_depths.add(depth)
    sequence = root.resolve().name
    focal = next((focal for camera, focal in _FOCAL_LENGTHS.items() if camera in sequence), None)
    samples = [
        options.create_sample(
            TUM, image_names[image], root / image_names[image], root / depth_names[depth], focal=focal, group=sequence
        )
        for image, depth in sorted(pairs.items())
    ]
    return options.create_dataset(TUM, samples, len(image_names) - len(samples))


def _read_frame_list(list_path: Path) -> tuple[np.ndarray, list[str]]:
    """Return the timestamps in seconds, ascending, and their relative paths."""
    frames = []
    for line_number, line in enumerate(read_lines(list_path), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                timestamp, name = line.strip().split(maxsplit=1)
                frames.append((float(timestamp), name.replace("\\", "/")))
            except ValueError:
                raise UserError(f"{list_path}, line {line_number}: expected a timestamp and a path.") from None
    frames.sort()
    return np.array([timestamp for timestamp, _ in frames]), [name for _, name in frames]
