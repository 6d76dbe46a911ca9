"""Saving a result in the formats that its type's table lists."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_rgbd.errors import UserError
from keras_rgbd.files.images import DecodedImage
from keras_rgbd.files.ownership import OutputTarget, stage_outputs


@dataclass(frozen=True)
class OutputFormat[Result]:
    """One row of a table of formats. The file is named STEM + `get_tag(result)` + `suffix`.

    Attributes:
        suffix: Such as ".preview.jpg".
        write: Writes a result to the given path.
        get_tag: Returns a marker such as ".relative". A new file supersedes one that differs only in its tag.
    """

    suffix: str
    write: Callable[[Result, Path], object]
    get_tag: Callable[[Result], str] = lambda result: ""


def select_formats(table: Mapping[str, Any], names: Iterable[str]) -> list[Any]:
    """Return the rows of `table` for `names`, each once. A string is one name."""
    unique_names = dict.fromkeys([names] if isinstance(names, str) else names)
    for name in unique_names:
        if name not in table:
            raise UserError(f"format must be one of {', '.join(table)}, got {name!r}")
    return [table[name] for name in unique_names]


def create_target(stem: str | Path | OutputTarget, image: DecodedImage, overwrite: bool = False) -> OutputTarget:
    """Return the target for results of `image`, which is identified by its file or, without one, by its pixels."""
    if isinstance(stem, OutputTarget):
        return stem
    source = Path(image.name) if Path(image.name).is_file() else np.ascontiguousarray(image.pixels).data
    if os.path.basename(stem) in ("", ".", ".."):  # noqa: PTH119 (`Path` drops a trailing separator)
        raise UserError(f"stem must end in a file name, such as {os.path.join(stem, 'result')!r}, got {str(stem)!r}")  # noqa: PTH118
    return OutputTarget(Path(stem), source, overwrite=overwrite)


def save_result[Result](
    result: Result, target: OutputTarget, producer: str, formats: Iterable[OutputFormat[Result]]
) -> list[Path]:
    """Write `result` in each of `formats` under the ownership rules, and return the paths."""
    with stage_outputs(target, producer) as batch:
        for output_format in formats:
            ending = output_format.get_tag(result) + output_format.suffix
            output_format.write(result, batch.add_file(ending, output_format.suffix))
    return batch.paths
