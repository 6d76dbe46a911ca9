import io
import struct
import zlib

import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from keras_rgbd.errors import UserError
from keras_rgbd.files.depth import (
    read_depth,
    read_raw_depth,
    write_depth_png,
    write_relative_png,
    zero_depth_outside_range,
)

pytestmark = pytest.mark.filterwarnings("error")

MILLIMETRES = np.array([[0, 255, 256], [60000, 1234, 65535]], np.uint16)
METRES = np.array([[0, 0.255, 0.256], [60, 1.234, 0]], np.float32)


def read_stored_values(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED).tolist()


def test_depth_is_saved_in_millimetres(tmp_path):
    write_depth_png(tmp_path / "a.png", np.array([[1.0, 1.001, 9.999, 0, np.nan, 1e-5]], np.float32), 10)
    assert read_stored_values(tmp_path / "a.png") == [[1000, 1001, 9999, 0, 0, 1]]
    assert [file.name for file in tmp_path.iterdir()] == ["a.png"]


def test_floats_are_read_exactly(tmp_path):
    metres = np.random.default_rng(0).uniform(1, 9, (4, 5)).astype(np.float32)
    np.save(tmp_path / "a.npy", metres[None, None])
    np.testing.assert_array_equal(read_depth(tmp_path / "a.npy"), metres)


@pytest.mark.parametrize(("suffix", "channels"), [("png", 1), ("png", 3), ("pgm", 1), ("tiff", 1), ("TIF", 3)])
def test_all_16_bits_are_read(tmp_path, suffix, channels):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), np.dstack([MILLIMETRES] * channels))
    metres = read_depth(path, 1000)
    assert metres.dtype == np.float32
    np.testing.assert_array_equal(metres, METRES)


def test_a_pgm_is_not_rescaled_by_its_maximum(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 10000\n" + np.array([1500, 9000], ">u2").tobytes())
    assert read_depth(tmp_path / "a.pgm", 1000).tolist() == [[1.5, 9]]


@pytest.mark.parametrize("suffix", ["npy", "pfm", "exr", "tiff"])
def test_floats_are_metres_with_holes(tmp_path, suffix):
    path, values = tmp_path / f"a.{suffix}", np.array([[1.5, np.nan, np.inf], [-1, 0, 80]], np.float32)
    if suffix == "npy":
        np.save(path, values)
    elif suffix == "pfm":
        path.write_bytes(b"Pf\n3 2\n-1.0\n" + values[::-1].astype("<f4").tobytes())
    elif suffix == "exr":
        OpenEXR.File({}, {"Z": values, "A": np.ones_like(values)}).write(str(path))
    else:
        Image.fromarray(values).save(path)
    assert read_depth(path).tolist() == [[1.5, 0, 0], [0, 0, 80]]


@pytest.mark.parametrize(
    ("metres", "max_depth", "value"),
    [(80, 80, 20480), (80, 10, 20480), (2, 80, 512), (65, 65, 65000), (1000, 80, 64000)],
)
def test_far_depth_never_wraps_or_clips(tmp_path, metres, max_depth, value):
    write_depth_png(tmp_path / "a.png", np.full((1, 1), metres, np.float32), max_depth)
    assert read_stored_values(tmp_path / "a.png") == [[value]]
    assert read_depth(tmp_path / "a.png").item() == metres


def test_a_saved_file_reloads_from_its_own_scale(tmp_path):
    write_depth_png(tmp_path / "a.png", np.full((1, 1), 2.5, np.float32), 10)
    assert read_depth(tmp_path / "a.png").item() == read_depth(tmp_path / "a.png", 256).item() == 2.5


def test_relative_depth_is_never_metres(tmp_path):
    write_relative_png(tmp_path / "a.png", np.array([[0, 0.5, 1]]))
    with pytest.raises(UserError, match="relative"):
        read_depth(tmp_path / "a.png", 1000)
    raw = read_raw_depth(tmp_path / "a.png")
    assert raw.min() > 0
    np.testing.assert_allclose(raw / 65535, [[0, 0.5, 1]], atol=1e-4)


def test_a_newer_format_is_rejected(tmp_path):
    fields = PngInfo()
    fields.add_text("depth_format", "2")
    fields.add_text("depth_scale", "1000")
    Image.fromarray(MILLIMETRES).save(tmp_path / "a.png", pnginfo=fields)
    with pytest.raises(UserError, match="Upgrade"):
        read_depth(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("values", "scale"), [(MILLIMETRES, None), (MILLIMETRES.astype(float), None), (np.ones((2, 2), np.uint8), 1000)]
)
def test_an_ambiguous_unit_is_rejected(tmp_path, values, scale):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(UserError, match=r"a\.npy.*depth_scale"):
        read_depth(tmp_path / "a.npy", scale)


@pytest.mark.parametrize("suffix", ["png", "npy", "pgm", "pfm", "tiff", "exr"])
@pytest.mark.parametrize("content", [None, b"", b"not depth at all"])
def test_a_missing_or_corrupt_file_is_named_in_one_message(tmp_path, capfd, suffix, content):
    path = tmp_path / f"bad.{suffix}"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=f"bad.{suffix}"):
        read_depth(path, 1000)
    assert capfd.readouterr() == ("", "")


