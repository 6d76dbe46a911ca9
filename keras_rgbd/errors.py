"""The error that users can act on, and how messages spell options and file names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Terminal control codes, line breaks, and the marks that reverse the direction of text.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_is_command_line = False  # not a context variable, because worker threads must see it


class UserError(ValueError):
    """A mistake in a file or an option. The message is one line with the file, the cause and the fix."""


def escape_control_characters(text: str) -> str:
    r"""Return `text` as one line that a terminal only displays: a newline becomes \n, and ESC becomes \x1b."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@contextmanager
def use_command_line_wording() -> Iterator[None]:
    """Make `format_option` and `select_wording` address the user of a command, in every thread."""
    global _is_command_line
    previous, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = previous


def select_wording(*, command: str, python: str) -> str:
    """Return `command` while a command runs, else `python`. Call it when the message is built, not at import."""
    return command if _is_command_line else python


def format_option(keyword: str, value: object = None) -> str:
    """Spell an option as the caller would type it.

    | Arguments            | In a command     | In Python         |
    |----------------------|------------------|-------------------|
    | `"batch_size"`       | `--batch-size`   | `batch_size`      |
    | `"scene", "indoor"`  | `--scene indoor` | `scene='indoor'`  |
    | `"photo_only", True` | `--photo-only`   | `photo_only=True` |
    """
    flag = keyword.replace("_", "-")
    if value is None:
        return select_wording(command=f"--{flag}", python=keyword)
    command = f"--{flag}" if value is True else f"--no-{flag}" if value is False else f"--{flag} {value}"
    return select_wording(command=command, python=f"{keyword}={value!r}")
