"""`jldcf measure`: the salient object's distance, size and point cloud."""

import argparse
import json
from typing import TYPE_CHECKING

from keras_rgbd.errors import UserError
from keras_rgbd_apps.commands.parser import CommandParser
from keras_rgbd_apps.rvtaf import options as depth_options

if TYPE_CHECKING:
    from keras_rgbd_apps.commands.jobs import PredictionJob

POINT_CLOUD_SUFFIX = ".object.ply"


def add_measure_command(program: CommandParser) -> None:
    parser = program.add_command("measure", run_measure, "the salient object's distance, size and point cloud")
    program.add_inputs(parser, ())
    parser.add_argument("--json", action="store_true", help="print one JSON object for each image")
    parser.add_argument("--depth-model", metavar="M", default="indoor", help="default: %(default)s")
    depth_options.add_scale_options(parser)


def run_measure(args: argparse.Namespace) -> int:
    from keras_jldcf.inference.detector import SaliencyDetector
    from keras_jldcf.inference.measurement import measure
    from keras_rgbd.files.images import read_image
    from keras_rgbd.files.ownership import stage_outputs
    from keras_rgbd_apps.commands.jobs import plan_jobs
    from keras_rgbd_apps.commands.processing import run_jobs
    from keras_rvtaf import DepthEstimator

    jobs = plan_jobs(args.inputs, args.out)
    scale_options = depth_options.parse_scale_options(args, len(jobs))
    detector = SaliencyDetector.load(args.model, args.runtime, args.threads)
    estimator = DepthEstimator.load(args.depth_model, args.runtime, args.threads)

    def process_job(job: PredictionJob) -> str:
        if job.is_video:
            raise UserError(f"{job.source}: only images are measured; save a frame of the video")
        image = read_image(job.source)
        depth = estimator.predict(image, **scale_options)
        measurement = measure(detector.predict(image), depth)
        with stage_outputs(job.target, "jldcf") as batch:
            depth.save_point_cloud(batch.add_file(POINT_CLOUD_SUFFIX), measurement.mask)
        [cloud_path] = batch.paths
        if not args.json:
            return f"{job.source}: {measurement} (focal length: {depth.camera_source}) -> {cloud_path}"
        values = {name: getattr(measurement, name) for name in ("distance", "width", "height", "box")}
        return json.dumps(
            {"image": str(job.source), **values, "camera_source": depth.camera_source, "ply": str(cloud_path)}
        )

    return run_jobs(jobs, process_job, args.threads)
