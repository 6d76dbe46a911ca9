"""KITTI as its archives unpack: the raw and annotated trees, and the validation selection."""

from dataclasses import replace
from pathlib import Path

from keras_rgbd.datasets.directories import find_files, remove_suffix, select_splits
from keras_rgbd.datasets.scenes import parse_drive_name
from keras_rgbd.datasets.tables import read_lines
from keras_rgbd.errors import UserError, format_option
from keras_rgbd.files.images import IMAGE_SUFFIXES
from keras_rvtaf.datasets.options import KITTI, DatasetOptions
from keras_rvtaf.datasets.sample import Dataset

RAW_DIRECTORIES = ("", "raw_data", "raw")
ANNOTATED_DIRECTORIES = [f"{top}{split}" for top in ("", "data_depth_annotated/") for split in ("", "train", "val")]

_FOCAL_LENGTHS = {
    "2011_09_26": 721.5377,
    "2011_09_28": 707.0493,
    "2011_09_29": 718.3351,
    "2011_09_30": 707.0912,
    "2011_10_03": 718.8560,
}
_EIGEN_TEST_DRIVE_NUMBERS = {
    "2011_09_26": (2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59, 64, 84, 86, 93, 96, 101, 106, 117),
    "2011_09_28": (2,),
    "2011_09_29": (71,),
    "2011_09_30": (16, 18, 27),
    "2011_10_03": (27, 47),
}
EIGEN_TEST_DRIVES = frozenset(
    f"{date}_drive_{number:04}_sync" for date, numbers in _EIGEN_TEST_DRIVE_NUMBERS.items() for number in numbers
)
"""The 28 drives that the 697 frames of the Eigen test split come from."""


def get_focal_length(path: str) -> float | None:
    """Return the focal length in pixels on the date of the drive in `path`."""
    return _FOCAL_LENGTHS.get((parse_drive_name(path) or "")[:10])


def load_trees(options: DatasetOptions) -> Dataset | None:
    """Load the annotated frames of both cameras.

    Frames whose raw images weren't downloaded are skipped. So are the `EIGEN_TEST_DRIVES` in `train/`, unless the
    split is "all": whole drives, because the frames next to a test frame are nearly identical to it.
    """
    annotated_root = options.depth_root or options.path
    splits = {
        Path(directory).name or "all": cameras
        for directory in ANNOTATED_DIRECTORIES
        if (cameras := sorted((annotated_root / directory).glob("*_sync/proj_depth/groundtruth/image_0[23]")))
    }
    if not splits:
        return None
    raw_roots = [(options.image_root or options.path) / directory for directory in RAW_DIRECTORIES]
    has_images = options.require_images or any(any(root.glob("*/*_sync/image_0[23]")) for root in raw_roots)
    samples, skipped_count, test_frame_count = [], 0, 0
    for camera in (camera for split in select_splits(options.path, splits, options.split) for camera in splits[split]):
        drive, depth_names = camera.parents[2].name, find_files(camera, [".png"])
        if drive in EIGEN_TEST_DRIVES and camera.absolute().parents[3].name == "train" and options.split != "all":
            test_frame_count += len(depth_names)
            continue
        directory = f"{drive[:10]}/{drive}/{camera.name}/data"
        root = next((root for root in raw_roots if (root / directory).is_dir()), None)
        if root is None and has_images:
            skipped_count += len(depth_names)
            continue
        image_names = find_files(root / directory, IMAGE_SUFFIXES) if root else []
        images_by_stem = {remove_suffix(name): name for name in image_names}
        root = root or raw_roots[0]
        calibration_path = root / drive[:10] / "calib_cam_to_cam.txt"
        focal = _read_focal_length(calibration_path, f"P_rect_{camera.name[-2:]}:") or get_focal_length(drive)
        for depth_name in depth_names:
            name = f"{directory}/{images_by_stem.get(remove_suffix(depth_name), depth_name)}"
            samples.append(
                options.create_sample(KITTI, name, root / name, camera / depth_name, focal=focal, group=drive)
            )
    if test_frame_count and not samples:
        raise UserError(
            f"{options.path}: its drives belong to the Eigen test split, which train/ excludes. "
            f"Add other drives, or pass {format_option('split', 'all')} to load them."
        )
    return options.create_dataset(KITTI, samples, skipped_count + test_frame_count)


def load_selection(options: DatasetOptions) -> Dataset | None:
    """Load the 1,000 cropped frames of `val_selection_cropped`, which KITTI's benchmark scores on all valid pixels."""
    candidates = (
        options.path / name for name in ("", "val_selection_cropped", "depth_selection/val_selection_cropped")
    )
    root = next((candidate for candidate in candidates if (candidate / "groundtruth_depth").is_dir()), None)
    if root is None:
        return None
    select_splits(options.path, ["val"], options.split)
    defaults, samples = replace(KITTI, protocol="none"), []
    if options.require_images or (root / "image").is_dir():
        names = find_files(root / "image", IMAGE_SUFFIXES)
    else:
        names = [
            name.replace("_groundtruth_depth_", "_image_") for name in find_files(root / "groundtruth_depth", [".png"])
        ]
    for name in names:
        stem = remove_suffix(name)
        depth_stem = stem if "_groundtruth_depth_" in stem else stem.replace("_image_", "_groundtruth_depth_", 1)
        paths = root / "image" / name, root / "groundtruth_depth" / f"{depth_stem}.png"
        focal = _read_focal_length(root / "intrinsics" / f"{stem}.txt") or get_focal_length(name)
        samples.append(options.create_sample(defaults, name, *paths, focal=focal, group=parse_drive_name(name)))
    return options.create_dataset(defaults, samples)


def _read_focal_length(path: Path, label: str = "") -> float | None:
    """Return the first number on the line that starts with `label`, or None if `path` doesn't exist."""
    if not path.is_file():
        return None
    try:
        return next(float(line.removeprefix(label).split()[0]) for line in read_lines(path) if line.startswith(label))
    except StopIteration, IndexError, ValueError:
        raise UserError(f"{path}: has no camera matrix. Download it again.") from None
