"""`jldcf app` in a real browser. Run as a script, this file serves it with the fake networks of `tests`."""

import io
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from PIL import ExifTags, Image

from keras_jldcf import SaliencyDetector
from keras_rgbd_apps.jldcf.cli import main
from keras_rvtaf import DepthEstimator
from tests import depth_scenes, fakes

ROOM, METRES = depth_scenes.create_room((480, 640))  # a box at 2 m on rows 120:360 and columns 160:320
ROOM[ROOM[..., 0] > 51, 1:] = 40  # a plain wall, from which the fake detector separates the box exactly
FOCAL = math.sqrt(480 * 640)
BOX, WALL = (240, 240), (520, 100)
DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The command, on a free port. It must contact no other host, print no error, and leave no file."""
    pytest.importorskip("uvicorn")
    directory = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    environment = os.environ | {"TMPDIR": str(directory), "PYTHONPATH": str(Path(__file__).parents[3])}
    command = [sys.executable, __file__, "app", "--port", str(port)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            url = f"http://127.0.0.1:{port}/"
            assert url in child.stdout.readline()
            yield SimpleNamespace(url=url, port=port)
        finally:
            child.send_signal(signal.SIGTERM)
            errors = child.communicate(timeout=300)[1]
    assert errors == "Terminated.\n"
    assert not list(directory.iterdir())


@pytest.fixture
def open_page(server, chromium):
    """Opens the UI, with an image if one is passed. No page may raise an error or request another origin."""
    pages, urls, errors = [], [], []

    def open_with(pixels=None, **options):
        pages.append(page := chromium.new_page(**(DESKTOP | options)))
        page.set_default_timeout(300_000)
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(server.url)
        if pixels is not None:
            upload_file(page, "room.png", encode_image(pixels))
        return page

    yield open_with
    for page in pages:
        page.close()
    assert errors == []
    assert [url for url in urls if not url.removeprefix("blob:").startswith(server.url)] == []


def encode_image(pixels, image_format="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def wait_until_idle(page):
    page.evaluate("new Promise(requestAnimationFrame)")  # input events that are queued until the next frame
    page.locator("body[aria-busy=false]").wait_for()


def upload_file(page, name, content, selector="#image-file"):
    page.locator(selector).set_input_files({"name": name, "mimeType": "", "buffer": content})
    wait_until_idle(page)


def get_text(page, selector):
    wait_until_idle(page)
    return page.locator(selector).inner_text()


def get_numbers(page, reading_name):
    """Return a reading's value and the two ends of its interval."""
    return [float(number) for number in re.findall(r"[\d.]+", get_text(page, f"[data-reading={reading_name}] dd"))]


def convert_to_screen(page, pixel):
    page.locator("#stage").scroll_into_view_if_needed()
    bounds = page.locator("#stage").bounding_box()
    return bounds["x"] + (pixel[0] + 0.5) / 640 * bounds["width"], bounds["y"] + (pixel[1] + 0.5) / 480 * bounds[
        "height"
    ]


def select_pixel(page, pixel):
    page.mouse.click(*convert_to_screen(page, pixel))


def drag_between(page, start, end):
    page.mouse.move(*convert_to_screen(page, start))
    page.mouse.down()
    page.mouse.move(*convert_to_screen(page, end), steps=2)
    page.mouse.up()


def add_known_point(page, pixel, text):
    page.get_by_role("button", name="Add a known depth").click()
    select_pixel(page, pixel)
    page.keyboard.type(f"{text}\n")


