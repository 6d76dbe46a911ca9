"""Image sizes and aspect ratios."""

import math
from collections.abc import Sequence

Size = tuple[int, int]
"""Height and width, in pixels."""


def compute_aspect_distortion(input_size: Size, size: Sequence[int]) -> float:
    """Return the absolute log ratio of the aspect ratios of `input_size` and `size`: 0 if they are equal."""
    return abs(math.log(input_size[1] * size[0] / (input_size[0] * size[1])))
