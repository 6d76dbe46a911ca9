"""The settings that the page sends with each request, including numbers as people type them."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from keras_rgbd.errors import UserError
from keras_rgbd.geometry import Size
from keras_rvtaf.camera.selection import MAX_FOV

type Pixel = tuple[int, int]
"""x and y in the upright image."""

_MIN_FOV = 4.0
_MIN_METRES, _MAX_METRES = 0.01, 10_000
_METRES_PER_UNIT = {"km": 1000, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "feet": 0.3048, "in": 0.0254} | dict.fromkeys(
    ("", "m", "metre", "metres", "meter", "meters"), 1
)
_DEGREES_PER_UNIT = dict.fromkeys(("", "°", "º", "deg", "degrees"), 1)
_QUANTITY = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?)\s*(\D*)")
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Settings:
    """What the user has set for one image.

    Attributes:
        fov: the horizontal field of view in degrees.
        is_room: whether to accept the model's scale, whatever its scene classifier decides.
        known: (x, y, metres) of the known points that have a valid depth.
        points: the pixels whose depth is read.
        background: the cut-out's: "transparent", "blur", "image" or a CSS colour.
        errors: a message for each text field that is invalid, and therefore unset: "fov" or "known-INDEX".
    """

    fov: float | None
    is_room: bool
    known: tuple[tuple[int, int, float], ...]
    points: tuple[Pixel, ...]
    focus_point: Pixel | None
    bounding_box: tuple[float, ...] | None
    background: str
    is_cropped: bool
    errors: Mapping[str, str]


def parse_settings(text: str, size: Size) -> Settings:
    """Parse the page's JSON for an image of `size`. Every key is optional."""
    errors: dict[str, str] = {}

    def parse_field(name: str, parse: Callable[[str], float], value: str) -> float | None:
        try:
            return parse(value) if value.strip() else None
        except UserError as error:
            errors[name] = str(error)
            return None

    def parse_pixel(point: Mapping[str, float]) -> Pixel:
        return min(max(int(point["x"]), 0), size[1] - 1), min(max(int(point["y"]), 0), size[0] - 1)

    try:
        fields = json.loads(text)
        return Settings(
            fov=parse_field("fov", parse_fov, fields.get("fov", "")),
            is_room=bool(fields.get("isRoom")),
            known=tuple(
                (*parse_pixel(point), metres)
                for index, point in enumerate(fields.get("known", ()))
                if (metres := parse_field(f"known-{index}", parse_metres, point["text"]))
            ),
            points=tuple(map(parse_pixel, fields.get("points", ()))),
            focus_point=parse_pixel(fields["focusPoint"]) if fields.get("focusPoint") else None,
            bounding_box=tuple(map(float, fields["boundingBox"])) if fields.get("boundingBox") else None,
            background=str(fields.get("background", "transparent")),
            is_cropped=bool(fields.get("isCropped")),
            errors=errors,
        )
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise UserError(f"The settings are malformed: {error!r}") from None


def parse_metres(text: str) -> float:
    """Parse a depth such as "2.5", "2,5 m" or "250 cm"."""
    metres = _parse_quantity(text, _METRES_PER_UNIT, "2.5 or 250 cm")
    if not _MIN_METRES <= metres <= _MAX_METRES:
        raise UserError("Enter a depth between 1 cm and 10 km.")
    return metres


def parse_fov(text: str) -> float:
    """Parse an angle such as "60" or "60°"."""
    degrees = _parse_quantity(text, _DEGREES_PER_UNIT, "70°")
    if not _MIN_FOV <= degrees <= MAX_FOV:
        raise UserError(f"Enter an angle between {_MIN_FOV:g}° and {MAX_FOV:g}°. A phone's main camera has about 70°.")
    return degrees


def _parse_quantity(text: str, unit_factors: Mapping[str, float], example: str) -> float:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if not match or match[2] not in unit_factors:
        raise UserError(f"“{text}” is not a number such as {example}.")
    number = match[1].replace(",", ".")
    if _AMBIGUOUS_COMMA.fullmatch(match[1]):
        raise UserError(f"“{text}” is ambiguous: enter {float(number):g} or {number.replace('.', '')}.")
    return float(number) * unit_factors[match[2]]
