import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from keras_rgbd.errors import UserError
from keras_rgbd.files.images import read_image
from keras_rgbd.files.video import is_video, read_video, write_video

pytestmark = pytest.mark.filterwarnings("error")

IMAGE = np.zeros((32, 48, 3), np.uint8)
IMAGE[:16, :16], IMAGE[16:, 32:] = (220, 40, 40), (30, 200, 90)


def encode_video(path, frames, aspect=1, **options):
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream("libx264", 10, width=48, height=32)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))
    return path


def test_a_varying_frame_rate_and_colours_round_trip(tmp_path):
    times = [0, 0.033, 0.1, 0.11, 0.9, 2.5]
    with write_video(tmp_path / "клип 100%d.mp4", 30) as writer:
        for seconds in times:
            writer.write(IMAGE, seconds)
    frames = list(read_video(tmp_path / "клип 100%d.mp4"))
    assert [frame.seconds for frame in frames] == pytest.approx(times, abs=1e-4)
    np.testing.assert_allclose(frames[-1].pixels[[8, 24], [8, 40]], IMAGE[[8, 24], [8, 40]], atol=5)


@pytest.mark.parametrize(("size", "even"), [((31, 47), (32, 48)), ((1, 1), (2, 2))])
def test_odd_sizes_are_padded_for_browsers(tmp_path, size, even):
    with write_video(tmp_path / "a.mp4", 30000 / 1001) as writer:
        for _ in range(5):
            writer.write(IMAGE[: size[0], : size[1]])
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.height, codec.width) == ("h264", "yuv420p", *even)
    content, video = (tmp_path / "a.mp4").read_bytes(), read_video(tmp_path / "a.mp4")
    assert content.index(b"moov") < content.index(b"mdat")
    assert (video.fps, video.frame_count, len(list(video)), len(list(video))) == (
        pytest.approx(29.97, abs=1e-3),
        5,
        5,
        5,
    )


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ((0, 1, -1, 0), np.rot90(IMAGE, -1)),  # a phone held upright
        ((0, -1, 1, 0), np.rot90(IMAGE)),
        ((-1, 0, 0, -1), np.rot90(IMAGE, 2)),
        ((-1, 0, 0, 1), np.fliplr(IMAGE)),
        ((1, 0, 0, -1), np.flipud(IMAGE)),
        ((0, 1, 1, 0), IMAGE.swapaxes(0, 1)),
        ((0, -1, -1, 0), np.rot90(IMAGE, 2).swapaxes(0, 1)),
    ],
)
def test_the_display_matrix_is_applied(tmp_path, matrix, expected):
    path = encode_video(tmp_path / "a.mov", [IMAGE] * 2)
    content, (a, b, c, d) = bytearray(path.read_bytes()), (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    assert [np.abs(pixels.astype(int) - expected).mean() < 5 for pixels, _ in read_video(path)] == [True, True]


def test_the_sample_aspect_ratio_is_applied(tmp_path):
    assert next(iter(read_video(encode_video(tmp_path / "a.mp4", [IMAGE], aspect=2)))).pixels.shape == (32, 96, 3)


@pytest.mark.parametrize("suffix", [".mkv", ".avi", ".mts", ".mov"])
def test_other_containers_start_at_zero(tmp_path, suffix):
    times = [seconds for _, seconds in read_video(encode_video(tmp_path / f"a{suffix}", [IMAGE] * 8))]
    assert (len(times), times[0]) == (8, 0)
    assert 0.6 < times[-1] < 1
    assert (np.diff(times) > 0).all()


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_a_truncated_video_raises_a_one_line_error(tmp_path, capfd, name, options, fraction):
    path = encode_video(
        tmp_path / name, np.random.default_rng(0).integers(0, 256, (40, 32, 48, 3), np.uint8), **options
    )
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(UserError, match=f"{name}: is truncated"):
        list(read_video(path))
    assert capfd.readouterr().err == ""


def test_a_missing_video_is_named(tmp_path):
    with pytest.raises(UserError, match=r"a\.mp4: can't be read"):
        read_video(tmp_path / "a.mp4")


def test_an_interrupted_or_empty_video_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_video(tmp_path / "a.mp4", 25) as writer:
        for _ in range(50):
            writer.write(IMAGE)
        raise KeyboardInterrupt
    with pytest.raises(UserError, match="one frame"), write_video(tmp_path / "a.mp4", 25):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".avi"])
def test_metadata_that_is_not_utf_8_is_ignored(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, width=48, height=32)
        container.metadata["title"] = stream.metadata["title"] = "caf?"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(IMAGE, "rgb24")) + stream.encode(None))
    assert b"caf?" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"caf?", "café".encode("latin-1")))
    assert len(list(read_video(path))) == 1


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png", ".avif"])
def test_an_animated_image_is_a_video(tmp_path, suffix):
    path, images = tmp_path / f"a{suffix}", [np.roll(IMAGE, 8 * index, axis=1) for index in range(4)]
    first, *others = map(Image.fromarray, images)
    first.save(path)
    assert not is_video(path)
    first.save(path, save_all=True, append_images=others, duration=[100, 300, 50, 50], lossless=True)
    video = read_video(path)
    assert (is_video(path), video.frame_count, video.fps) == (True, 4, pytest.approx(8))
    assert [frame.seconds for frame in video] == pytest.approx([0, 0.1, 0.4, 0.45])
    assert np.abs(np.int16([frame.pixels for frame in video]) - images).mean(axis=(1, 2, 3)).max() < 4
    with pytest.warns(UserWarning, match="first frame"):
        assert np.abs(np.int16(read_image(path).pixels) - IMAGE).mean() < 4
    with write_video(tmp_path / "b.mp4", video.fps, audio_source=path) as writer:
        writer.write(IMAGE)
    assert read_video(tmp_path / "b.mp4").frame_count == 1