def test_raw_depth_is_read_from_files_arrays_and_images(tmp_path):
    values = np.array([[0, 10, 20], [30, 40, 255]], np.uint8)
    Image.fromarray(values).convert("RGB").save(tmp_path / "a.bmp")
    Image.fromarray(values).convert("P").save(tmp_path / "a.png")
    images = [Image.fromarray(values).convert(mode) for mode in ("L", "LA", "RGBA", "I;16", "F")]
    for source in (tmp_path / "a.bmp", str(tmp_path / "a.png"), values[..., None], values.astype(float), *images):
        np.testing.assert_array_equal(read_raw_depth(source), values.astype(np.float32), strict=True)


def test_raw_depth_distinguishes_holes_from_measurements():
    assert read_raw_depth(np.array([[900, 65535]], np.uint16)).tolist() == [[900, 0]]
    assert read_raw_depth(np.array([[40000, 65535]], np.uint16)).tolist() == [[40000, 65535]]
    assert read_raw_depth(np.array([[-1, -1, 2, np.nan]])).tolist() == [[0, 0, 2, 0]]
    signed = read_raw_depth(np.array([[-3, -2, 0, np.nan]]))[0]
    assert signed[0] > 0 == signed[3]
    np.testing.assert_allclose(np.diff(signed[:3]), [1, 2], rtol=1e-5)


@pytest.mark.parametrize(("suffix", "mode"), [("png", "I;16"), ("png", "RGB"), ("tiff", "I;16")])
def test_exif_orientation_is_applied_to_depth(tmp_path, suffix, mode):
    values = np.arange(1, 7, dtype=np.uint8).reshape(2, 3)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(values).convert(mode).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(read_raw_depth(tmp_path / f"a.{suffix}"), np.rot90(values, -1))


def test_a_colour_mapped_image_is_rejected():
    with pytest.raises(UserError, match="colour image"):
        read_raw_depth(cv2.applyColorMap(np.arange(256, dtype=np.uint8).reshape(16, 16), cv2.COLORMAP_VIRIDIS))


def test_real_files_match_their_bytes(data):
    pgm = data / "formats/pgm/depth.pgm"
    expected = np.frombuffer(pgm.read_bytes()[-480 * 640 * 2 :], ">u2").reshape(480, 640)
    np.testing.assert_allclose(read_depth(pgm, 1000), expected / 1000, rtol=1e-6)
    for name, scale in (("tiff/depth.tiff", 1000), ("tum/depth.png", 5000)):
        with Image.open(data / "formats" / name) as image:
            np.testing.assert_allclose(read_depth(data / "formats" / name, scale), np.array(image) / scale, rtol=1e-6)
    exr = read_depth(data / "formats/exr/depth.exr")
    assert exr.shape == (720, 1280) and 0.4 < np.median(exr) < 1 and exr.min() == 0


def test_depth_at_either_limit_is_kept():
    metres = np.float32([[0.0999, 0.1, 5, 10.1, 10.1001]])
    np.testing.assert_array_equal(zero_depth_outside_range(metres.copy(), 0.1, 10.1), metres * [0, 1, 1, 1, 0])
    np.testing.assert_array_equal(zero_depth_outside_range(metres.copy(), None, None), metres)


@pytest.mark.parametrize(("median", "unit"), [(95, "centimetres"), (160, "centimetres"), (1600, "millimetres")])
@pytest.mark.parametrize("prediction", [False, True])
def test_floats_in_another_unit_are_rejected_with_its_name(tmp_path, median, unit, prediction):
    values = np.float32([[0.6 * median, median, 2 * median]])
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(UserError, match=f"median is {median}, which suggests {unit}"):
        read_depth(tmp_path / "a.npy", prediction=prediction)
    np.testing.assert_array_equal(read_depth(tmp_path / "a.npy", 1, prediction=prediction), values)


def test_a_street_below_a_distant_sky_is_in_metres(tmp_path):
    np.save(tmp_path / "a.npy", np.float32([[1000, 1000, 1000, 30, 6]]))
    assert read_depth(tmp_path / "a.npy").tolist() == [[1000, 1000, 1000, 30, 6]]


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_reciprocal_scale_is_rejected(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.full((2, 2), 1500, dtype))
    with pytest.raises(UserError, match=r"pass 1000$"):
        read_depth(tmp_path / "a.npy", 0.001)


def test_normalised_floats_take_a_scale_below_1(tmp_path):
    np.save(tmp_path / "a.npy", np.float32([[0.25]]))
    assert read_depth(tmp_path / "a.npy", 0.001).item() == pytest.approx(250)


