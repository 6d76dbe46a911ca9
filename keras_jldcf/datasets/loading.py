"""Listing a saliency dataset's samples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from keras_jldcf.datasets.sample import Dataset, Sample
from keras_rgbd.datasets import directories
from keras_rgbd.datasets.headings import Role
from keras_rgbd.datasets.list_files import find_list_files, read_list_file, select_list_file
from keras_rgbd.datasets.pairing import pair_by_stem
from keras_rgbd.datasets.path_resolution import PathColumn
from keras_rgbd.datasets.scenes import infer_scene
from keras_rgbd.errors import UserError, format_option
from keras_rgbd.files.depth import DEPTH_SUFFIXES
from keras_rgbd.files.images import IMAGE_SUFFIXES
from keras_rgbd.files.masks import MASK_SUFFIXES


@dataclass(frozen=True)
class _DatasetOptions:
    mask_directory: Path | None
    image_root: Path | None
    depth_root: Path | None
    require_images: bool


def load_dataset(
    path: str | Path,
    *,
    masks: str | Path | None = None,
    image_root: str | Path | None = None,
    depth_root: str | Path | None = None,
    split: str | None = None,
    require_images: bool = True,
) -> Dataset:
    """List the samples of a list file, or of a directory with `RGB/`, `GT/` and optionally `depth/`, paired by stem.

    Args:
        masks: the directory of ground-truth masks, which overrides `GT/` and a list file's mask column.
        image_root, depth_root: the directories that the image paths and the depth paths are relative to.
        split: the subdirectory or list file to load, such as "train", if the directory has several.
        require_images: False to score saved predictions, which needs only the masks. `path` may then be a directory
            of masks, and no sample has a depth map.
    """
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path}: no such file or directory. Check the path.")
    masks, image_root, depth_root = (Path(root) if root else None for root in (masks, image_root, depth_root))
    options = _DatasetOptions(masks, image_root, depth_root, require_images)
    if not path.is_dir():
        directories.select_splits(path, (), split)
        return _load_list_file(path, path, options)
    if split and (list_path := find_list_files(path).get(split)):
        return _load_list_file(list_path, path, options)
    samples: list[Sample] = []
    root = directories.find_split_directory(path, split)
    if root and (image_directory := image_root or directories.find_subdirectory(root, directories.IMAGE_DIRECTORIES)):
        samples = _list_directories(root, image_directory, options)
    elif list_path := select_list_file(path, split):
        return _load_list_file(list_path, path, options)
    if not samples and not require_images:
        directory = masks or directories.find_ground_truth_directory(path, split, directories.MASK_DIRECTORIES)
        names = directories.find_files(directory, MASK_SUFFIXES)
        samples = [_create_sample(name, directory / name, None, directory / name) for name in names]
    if not samples:
        content = "images" if require_images else "masks"
        raise UserError(f"{path}: no {content} found. Pass a directory that has RGB/ and GT/, or a list file.")
    return Dataset(samples, path)


def _create_sample(name: str, image: Path, depth: Path | None, mask: Path, scene: str | None = None) -> Sample:
    return Sample(name, image, depth, mask, scene or infer_scene(name.rpartition("/")[0]))


def _list_directories(root: Path, image_directory: Path, options: _DatasetOptions) -> list[Sample]:
    names = directories.find_files(image_directory, IMAGE_SUFFIXES)
    depth_directory = options.depth_root or directories.find_subdirectory(root, directories.DEPTH_DIRECTORIES)
    depths: Sequence[Path | None] = [None] * len(names)
    if depth_directory and options.require_images:
        depths = pair_by_stem(names, depth_directory, DEPTH_SUFFIXES, "depth map")
    masks = pair_by_stem(names, options.mask_directory or _find_mask_directory(root), MASK_SUFFIXES, "mask")
    return list(map(_create_sample, names, (image_directory / name for name in names), depths, masks, strict=True))


def _load_list_file(list_path: Path, source: Path, options: _DatasetOptions) -> Dataset:
    list_file = read_list_file(list_path, Role.MASK, options.image_root, options.depth_root)
    table, columns = list_file.table, list_file.columns
    image_locations, depth_locations, mask_locations = list_file.resolve_paths(
        PathColumn(table, list_file.get_paths(columns.image), "image_root"),
        PathColumn(table, list_file.get_paths(columns.depth if options.require_images else None), "depth_root"),
        PathColumn(table, list_file.get_paths(None if options.mask_directory else columns.mask), "image_root"),
        require_images=options.require_images,
    )
    names = [name for _, name in filter(None, image_locations)]
    images = [directory / name for directory, name in filter(None, image_locations)]
    depths, masks = (
        [location[0] / location[1] if location else None for location in locations]
        for locations in (depth_locations, mask_locations)
    )
    unlisted = [image for image, mask in zip(images, masks, strict=True) if mask is None]
    masks_by_image = _pair_unlisted_masks(unlisted, options.mask_directory, list_path)
    samples = []
    for row, name, image, depth, listed_mask, scene in zip(
        table.rows, names, images, depths, masks, list_file.get_scenes(), strict=True
    ):
        mask = listed_mask or masks_by_image[image]
        if depth and depth.name == mask.name and depth.resolve() == mask.resolve():
            raise table.create_error(
                row,
                f"{depth} is both the depth map and the mask. Name the columns in a header row, such as image,mask.",
            )
        samples.append(_create_sample(name, image, depth, mask, scene))
    return Dataset(samples, source, list_file.skipped_count)


def _pair_unlisted_masks(images: Sequence[Path], mask_directory: Path | None, list_path: Path) -> dict[Path, Path]:
    """Find each image's mask by stem, in `mask_directory` or else in the `GT/` beside the image's directory."""
    images_by_parent = defaultdict(list)
    for image in dict.fromkeys(images):
        images_by_parent[image.parent.parent].append(image)
    images_by_directory: dict[Path, list[Path]] = defaultdict(list)
    for parent, members in images_by_parent.items():
        images_by_directory[mask_directory or _find_mask_directory(parent)] += members
    masks: dict[Path, Path] = {}
    for directory, members in images_by_directory.items():
        names = [image.name for image in members]
        if len(set(names)) < len(names):
            raise UserError(f"{list_path}: images in different directories have the same name. List each one's mask.")
        masks.update(zip(members, pair_by_stem(names, directory, MASK_SUFFIXES, "mask"), strict=True))
    return masks


def _find_mask_directory(root: Path) -> Path:
    if directory := directories.find_subdirectory(root, directories.MASK_DIRECTORIES):
        return directory
    raise UserError(
        f"{root}: has no GT/ directory of masks. Add one, or pass their directory as {format_option('masks')}."
    )
