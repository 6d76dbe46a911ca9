"""List files of image, depth map and focal length: BTS's, GLPDepth's, DenseDepth's and users' own."""

import math
from dataclasses import replace

import numpy as np

from keras_rgbd.datasets.directories import select_splits
from keras_rgbd.datasets.headings import Role
from keras_rgbd.datasets.list_files import ListFile, read_list_file
from keras_rgbd.datasets.path_resolution import PathColumn
from keras_rgbd.datasets.scenes import parse_drive_name
from keras_rgbd.errors import UserError
from keras_rgbd.samples import LazySequence
from keras_rvtaf.camera import CameraOptions
from keras_rvtaf.datasets import kitti
from keras_rvtaf.datasets.options import KITTI, DatasetOptions, infer_dataset_defaults, select_common_defaults
from keras_rvtaf.datasets.sample import Dataset, Sample

# The directories that the archives unpack to, which the published list files omit.
_NYU_DIRECTORIES = [
    "sync",
    "official_splits/test",
    "nyu_depth_v2",
    "nyu_depth_v2/sync",
    "nyu_depth_v2/official_splits/test",
]
_MIN_FOCAL_LENGTH = 10  # pixels
_MAX_MILLIMETRE_FOCAL_LENGTH = 100  # a value below this is checked against the image's size


def load_list_file(options: DatasetOptions) -> Dataset:
    """Load the rows of the list file `options.path`. Rows whose depth is `None` are skipped and counted."""
    select_splits(options.path, (), options.split)
    list_file = read_list_file(options.path, Role.DEPTH, options.image_root, options.depth_root)
    table, columns = list_file.table, list_file.columns
    image_paths, depth_paths = list_file.get_paths(columns.image), list_file.get_paths(columns.depth)
    for row in table.rows:
        if columns.depth is None or not row.get_field(columns.depth):
            raise table.create_error(row, "has no depth map. Add its path, or write None to skip the row.")
    image_paths = [depth and image for image, depth in zip(image_paths, depth_paths, strict=True)]
    # Outside KITTI, train/ and val/ hold other data, whose files may have the same names.
    is_kitti = any(infer_dataset_defaults(path) is KITTI or parse_drive_name(path) for path in depth_paths if path)
    image_locations, depth_locations = list_file.resolve_paths(
        PathColumn(table, image_paths, "image_root", [*_NYU_DIRECTORIES, *kitti.RAW_DIRECTORIES]),
        PathColumn(table, depth_paths, "depth_root", kitti.ANNOTATED_DIRECTORIES if is_kitti else _NYU_DIRECTORIES),
        require_images=options.require_images,
    )
    focal_lengths = _parse_focal_lengths(list_file) if options.read_focal_lengths else [None] * len(table.rows)
    records = [
        (infer_dataset_defaults(depth_path), image, depth, focal, scene)
        for depth_path, image, depth, focal, scene in zip(
            depth_paths, image_locations, depth_locations, focal_lengths, list_file.get_scenes(), strict=True
        )
        if depth_path
    ]

    def create_sample(record: tuple) -> Sample:
        defaults, (image_directory, name), (depth_directory, depth_name), focal, scene = record
        if defaults is KITTI:
            focal = focal or kitti.get_focal_length(name)
        sample = options.create_sample(
            defaults,
            name,
            image_directory / name,
            depth_directory / depth_name,
            focal=focal,
            group=parse_drive_name(name),
        )
        return replace(sample, scene=scene) if scene else sample

    dataset = options.create_dataset(
        select_common_defaults(record[0] for record in records),
        LazySequence(create_sample, records),
        skipped=len(table.rows) - len(records) + list_file.skipped_count,
    )
    _reject_millimetre_focal_length(create_sample(min(records, key=lambda record: record[3] or math.inf)), options)
    return dataset


def _parse_focal_lengths(list_file: ListFile) -> list[float | None]:
    """Return each row's focal length in pixels, or None."""
    column = list_file.selector.select_focal_length(list_file.columns)
    if column is None:
        return [None] * len(list_file.table.rows)
    try:
        values = list_file.table.parse_numbers(column, _MIN_FOCAL_LENGTH, 100_000, "px")
    except UserError as error:
        raise UserError(
            f"{error} It is read as the focal length in pixels; a header row can give the column another name."
        ) from None
    return [None if np.isnan(value) else value for value in values.tolist()]


def _reject_millimetre_focal_length(sample: Sample, options: DatasetOptions) -> None:
    if sample.focal and sample.focal < _MAX_MILLIMETRE_FOCAL_LENGTH:
        size = sample.size()
        try:
            CameraOptions(focal=sample.focal).create_camera(size)
        except UserError as error:
            raise UserError(f"{options.path}: in the row of {sample.name}, {error}") from None
