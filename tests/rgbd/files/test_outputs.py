import errno
import os
import subprocess
import sys

import pytest

from keras_rgbd.errors import UserError
from keras_rgbd.files.outputs import check_directory_is_writable, remove_abandoned_files, write_atomically


def test_file_appears_only_when_complete_with_default_permissions(tmp_path):
    path = tmp_path / "a/b" / ("long" * 62 + ".png")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert (temporary_path.suffix, temporary_path.parent, path.exists()) == (".png", path.parent, False)
    (tmp_path / "plain").touch()
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), UserError)],
)
@pytest.mark.parametrize("method_name", ["touch", "mkdir"])
def test_failure_leaves_only_the_old_file(tmp_path, error, expected_type, method_name):
    (tmp_path / "a").write_text("old")
    with pytest.raises(expected_type), write_atomically(tmp_path / "a") as temporary_path:
        getattr(temporary_path, method_name)()
        raise error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_directory_is_written_but_never_replaced(tmp_path):
    with write_atomically(tmp_path / "model") as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "weights").write_text("first")
    with pytest.raises(UserError, match="non-empty directory"), write_atomically(tmp_path / "model"):
        pass
    assert (tmp_path / "model/weights").read_text() == "first"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("file/a.png", "Not a directory.*writable directory"), ("a" * 300, "too long.*shorter name")],
)
def test_write_errors_name_the_cause_and_its_fix(tmp_path, name, expected):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=expected), write_atomically(tmp_path / name) as temporary_path:
        temporary_path.touch()
    with pytest.raises(UserError, match=expected):
        check_directory_is_writable(tmp_path / name)
    check_directory_is_writable(tmp_path / "new/nested")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_temporary_files_are_removed_only_after_their_writer_is_killed(tmp_path):
    program = """
import sys
from keras_rgbd.files.outputs import write_atomically
with write_atomically(sys.argv[1]) as path:
    path.touch()
    print(path, flush=True)
    sys.stdin.read()
"""
    (tmp_path / ".partial-notes.txt").touch()
    (tmp_path / ".partial-0123456789ab.png").touch()  # version 0.3.0 held no lock
    command = [sys.executable, "-c", program, tmp_path / "a.png"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        temporary_path = tmp_path / process.stdout.readline().strip()
        remove_abandoned_files(tmp_path)
        assert temporary_path.is_file()
        process.kill()
    remove_abandoned_files(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".partial-notes.txt"]
