import signal
import subprocess
import sys

import pytest

from keras_rgbd.errors import UserError, format_option
from keras_rgbd_apps.commands.execution import run_command


@pytest.mark.parametrize(
    ("error", "expected_code", "expected_line"),
    [
        (UserError("a\n\x1b[2J.png: is empty"), 1, "error: a\\n\\x1b[2J.png: is empty\n"),
        (PermissionError(13, "Permission denied", "out"), 1, "error: out: Permission denied\n"),
        (MemoryError(), 1, "error: out of memory; use a smaller input, or free some memory\n"),
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
    ],
)
def test_expected_errors_print_one_line(capsys, error, expected_code, expected_line):
    def raise_error():
        raise error

    assert run_command(raise_error) == expected_code
    assert capsys.readouterr() == ("", expected_line)


def test_integer_results_are_exit_codes_and_bugs_propagate():
    assert [run_command(function) for function in (dict, lambda: 2)] == [0, 2]
    with pytest.raises(ZeroDivisionError):
        run_command(lambda: 1 / 0)


def test_option_wording_and_signal_handlers_last_only_for_the_command(capsys):
    handler = signal.getsignal(signal.SIGTERM)
    run_command(lambda: print(format_option("batch_size")))
    assert (capsys.readouterr().out, format_option("batch_size")) == ("--batch-size\n", "batch_size")
    assert signal.getsignal(signal.SIGTERM) == handler


def test_native_logs_are_discarded_and_the_train_commands_import_no_keras():
    program = """
import os, sys
import keras_rgbd_apps.jldcf.train_command, keras_rgbd_apps.rvtaf.train_command
from keras_rgbd_apps.commands.execution import run_command
run_command(lambda: (os.write(2, b"native log"), print("progress", file=sys.stderr)))
os.write(2, b"after")
assert not {"keras", "tensorflow"} & set(sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "progress\nafter")


def test_missing_tensorflow_prints_one_line(tmp_path):
    program = """
import sys
sys.modules["tensorflow"] = None
from keras_rgbd_apps.rvtaf.cli import main
sys.exit(main(["export", "--model", "indoor-mobile", "--format", "litert", "--out", sys.argv[1]]))
"""
    process = subprocess.run([sys.executable, "-c", program, tmp_path / "a.tflite"], capture_output=True, text=True)
    assert process.returncode == 1
    [line] = process.stderr.splitlines()
    assert "needs tensorflow" in line
