"""Stream a TUM RGB-D sequence into one point cloud, with the holes of each depth frame filled.

python examples/stream_to_point_cloud.py rgbd_dataset_freiburg1_desk [--intrinsics FILE] [--out cloud.ply]

The directory holds rgb.txt, depth.txt and the camera's poses in groundtruth.txt.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from keras_rvtaf import DepthEstimator, load_dataset
from keras_rvtaf.inference.point_cloud import write_ply

MAX_POSE_OFFSET_SECONDS = 0.05


def convert_quaternion(quaternion: np.ndarray) -> np.ndarray:
    """Return the (3, 3) rotation matrix of a quaternion (x, y, z, w)."""
    axis, sine = quaternion[:3], float(np.linalg.norm(quaternion[:3]))
    return cv2.Rodrigues(axis / max(sine, 1e-12) * 2 * np.arctan2(sine, quaternion[3]))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("--intrinsics", type=Path, help="a calibration file; by default, the sequence's focal length")
    parser.add_argument("--model", default="indoor-mobile")
    parser.add_argument("--voxel-size", type=float, default=0.02, help="in metres; each voxel keeps one point")
    parser.add_argument("--out", type=Path, default="cloud.ply")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists; pass another --out")

    dataset = load_dataset(args.sequence)
    poses = np.loadtxt(args.sequence / "groundtruth.txt", ndmin=2)  # seconds, x, y, z, qx, qy, qz, qw
    stream = DepthEstimator.load(args.model).create_stream(
        intrinsics=args.intrinsics, focal=None if args.intrinsics else dataset[0].focal
    )
    voxels = np.empty(0, np.int64)  # sorted, so memory grows with the scene and not with the number of frames
    all_points, all_colours = [np.empty((0, 3), np.float32)], [np.empty((0, 3), np.uint8)]
    for sample in dataset:
        pixels, sensor_depth = sample.read()
        depth = stream.predict(pixels, sensor_depth=sensor_depth)
        offsets = np.abs(poses[:, 0] - float(Path(sample.name).name.rsplit(".", 1)[0]))
        if offsets.min() > MAX_POSE_OFFSET_SECONDS or not depth.is_metric:
            continue
        pose = poses[offsets.argmin()]
        points, colours = depth.point_cloud()
        points = points @ convert_quaternion(pose[4:]).T + pose[1:4]
        keys = np.floor(points / args.voxel_size).astype(np.int64) @ [2**42, 2**21, 1]
        keys, indices = np.unique(keys, return_index=True)
        is_new = ~np.isin(keys, voxels, assume_unique=True)
        voxels = np.insert(voxels, np.searchsorted(voxels, keys[is_new]), keys[is_new])
        all_points.append(points[indices[is_new]].astype(np.float32))
        all_colours.append(colours[indices[is_new]])
    write_ply(args.out, np.concatenate(all_points), np.concatenate(all_colours), axes="those of groundtruth.txt")
    print(f"{len(voxels)} points from {len(dataset)} frames -> {args.out}")


if __name__ == "__main__":
    main()
