import io
import itertools
import os
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

from keras_rgbd.errors import UserError
from keras_rgbd.files import decoding
from keras_rgbd.files.image_metadata import CameraTags
from keras_rgbd.files.images import convert_colour_profile, read_image, write_image

pytestmark = pytest.mark.filterwarnings("error")

RGB = np.random.default_rng(0).integers(0, 256, (40, 20, 3), np.uint8)
SMOOTH = np.dstack([*np.mgrid[:40, :20] * 5, np.full((40, 20), 90)]).astype(np.uint8)
STORE_BY_ORIENTATION = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: a[::-1, ::-1],
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def compute_mean_error(pixels, expected):
    assert (pixels.shape, pixels.dtype) == (expected.shape, np.uint8)
    return np.abs(pixels.astype(int) - expected).mean()


@pytest.mark.parametrize("orientation", STORE_BY_ORIENTATION)
@pytest.mark.parametrize("suffix", [".JPG", ".png", ".webp", ".tiff", ".heic"])
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    pillow_heif.register_heif_opener()
    exif, path = Image.Exif(), tmp_path / f"写真{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(STORE_BY_ORIENTATION[orientation](SMOOTH)).save(path, exif=exif.tobytes())
    assert compute_mean_error(read_image(path).pixels, SMOOTH) < 3
    with path.open("rb") as file, Image.open(file) as image:
        assert compute_mean_error(read_image(image).pixels, SMOOTH) < 3
        assert compute_mean_error(read_image(image).pixels, SMOOTH) < 3


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_every_mode_gives_the_same_pixels(tmp_path, mode):
    expected = np.repeat(RGB[..., :1] // 128 * 255, 3, axis=2)
    Image.fromarray(expected).convert(mode).save(tmp_path / "a.tif")
    decoded = read_image(tmp_path / "a.tif")
    assert compute_mean_error(decoded.pixels, expected) == 0
    assert decoded.alpha is None


def test_transparency_is_returned_as_alpha(tmp_path):
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(tmp_path / "a.png")
    decoded = read_image(str(tmp_path / "a.png"))
    assert compute_mean_error(decoded.pixels, RGB) == compute_mean_error(decoded.alpha, RGB[..., 0]) == 0
    palette = Image.fromarray(RGB).quantize(4)
    palette.save(tmp_path / "p.png", transparency=2)
    assert ((read_image(tmp_path / "p.png").alpha == 0) == (np.asarray(palette) == 2)).all()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_16_bit_grey_is_scaled(tmp_path, suffix):
    Image.fromarray(np.array([[0, 257, 32896, 65535]], np.uint16)).save(tmp_path / f"a{suffix}")
    assert read_image(tmp_path / f"a{suffix}").pixels[0, :, 1].tolist() == [0, 1, 128, 255]


def test_the_profile_is_kept_and_corrupt_exif_is_not_fatal(tmp_path):
    icc = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(SMOOTH).save(tmp_path / "a.png", "JPEG", icc_profile=icc, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff1")
    decoded = read_image(tmp_path / "a.png")
    assert (decoded.icc, decoded.camera_tags) == (icc, CameraTags())
    assert compute_mean_error(decoded.pixels, SMOOTH) < 3


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp", ".gif", ".heic", ".avif"])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.7])
def test_a_truncated_file_raises_a_one_line_error(tmp_path, capfd, suffix, fraction):
    pillow_heif.register_heif_opener()
    path = tmp_path / f"a{suffix}"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(UserError, match=rf"a\{suffix}: is (empty|truncated|not an image)[^\n]*$"):
        read_image(path)
    assert capfd.readouterr().err == ""


def test_missing_and_other_files_are_named(tmp_path):
    (tmp_path / "text.jpg").write_text("not an image")
    for name, cause in [("text.jpg", "is not an image"), ("gone.jpg", "can't be read")]:
        with pytest.raises(UserError, match=f"{name}: {cause}"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("side", [8500, 10_000, 60_000])
def test_a_huge_image_is_rejected_from_its_header(tmp_path, side):
    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT")
    with pytest.raises(UserError, match="megapixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    "array", [RGB, RGB / 255, RGB.astype("f4"), RGB.astype(int), RGB.astype("u2") * 257, np.dstack([RGB, RGB[..., 0]])]
)
def test_arrays_of_an_unambiguous_range_are_scaled(array):
    assert compute_mean_error(read_image(array).pixels, RGB) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1), (1, 1, 3), (1, 1, 4)])
