import pytest

from keras_rgbd.errors import UserError
from keras_rgbd_apps.web.settings import parse_fov, parse_metres, parse_settings


@pytest.mark.parametrize("text", ["2.5", "2,5", " 2.5 m", "2,50M", "250 cm", "2500mm", "2.5 metres", "8.2021 ft"])
def test_a_depth_is_read_as_people_type_it(text):
    assert parse_metres(text) == pytest.approx(2.5, abs=1e-4)


@pytest.mark.parametrize("text", ["60", "60°", "60,0 deg"])
def test_an_angle_is_read_as_people_type_it(text):
    assert parse_fov(text) == 60


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        *((parse_metres, text, "between 1 cm and 10 km") for text in ("0", "-1", "1e40", "1e999")),
        *((parse_metres, text, "is not a number") for text in ("nan", "inf", "2.5.1", "60°")),
        (parse_metres, "2,500", "enter 2.5 or 2500"),
        *((parse_fov, text, "between 4° and 130°") for text in ("0", "1.2", "179")),
    ],
)
def test_an_invalid_number_gets_a_plain_message(parse, text, expected):
    with pytest.raises(UserError, match=expected):
        parse(text)


@pytest.mark.parametrize("text", ["", "[]", '{"points": [{"x": 1}]}', '{"fov": 3}', '{"points": [{"x": Infinity}]}'])
def test_malformed_settings_are_rejected(text):
    with pytest.raises(UserError, match="malformed"):
        parse_settings(text, (10, 10))
