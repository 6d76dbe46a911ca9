import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.files.manifest import MANIFEST_FILENAME, read_records
from keras_rgbd.files.ownership import OutputTarget, stage_named_output, stage_outputs


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("kitchen/a.jpg", "bath/a.jpg"):
        write_text(name, name)


def write_text(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def save_text(source, text, endings=(".png",), producer="rvtaf", stem="out/a", **options):
    with stage_outputs(OutputTarget(Path(stem), Path(source), **options), producer) as batch:
        for ending in endings:
            batch.add_file(ending, ending.replace(".relative", "")).write_text(text)
    return batch.paths


def read_files(directory="out"):
    paths = (path for path in Path(directory).rglob("*") if path.is_file() and path.name != MANIFEST_FILENAME)
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def test_repeat_replaces_the_result_even_after_the_input_is_edited():
    save_text("kitchen/a.jpg", "first")
    write_text("kitchen/a.jpg", "retouched")
    assert save_text("bath/../kitchen/a.jpg", "second") == [Path("out/a.png")]
    assert read_files() == {"a.png": "second"}


def test_foreign_file_survives_and_moves_every_format_to_one_other_stem(caplog):
    write_text("out/a.png", "measured")
    for text in ("first", "second"):
        save_text("kitchen/a.jpg", text, (".png", ".npy"))
    assert read_files() == {"a.png": "measured", "a.jpg.png": "second", "a.jpg.npy": "second"}
    assert len(caplog.messages) == 1
    assert "a.jpg.*" in caplog.messages[0]


def test_results_of_other_inputs_and_producers_survive():
    for suffix in ("1", "2"):
        save_text("kitchen/a.jpg", f"kitchen{suffix}")
        save_text("bath/a.jpg", f"bath{suffix}", (".relative.png",))
        save_text("kitchen/a.jpg", f"mask{suffix}", producer="jldcf")
    assert read_files() == {"a.png": "kitchen2", "a.jpg.relative.png": "bath2", "a.jpg-2.png": "mask2"}


def test_edited_result_survives():
    save_text("kitchen/a.jpg", "first")
    write_text("out/a.png", "fixed")
    for text in ("second", "third"):
        save_text("kitchen/a.jpg", text)
    assert read_files() == {"a.png": "fixed", "a.jpg.png": "third"}


@pytest.mark.parametrize("link_target", ["../elsewhere", "missing"])
def test_link_at_an_output_path_survives(link_target):
    write_text("elsewhere", "result")
    Path("out").mkdir()
    Path("out/a.png").symlink_to(link_target)
    assert save_text("kitchen/a.jpg", "result") == [Path("out/a.jpg.png")]
    assert Path("out/a.png").is_symlink()


def test_input_survives_even_if_the_result_is_identical():
    write_text("out/a.png", "black")
    assert save_text("out/a.png", "black") == [Path("out/a.png.png")]


def test_stale_variant_is_removed_unless_edited_or_of_another_format():
    save_text("kitchen/a.jpg", "metric", (".png", ".npy", ".ply"))
    write_text("out/a.npy", "edited")
    save_text("kitchen/a.jpg", "relative", (".relative.png", ".relative.npy"))
    expected = {"a.npy": "edited", "a.ply": "metric", "a.relative.png": "relative", "a.relative.npy": "relative"}
    assert read_files() == expected


@pytest.mark.parametrize(
    ("transfer", "source", "stem"),
    [
        (lambda: shutil.move("project", "moved"), "moved/in/a.jpg", "moved/out/a"),
        (lambda: shutil.copytree("project", "copy"), "copy/in/a.jpg", "copy/out/a"),
        (lambda: shutil.move("project/in", "moved"), "moved/a.jpg", "project/out/a"),
        (lambda: shutil.move("project/out", "moved"), "project/in/a.jpg", "moved/a"),
    ],
)
def test_ownership_follows_moved_directories(transfer, source, stem):
    write_text("project/in/a.jpg", "image")
    write_text("project/out/a.png", "measured")
    save_text("project/in/a.jpg", "first", stem="project/out/a")
    transfer()
    save_text(source, "second", stem=stem)
    assert read_files(Path(stem).parent) == {"a.png": "measured", "a.jpg.png": "second"}


def test_output_directory_moved_beside_another_image_keeps_its_results():
    save_text("kitchen/a.jpg", "kitchen", stem="kitchen/out/a")
    shutil.move("kitchen/out", "bath/out")
    save_text("bath/a.jpg", "bath", stem="bath/out/a")
    assert read_files("bath/out") == {"a.png": "kitchen", "a.jpg.png": "bath"}


def test_identical_copy_of_the_input_gets_its_own_result():
    shutil.copy("kitchen/a.jpg", "bath/a.jpg")
    save_text("kitchen/a.jpg", "with depth")
    save_text("bath/a.jpg", "without")
    assert read_files() == {"a.png": "with depth", "a.jpg.png": "without"}


def test_identical_result_is_recognised_after_the_manifest_is_lost():
    save_text("kitchen/a.jpg", "first")
    Path("out", MANIFEST_FILENAME).write_text("not a database" * 20)
    with pytest.raises(UserError, match="delete it"):
        save_text("kitchen/a.jpg", "first")
    Path("out", MANIFEST_FILENAME).unlink()
    for text in ("first", "second"):
        save_text("kitchen/a.jpg", text)
    assert read_files() == {"a.png": "second"}


def test_manifest_of_another_user_is_not_modified(monkeypatch):
    save_text("kitchen/a.jpg", "kitchen")
    manifest_path = Path("out", MANIFEST_FILENAME)
    expected = manifest_path.read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: path != manifest_path)
    for text in ("first", "second"):
        assert save_text("bath/a.jpg", text) == [Path("out/a.jpg.png")]
    assert manifest_path.read_bytes() == expected
    assert set(read_records(Path("out"))) == {Path("out/a.png"), Path("out/a.jpg.png")}