def test_webm_keeps_alpha(tmp_path):
    alpha = np.repeat(np.uint8([0, 128, 255]), 16) * np.ones((32, 1), np.uint8)
    with write_video(tmp_path / "a.webm", 10) as writer:
        for _ in range(3):
            writer.write(np.dstack([IMAGE, alpha]))
    decoder = av.CodecContext.create("libvpx-vp9", "r")  # FFmpeg's own VP9 decoder ignores alpha
    with av.open(str(tmp_path / "a.webm")) as container:
        frames = [frame.to_ndarray(format="rgba") for packet in container.demux() for frame in decoder.decode(packet)]
    assert len(frames) == 3
    np.testing.assert_allclose(frames[-1][8, [8, 24, 40], 3], [0, 128, 255], atol=3)
    np.testing.assert_allclose(frames[-1][24, 40, :3], IMAGE[24, 40], atol=6)


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
@pytest.mark.parametrize(
    ("video_start", "audio_start", "layout"), [(0, 0, "mono"), (0.3, 0, "stereo"), (0, 0.3, "5.1"), (5, 5, "mono")]
)
def test_audio_stays_in_sync(tmp_path, suffix, video_start, audio_start, layout):
    source, sample_rate = tmp_path / "source.mkv", 16_000
    with av.open(str(source), "w") as container:
        video_stream = container.add_stream("libx264", 10, width=48, height=32)
        audio_stream = container.add_stream("pcm_s16le", sample_rate, layout=layout)
        for index in range(10):
            frame = av.VideoFrame.from_ndarray(IMAGE, "rgb24")
            frame.pts = round(10 * video_start) + index
            container.mux(video_stream.encode(frame))
            tone = np.sin(np.arange(1600) / 4) * 16_000 * (index >= 5)  # from 0.5 s
            samples = np.repeat(tone.astype(np.int16), av.AudioLayout(layout).nb_channels)[None]
            audio = av.AudioFrame.from_ndarray(samples, "s16", layout)
            audio.sample_rate, audio.pts = sample_rate, round(sample_rate * audio_start) + 1600 * index
            container.mux(audio_stream.encode(audio))
        container.mux(video_stream.encode(None) + audio_stream.encode(None))
    with write_video(tmp_path / f"a{suffix}", 10, audio_source=source) as writer:
        for pixels, seconds in read_video(source):
            writer.write(pixels, seconds)
    with av.open(str(tmp_path / f"a{suffix}")) as container:
        loud_seconds = np.concatenate(
            [
                frame.time + np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.1) / frame.sample_rate
                for frame in container.decode(audio=0)
            ]
        )
    expected = np.array([0.5, 1]) + audio_start - video_start
    np.testing.assert_allclose(loud_seconds[[0, -1]], expected, atol=0.015)


def test_a_silent_source_gives_no_audio_stream(tmp_path):
    with write_video(tmp_path / "b.mp4", 10, audio_source=encode_video(tmp_path / "a.mp4", [IMAGE])) as writer:
        writer.write(IMAGE)
    with av.open(str(tmp_path / "b.mp4")) as container:
        assert [stream.type for stream in container.streams] == ["video"]


def test_a_spherical_video_is_a_panorama(tmp_path):
    path = encode_video(tmp_path / "a.mp4", [IMAGE] * 2)
    assert not read_video(path).is_panorama
    tags = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "a", "ProjectionType": "equirectangular"}
    xml = "".join(f"<GSpherical:{name}>{value}</GSpherical:{name}>" for name, value in tags.items()).encode()
    box = struct.pack(">I", 24 + len(xml)) + b"uuid" + bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml
    content = bytearray(path.read_bytes())
    for parent in (b"moov", b"trak"):
        offset = content.index(parent) - 4
        (size,) = struct.unpack_from(">I", content, offset)
        struct.pack_into(">I", content, offset, size + len(box))
    path.write_bytes(content[: offset + size] + box + content[offset + size :])
    assert read_video(path).is_panorama


def test_concealed_corruption_is_reported(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (10, 32, 48, 3), np.uint8)
    path = encode_video(tmp_path / "a.mp4", frames)
    with av.open(str(path)) as container:
        packet = list(container.demux())[5]
    content = bytearray(path.read_bytes())
    content[packet.pos + 30 : packet.pos + packet.size] = bytes(packet.size - 30)
    path.write_bytes(content)
    with pytest.warns(UserWarning, match=r"a\.mp4: has corrupt frames"):
        assert len(list(read_video(path))) == 10