def test_a_single_pixel_is_read(shape):
    assert read_image(np.full(shape, 7, np.uint8)).pixels.tolist() == [[[7, 7, 7]]]


@pytest.mark.parametrize(
    "source",
    [RGB / 127.5 - 1, RGB / 200, RGB * 4.0, RGB * np.nan, RGB > 9, RGB.T, RGB[None], RGB[..., :2], RGB[:0], None],
)
def test_ambiguous_arrays_are_rejected_with_the_expected_format(source):
    with pytest.raises(UserError, match="; pass "):
        read_image(source)


def test_an_array_is_copied():
    buffer = RGB.copy()
    decoded = read_image(buffer)
    buffer[:] = 0
    np.testing.assert_array_equal(decoded.pixels, RGB)


def encode_image(pixels, image_format, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def create_xmp(attributes="", elements=""):
    namespaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("rdf", "tiff", "exif", "GPano", "crs"))
    description = f"<rdf:Description {namespaces} {attributes}>{elements}</rdf:Description>"
    return f'<?xpacket begin="\ufeff"?>{description}<?xpacket end="w"?>\0'.encode()


XMP_ORIENTATIONS = {
    "attribute": create_xmp('tiff:Orientation="6"'),
    "element": create_xmp(elements="<tiff:Orientation>6</tiff:Orientation>"),
    "single quotes": create_xmp("tiff:Orientation = '6'"),
    "white space": create_xmp(elements="<tiff:Orientation>\n 6\n</tiff:Orientation>"),
}


# Pillow rotates a TIFF itself, and parses only the first two syntaxes.
@pytest.mark.parametrize(
    ("image_format", "syntax"),
    [*itertools.product(["JPEG", "PNG", "WEBP"], XMP_ORIENTATIONS), ("TIFF", "attribute"), ("TIFF", "element")],
)
@pytest.mark.parametrize("exif_orientation", [None, 8])
def test_xmp_orientation_applies_unless_exif_has_one(image_format, syntax, exif_orientation):
    xmp = XMP_ORIENTATIONS[syntax]
    exif, text = Image.Exif(), PngInfo()
    exif[0x010F] = "Maker"
    if exif_orientation:
        exif[0x0112] = exif_orientation
    if image_format == "TIFF":
        exif[700] = xmp
    text.add_itxt("XML:com.adobe.xmp", xmp.decode().rstrip("\0"))
    stored = STORE_BY_ORIENTATION[exif_orientation or 6](SMOOTH)
    content = encode_image(stored, image_format, exif=exif, xmp=xmp, pnginfo=text)
    image = Image.open(io.BytesIO(content))
    for source in (content, image, image):
        assert compute_mean_error(read_image(source).pixels, SMOOTH) < 3


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize(("unit", "resolution"), [(None, 5080), (2, 5080), (3, 2000), (4, 200)])
def test_camera_tags_are_read_from_exif(image_format, unit, resolution):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x010F], exif[0x0110] = "Canon", "EOS 80D "
    tags = {0x920A: 50.0, 0xA405: 80, 0xA20E: float(resolution), 0xA002: 6000, 0xA003: 4000, 0xA404: 2.0}
    exif[0x8769] = tags | ({0xA210: unit} if unit else {})
    expected = CameraTags(80, 50, pytest.approx(200), (4000, 6000), 2, make="Canon", model="EOS 80D")
    assert read_image(encode_image(SMOOTH, image_format, exif=exif.tobytes())).camera_tags == expected


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('exif:FocalLength="425/100" exif:FocalLengthIn35mmFilm="26"', CameraTags(26, 4.25)),
        ('exif:FocalLength="0/0" exif:FocalLengthIn35mmFilm="wide" exif:DigitalZoomRatio="0/1"', CameraTags()),
        ('GPano:ProjectionType="Equirectangular"', CameraTags(projection="equirectangular", is_panorama=True)),
        ('exif:CustomRendered="6"', CameraTags(is_panorama=True)),
        ('crs:HasCrop="True"', CameraTags(is_cropped=True)),
        ('exif:FocalLength="not closed', CameraTags()),
    ],
)
def test_camera_tags_are_read_from_xmp(attributes, expected):
    assert read_image(encode_image(SMOOTH, "JPEG", xmp=create_xmp(attributes))).camera_tags == expected


