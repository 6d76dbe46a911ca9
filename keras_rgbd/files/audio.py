"""A video's audio, resampled and aligned with its first frame."""

from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import InputContainer
from av.filter import Graph

SAMPLE_RATE = 48_000  # the only rate that Opus and AAC both use throughout


def find_audio_stream(container: InputContainer) -> av.AudioStream | None:
    """Return the default audio stream, or else the first, of those that have a decoder."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    return max(streams, key=lambda stream: av.stream.Disposition.default in stream.disposition, default=None)


def decode_audio(
    container: InputContainer, stream: av.AudioStream, layout: str, start_seconds: float
) -> Iterator[av.AudioFrame]:
    """Yield `stream` from `start_seconds` on, at `SAMPLE_RATE` in `layout`, with timestamps from 0.

    A late start, a gap and a corrupt packet all become silence, so that what follows stays in sync.
    """
    graph, graph_format = None, None
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):
            for frame in stream.decode(packet):
                if frame.pts is not None and frame.time_base:
                    frame.pts -= round(start_seconds / float(frame.time_base))
                frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
                if graph is None or frame_format != graph_format:  # broadcasts change their layout mid-stream
                    graph, graph_format = _build_resampler(frame, layout, is_first=graph is None), frame_format
                yield from _resample(graph, frame)
    if graph is not None:
        yield from _resample(graph, None)


def _build_resampler(template: av.AudioFrame, layout: str, is_first: bool) -> Graph:
    graph = Graph()
    graph.link_nodes(
        graph.add_abuffer(
            format=template.format.name,
            layout=template.layout.name,
            sample_rate=template.sample_rate,
            time_base=template.time_base,
        ),
        graph.add("aresample", f"{SAMPLE_RATE}:async=1:min_hard_comp=0.02" + ":first_pts=0" * is_first),
        graph.add("aformat", f"sample_fmts=flt:channel_layouts={layout}"),
        graph.add("abuffersink"),
    ).configure()
    return graph


def _resample(graph: Graph, frame: av.AudioFrame | None) -> Iterator[av.AudioFrame]:
    graph.push(frame)
    with suppress(BlockingIOError, EOFError):
        while isinstance(output := graph.pull(), av.AudioFrame):
            yield output
