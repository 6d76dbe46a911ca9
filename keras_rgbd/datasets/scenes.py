"""Identifying the scene or drive that an image belongs to, from its path."""

import re

_KITTI_DRIVE = re.compile(r"\d{4}_\d\d_\d\d_drive_\d{4}_sync")
_NYU_SCENE = re.compile(r"([a-z_]+_\d{4})[a-z]?(?:_out)?")  # kitchen_0028a and kitchen_0028b are one room
_GENERIC_DIRECTORY = re.compile(
    r"(?i)(?:nyu2?|rgb|lr|img|images?|photos?|frames?|colou?r|left|right|cam|camera|data|dataset|raw|sync|official|"
    r"splits?|train|training|val|valid|validation|dev|test|testing|all|[_\-. ])+\d*"
)


def parse_drive_name(path: str) -> str | None:
    """Return the name of the KITTI drive in `path`, if there is one."""
    return match[0] if (match := _KITTI_DRIVE.search(path)) else None


def infer_scene(directory: str) -> str | None:
    """Return the scene that a sample's relative `directory` names, or None if it only has names such as "train/RGB"."""
    if drive := parse_drive_name(directory):
        return drive
    parts = [part for part in directory.split("/") if part and not _GENERIC_DIRECTORY.fullmatch(part)]
    if parts and (match := _NYU_SCENE.fullmatch(parts[-1])):
        return match[1]
    return "/".join(parts) or None
