"""Pairing images with depth files, for `jldcf predict --depth`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from keras_rgbd.datasets.pairing import pair_inputs
from keras_rgbd.errors import UserError
from keras_rgbd_apps.commands.jobs import PredictionJob


def match_depth_files(
    depth_path: Path | None, inputs: Sequence[Path], jobs: Sequence[PredictionJob]
) -> Callable[[PredictionJob], Path | None]:
    """Return a function from a job to its depth file. It raises `UserError` for a video or an unpaired image."""
    if depth_path is None:
        return lambda job: None
    find_file = pair_inputs(depth_path, inputs, [job.source for job in jobs])

    def find_depth_file(job: PredictionJob) -> Path:
        if job.is_video:
            raise UserError(f"{job.source}: a video's depth is always estimated; omit --depth")
        return find_file(job.source)

    return find_depth_file
