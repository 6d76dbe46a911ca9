"""Detecting a depth dataset's layout."""

from dataclasses import replace
from pathlib import Path

from keras_rgbd.datasets.list_files import find_list_files, select_list_file
from keras_rgbd.errors import UserError
from keras_rvtaf.camera import CameraOptions
from keras_rvtaf.datasets import directories, kitti, list_files, nyu, tum
from keras_rvtaf.datasets.options import DatasetOptions
from keras_rvtaf.datasets.sample import Dataset


def load_dataset(
    path: str | Path,
    *,
    depth_scale: float | None = None,
    min_depth: float | None = None,
    max_depth: float | None = None,
    image_root: str | Path | None = None,
    depth_root: str | Path | None = None,
    split: str | None = None,
    lens: CameraOptions | None = None,
    require_images: bool = True,
) -> Dataset:
    """List the samples of a directory, a list file or NYU's labelled `.mat`. Pixels are read on demand.

    Args:
        depth_scale: stored units per metre. A known layout has a default.
        min_depth, max_depth: in metres. Depth outside this range is a hole.
        image_root, depth_root: the directories that the image paths and the depth paths are relative to.
        split: the part to load, such as "train", if the source has several.
        lens: the camera, which overrides the layout's focal lengths.
        require_images: False to score saved predictions, which needs only the ground truth. `path` may then be a
            directory of depth maps.
    """
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path}: no such file or directory. Check the path.")
    camera_options = None if lens == CameraOptions() or not require_images else lens
    options = DatasetOptions(
        path,
        depth_scale,
        min_depth,
        max_depth,
        image_root=Path(image_root) if image_root else None,
        depth_root=Path(depth_root) if depth_root else None,
        split=split,
        require_images=require_images,
        read_focal_lengths=require_images and camera_options is None,
    )
    dataset = _load_directory(options) if path.is_dir() else _load_file(options)
    return _apply_camera_options(camera_options, dataset) if camera_options else dataset


def _load_file(options: DatasetOptions) -> Dataset:
    return nyu.load_mat(options) if options.path.suffix.lower() == ".mat" else list_files.load_list_file(options)


def _load_directory(options: DatasetOptions) -> Dataset:
    if options.split and (list_path := find_list_files(options.path).get(options.split)):
        return list_files.load_list_file(replace(options, path=list_path, split=None))
    for load in (
        tum.load_tum,
        kitti.load_trees,
        kitti.load_selection,
        nyu.load_fastdepth,
        directories.load_subdirectories,
        _load_contained_file,
        directories.load_side_by_side,
    ):
        if dataset := load(options):
            return dataset
    if not options.require_images:
        return directories.load_ground_truth(options)
    raise UserError(f"{options.path}: no dataset found. Pass a directory that has RGB/ and depth/, or a list file.")


def _load_contained_file(options: DatasetOptions) -> Dataset | None:
    if (mat_path := options.path / "nyu_depth_v2_labeled.mat").is_file():
        return nyu.load_mat(replace(options, path=mat_path))
    list_path = select_list_file(options.path, options.split)
    return list_files.load_list_file(replace(options, path=list_path, split=None)) if list_path else None


def _apply_camera_options(camera_options: CameraOptions, dataset: Dataset) -> Dataset:
    """Return `dataset` with the camera's focal length. Only a field of view needs the size of every image."""
    first_size, samples = dataset[0].size(), []
    for sample in dataset:
        camera = camera_options.create_camera(sample.size() if camera_options.fov else first_size)
        samples.append(replace(sample, focal=camera.focal) if camera else sample)
    return replace(dataset, samples=samples)
