"""Streaming the results for a video to files."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_rgbd.files.ownership import stage_outputs
from keras_rgbd.files.results import OutputFormat
from keras_rgbd.files.video import Video, write_video
from keras_rgbd.parallel import show_progress
from keras_rgbd_apps.commands.jobs import PredictionJob

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class VideoFormat[Result]:
    """A format that is one video file.

    Attributes:
        suffix: Such as ".preview.mp4".
        render: Returns a result's frame, as uint8 (H, W, 3) RGB or (H, W, 4) RGBA.
        options: Keyword arguments for `write_video`.
        is_tagged: Whether the file's name takes the video's tag.
    """

    suffix: str
    render: Callable[[Result], np.ndarray]
    options: Mapping[str, Any] = field(default_factory=dict)
    is_tagged: bool = True


def write_video_outputs[Result](
    job: PredictionJob,
    producer: str,
    video: Video,
    results: Iterable[tuple[float, Result]],
    formats: Iterable[OutputFormat[Result] | VideoFormat[Result]],
    tag: str = "",
) -> list[Path]:
    """Stream (seconds, result) pairs to a file for each `VideoFormat`, and to STEM.frames/ for each `OutputFormat`.

    Frames are numbered from 0. `tag` follows the stem in the names of the video files and of that directory.
    """
    with stage_outputs(job.target, producer) as batch, contextlib.ExitStack() as stack:
        video_writers, frame_formats = [], []
        for output_format in formats:
            if isinstance(output_format, VideoFormat):
                ending = (tag if output_format.is_tagged else "") + output_format.suffix
                path = batch.add_file(ending, output_format.suffix)
                writer = stack.enter_context(write_video(path, video.fps, **output_format.options))
                video_writers.append((writer, output_format.render))
            else:
                frame_formats.append(output_format)
        for index, (seconds, result) in enumerate(show_progress(results, video.frame_count, job.source.name)):
            for writer, render in video_writers:
                writer.write(render(result), seconds)
            for frame_format in frame_formats:
                ending = f"{tag}.frames/{index:06d}{frame_format.get_tag(result)}{frame_format.suffix}"
                frame_format.write(result, batch.add_file(ending, f".frames/*{frame_format.suffix}"))
    return batch.paths
