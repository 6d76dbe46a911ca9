"""Directories without a list file: `RGB/` beside `depth/`, images beside depth maps, or depth maps alone."""

from keras_rgbd.datasets.directories import (
    DEPTH_DIRECTORIES,
    IMAGE_DIRECTORIES,
    find_files,
    find_ground_truth_directory,
    find_split_directory,
    find_subdirectory,
    remove_suffix,
    select_splits,
)
from keras_rgbd.datasets.pairing import pair_by_stem
from keras_rgbd.errors import UserError
from keras_rgbd.files.depth import DEPTH_SUFFIXES
from keras_rgbd.files.images import IMAGE_SUFFIXES
from keras_rvtaf.datasets.options import UNKNOWN, DatasetOptions, infer_dataset_defaults, select_common_defaults
from keras_rvtaf.datasets.sample import Dataset


def load_subdirectories(options: DatasetOptions) -> Dataset | None:
    """Load `RGB/` and `depth/`, paired by stem."""
    root = find_split_directory(options.path, options.split)
    if root is None:
        return None
    image_directory = options.image_root or find_subdirectory(root, IMAGE_DIRECTORIES)
    depth_directory = options.depth_root or find_subdirectory(root, DEPTH_DIRECTORIES)
    if image_directory is None or depth_directory is None:
        return None
    names = find_files(image_directory, IMAGE_SUFFIXES)
    if not names and not options.require_images:
        return None
    pairs = zip(names, pair_by_stem(names, depth_directory, DEPTH_SUFFIXES, "depth map"), strict=True)
    samples = [options.create_sample(UNKNOWN, name, image_directory / name, depth) for name, depth in pairs]
    return options.create_dataset(UNKNOWN, samples)


def load_side_by_side(options: DatasetOptions) -> Dataset | None:
    """Load `rgb_1.jpg` beside `depth_1.png`, or beside `sync_depth_1.png` as BTS extracts NYU."""
    root = options.path
    if not any(file.is_file() for pattern in ("rgb*", "*/rgb*") for file in root.glob(pattern)):
        return None
    splits = [split for split in ("train", "val", "test") if (root / split).is_dir()]
    prefixes = tuple(f"{split}/" for split in select_splits(root, splits, options.split)) or ""
    depth_names = {remove_suffix(name): name for name in find_files(root, DEPTH_SUFFIXES)}
    samples, defaults = [], UNKNOWN
    for name in find_files(root, IMAGE_SUFFIXES):
        directory, separator, stem = remove_suffix(name).rpartition("/")
        if stem.startswith("rgb") and name.startswith(prefixes):
            stems = [directory + separator + stem.replace("rgb", word, 1) for word in ("sync_depth", "depth")]
            depth_name = depth_names.get(stems[0]) or depth_names.get(stems[1])
            if depth_name is None:
                raise UserError(f"{root}: no depth map for {name}. Add one named {stems[1]}.png.")
            defaults = infer_dataset_defaults(depth_name)
            samples.append(options.create_sample(defaults, name, root / name, root / depth_name))
    return options.create_dataset(defaults, samples)


def load_ground_truth(options: DatasetOptions) -> Dataset:
    """Load a directory of depth maps. Each sample's `name` and `image` are those of its depth map."""
    directory = options.depth_root or find_ground_truth_directory(options.path, options.split, DEPTH_DIRECTORIES)
    paths = {name: directory / name for name in find_files(directory, DEPTH_SUFFIXES)}
    if not paths:
        raise UserError(f"{directory}: no depth maps found. Check the path.")
    defaults = {name: infer_dataset_defaults(path.absolute().as_posix()) for name, path in paths.items()}
    samples = [options.create_sample(defaults[name], name, path, path) for name, path in paths.items()]
    return options.create_dataset(select_common_defaults(defaults.values()), samples)