@pytest.mark.parametrize(("dtype", "background"), [("f4", 1e10), ("f4", 3.4e38), ("f8", 1e300), ("f2", 65504)])
def test_a_render_background_is_a_hole(tmp_path, dtype, background):
    np.save(tmp_path / "a.npy", np.array([[background, background, 2]], dtype))
    assert read_depth(tmp_path / "a.npy").tolist() == read_raw_depth(tmp_path / "a.npy").tolist() == [[0, 0, 2]]


@pytest.mark.parametrize(
    ("suffix", "mode"), [("png", "I;16"), ("png", "1"), ("png", "RGB"), ("tiff", "F"), ("tiff", "L"), ("webp", "RGB")]
)
def test_xmp_orientation_is_applied_to_depth(tmp_path, suffix, mode):
    values, path = np.uint8([[255, 0, 0], [255, 255, 0]]), tmp_path / f"a.{suffix}"
    xmp = '<a xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"/>'
    text = PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    options = {"png": {"pnginfo": text}, "tiff": {"tiffinfo": {700: xmp.encode()}}, "webp": {"xmp": xmp.encode()}}
    Image.fromarray(values).convert(mode).save(
        path, **options[suffix], **{"lossless": True} if suffix == "webp" else {}
    )
    np.testing.assert_array_equal(read_raw_depth(path) > 0, np.rot90(values, -1) > 0)


@pytest.mark.parametrize("dtype", ["u2", "i2", "i4", "f4", "f8"])
def test_tiff_is_read_in_any_dtype_and_under_any_suffix(tmp_path, dtype):
    (tmp_path / "a.png").write_bytes(cv2.imencode(".tiff", np.array([[1500, 250]], dtype))[1])
    assert read_depth(tmp_path / "a.png", 1000).tolist() == [[1.5, 0.25]]


def test_bigtiff_is_read(tmp_path):
    Image.fromarray(MILLIMETRES).save(tmp_path / "a.tif", big_tiff=True)
    np.testing.assert_array_equal(read_depth(tmp_path / "a.tif", 1000), METRES)


def create_header(suffix, side):
    """Return the header of a square 16-bit or float map, without its data."""
    if suffix == "png":
        chunk = b"IHDR" + struct.pack(">2I5B", side, side, 16, 0, 0, 0, 0)
        return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + chunk + struct.pack(">I", zlib.crc32(chunk)) + b"\0\0\0\0IDAT"
    if suffix == "tif":
        entries = (struct.pack("<2H2I", tag, 4, 1, value) for tag, value in ((256, side), (257, side), (258, 32)))
        return b"II*\0\x08\0\0\0\x03\0" + b"".join(entries) + bytes(4)
    if suffix == "npy":
        file = io.BytesIO()
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (1, side, side)})
        return file.getvalue()
    if suffix == "exr":
        file = io.BytesIO()
        OpenEXR.File({}, {"Z": np.ones((2, 2), np.float32)}).write(file)
        return file.getvalue().replace(struct.pack("<4i", 0, 0, 1, 1), struct.pack("<4i", 0, 0, side - 1, side - 1))
    return {"pgm": f"P5\n# 1 1\n{side} {side}\n65535\n", "pfm": f"Pf\n{side} {side}\n-1.0\n"}[suffix].encode()


@pytest.mark.parametrize("suffix", ["png", "tif", "npy", "exr", "pgm", "pfm"])
@pytest.mark.parametrize(("side", "cause"), [(99, "truncated"), (8200, "67 megapixels"), (60_000, "67 megapixels")])
def test_the_size_limit_is_checked_from_the_header(tmp_path, suffix, side, cause):
    (tmp_path / f"a.{suffix}").write_bytes(create_header(suffix, side))
    with pytest.raises(UserError, match=rf"a\.{suffix}: .*{cause}"):
        read_depth(tmp_path / f"a.{suffix}", 1000)


def test_an_npz_archive_named_npy_is_identified(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.savez(file, depth=METRES)
    with pytest.raises(UserError, match=r"a\.npy: .*np\.savez"):
        read_depth(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", ["png", "tiff", "npy", "exr", "pgm", "pfm", "jpg", "bmp", "webp"])
def test_corrupt_bytes_raise_only_user_error(tmp_path, suffix):
    path, rng = tmp_path / f"a.{suffix}", np.random.default_rng(0)
    values = rng.integers(1, 60, (8, 8)).astype({"png": "u2", "pgm": "u2"}.get(suffix, "f4"))
    if suffix == "npy":
        np.save(path, values)
    elif suffix == "exr":
        OpenEXR.File({}, {"Z": values}).write(str(path))
    else:
        cv2.imwrite(str(path), values.astype("u1") if suffix in ("jpg", "bmp", "webp") else values)
    original, error_count = np.fromfile(path, np.uint8), 0
    for _ in range(100):
        content = original.copy()
        content[rng.integers(0, len(content), 3)] = rng.integers(0, 256, 3)
        content.tofile(path)
        try:
            assert read_depth(path, 1).ndim == 2
        except UserError:
            error_count += 1
    assert error_count > 0
