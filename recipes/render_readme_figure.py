"""Render the README's figure: both models' default results, unretouched, for the three sample images.

    uv run python -m recipes.render_readme_figure

`keras_rgbd.assets` has the images' credits.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from keras_jldcf import SaliencyDetector
from keras_rgbd import assets
from keras_rgbd.files.images import BACKGROUND_COLOUR, read_image, write_image
from keras_rvtaf import DepthEstimator
from keras_rvtaf.inference.creative.normals import encode_normals
from keras_rvtaf.inference.visualisation import TEXT_COLOUR, apply_colour_map

TILE_WIDTH, TILE_HEIGHT, MARGIN, TITLE_HEIGHT = 390, 292, 8, 52


def render_tiles(pixels: np.ndarray, estimator: DepthEstimator, detector: SaliencyDetector) -> dict[str, Image.Image]:
    """Return each result for uint8 (H, W, 3) `pixels` by its title, cropped to a tile."""
    depth = estimator.predict(pixels)
    results = {
        "Image": pixels,
        "Depth": apply_colour_map(np.where(depth.surface_mask, depth.values, np.nan), *depth.get_display_range()),
        "Normals": encode_normals(depth.normals),
        "Bokeh": depth.bokeh(),
        "Cut-out": detector.predict(pixels).cutout(background="white"),
    }
    return {
        title: ImageOps.fit(Image.fromarray(result), (TILE_WIDTH, TILE_HEIGHT), centering=(0.5, 0))
        for title, result in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "docs" / "demo.jpg")
    output_path = parser.parse_args().out
    estimator, detector = DepthEstimator.load(), SaliencyDetector.load()
    images = (read_image(path).pixels for path in (assets.IMAGE_PATH, *assets.OTHER_IMAGE_PATHS))
    rows = [render_tiles(pixels, estimator, detector) for pixels in images]

    column_step, row_step = TILE_WIDTH + MARGIN, TILE_HEIGHT + MARGIN
    size = MARGIN + len(rows[0]) * column_step, TITLE_HEIGHT + len(rows) * row_step
    figure = Image.new("RGB", size, BACKGROUND_COLOUR)
    for column_index, title in enumerate(rows[0]):
        left = MARGIN + column_index * column_step
        centre = left + TILE_WIDTH / 2, TITLE_HEIGHT / 2
        ImageDraw.Draw(figure).text(centre, title, TEXT_COLOUR, ImageFont.load_default(26), "mm")
        for row_index, tiles in enumerate(rows):
            figure.paste(tiles[title], (left, TITLE_HEIGHT + row_index * row_step))
    write_image(output_path, np.asarray(figure), quality=88)


if __name__ == "__main__":
    main()
