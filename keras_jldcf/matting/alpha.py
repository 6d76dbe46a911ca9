"""A matte at an image's full resolution, refined from coarse to fine in a band around the outline."""

import math

import cv2
import numpy as np

from keras_jldcf.matting.refiner import refine_matte
from keras_rgbd.geometry import Size
from keras_rgbd.resize import resize_array

MAX_ENLARGEMENT = 3.7  # of the matte from one pass to the next; the refiner is trained up to about 4
MAX_FIRST_PASS_PIXELS = 1_200_000
# How far the band reaches (inside, outside) the outline, in pixels of the map that a pass starts from. Strands lie
# outside; far inside, the refiner mostly mistakes a pattern for a gap.
FIRST_PASS_RADII, LATER_PASS_RADII = (4, 10), (3, 4)
MIN_OBJECT_FRACTION = 0.015  # of the largest object's confident area
MIN_SPECK_AREA = 60  # in pixels of the first pass


def estimate_matte(pixels: np.ndarray, probability: np.ndarray, num_threads: int) -> np.ndarray:
    """Return the uint8 (H, W) matte of uint8 (H, W, 3) `pixels`, from their float32 (h, w) saliency map."""
    matte = select_objects(probability)
    for index, size in enumerate(plan_pass_sizes(probability.shape, pixels.shape[:2])):
        band = resize_array(_find_band(matte, LATER_PASS_RADII if index else FIRST_PASS_RADII), size)
        enlarged = resize_array(matte, size)
        matte = refine_matte(resize_array(pixels, size), enlarged, band, not index, num_threads)
        if not index:
            _remove_specks(matte, enlarged)
    return matte


def plan_pass_sizes(map_size: Size, image_size: Size) -> list[Size]:
    """Return the (height, width) of each pass. The last is `image_size`."""
    pixel_count = math.prod(image_size)
    first_pixel_count = min(MAX_ENLARGEMENT**2 * math.prod(map_size), MAX_FIRST_PASS_PIXELS)
    if pixel_count <= first_pixel_count:
        return [image_size]
    reduction = math.sqrt(pixel_count / (0.75 * first_pixel_count))
    pass_count = 1 + math.ceil(math.log(reduction, 1.15 * MAX_ENLARGEMENT))
    height, width = image_size
    return [(math.ceil(height / x), math.ceil(width / x)) for x in np.geomspace(reduction, 1, pass_count)]


def select_objects(probability: np.ndarray) -> np.ndarray:
    """Convert a float32 (h, w) saliency map to a matte, without faint haze or small, weak islands."""
    labels: np.ndarray = cv2.connectedComponents((probability > 0.5).view(np.uint8))[1]
    confident_areas = np.bincount(labels.ravel(), np.maximum(probability.ravel() - 0.5, 0) ** 3)
    is_object = (confident_areas > MIN_OBJECT_FRACTION * confident_areas.max())[labels]
    distance = cv2.distanceTransform((~is_object).view(np.uint8), cv2.DIST_L2, 3)
    weight = np.clip(2 - distance / 4, 0, 1) * (is_object | (labels == 0))
    return cv2.convertScaleAbs(np.maximum(weight * probability - 0.03, 0), alpha=255 / 0.94)


def _find_band(matte: np.ndarray, radii: tuple[int, int]) -> np.ndarray:
    """Return uint8 weights that fade to 0 at `radii`, (inside, outside), from the edges and soft pixels of `matte`."""
    window = np.ones((3, 3), np.uint8)
    is_edge = (cv2.dilate(matte, window) > 0) & (cv2.erode(matte, window) < 255)
    distance = cv2.distanceTransform((~is_edge).view(np.uint8), cv2.DIST_L2, 3)
    radius = np.where(matte > 127, *np.array(radii, np.float32))
    return cv2.convertScaleAbs(np.clip(1 - distance / radius, 0, 0.5), alpha=2 * 255)


def _remove_specks(matte: np.ndarray, saliency: np.ndarray) -> None:
    """Clear the islands of `matte` that are tiny or absent from uint8 `saliency`, and fill its tiny holes, in place."""
    matte[_find_specks(matte, saliency > 127)] = 0
    matte[_find_specks(~matte, np.True_)] = 255


def _find_specks(opacity: np.ndarray, is_expected: np.ndarray | np.bool) -> np.ndarray:
    """Return a mask of the components of uint8 `opacity` that have few strong pixels where `is_expected`."""
    labels: np.ndarray = cv2.connectedComponents((opacity > 0).view(np.uint8))[1]
    areas = np.bincount(labels[(opacity > 127) & is_expected], minlength=labels.max() + 1)
    is_speck = areas < np.clip(areas.max(), 1, MIN_SPECK_AREA)
    is_speck[0] = False
    return is_speck[labels]
