"""What a list file's column holds, according to its heading."""

import re
from collections.abc import Collection
from enum import StrEnum

from keras_rgbd.datasets.tables import split_words


class Role(StrEnum):
    """The content of a column. The values are the words that error messages use."""

    IMAGE = "image"
    DEPTH = "depth map"
    DISPARITY = "disparity map"
    MASK = "mask"
    GROUND_TRUTH = "ground truth"  # a depth map or a mask, depending on the task
    FOCAL_LENGTH = "focal length"
    SCENE = "scene"
    FILE = "file"  # a heading such as "path", which denotes the image unless another heading does
    OTHER = "other"  # recognised, and never read


# Each pattern matches one whole word, and the first role with a match wins: "depth_confidence" is not depth.
_PATTERNS = {
    Role.OTHER: r"conf|confidences?|uncertainty|std|variance|valid|validity|weights?|errors?|normals?|edges?|flow|"
    r"preview|thumb|thumbnail|vis|viz|colou?r(?:i[sz]ed|map)|ir|infrared|thermal|notes?|comments?|remarks?|"
    r"description|caption|width|height|scale|min|max|mean|stop|aperture|fnumber|fstop",
    Role.FOCAL_LENGTH: r".*focal.*|fl|f|fx|fy|fpx|brennweite|brandpuntsafstand|фокусное|.*焦距.*|焦点距離",
    Role.DISPARITY: r"disp|disparity|disparities|inv|inverse|relative",
    Role.DEPTH: r".*depth.*|tiefe.*|profondeur|profundidade?|profondità|diepte|глубина|深度.*",
    Role.MASK: r".*mask.*|masque|máscara|saliency|alpha|matte|seg|segmentation",
    Role.GROUND_TRUTH: r"gts?|.*truth|labels?|targets?|annotations?",
    Role.IMAGE: r"(?:rgb|left|right)?(?:image|img|photo|picture)(?:s|path|file|name)?|rgb.*|colou?r|left|right|"
    r"bild|bilder|foto|imagen|imagem|immagine",
    Role.SCENE: r"scene|sequence|seq|drive",
    Role.FILE: r"(?:file)?(?:name|path)s?|files?|input|source|frame",
}
_METADATA_PATTERN = (
    r"id|idx|index|no|nr|number|unnamed|count|time|timestamp|date|year|iso|exposure|score|quality|split|class|category|"
    r"fov|baseline|cx|cy|ppx|ppy|w|h|size|rows|cols|x|y|z|lat|lon|pred|prediction|room|user"
)
# Words that don't distinguish two columns of one role.
_NEUTRAL_PATTERN = r"(?:file)?(?:name|path)s?|files?|maps?|length"


def has_word(words: Collection[str], pattern: str) -> bool:
    """Return whether the regular expression `pattern` matches the whole of any of `words`."""
    return any(re.fullmatch(pattern, word) for word in words)


def has_role_word(words: Collection[str], *roles: Role) -> bool:
    """Return whether any of `words` denotes one of `roles`."""
    return any(has_word(words, _PATTERNS[role]) for role in roles)


def classify_heading(heading: str) -> Role | None:
    """Return the role that `heading` denotes, or None if none of its words is recognised."""
    words = split_words(heading)
    if "f" in words and has_word(words, "number|num|no|value"):
        return Role.OTHER
    if has_role_word(words, Role.DEPTH) and has_role_word(words, Role.MASK):
        return Role.OTHER
    role = next((role for role in _PATTERNS if has_role_word(words, role)), None)
    return Role.OTHER if role is None and has_word(words, _METADATA_PATTERN) else role


def is_heading(field: str) -> bool:
    """Return whether `field` is the heading of a column that a list file's reader uses."""
    return classify_heading(field) not in (None, Role.OTHER, Role.SCENE)


def is_neutral(heading: str) -> bool:
    """Return whether `heading` has only words such as "path" and "map", which qualify another word."""
    return all(re.fullmatch(_NEUTRAL_PATTERN, word) for word in split_words(heading))


def is_unqualified(heading: str) -> bool:
    """Return whether `heading` is just its role, as "depth" and "depth_path" are and "depth_raw" is not."""
    words = [word for word in split_words(heading) if not is_neutral(word)]
    return len(words) == 1 and words[0] not in ("left", "right")
