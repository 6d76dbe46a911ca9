"""Paired augmentation: one random window, cropped identically from an image and from its maps."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from keras_rgbd.geometry import Size
from keras_rgbd.resize import resize_array

_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_YIQ_TO_RGB = np.linalg.inv(_RGB_TO_YIQ)


@dataclass(frozen=True)
class CropWindow:
    """A window of a frame, in pixels, and whether it is mirrored."""

    top: int
    left: int
    height: int
    width: int
    mirrored: bool = False

    def sample_window(self, height: float, width: float, rng: np.random.Generator, flip: bool) -> CropWindow:
        """Return a random `height` × `width` window inside this one, scaled down if necessary to fit."""
        scale = min(self.height / height, self.width / width, 1)
        rows, columns = max(round(height * scale), 1), max(round(width * scale), 1)
        top, left = rng.integers([self.height - rows + 1, self.width - columns + 1])
        return CropWindow(self.top + int(top), self.left + int(left), rows, columns, flip and rng.random() < 0.5)

    def transform_image(self, array: np.ndarray, size: Size) -> np.ndarray:
        """Crop an (H, W, 3) image, and resize it to `size` as prediction does."""
        return self._mirror(resize_array(self.crop_array(array), size))

    def transform_mask(self, mask: np.ndarray, size: Size) -> np.ndarray:
        """Crop a bool (H, W) mask, and resize it to float32 in 0..1 of `size`."""
        levels = cv2.resize(
            self.crop_array(mask).view(np.uint8) * np.uint8(255), size[::-1], interpolation=cv2.INTER_LINEAR
        )
        return self._mirror(levels) / np.float32(255)

    def transform_depth(self, depth: np.ndarray, size: Size) -> np.ndarray:
        """Crop an (H, W) depth map, and resize it to `size` by nearest neighbour, so that holes are never blended."""
        depth = self.crop_array(depth)
        if depth.shape != tuple(size):
            depth = cv2.resize(depth, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return self._mirror(depth)

    def crop_array(self, array: np.ndarray) -> np.ndarray:
        return array[self.top : self.top + self.height, self.left : self.left + self.width]

    def _mirror(self, array: np.ndarray) -> np.ndarray:
        return cv2.flip(array, 1) if self.mirrored else array


def jitter_colour(image: np.ndarray, rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """Randomly change the colours of a uint8 (H, W, 3) image, in one pass.

    At `strength` 1, brightness and saturation change by up to 20%, and the hue rotates by up to 18 degrees.
    """
    if not strength:
        return image
    brightness, saturation, hue = rng.uniform(-strength, strength, 3)
    cos, sin = ((1 + 0.2 * saturation) * function(math.radians(18 * hue)) for function in (math.cos, math.sin))
    matrix = (1 + 0.2 * brightness) * np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    return cv2.transform(image, _YIQ_TO_RGB @ matrix @ _RGB_TO_YIQ)
