"""How every command ends: exit codes, one-line errors, signals, and native logs."""

import contextlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from keras_rgbd.dependencies import describe_missing_module
from keras_rgbd.errors import UserError, escape_control_characters, use_command_line_wording

BROKEN_PIPE_EXIT_CODE = 141  # 128 + SIGPIPE, as shells report it


class TerminationRequest(KeyboardInterrupt):
    """SIGTERM or SIGHUP, raised so that it unwinds as Ctrl-C does."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def run_command(function: Callable[[], object]) -> int:
    """Call `function` as a command, and return the exit code: its result if that is an integer, else 0.

    A user's mistake, a failed file operation or a missing library prints one line and returns 1. A signal prints one
    line and returns 128 plus its number. A closed standard output returns 141 and prints nothing.
    """
    for stream in (sys.stdout, sys.stderr):  # a file name may have characters that the terminal's encoding lacks
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with _raise_on_termination(), suppress_native_logs(), use_command_line_wording():
            result = function()
            print(end="", flush=True)
    except BrokenPipeError:
        with open(os.devnull, "wb") as null_file:  # noqa: PTH123
            os.dup2(null_file.fileno(), sys.stdout.fileno())  # or the flush at exit fails again
        return BROKEN_PIPE_EXIT_CODE
    except (UserError, OSError, MemoryError, ModuleNotFoundError) as error:
        print_error(describe_error(error))
        return 1
    except TerminationRequest as request:
        with contextlib.suppress(OSError):  # after SIGHUP there is no terminal
            print("Terminated.", file=sys.stderr)
        return 128 + request.signal_number
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    return result if isinstance(result, int) else 0


def describe_error(error: Exception) -> str:
    match error:
        case UserError():
            return str(error)
        case OSError(strerror=str(cause)):
            return f"{error.filename}: {cause}" if error.filename else cause
        case MemoryError():
            return "out of memory; use a smaller input, or free some memory"
        case ModuleNotFoundError():
            return describe_missing_module(error.name)
    details = " ".join(str(error).split())
    return f"unexpected {type(error).__name__} ({details}); KERAS_RGBD_VERBOSE=1 prints the traceback"


def print_error(message: str) -> None:
    print("error:", escape_control_characters(message), file=sys.stderr)


def is_verbose() -> bool:
    return bool(os.environ.get("KERAS_RGBD_VERBOSE"))


@contextlib.contextmanager
def suppress_native_logs() -> Iterator[None]:
    """Discard what TensorFlow and LiteRT log from C++, while Python's `sys.stderr` still reaches the user.

    Some of those lines obey no log level, so the descriptor itself is redirected. KERAS_RGBD_VERBOSE=1 keeps them.
    """
    if is_verbose():
        yield
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    stream = sys.stderr
    stream.flush()
    original_descriptor = os.dup(2)
    if stream is sys.__stderr__:
        # Never closed: log handlers that are created meanwhile keep it.
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace")
    with open(os.devnull, "wb") as null_file:  # noqa: PTH123
        os.dup2(null_file.fileno(), 2)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # its reader has gone
            sys.stderr.flush()
        sys.stderr = stream
        os.dup2(original_descriptor, 2)
        os.close(original_descriptor)


@contextlib.contextmanager
def _raise_on_termination() -> Iterator[None]:
    """Raise `TerminationRequest` on SIGTERM and SIGHUP, unless they are ignored, as under nohup, or handled."""

    def raise_request(signal_number: int, _: object) -> NoReturn:
        raise TerminationRequest(signal_number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, raise_request))
        yield
