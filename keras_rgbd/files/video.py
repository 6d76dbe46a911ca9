"""Videos and animated images, read and written one frame at a time. PyAV is imported on first use."""

import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from PIL import Image, ImageSequence

from keras_rgbd.errors import UserError, escape_control_characters
from keras_rgbd.files.colour import BT709, convert_frame_to_rgb
from keras_rgbd.files.decoding import (
    DECODER_ERRORS,
    check_size,
    create_access_error,
    create_corrupt_error,
    open_file,
    open_image,
)
from keras_rgbd.files.image_metadata import apply_exif_orientation
from keras_rgbd.files.images import is_animation, read_image
from keras_rgbd.files.outputs import write_atomically
from keras_rgbd.resize import resize_array

if TYPE_CHECKING:
    from av import AudioStream, Packet, VideoFrame, VideoStream
    from av.container import InputContainer, OutputContainer

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".3gp", ".wmv", ".ogv"}
    | {".flv", ".mxf"}
)

_RECTILINEAR = 4  # FFmpeg's AV_SPHERICAL_RECTILINEAR, the projection of a phone's stereo video


class Frame(NamedTuple):
    """Upright RGB pixels, uint8 (H, W, 3), and the seconds since the first frame."""

    pixels: np.ndarray
    seconds: float


@dataclass(frozen=True)
class Video:
    """A video file. Iterating decodes its frames, all of one size, from the start.

    Attributes:
        fps: The average frame rate.
        frame_count: The number of frames, if the header states it.
        is_panorama: Whether the file is tagged as 360°, 180° or fisheye video.
    """

    path: Path
    fps: float
    frame_count: int | None
    is_panorama: bool = False

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def frames(self, step: int = 1) -> Iterator[Frame]:
        """Yield every `step`th frame. The others are decoded, but not converted to RGB."""
        with open_video_stream(self.path) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            seconds, has_warned = -1 / self.fps, False
            for index, frame in enumerate(_decode_frames(container, stream, self.fps)):
                if index == 0:
                    start, orientation = frame.time or 0.0, _get_orientation(frame)
                    width, height = round(frame.width * float(stream.sample_aspect_ratio or 1)), frame.height
                    check_size(height, width, self.path)
                timestamp = -math.inf if frame.time is None else frame.time - start
                seconds = timestamp if timestamp > seconds else seconds + 1 / self.fps
                if frame.is_corrupt and not has_warned:
                    message = f"{self.path}: has corrupt frames, the first at {seconds:.2f} s"
                    warnings.warn(escape_control_characters(message), stacklevel=2)
                    has_warned = True
                if index % step == 0:
                    pixels = convert_frame_to_rgb(frame, height, width, self.path)
                    yield Frame(np.ascontiguousarray(apply_exif_orientation(pixels, orientation)), seconds)
            if seconds < 0:
                raise UserError(f"{self.path}: has no frames; copy or export the video again")


class Animation(Video):
    """An animated GIF, WebP, PNG or AVIF, played once."""

    def frames(self, step: int = 1) -> Iterator[Frame]:
        seconds = 0.0
        for index, (image, duration) in enumerate(_decode_animation(self.path)):
            if index % step == 0:
                pixels = read_image(image).pixels
                if index == 0:
                    size = pixels.shape
                yield Frame(resize_array(pixels, size), seconds)
            seconds += duration


def is_video(path: Path) -> bool:
    """Return whether `path` has a video's suffix or an animated image's header. A pipe is never read."""
    return path.suffix.lower() in VIDEO_SUFFIXES or is_animation_file(path)


def is_animation_file(path: Path) -> bool:
    """Return whether `path` is a regular file that holds an animated image."""
    with suppress(*DECODER_ERRORS):  # the reader reports the cause
        if path.is_file():
            with open_file(path) as file:
                is_jpeg = file.read(2) == b"\xff\xd8"  # most inputs are, and need no parsing
                file.seek(0)
                return not is_jpeg and is_animation(open_image(file, path))
    return False


def read_video(path: str | Path) -> Video:
    """Read a video's header: `for pixels, seconds in read_video(path)` then streams its frames."""
    path = Path(path)
    if is_animation_file(path):
        durations = [duration for _, duration in _decode_animation(path)]
        return Animation(path, len(durations) / sum(durations), len(durations))
    with open_video_stream(path) as (container, stream):
        fps = float(stream.average_rate or stream.guessed_rate or 25)
        first_frame = next(_decode_frames(container, stream, fps), None)
        return Video(path, fps, stream.frames or None, first_frame is not None and _is_panorama(first_frame))


