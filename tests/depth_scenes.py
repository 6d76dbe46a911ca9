"""Synthetic scenes, and a fake depth graph with the presets' inputs and outputs."""

import cv2
import numpy as np

from keras_rgbd.inference.runtime import Runtime
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf import DepthEstimator
from tests.fakes import FakeRunner

SKY_DEPTH = 125.0


def decode_depth(image):
    """1 m where there is no red, to 6 m at full red."""
    return 1 + image[..., 0] / 51


def create_runner(predict_depth=decode_depth, predict_score=lambda image: 8.0, side=64, calls=None):
    """A square graph whose metres hold for a focal length of √(width · height). Saturated blue is the sky.

    `calls` collects the `focal` input of each call.
    """

    def run(inputs):
        image, focal = inputs["image"][0], inputs["focal"].item()
        if calls is not None:
            calls.append(focal)
        sky_mask, score = image[..., 2] > 240, predict_score(image)
        depth = np.where(sky_mask, SKY_DEPTH, predict_depth(image)) * (focal / side or 1)
        maps = {"depth": depth, "sky": sky_mask, "uncertainty": np.full_like(depth, 0.3)}
        outputs = {name: values.astype("float32")[None, ..., None] for name, values in maps.items()}
        return outputs | {"scene_score": np.float32([[score]]), "is_metric": np.float32([[score > 0]])}

    metadata = ModelMetadata("depth", (side, side), normalised_focal_length=1.0, max_depth=SKY_DEPTH)
    return FakeRunner(metadata, ["image", "focal"], run)


def create_estimator(*arguments, **options):
    return DepthEstimator(Runtime([create_runner(*arguments, **options)]))


def create_texture(size, seed=0, cell_size=8):
    """A uint8 (H, W, 3) image of smooth random colours, with no sky."""
    cells = np.random.default_rng(seed).uniform(40, 200, (size[0] // cell_size + 2, size[1] // cell_size + 2, 3))
    return cv2.resize(cells, size[::-1]).astype("uint8")


def create_room(size=(240, 320)):
    """Return an image that `decode_depth` reads, and its metres: a wall from 4 to 6 m, behind a box at 2 m."""
    height, width = size
    image = create_texture(size)
    image[..., 0] = np.linspace(153, 255, width)
    image[height // 4 : 3 * height // 4, width // 4 : width // 2] = (51, 230, 20)
    return image, decode_depth(image.astype("float32"))


def create_street(size=(240, 320)):
    """Return `create_room`'s image below a slanted skyline, and the sky's mask."""
    image = create_room(size)[0]
    rows, columns = np.indices(size)
    sky_mask = rows < size[0] / 10 + columns / 11
    image[sky_mask] = (150, 190, 255)
    return image, sky_mask


def sample_points(metres, point_count, seed=0):
    """Return (N, 3) x, y and metres at random pixels, and the bool mask of the other pixels."""
    indices = np.random.default_rng(seed).choice(metres.size, point_count, replace=False)
    rows, columns = np.divmod(indices, metres.shape[1])
    held_out_mask = np.ones(metres.shape, bool)
    held_out_mask[rows, columns] = False
    return np.column_stack([columns, rows, metres[rows, columns]]), held_out_mask
