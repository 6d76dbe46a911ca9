"""Videos are encoded here with the standards' forward formulas, and must decode to the original RGB."""

import av
import numpy as np
import pillow_heif
import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.files.images import read_image
from keras_rgbd.files.video import read_video

COLOURS = np.array([[200, 40, 40], [30, 190, 90], [40, 60, 210], [128, 128, 128], [20, 20, 20], [210, 170, 140]])
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
LUMA_WEIGHTS = {601: [0.299, 0.587, 0.114], 709: [0.2126, 0.7152, 0.0722], 2020: [0.2627, 0.6780, 0.0593]}
BT2020_LIGHT = (COLOURS / 255) ** 2.4 @ BT709_TO_BT2020.T


def convert_to_ycbcr(signal, standard):
    red_weight, _, blue_weight = weights = LUMA_WEIGHTS[standard]
    luma = signal @ weights
    return luma, (signal[:, 2] - luma) / (2 - 2 * blue_weight), (signal[:, 0] - luma) / (2 - 2 * red_weight)


def encode_pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def encode_hlg(nits):
    scene = nits / 1000 * (nits @ LUMA_WEIGHTS[2020] / 1000)[:, None] ** (-1 / 6)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


def encode_and_read(path, components, size=(16, 96), is_full_range=False, **tags):
    """Encode (luma, chroma, chroma) as vertical stripes in 10 bits, and return each stripe's decoded RGB."""
    (height, width), stripe_count = size, len(components[0])
    spans, offsets = ([1023] * 3, [0, 512, 512]) if is_full_range else ([876, 896, 896], [64, 512, 512])
    levels = np.rint(np.transpose(components) * spans + offsets).astype("<u2")
    frame = av.VideoFrame(width, height, "yuv444p10le")
    for plane, stripes in zip(frame.planes, levels.T, strict=True):
        row = stripes[np.minimum(np.arange(plane.line_size // 2) * stripe_count // width, stripe_count - 1)]
        plane.update(np.tile(row, (plane.buffer_size // plane.line_size, 1)))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"qp": "0", "preset": "ultrafast"}, width=width, height=height)
        stream.codec_context.pix_fmt = "yuv444p10le"
        for name, value in (tags | {"color_range": 1 + is_full_range}).items():
            setattr(stream.codec_context, name, value)
        container.mux(stream.encode(frame) + stream.encode(None))
    (decoded,) = read_video(path)
    return decoded.pixels[height // 2, (2 * np.arange(stripe_count) + 1) * width // (2 * stripe_count)].astype(int)


@pytest.mark.parametrize(
    ("size", "tags", "standard"),
    [
        ((720, 1280), {}, 709),
        ((1280, 720), {}, 709),
        ((544, 1280), {}, 709),
        ((576, 720), {}, 601),
        ((720, 1280), {"colorspace": 6}, 601),
        ((16, 96), {"colorspace": 1}, 709),
        ((16, 96), {"colorspace": 1, "is_full_range": True}, 709),
        ((16, 96), {"colorspace": 1, "color_trc": 3, "color_primaries": 3}, 709),  # reserved values
    ],
)
def test_the_matrix_follows_the_tag_or_else_the_size(tmp_path, size, tags, standard):
    actual = encode_and_read(tmp_path / "a.mp4", convert_to_ycbcr(COLOURS / 255, standard), size, **tags)
    np.testing.assert_allclose(actual, COLOURS, atol=2)


@pytest.mark.parametrize("is_full_range", [False, True])
def test_ycgco_is_decoded(tmp_path, is_full_range):
    components = [[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0, -0.5]] @ COLOURS.T / 255
    actual = encode_and_read(tmp_path / "a.mp4", components, is_full_range=is_full_range, colorspace=8)
    np.testing.assert_allclose(actual, COLOURS, atol=2)


def test_constant_luminance_is_decoded(tmp_path):
    signal = BT2020_LIGHT ** (1 / 2.4)
    luminance = np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45)) @ LUMA_WEIGHTS[2020]
    luma = np.where(luminance < 0.018, 4.5 * luminance, 1.099 * luminance**0.45 - 0.099)
    blue, red = signal[:, 2] - luma, signal[:, 0] - luma
    components = luma, blue / np.where(blue > 0, 1.5816, 1.9404), red / np.where(red > 0, 0.9936, 1.7184)
    actual = encode_and_read(tmp_path / "a.mp4", components, colorspace=10, color_primaries=9, color_trc=14)
    np.testing.assert_allclose(actual, COLOURS, atol=4)


@pytest.mark.parametrize(
    ("transfer", "signal"),
    [(14, BT2020_LIGHT ** (1 / 2.4)), (16, encode_pq(203 * BT2020_LIGHT)), (18, encode_hlg(203 * BT2020_LIGHT))],
    ids=["SDR", "PQ", "HLG"],
)
def test_bt2020_video_matches_its_sdr_copy(tmp_path, transfer, signal):
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    np.testing.assert_allclose(
        encode_and_read(tmp_path / "a.mp4", convert_to_ycbcr(signal, 2020), **tags), COLOURS, atol=5
    )


@pytest.mark.parametrize(("transfer", "encode"), [(16, encode_pq), (18, encode_hlg)])
def test_hdr_highlights_are_compressed_without_clipping(tmp_path, transfer, encode):
    components = convert_to_ycbcr(encode(np.outer([150, 203, 400, 1000], [1, 1, 1])), 2020)
    levels = encode_and_read(tmp_path / "a.mp4", components, colorspace=9, color_primaries=9, color_trc=transfer)[:, 1]
    assert (np.diff([215, *levels, 256]) > 0).all()


def test_an_unsupported_matrix_is_named(tmp_path):
    with pytest.raises(UserError, match="colour matrix 14"):
        encode_and_read(tmp_path / "a.mp4", convert_to_ycbcr(COLOURS / 255, 709), colorspace=14)


@pytest.mark.parametrize(("transfer", "encode"), [(16, encode_pq), (18, encode_hlg)])
def test_an_hdr_heif_matches_its_sdr_copy(tmp_path, transfer, encode):
    signal = np.tile(np.repeat(encode(203 * BT2020_LIGHT) * 65535, 16, axis=0), (16, 1, 1)).astype("<u2")
    tags = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9, "full_range_flag": 1}
    pillow_heif.from_bytes("RGB;16", (96, 16), signal.tobytes()).save(tmp_path / "a.hif", quality=100, **tags)
    assert np.abs(read_image(tmp_path / "a.hif").pixels[8, 8::16] - COLOURS).mean() < 4