TEXTURE = cv2.resize(RGB, (400, 300), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"quality": 100}])
@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.7])
def test_a_jpeg_with_zeroed_data_is_rejected(capfd, options, fraction):
    content = bytearray(encode_image(TEXTURE, "JPEG", **options))
    offset = int(fraction * len(content))
    content[offset : offset + 4096] = bytes(4096)
    with pytest.raises(UserError, match="corrupt"):
        read_image(bytes(content))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "modify",
    [
        pytest.param(lambda content: content + b"an appended video" * 99, id="trailer"),
        pytest.param(lambda content: content[:-2], id="no end marker"),
        pytest.param(lambda content: content[:-2] + bytes(900) + content[-2:], id="zero padding"),
        pytest.param(lambda content: content[:20] + b"ab" + content[20:], id="bytes between segments"),
        pytest.param(lambda content: content[:11] + b"\2" + content[12:], id="unknown JFIF version"),
    ],
)
def test_harmless_jpeg_deviations_are_accepted(capfd, modify):
    content = encode_image(TEXTURE, "JPEG")
    np.testing.assert_array_equal(read_image(modify(content)).pixels, Image.open(io.BytesIO(content)))
    assert capfd.readouterr().err == ""


def test_pipes_and_file_objects_are_read(monkeypatch):
    content = encode_image(RGB, "PNG")
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb"):
        with os.fdopen(write_descriptor, "wb") as pipe:
            pipe.write(content)
        np.testing.assert_array_equal(read_image(f"/dev/fd/{read_descriptor}").pixels, RGB)
    np.testing.assert_array_equal(read_image(io.BytesIO(content)).pixels, RGB)
    monkeypatch.setattr(decoding, "MAX_STREAM_BYTES", 100)
    with pytest.raises(UserError, match="limit"):
        read_image(io.BytesIO(content))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_the_profile_and_dpi_are_written(tmp_path, suffix):
    icc, path = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), tmp_path / f"a{suffix}"
    write_image(path, SMOOTH, icc, (300, 150), quality=95)
    with Image.open(path) as image:
        assert (image.info["icc_profile"], image.info["dpi"]) == (icc, pytest.approx((300, 150), abs=0.02))
        assert compute_mean_error(np.asarray(image), SMOOTH) < 1
    write_image(path, SMOOTH)
    assert (read_image(path).icc, read_image(path).dpi) == (None, None)


def test_dpi_follows_the_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read_image(encode_image(RGB, "JPEG", exif=exif, dpi=(300, 150))).dpi == (150, 300)


def test_colours_are_converted_between_profiles():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")  # red and blue
    assert compute_mean_error(convert_colour_profile(RGB, None, swapped), RGB[..., ::-1]) < 1
    assert compute_mean_error(convert_colour_profile(RGB, b"not a profile", None), RGB) == 0


def test_an_image_that_pillow_has_rotated_is_not_rotated_again():
    content = encode_image(STORE_BY_ORIENTATION[6](SMOOTH), "JPEG", xmp=create_xmp('tiff:Orientation="6"'))
    assert compute_mean_error(read_image(ImageOps.exif_transpose(Image.open(io.BytesIO(content)))).pixels, SMOOTH) < 3


def test_the_thumbnail_of_a_raw_file_is_rejected():
    with pytest.raises(UserError, match="camera raw"):
        read_image(encode_image(RGB, "TIFF", tiffinfo={254: 1}))


@pytest.mark.parametrize("mode", ["L", "CMYK"])
def test_grey_and_cmyk_jpegs_are_read(tmp_path, mode):
    expected = SMOOTH[..., [0, 0, 0]] if mode == "L" else SMOOTH
    Image.fromarray(expected).convert(mode).save(tmp_path / "a.jpg", quality=95)
    assert compute_mean_error(read_image(tmp_path / "a.jpg").pixels, expected) < 1
