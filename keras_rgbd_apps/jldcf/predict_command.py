"""`jldcf predict`: masks, mattes and cut-outs of images and videos."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from keras_rgbd.errors import UserError
from keras_rgbd_apps.commands.parser import CommandParser

if TYPE_CHECKING:
    from keras_jldcf.inference.compositing import Background
    from keras_jldcf.inference.detector import SaliencyDetector
    from keras_rgbd_apps.commands.jobs import PredictionJob


def add_predict_command(program: CommandParser) -> None:
    parser = program.add_command("predict", run_predict, "write the masks and cut-outs of images and videos")
    program.add_inputs(parser, ("png", "alpha", "cutout", "preview"))
    add = parser.add_argument
    add("--depth", metavar="PATH", type=Path, help="a depth file, or a directory of them paired by stem")
    add("--bounding-box", metavar="X0,Y0,X1,Y1", type=_parse_box, help="select the object in this box, in pixels")
    add(
        "--resolution", choices=("standard", "high"), default="standard", help="high is slower, and finds thinner parts"
    )
    add("--background", metavar="COLOUR|blur|IMAGE", help="write a cut-out on this, such as white or '#f0e8d8'")
    add("--crop-margin", metavar="FRACTION", type=float, help="write a cut-out cropped with this margin, such as 0.05")


def run_predict(args: argparse.Namespace) -> int:
    from keras_jldcf.inference.compositing import resolve_background, validate_crop_margin
    from keras_jldcf.inference.detector import SaliencyDetector
    from keras_rgbd_apps.commands.jobs import plan_jobs
    from keras_rgbd_apps.commands.processing import run_jobs
    from keras_rgbd_apps.jldcf.depth_matching import match_depth_files

    background = None if args.background is None else resolve_background(args.background)
    if args.crop_margin is not None:
        validate_crop_margin(args.crop_margin)
    if background is not None or args.crop_margin is not None:
        args.format = list(dict.fromkeys([*(args.format or []), "cutout"]))
    protected_paths = [Path(path) for path in (args.depth, args.background) if path and Path(path).exists()]
    jobs = plan_jobs(args.inputs, args.out, protect=protected_paths)
    find_depth_path = match_depth_files(args.depth, args.inputs, jobs)
    detector = SaliencyDetector.load(args.model, args.runtime, args.threads)
    detector.runtime.select_runner((1, 1), args.resolution)  # one error for a model without it, not one for each input

    def process_job(job: PredictionJob) -> str:
        depth_path = find_depth_path(job)
        if job.is_video:
            return f"{job.source} -> {', '.join(map(str, _process_video(job, detector, args, background)))}"
        saliency = detector.predict(job.source, depth_path, bounding_box=args.bounding_box, resolution=args.resolution)
        formats = args.format or ["png", "preview"]
        if "cutout" in formats and not saliency.has_object:
            saliency.save(job.target, [name for name in formats if name != "cutout"])
            raise UserError(f"{job.source}: no salient object was found, so there is no cut-out; try --bounding-box")
        paths = saliency.save(job.target, formats, background, args.crop_margin)
        return f"{job.source}: {saliency.format_summary()} -> {', '.join(map(str, paths))}"

    return run_jobs(jobs, process_job, args.threads)


def _process_video(
    job: PredictionJob, detector: SaliencyDetector, args: argparse.Namespace, background: Background | None
) -> list[Path]:
    from keras_jldcf.inference.compositing import find_crop_window
    from keras_jldcf.inference.result import Saliency, build_formats
    from keras_rgbd.files.results import select_formats
    from keras_rgbd.files.video import read_video
    from keras_rgbd.parallel import show_progress
    from keras_rgbd_apps.commands.video_output import VideoFormat, write_video_outputs

    video, names = read_video(job.source), args.format or ["preview"]
    predict_frames = partial(detector.predict_video, video, bounding_box=args.bounding_box, resolution=args.resolution)
    render_cutout = partial(Saliency.cutout, background=background)
    if args.crop_margin is not None:  # a first pass finds the one window that holds the object in every frame
        alphas = (saliency.alpha for _, saliency in show_progress(predict_frames(), video.frame_count, "Cropping"))
        window = find_crop_window(alphas, args.crop_margin, str(job.source))
        render_cutout = partial(Saliency.render_window, window=window, background=background)
    suffix = ".cutout.webm" if background is None else ".cutout.mp4"
    video_formats = {
        "preview": VideoFormat(".preview.mp4", Saliency.preview),
        "cutout": VideoFormat(suffix, render_cutout, {"audio_source": job.source}),
    }
    formats = select_formats(build_formats() | video_formats, names)
    if "cutout" in names and background is None:  # many editors drop a WebM file's alpha, and all read PNG frames
        formats.append(build_formats()["cutout"])
    return write_video_outputs(job, "jldcf", video, predict_frames(), formats)


def _parse_box(text: str) -> tuple[float, ...]:
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected four numbers X0,Y0,X1,Y1 in pixels, got {text!r}") from None
    return left, top, right, bottom