def sample_frames(video: Video, count: int = 12) -> Iterator[np.ndarray]:
    """Yield about `count` uint8 (H, W, 3) frames, evenly spaced from the first on."""
    frame_count = video.frame_count or sum(1 for _ in video)
    return (frame.pixels for frame in video.frames(max(frame_count // count, 1)))


@contextmanager
def open_video_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yield the container at `path` and its main video stream. FFmpeg's errors become `UserError`."""
    import av

    if path.is_fifo():
        raise UserError(f"{path}: is a pipe, and a video is read more than once; save it to a file first")
    try:
        # A playlist that is named like a video must not reach the network.
        with av.open(str(path.absolute()), container_options={"protocol_whitelist": "file"}) as container:
            stream = container.streams.best("video")
            if (
                not isinstance(stream, av.VideoStream)
                or stream.codec_context is None
                or av.stream.Disposition.attached_pic in stream.disposition  # an audio file's cover
            ):
                raise UserError(f"{path}: has no video stream that can be decoded; use H.264, HEVC, VP9 or AV1")
            check_size(stream.codec_context.height or 1, stream.codec_context.width or 1, path)
            yield container, stream
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise create_access_error(path, error) from error
    except (av.FFmpegError, EOFError) as error:
        raise UserError(f"{path}: is truncated, corrupt or not a video; copy or export it again") from error


def _decode_frames(container: InputContainer, stream: VideoStream, fps: float) -> Iterator[VideoFrame]:
    """Yield the frames of `stream`, then raise `EOFError` if the file is much shorter than its header states."""
    end_seconds = None
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end_seconds = max(end_seconds or 0.0, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream_index == stream.index:
            if packet.is_corrupt:
                raise EOFError
            if packet.size or packet.pts is None:  # an empty packet repeats a frame, or flushes if it has no time
                yield from stream.decode(packet)
    if end_seconds is not None and end_seconds < 0.9 * (container.duration or 0) / 1e6 - 3 / fps:
        raise EOFError


def _decode_animation(path: Path) -> Iterator[tuple[Image.Image, float]]:
    """Yield each composited frame, valid until the next, and its duration in seconds."""
    with open_file(path) as file:
        animation = open_image(file, path)
        first_index = int(animation.info.get("default_image", False))  # an APNG's still for viewers without animation
        try:
            for image in itertools.islice(ImageSequence.Iterator(animation), first_index, None):
                image.load()
                milliseconds = image.info.get("duration", 0)
                yield image, milliseconds / 1000 if milliseconds > 10 else 0.1  # as browsers play shorter ones
        except (*DECODER_ERRORS, Image.DecompressionBombError) as error:
            raise create_corrupt_error(path) from error


def _is_panorama(frame: VideoFrame) -> bool:
    data = frame.side_data.get("SPHERICAL")
    return data is not None and int(np.frombuffer(bytes(data), np.int32, 1)[0]) != _RECTILINEAR


def _get_orientation(frame: VideoFrame) -> int:
    """Return the EXIF orientation equal to the display matrix, which multiplies a stored (x, y) row vector."""
    data = frame.side_data.get("DISPLAYMATRIX")
    matrix = np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]
    is_transposed = abs(matrix[0, 1]) > abs(matrix[0, 0])
    is_mirrored, is_inverted = np.signbit(np.diag(matrix[::-1] if is_transposed else matrix))
    return int(4 * is_transposed + ((1, 2), (4, 3))[int(is_inverted)][int(is_mirrored)])


class _Encoding(NamedTuple):
    video_codec: str
    pixel_format: str
    video_options: dict[str, str]
    audio_codec: str
    container_options: dict[str, str]


_TICKS_PER_SECOND = 90_000  # a whole number of ticks a frame at every common frame rate
_AUDIO_BITS_PER_CHANNEL = 96_000  # a second
_ENCODINGS = {
    # B-frames would shift the end of a clip whose frame rate varies.
    "mp4": _Encoding(
        "libx264", "yuv420p", {"crf": "20", "preset": "veryfast", "bf": "0"}, "aac", {"movflags": "+faststart"}
    ),
    "webm": _Encoding(
        "libvpx-vp9",
        "yuva420p",
        {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "7", "row-mt": "1", "lag-in-frames": "0"},
        "libopus",
        {},
    ),
}


class VideoWriter:
    """The encoders of a file that `write_video` has opened."""

    def __init__(self, container: OutputContainer, encoding: _Encoding, fps: float) -> None:
        self._container, self._encoding = container, encoding
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = cast("VideoStream", container.add_stream(encoding.video_codec, rate, encoding.video_options))
        codec = self._stream.codec_context
        codec.pix_fmt, codec.time_base = encoding.pixel_format, Fraction(1, _TICKS_PER_SECOND)
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        self._frame_ticks = round(_TICKS_PER_SECOND / fps)
        self._audio_packets: Iterator[Packet] = iter(())
        self._audio_seconds = -math.inf
        self.last_tick: int | None = None

    def write(self, pixels: np.ndarray, seconds: float | None = None) -> None:
        """Add a uint8 (H, W, 3) RGB or (H, W, 4) RGBA frame, shown at `seconds` or else 1 / fps after the last.

        Frames are resized to the first one's size. 4:2:0 needs even sides: an odd one repeats its last row or column.
        """
        import av

        if pixels.shape[0] % 2 or pixels.shape[1] % 2:
            pixels = np.pad(pixels, ((0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)), "edge")
        codec = self._stream.codec_context
        if self.last_tick is None:
            codec.height, codec.width = pixels.shape[:2]
            self.last_tick = round((seconds or 0) * _TICKS_PER_SECOND)
        elif seconds is None:
            self.last_tick += self._frame_ticks
        else:
            self.last_tick = max(self.last_tick + 1, round(seconds * _TICKS_PER_SECOND))
        pixels = np.ascontiguousarray(resize_array(pixels, (codec.height, codec.width)))
        frame = av.VideoFrame.from_numpy_buffer(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
        frame = frame.reformat(format=self._encoding.pixel_format, dst_colorspace="ITU709", dst_color_range="MPEG")
        frame.pts, frame.time_base = self.last_tick, Fraction(1, _TICKS_PER_SECOND)
        self._encode(frame, self.last_tick / _TICKS_PER_SECOND)

    def add_audio(self, source: Path) -> None:
        """Interleave the audio of the video `source`, if it has any. Call it before the first `write`."""
        from keras_rgbd.files.audio import SAMPLE_RATE, decode_audio, find_audio_stream

        with open_video_stream(source) as (container, video_stream):
            source_stream = find_audio_stream(container)
            if source_stream is None:
                return
            index, channel_count = source_stream.index, min(source_stream.codec_context.layout.nb_channels, 2)
            start_seconds = next((frame.time for frame in container.decode(video_stream)), None) or 0.0
        layout = "mono" if channel_count == 1 else "stereo"
        stream = cast("AudioStream", self._container.add_stream(self._encoding.audio_codec, SAMPLE_RATE))
        stream.codec_context.layout = layout
        stream.codec_context.bit_rate = channel_count * _AUDIO_BITS_PER_CHANNEL

        def encode_audio() -> Iterator[Packet]:
            with open_video_stream(source) as (container, _):
                for frame in decode_audio(
                    container, cast("AudioStream", container.streams[index]), layout, start_seconds
                ):
                    yield from stream.encode(frame)
            yield from stream.encode(None)

        self._audio_packets = encode_audio()

    def flush(self) -> None:
        """Write the frames that the encoder still holds, and the rest of the audio."""
        self._encode(None, math.inf)

    def _encode(self, frame: VideoFrame | None, seconds: float) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._frame_ticks  # only the last frame's matters; without one, players drop that frame
            self._container.mux(packet)
        while self._audio_seconds < seconds and (audio_packet := next(self._audio_packets, None)) is not None:
            self._audio_seconds = (audio_packet.pts or 0) * float(audio_packet.time_base)
            self._container.mux(audio_packet)


@contextmanager
def write_video(path: str | Path, fps: float, audio_source: str | Path | None = None) -> Iterator[VideoWriter]:
    """Yield a writer for a video that browsers play. The file is written atomically.

    Args:
        path: A `.webm` path gets VP9 with alpha and Opus. Any other gets H.264 and AAC in MP4, without alpha.
        fps: The average frame rate.
        audio_source: A video whose audio is kept. Its first frame is at 0 seconds, as in `read_video`.
    """
    import av

    container_format = "webm" if Path(path).suffix.lower() == ".webm" else "mp4"
    encoding = _ENCODINGS[container_format]
    with write_atomically(path) as temporary_path:
        container = av.open(
            str(temporary_path.absolute()), "w", container_format, container_options=encoding.container_options
        )
        try:
            writer = VideoWriter(container, encoding, fps)
            if audio_source is not None and not is_animation_file(Path(audio_source)):
                writer.add_audio(Path(audio_source))
            yield writer
            if writer.last_tick is None:
                raise UserError(f"{path}: a video needs at least one frame; write one first")
            writer.flush()
        except BaseException:
            with suppress(av.FFmpegError):  # it would hide the first error
                container.close()
            raise
        container.close()
