"""Every Python example in the README and the manual runs, and every link between their pages resolves."""

import re
from pathlib import Path

import pytest

from keras_rgbd import assets

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.stem
)
def test_examples_run(page, data, tmp_path, monkeypatch):
    for directory in data.iterdir():
        (tmp_path / directory.name).symlink_to(directory)
    (tmp_path / "room.jpg").symlink_to(data / "nyu" / "train" / "rgb_00018.jpg")
    (tmp_path / "bike.jpg").symlink_to(assets.IMAGE_PATH)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]