def enter_text(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Tab")


def select_tab(page, name, action="click"):
    getattr(page.get_by_role("tab", name=name), action)()
    page.get_by_role("tab", name=name, selected=True).wait_for()
    wait_until_idle(page)


def download_file(page, name):
    page.locator("details").evaluate("details => details.open = true")
    with page.expect_download() as download:
        page.locator(f"#downloads [data-download={name}]").click()
    return download.value.suggested_filename, io.BytesIO(download.value.path().read_bytes())


def capture_pixels(page, selector="#stage"):
    """Return what an element shows, at the size of `ROOM`."""
    wait_until_idle(page)
    page.evaluate("Promise.all([...document.querySelectorAll('img[src]')].map(image => image.decode()))")
    screenshot = Image.open(io.BytesIO(page.locator(selector).screenshot()))
    return np.asarray(screenshot.convert("RGB").resize((640, 480)), int)


def locate_box(page):
    """Return the (row, column) of the green box's centre in the mesh viewer."""
    pixels = capture_pixels(page, "#mesh")
    return np.argwhere((pixels[..., 1] > 210) & (pixels[..., 0] < 70)).mean(axis=0)


def compute_distance(a, b, log_error):
    """Return the metres between two pixels, if `a` is farther and `b` is nearer by `log_error`."""
    point_a, point_b = (np.array([x - 319.5, y - 239.5, FOCAL]) * METRES[y, x] / FOCAL for x, y in (a, b))
    return math.dist(point_a * math.exp(log_error), point_b * math.exp(-log_error))


def test_the_sample_shows_every_view_and_calls_no_estimate_true(open_page):
    page = open_page()
    page.get_by_role("button", name="sample").click()
    assert "Middlebury" in get_text(page, "#credit")
    assert (
        page.locator("#tabs img").evaluate_all(
            "images => Promise.all(images.map(i => createImageBitmap(i).then(b => b.width)))"
        )
        == [741] * 5
    )
    assert "true" not in get_text(page, "body").lower()


def test_every_reading_has_its_interval_and_markers_can_be_dragged(open_page):
    page = open_page(ROOM)
    select_pixel(page, BOX)
    select_pixel(page, WALL)
    interval = np.exp([0, -0.3, 0.3])
    assert get_numbers(page, "A") == pytest.approx(2 * interval, abs=0.02)
    assert get_numbers(page, "B") == pytest.approx(METRES[WALL[::-1]] * interval, abs=0.04)
    distances = [compute_distance(BOX, WALL, error) for error in (0, 0.3, -0.3)]
    assert get_numbers(page, "distance") == pytest.approx(distances, abs=0.05)
    for name, expected in (("distance", 2), ("width", 2 * 160 / FOCAL), ("height", 2 * 240 / FOCAL)):
        assert get_numbers(page, f"object-{name}") == pytest.approx(expected * interval, abs=0.04)
    drag_between(page, WALL, (326, 240))
    assert get_numbers(page, "B")[1] == 2  # beside the outline, the interval includes the box
    drag_between(page, (326, 240), (240, 320))
    assert get_numbers(page, "distance")[0] == pytest.approx(2 * 80 / FOCAL, abs=0.02)


def test_what_is_on_screen_is_what_is_downloaded(open_page):
    page = open_page(ROOM)
    select_pixel(page, BOX)
    expected = 2 * (320 / math.tan(math.radians(45))) / FOCAL
    page.get_by_label("Field of view").fill("90°")  # neither Enter nor Tab
    filename, file = download_file(page, "array")
    assert (filename, np.load(file)[BOX[::-1]]) == ("room.depth.npy", pytest.approx(expected, abs=0.01))
    assert get_numbers(page, "A")[0] == pytest.approx(expected, abs=0.01)
    enter_text(page, "Field of view", "179")
    assert "between 4° and 130°" in get_text(page, "#fov-error")
    assert np.load(download_file(page, "array")[1])[BOX[::-1]] == get_numbers(page, "A")[0] == pytest.approx(2)


def test_every_download_arrives_under_its_name(open_page):
    page = open_page(ROOM)
    names = page.locator("#downloads button").evaluate_all("buttons => buttons.map(button => button.dataset.download)")
    files = {}
    for name in names:
        filename, files[filename.removeprefix("room.")] = download_file(page, name)
    assert set(files) == {
        *("depth.png", "depth.npy", "depth.ply", "uncertainty.npy", "object.ply", "glb", "bokeh.jpg"),
        *("disparity.png", "normals.png", "normals-controlnet.png", "cutout.png", "alpha.png", "mask.png"),
    }
    assert Image.open(files["depth.png"]).getpixel(BOX) == 2000
    assert np.median(trimesh.load(files["object.ply"], "ply").vertices[:, 2]) == pytest.approx(2, abs=0.02)
    assert trimesh.load_mesh(files["glb"], "glb").bounds[:, 2] == pytest.approx([-6, -2], abs=0.1)


def test_known_points_stay_where_they_were_set_and_can_be_edited_and_removed(open_page):
    page = open_page(ROOM)
    add_known_point(page, (200, 200), "3,5")
    select_pixel(page, BOX)
    select_pixel(page, WALL)
    enter_text(page, "Known depth 1", "3 m")
    assert [get_numbers(page, name)[0] for name in "AB"] == pytest.approx([3, 1.5 * METRES[WALL[::-1]]], rel=0.02)
    add_known_point(page, (520, 140), "15")
    assert "2 known points" in get_text(page, "#scale")
    assert [get_numbers(page, name)[0] for name in "AB"] == pytest.approx([3, 15], rel=0.1)
    assert np.load(download_file(page, "array")[1])[140, 520] == pytest.approx(15, rel=0.02)

    page.get_by_label("Remove known point 1").click()
    assert page.get_by_label("Known depth 1").input_value() == "15"
    assert page.locator(".marker.known").count() == 1
    assert get_numbers(page, "A")[0] == pytest.approx(2 * 15 / METRES[140, 520], rel=0.02)
    for text, expected in (("1e40", "between 1 cm"), ("<b>x", "“<b>x” is not a number"), ("5600", "millimetres")):
        enter_text(page, "Known depth 1", text)
        assert expected in get_text(page, "aside")
        assert get_numbers(page, "A")[0] == 2


def test_a_scene_without_scale_has_no_metres_and_tabs_are_independent(open_page):
    page, other_page = open_page(depth_scenes.create_street((480, 640))[0]), open_page(ROOM)
    select_pixel(page, BOX)
    select_pixel(page, (500, 20))
    assert "No metres" in get_text(page, "#scale")
    assert get_numbers(page, "A") == []
    assert "Sky" in get_text(page, "[data-reading=B]")
    assert download_file(page, "depth")[0] == "room.depth.relative.png"
    page.get_by_label("This is a room").check()
    assert get_numbers(page, "A")[0] == 2
    assert "as a room" not in get_text(other_page, "#scale")


def test_the_cutout_takes_backgrounds_a_box_and_a_crop(open_page):
    two_boxes = ROOM.copy()
    two_boxes[150:330, 440:560] = (51, 230, 20)
    page = open_page(two_boxes)
    select_tab(page, "Cut-out")
    page.get_by_label("White").check()
    assert capture_pixels(page)[[20, 240], [20, 240]] == pytest.approx(np.array([[255] * 3, [51, 230, 20]]), abs=4)
    upload_file(page, "blue.png", encode_image(np.full((9, 9, 3), (0, 0, 200), "uint8")), "#background-file")
    page.get_by_role("button", name="Select with a box").click()
    drag_between(page, (420, 130), (580, 350))
    assert capture_pixels(page)[240, [240, 500]] == pytest.approx(np.array([[0, 0, 200], [51, 230, 20]]), abs=4)
    page.get_by_label("Crop to the object").check()
    filename, file = download_file(page, "cutout")
    assert (filename, Image.open(file).size) == ("room.cutout.jpg", pytest.approx((138, 198), abs=10))


def test_an_image_without_an_object_offers_no_cutout(open_page):
    page = open_page(np.full((480, 640, 3), 128, "uint8"))
    select_tab(page, "Cut-out")
    assert "No salient object" in get_text(page, "aside")
    assert not page.locator("#download").is_visible()
    assert page.locator("#downloads [data-download=cutout]").count() == 0


def test_a_phone_shows_readings_on_the_image_and_works_by_touch(open_page):
    striped = ROOM.copy()
    striped[:, 400:, 1] = np.where(np.arange(480) // 6 % 2, 40, 200)[:, None]
    page = open_page(striped, **PHONE)
    page.touchscreen.tap(*convert_to_screen(page, (630, 8)))
    assert "≈ 5.9" in get_text(page, ".marker .label")
    stage, label = (page.locator(selector).bounding_box() for selector in ("#stage", ".marker .label"))
    assert stage["height"] > 240
    assert stage["x"] <= label["x"] <= stage["x"] + stage["width"] - label["width"]
    assert stage["y"] <= label["y"] <= stage["y"] + stage["height"] - label["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    select_tab(page, "Bokeh", "tap")
    assert capture_pixels(page)[300:400, 500, 1].std() < 15
    page.touchscreen.tap(*convert_to_screen(page, WALL))
    assert capture_pixels(page)[300:400, 500, 1].std() > 45
    assert np.asarray(Image.open(download_file(page, "bokeh")[1]))[300:400, 500, 1].std() > 70

    select_tab(page, "Cut-out", "tap")
    page.get_by_role("button", name="Select with a box").tap()
    wait_until_idle(page)
    for corner in ((140, 100), (340, 380)):
        page.touchscreen.tap(*convert_to_screen(page, corner))
        wait_until_idle(page)
    assert page.locator("#box").bounding_box()["width"] == pytest.approx(200 / 640 * stage["width"], abs=3)


def test_the_mesh_is_upright_and_rotates(open_page):
    page = open_page(np.roll(ROOM, -100, axis=0))
    select_tab(page, "Mesh")
    row, column = locate_box(page)
    assert row < 220
    assert column < 300
    page.locator("#mesh").drag_to(
        page.locator("#mesh"), source_position={"x": 99, "y": 99}, target_position={"x": 199, "y": 99}
    )
    assert (dragged_column := locate_box(page)[1]) > column + 30
    page.locator("#mesh").press("ArrowLeft")
    assert locate_box(page)[1] < dragged_column - 5


def test_the_keyboard_alone_reads_and_calibrates_and_downloads(open_page):
    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    def move_focus_to(selector):
        wait_until_idle(page)
        for _ in range(25):
            press_keys("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    page = open_page(ROOM)
    move_focus_to("#stage")
    press_keys("Shift+ArrowLeft", "Enter")
    assert get_numbers(page, "A")[0] == 2
    press_keys("Tab", "Shift+ArrowRight", "Shift+ArrowRight")
    assert get_numbers(page, "A")[0] == pytest.approx(METRES[240, 390], abs=0.03)
    press_keys("Delete")
    wait_until_idle(page)
    assert page.locator(".marker").count() == 0
    move_focus_to("#add-known")
    press_keys("Enter", "Enter", "4", "Enter")
    assert get_numbers(page, "object-distance")[0] == pytest.approx(4, abs=0.05)
    move_focus_to("[role=tab]")
    press_keys("ArrowRight", "ArrowRight")
    move_focus_to("#download")
    with page.expect_download() as download:
        press_keys("Enter")
    assert download.value.suggested_filename == "room.normals.png"


@pytest.mark.parametrize("colour_scheme", ["light", "dark"])
def test_text_has_enough_contrast_and_the_width_is_constant(open_page, colour_scheme):
    def compute_luminance(colour):
        levels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
        return np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]

    page = open_page(depth_scenes.create_street((480, 640))[0], color_scheme=colour_scheme)
    initial_bounds = page.locator("#backdrop").bounding_box()
    enter_text(page, "Field of view", "wide " * 40)
    wait_until_idle(page)
    assert page.locator("#backdrop").bounding_box() == initial_bounds
    colour_pairs = page.locator("button:enabled, p, dt, h2, label, summary").evaluate_all(
        """elements => elements.filter(element => element.checkVisibility()).map(element => {
            let parent = element;
            while (getComputedStyle(parent).backgroundColor === "rgba(0, 0, 0, 0)") parent = parent.parentElement;
            return [getComputedStyle(element).color, getComputedStyle(parent).backgroundColor];
        })"""
    )
    luminances = np.array([sorted(map(compute_luminance, pair)) for pair in colour_pairs]) + 0.05
    assert (luminances[:, 1] / luminances[:, 0]).min() > 4.5
    assert np.ptp(capture_pixels(page, "#is-room")) > 60


def test_files_are_read_as_they_were_saved_and_names_stay_text(open_page):
    pytest.importorskip("pillow_heif").register_heif_opener()
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    page = open_page()
    upload_file(page, "phone.HEIC", encode_image(ROOM[:60, :80], "HEIF", exif=exif.tobytes()))
    assert page.locator("#fov").get_attribute("placeholder") == "67° from EXIF"  # 2 · atan(34.6 mm / 2 / 26 mm)

    exif[ExifTags.Base.Orientation] = 6
    upload_file(page, name := "写真 <i>&amp; #1.jpg", encode_image(ROOM, "JPEG", exif=exif))
    assert get_text(page, "#image-name") == name
    assert page.locator("#image").evaluate("image => image.decode().then(() => image.naturalWidth)") == 480
    truncated = encode_image(ROOM, "JPEG")[:-2000]
    for content, cause in ((b"text", "is not an image"), (truncated, "is truncated"), (b"", "is empty")):
        upload_file(page, "bad.jpg", content)
        assert get_text(page, "#error").startswith(f"bad.jpg: {cause}")


@pytest.mark.parametrize("size", [(1, 1), (3, 5000)])
def test_a_tiny_or_thin_image_has_its_views(open_page, size):
    page = open_page(depth_scenes.create_texture(size))
    assert get_text(page, "#error") == ""
    assert page.locator("#tabs img[src]").count() >= 4


def test_a_foreign_host_or_origin_is_rejected(server, open_page):
    request, url = open_page().request, f"{server.url}images/sample"
    assert request.post(url, headers={"Host": f"localhost:{server.port}"}).status == 200
    assert request.post(url, headers={"Host": f"foreign.invalid:{server.port}"}).status == 400
    assert request.get(server.url, headers={"Host": "foreign.invalid"}).status == 400
    assert request.post(url, headers={"Origin": "http://foreign.invalid"}).status == 403


def test_a_background_is_never_opened_as_a_path(server, open_page, tmp_path):
    request = open_page().request
    Image.fromarray(ROOM).save(path := tmp_path / "private.png")
    url = f"{server.url}images/{request.post(f'{server.url}images/sample').json()['id']}/views/cutout"
    assert request.get(url, params={"settings": json.dumps({"background": str(path)})}).status == 422


def test_a_port_in_use_and_a_missing_extra_get_one_line(server, monkeypatch, capsys):
    assert main(["app", "--port", str(server.port)]) == 1
    assert f"port {server.port} is in use" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "keras_rgbd_apps.web.server")
    assert main(["app"]) == 1
    assert "[app]" in capsys.readouterr().err


if __name__ == "__main__":

    def reject_other_hosts(event, arguments):
        if event in ("socket.getaddrinfo", "socket.connect", "socket.bind"):
            host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
            if host not in ("127.0.0.1", "::1", "localhost"):
                print(event, host, file=sys.stderr)
                raise PermissionError(host)

    sys.addaudithook(reject_other_hosts)
    # A scene with a sky has no metres.
    estimator = depth_scenes.create_estimator(predict_score=lambda image: -8 if (image[..., 2] > 240).any() else 8)
    DepthEstimator.load = lambda *arguments: estimator
    SaliencyDetector.load = lambda *arguments: fakes.create_detector()
    sys.exit(main())
