"""The command-line options that describe depth data and a camera."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_rgbd.errors import UserError

if TYPE_CHECKING:
    from keras_rvtaf.camera import CameraOptions
    from keras_rvtaf.datasets import Dataset

_DATA_OPTIONS = ("depth_scale", "min_depth", "max_depth", "image_root", "depth_root", "split")


def add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add(
        "--depth-scale",
        metavar="N",
        type=float,
        help="stored units per metre, such as 1000; known layouts bring theirs",
    )
    add("--min-depth", metavar="METRES", type=float, help="nearer depth counts as a hole")
    add("--max-depth", metavar="METRES", type=float, help="farther depth counts as a hole")
    add("--image-root", metavar="DIR", type=Path, help="the directory that image paths are relative to")
    add("--depth-root", metavar="DIR", type=Path, help="the directory that depth paths are relative to")
    add("--split", metavar="NAME", help="the part of DATA to read, such as train, where it has several")


def _parse_intrinsics(text: str) -> tuple[float, ...] | Path:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        if "," in text and not Path(text).exists():
            raise argparse.ArgumentTypeError(f"expected FX,FY,CX,CY in pixels or a file, got {text!r}") from None
        return Path(text)


def add_camera_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("camera", "one of these, for the upright image at its own size").add_argument
    add("--focal", metavar="PX", type=float, help="the focal length in pixels")
    add("--fov", metavar="DEG", type=float, help="the horizontal field of view in degrees")
    help_text = "focal lengths and principal point in pixels, or a ROS or OpenCV calibration file"
    add("--intrinsics", metavar="FX,FY,CX,CY|FILE", type=_parse_intrinsics, help=help_text)


def parse_camera_options(args: argparse.Namespace) -> CameraOptions:
    """What the options say about the camera: an empty `CameraOptions` if they say nothing."""
    from keras_rvtaf.camera import CameraOptions

    return CameraOptions(*(getattr(args, name, None) for name in ("focal", "fov", "intrinsics")))


def load_dataset_from_args(
    args: argparse.Namespace, path: Path, require_images: bool = True, **changes: object
) -> Dataset:
    """Load the dataset at `path` as the data and camera options say. `changes` overrides some of them."""
    from keras_rvtaf.datasets import load_dataset

    options = {**vars(args), **changes}
    return load_dataset(
        path,
        lens=parse_camera_options(args),
        require_images=require_images,
        **{name: options[name] for name in _DATA_OPTIONS},
    )


def _parse_known_point(text: str) -> tuple[float, ...]:
    try:
        x, y, metres = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not three numbers: write X,Y,METRES, such as 320,240,2.5"
        ) from None
    return x, y, metres


def add_scale_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that determine an image's scale: its camera, measured points, and its kind of scene."""
    add_camera_options(parser)
    help_text = "the depth measured at a pixel, which gives metres for any scene; may be repeated"
    parser.add_argument("--known", metavar="X,Y,METRES", type=_parse_known_point, action="append", help=help_text)
    parser.add_argument("--scene", choices=("indoor",), help="accept the model's scale, whatever the kind of scene")


def parse_scale_options(args: argparse.Namespace, input_count: int) -> dict[str, Any]:
    """Return those options as arguments of `DepthEstimator.predict`, for a command with `input_count` inputs."""
    if args.known is not None and input_count > 1:
        raise UserError(
            f"known points are measured in one image, but there are {input_count} inputs; run the command for each"
        )
    return vars(parse_camera_options(args)) | {"known": args.known, "scene": args.scene}