def test_overwrite_replaces_results_of_other_inputs_but_no_foreign_file():
    write_text("out/b.png", "measured")
    for stem in ("out/a", "out/b"):
        for source in ("kitchen/a.jpg", "bath/a.jpg"):
            save_text(source, source, stem=stem, overwrite=True)
    assert read_files() == {"a.png": "bath/a.jpg", "b.png": "measured", "b-2.png": "bath/a.jpg"}


def test_named_output_replaces_only_itself():
    def write_plot(name, text):
        with stage_named_output(Path(name), "jldcf", "curves") as path:
            assert path.suffix == ".png"
            path.write_text(text)

    save_text("kitchen/a.jpg", "mask", producer="jldcf")
    write_text("out/b.png", "measured")
    for text in ("first", "second"):
        write_plot("out/curves.png", text)
    for name in ("a.png", "b.png"):
        with pytest.raises(UserError, match=f"{name}: exists"):
            write_plot(f"out/{name}", "plot")
    assert read_files() == {"a.png": "mask", "b.png": "measured", "curves.png": "second"}


def test_no_file_appears_if_one_name_is_too_long():
    with pytest.raises(UserError, match=r"too long.*shorter name"):
        save_text("kitchen/a.jpg", "result", (".png", ".preview.jpg"), stem="out/" + "a" * 246)
    assert read_files() == {}


def test_concurrent_writers_never_share_a_name():
    sources = [f"{index}/a.jpg" for index in range(24)]
    for source in sources:
        write_text(source, source)
    with ThreadPoolExecutor(6) as executor:
        list(executor.map(lambda source: save_text(source, source), sources * 2))
    assert sorted(read_files().values()) == sorted(sources)


@pytest.mark.parametrize("seed", range(5))
def test_random_operations_keep_every_edit_and_each_latest_result(seed):
    generator, edits, latest_results = random.Random(seed), {}, {}
    for step in range(60):
        if generator.random() < 0.15:
            name = generator.choice([*read_files(), "a.png", "a.jpg.npy"])
            edits[name] = f"edit {step}"
            write_text(f"out/{name}", edits[name])
            latest_results = {key: result for key, result in latest_results.items() if result[0] != name}
        else:
            options = (["kitchen/a.jpg", "bath/a.jpg"], ["rvtaf", "jldcf"], [".png", ".npy"], ["", ".relative"])
            source, producer, suffix, tag = map(generator.choice, options)
            [path] = save_text(source, f"result {step}", [tag + suffix], producer)
            latest_results[source, producer, suffix] = path.name, f"result {step}"
        assert read_files() == edits | dict(latest_results.values())
