"""A run's reports: the CSV log, its curves, TensorBoard events and image grids."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from keras_rgbd.files.outputs import write_atomically

type Rows = Sequence[Mapping[str, float]]
_CELL_SIZE = 256


def format_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in scores.items())


def write_log(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[-1]))
        writer.writeheader()
        writer.writerows(rows)


def write_events(directory: Path, row: Mapping[str, float]) -> None:
    """Add one epoch to TensorBoard's logs."""
    from tensorboard.summary import Writer

    writer = Writer(str(directory))
    for name in row.keys() - {"epoch"}:
        writer.add_scalar(name, row[name], step=int(row["epoch"]))
    writer.close()


def write_curves(path: Path, rows: Rows, names: Sequence[str]) -> None:
    """Plot each named column against the epoch."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 * len(names), 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        axes.plot([row["epoch"] for row in rows], [row.get(name, np.nan) for row in rows], marker=".")
        axes.set(title=name, xlabel="epoch")
        axes.locator_params(axis="x", integer=True)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=90)


def write_image_grid(path: Path, rows: Sequence[Sequence[np.ndarray]]) -> None:
    """Save uint8 images, (H, W) or (H, W, 3), as a grid with one row for each sample."""
    cells = [[ImageOps.contain(Image.fromarray(image), (2 * _CELL_SIZE, _CELL_SIZE)) for image in row] for row in rows]
    width, height = (max(cell.size[axis] for row in cells for cell in row) + 4 for axis in (0, 1))
    grid = Image.new("RGB", (width * max(map(len, cells)), height * len(cells)), "white")
    for y, row in enumerate(cells):
        for x, cell in enumerate(row):
            grid.paste(cell, (x * width + 2, y * height + 2))
    with write_atomically(path) as temporary_path:
        grid.save(temporary_path, quality=90)
