"""`rvtaf predict`: the depth of images and videos."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_rgbd.errors import UserError
from keras_rgbd_apps.commands.parser import CommandParser
from keras_rgbd_apps.rvtaf import options

if TYPE_CHECKING:
    from keras_rgbd_apps.commands.jobs import PredictionJob
    from keras_rvtaf.inference.result import Depth
    from keras_rvtaf.inference.stream import VideoDepthIterator

# The keys of `build_formats`, which --help must not import.
_DATA_FORMAT_NAMES = ("png", "npy", "preview", "ply", "uncertainty")
FORMAT_NAMES = (*_DATA_FORMAT_NAMES, "disparity", "normals", "normals-controlnet", "glb", "bokeh")


def add_predict_command(program: CommandParser) -> None:
    parser = program.add_command("predict", run_predict, "write the depth of images and videos")
    program.add_inputs(parser, FORMAT_NAMES)
    help_text = "high is slower, and has finer outlines"
    parser.add_argument("--resolution", choices=("standard", "high"), default="standard", help=help_text)
    options.add_scale_options(parser)
    add = parser.add_argument
    add("--known-points", metavar="FILE", type=Path, help="a CSV file of measured points: x, y and metres")
    add("--sensor-depth", metavar="PATH", type=Path, help="a depth file with holes, or a directory paired by stem")
    add("--depth-scale", metavar="N", type=float, help="units per metre of --sensor-depth, such as 1000")
    add("--focus-point", metavar="X,Y", type=_parse_focus_point, help="the pixel that is sharp in the bokeh")


def _parse_focus_point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected X,Y in pixels, got {text!r}") from None
    return x, y


def run_predict(args: argparse.Namespace) -> int:
    from keras_rgbd.datasets.pairing import pair_inputs
    from keras_rgbd_apps.commands.jobs import plan_jobs
    from keras_rgbd_apps.commands.processing import run_jobs
    from keras_rvtaf.inference.completion.point_files import read_known_points
    from keras_rvtaf.inference.estimator import DepthEstimator
    from keras_rvtaf.inference.result import format_metric_hint

    if args.known and args.known_points:
        raise UserError("--known and --known-points each list the measured points; pass only one of them")
    if args.depth_scale is not None and not args.sensor_depth:
        raise UserError("--depth-scale is the unit of --sensor-depth, which is missing; known points are in metres")
    if args.focus_point:
        args.format = [*(args.format or ()), "bokeh"]
    if args.known_points:
        args.known = read_known_points(args.known_points)
    jobs = plan_jobs(args.inputs, args.out, protect=[path for path in (args.sensor_depth, args.known_points) if path])
    predict_options = options.parse_scale_options(args, len(jobs)) | {"resolution": args.resolution}
    find_sensor_path = args.sensor_depth and pair_inputs(args.sensor_depth, args.inputs, [job.source for job in jobs])
    estimator = DepthEstimator.load(args.model, args.runtime, args.threads)
    estimator.runtime.select_runner((1, 1), args.resolution)  # one error for a model without it, not one per input
    relative_jobs = []

    def require_known_points(is_fitted: bool) -> None:
        if args.known_points and not is_fitted:
            raise UserError(
                f"{args.known_points}: no point has a depth and lies on a surface of the image; "
                "its columns must be x and y in pixels, and metres"
            )

    def process_job(job: PredictionJob) -> str:
        if job.is_video:
            if find_sensor_path:
                raise UserError(f"{job.source}: --sensor-depth pairs with images; save the frames to a directory")
            frames = estimator.predict_video(job.source, **predict_options)
            require_known_points(frames.is_fitted)
            paths, summary, is_metric = _process_video(job, frames, args.format or ["preview"], args.focus_point)
        else:
            sensor_path = find_sensor_path(job.source) if find_sensor_path else None
            depth = estimator.predict(
                job.source, sensor_depth=sensor_path, depth_scale=args.depth_scale, **predict_options
            )
            require_known_points(depth.completion is not None)
            paths = depth.save(job.target, args.format or ("png", "preview"), focus_point=args.focus_point)
            summary, is_metric = depth.format_summary(), depth.is_metric
        if not is_metric:
            relative_jobs.append(job)
        return f"{job.source}: {summary} -> {', '.join(map(str, paths))}"

    exit_code = run_jobs(jobs, process_job, args.threads)
    if relative_jobs:
        message = f"{len(relative_jobs)} of {len(jobs)} inputs have relative depth. For metres, {format_metric_hint()}."
        print(message, file=sys.stderr)
    return exit_code


def _process_video(
    job: PredictionJob, frames: VideoDepthIterator, names: list[str], focus_point: tuple[float, float] | None
) -> tuple[list[Path], str, bool]:
    """Write a video's results. Return their paths, a summary, and whether every frame has metres."""
    from keras_rgbd.files.results import select_formats
    from keras_rgbd_apps.commands.video_output import VideoFormat, write_video_outputs
    from keras_rvtaf.inference.creative.formats import create_frame_renderers
    from keras_rvtaf.inference.result import build_formats

    frame_count = metric_count = 0

    def count_frames() -> Iterator[tuple[float, Depth]]:
        nonlocal frame_count, metric_count
        for seconds, depth in frames:
            frame_count, metric_count = frame_count + 1, metric_count + depth.is_metric
            yield seconds, depth

    preview = VideoFormat[Any](".preview.mp4", lambda depth: depth.preview(frames.get_display_range(depth)))
    videos = {
        name: VideoFormat(f".{name}.mp4", render, {"audio_source": job.source} if name == "bokeh" else {}, False)
        for name, render in create_frame_renderers(focus_point).items()
    }
    formats = select_formats({**build_formats(), **videos, "preview": preview}, names)
    tag = "" if frames.is_metric else ".relative"
    paths = write_video_outputs(job, "rvtaf", frames.video, count_frames(), formats, tag)
    summary = f"metres in {metric_count} of {frame_count} frames" if metric_count else "relative depth only"
    return paths, summary, metric_count == frame_count
