"""NYU Depth v2 in HDF5 files: the labelled `.mat`, and FastDepth's `.h5` trees."""

from pathlib import Path
from typing import Any

from keras_rgbd.datasets.directories import find_files, select_splits
from keras_rgbd.errors import UserError, format_option
from keras_rvtaf.datasets.options import NYU_METRES, DatasetOptions
from keras_rvtaf.datasets.sample import Dataset

MAX_MAT_IMAGE_COUNT = 100_000  # a sparse HDF5 file can declare any shape; the labelled set has 1,449 images
_MAX_SCENE_NAME_LENGTH = 255


def load_mat(options: DatasetOptions) -> Dataset:
    """Load the labelled set, split by the `splits.mat` beside it. Samples have the names of BTS's extracted files."""
    import h5py

    path = options.path
    try:
        with h5py.File(path) as file:
            image_count = len(file["images"])
            if image_count > MAX_MAT_IMAGE_COUNT:
                raise UserError(f"{path}: declares {image_count} images; the limit is {MAX_MAT_IMAGE_COUNT}.")
            scene_types = _read_strings(file, "sceneTypes", image_count)
            scenes = _read_strings(file, "scenes", image_count) or scene_types
    except (OSError, KeyError, TypeError) as error:
        raise UserError(f"{path}: is corrupt, or isn't NYU's labelled set. Pass nyu_depth_v2_labeled.mat.") from error
    samples = []
    for index in _read_split_indices(path, options.split, image_count):
        name = f"{scene_types[index]}/rgb_{index:05}.jpg" if scene_types else f"rgb_{index:05}.jpg"
        group = scenes[index] if scenes else None
        samples.append(options.create_sample(NYU_METRES, name, path, path, index=index, group=group))
    return options.create_dataset(NYU_METRES, samples)


def _read_strings(file: Any, key: str, expected_count: int) -> list[str]:
    """Read a MATLAB cell array of strings, which holds references to columns of character codes."""
    if key not in file:
        return []
    if file[key].size != expected_count:
        raise TypeError(f"{key} has {file[key].size} elements, expected {expected_count}")
    columns = [file[reference] for reference in file[key][()].ravel()]
    if any(column.size > _MAX_SCENE_NAME_LENGTH for column in columns):
        raise TypeError(f"{key} has a string of over {_MAX_SCENE_NAME_LENGTH} characters")
    return ["".join(map(chr, column[()].ravel())) for column in columns]


def _read_split_indices(path: Path, split: str | None, image_count: int) -> list[int]:
    splits_path = path.with_name("splits.mat")
    if split == "all" or (split is None and not splits_path.exists()):
        return list(range(image_count))
    if not splits_path.exists():
        raise UserError(
            f"{splits_path}: is missing, and {format_option('split')} needs it. Copy NYU's splits.mat there."
        )
    (split,) = select_splits(path, ["train", "test", "all"], split)

    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        indices = [int(number) - 1 for number in loadmat(splits_path)[f"{split}Ndxs"].ravel()]
    except (OSError, ValueError, KeyError, IndexError, NotImplementedError, MatReadError) as error:
        raise UserError(f"{splits_path}: is corrupt, or has no {split}Ndxs. Download it again.") from error
    if not all(0 <= index < image_count for index in indices):
        raise UserError(
            f"{splits_path}: has indices beyond the {image_count} images in {path.name}. Use the files of one release."
        )
    return indices


def load_fastdepth(options: DatasetOptions) -> Dataset | None:
    """Load `nyudepthv2/{train,val}/SCENE/*.h5`, from any directory on that path."""
    root = options.path / "nyudepthv2" if (options.path / "nyudepthv2").is_dir() else options.path
    splits = [split for split in ("train", "val") if any((root / split).glob("*/*.h5"))]
    if not (splits or any(root.glob("*/[0-9]*.h5")) or any(root.glob("[0-9]*.h5"))):
        return None
    prefixes = [f"{split}/" for split in select_splits(options.path, splits, options.split)] or [""]
    names = [prefix + name for prefix in prefixes for name in find_files(root / prefix, [".h5"])]
    samples = [options.create_sample(NYU_METRES, name, root / name, root / name) for name in names]
    return options.create_dataset(NYU_METRES, samples)
