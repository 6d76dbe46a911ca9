import pytest

from keras_rgbd.errors import escape_control_characters, format_option, use_command_line_wording
from keras_rgbd.parallel import thread_map


@pytest.mark.parametrize(
    ("arguments", "python", "command"),
    [
        (("batch_size",), "batch_size", "--batch-size"),
        (("scene", "indoor"), "scene='indoor'", "--scene indoor"),
        (("seed", 0), "seed=0", "--seed 0"),
        (("photo_only", True), "photo_only=True", "--photo-only"),
        (("flip", False), "flip=False", "--no-flip"),
    ],
)
def test_options_are_spelled_for_the_caller_in_every_thread(arguments, python, command):
    with use_command_line_wording():
        assert list(thread_map(lambda _: format_option(*arguments), [0])) == [command]
    assert format_option(*arguments) == python


def test_only_control_characters_are_escaped():
    assert escape_control_characters("a\x1b[2J\r\n\x9b\u202e.jpg") == r"a\x1b[2J\r\n\x9b\u202e.jpg"
    name = "C:\\部屋\\Screenshot 9.41\u202fAM é.png"
    assert escape_control_characters(name) == name
