"""The workloads of keras-rgbd that `compare.py` times. Each imports only what it needs, as its memory is measured."""

from pathlib import Path

from worker import Workload, run_timed_iterations

from keras_rgbd.assets import IMAGE_PATH
from keras_rgbd.files.images import read_image
from keras_rgbd.inference.runners import Runner, open_export, prepare_inputs


def _bind_inputs(runner: Runner) -> Workload:
    pixels = read_image(IMAGE_PATH).pixels
    inputs = prepare_inputs(runner.metadata.input_size, pixels, pixels[..., 0].astype("float32"))
    return lambda: runner(inputs)


def create_export_workload(path: str) -> Workload:
    return _bind_inputs(open_export(Path(path)))


def create_network_workload(preset: str) -> Workload:
    from keras_rvtaf import DepthEstimator

    return _bind_inputs(DepthEstimator.load(preset).runtime.runners[0])


def create_depth_workload(preset: str, resolution: str, image_path: str) -> Workload:
    from keras_rvtaf import DepthEstimator

    estimator = DepthEstimator.load(preset)
    return lambda: estimator.predict(image_path, scene="indoor", resolution=resolution).metres


def create_saliency_workload(preset: str, resolution: str, image_path: str) -> Workload:
    from keras_jldcf import SaliencyDetector

    detector = SaliencyDetector.load(preset)
    return lambda: detector.predict(image_path, resolution=resolution).probability


def create_command_workload(program: str, *arguments: str) -> Workload:
    if program == "rvtaf":
        from keras_rgbd_apps.rvtaf.cli import main
    else:
        from keras_rgbd_apps.jldcf.cli import main

    def run_command() -> None:
        if exit_code := main(arguments):
            raise SystemExit(exit_code)

    return run_command


if __name__ == "__main__":
    run_timed_iterations(
        {
            "export": create_export_workload,
            "network": create_network_workload,
            "depth": create_depth_workload,
            "saliency": create_saliency_workload,
            "command": create_command_workload,
        }
    )
