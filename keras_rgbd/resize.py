"""Resizing images and maps, down to a model's size and back up. Sizes are (H, W)."""

from collections.abc import Sequence

import cv2
import numpy as np

_STRIP_PIXELS = 2**19  # full-size work is done in strips, so that its temporaries stay small
_REMAP_ROW_LENGTH = 4096  # `cv2.remap` takes fewer than 2**15 rows and columns


def resize_array(array: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resize (h, w) or (h, w, C) to `size`: by area along an axis that shrinks, bilinearly along one that grows.

    The dtype, one of uint8, uint16, float32 and float64, is kept. An array of the right size is returned as it is.
    """
    height, width = size[:2]
    smaller = (min(height, array.shape[0]), min(width, array.shape[1]))
    return _resize(_resize(array, smaller, cv2.INTER_AREA), (height, width), cv2.INTER_LINEAR)


def limit_size(size: Sequence[int], max_side: float) -> tuple[int, int]:
    """Return `size` at the same aspect ratio, with no side above `max_side`, and none below 1."""
    scale = min(1, max_side / max(size[:2]))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize_sparse_depth(depth: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resize a (h, w) or (h, w, 1) map whose holes are 0 or not finite to float32 of `size`, with holes as 0.

    Shrinking averages the measurements that a pixel covers and growing repeats them, so holes never dilute them.
    """
    height, width = size[:2]
    smaller = (min(height, depth.shape[0]), min(width, depth.shape[1]))
    valid_mask = np.isfinite(depth) & (depth != 0)
    total = resize_array(np.where(valid_mask, depth, 0).astype(np.float64), smaller)
    valid_fraction = resize_array(valid_mask.astype(np.float64), smaller)
    mean = np.divide(total, valid_fraction, out=np.zeros_like(total), where=valid_fraction > 0)
    return _resize(mean.astype(np.float32), (height, width), cv2.INTER_NEAREST_EXACT)


def sample_bilinear(array: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Interpolate a float32 (h, w) or (h, w, C) array at (N,) columns `x` and rows `y`, to (N,) or (N, C).

    Pixel centres have integer coordinates. Outside the array, its edge is repeated.
    """
    if not len(x):
        return np.empty((0, *array.shape[2:]), array.dtype)
    row_length = min(len(x), _REMAP_ROW_LENGTH)
    maps = np.zeros((2, -(-len(x) // row_length) * row_length), np.float32)
    maps[0, : len(x)], maps[1, : len(x)] = x, y
    map_x, map_y = maps.reshape(2, -1, row_length)
    samples = cv2.remap(array, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(-1, *array.shape[2:])[: len(x)]


def resize_coordinates(coordinates: np.ndarray, old_length: int, new_length: int) -> np.ndarray:
    """Convert pixel coordinates along an axis of `old_length` to float32 ones along that axis at `new_length`."""
    scale = new_length / old_length
    return coordinates.astype(np.float32) * np.float32(scale) + np.float32(scale / 2 - 0.5)


def apply_guided_upsampling(
    values: np.ndarray, pixels: np.ndarray, radius: int, eps: float, strength: float = 1.0
) -> np.ndarray:
    """Enlarge a map to an image's size, with its edges drawn to the image's (the fast guided filter of He and Sun).

    Args:
        values: float32 (h, w), finite, in any unit.
        pixels: uint8 (H, W, 3) RGB, showing the same view.
        radius: Half the side of the window in which values are fitted to brightness, in pixels of `values`.
        eps: The variance of brightness, on a 0..1 scale, below which a window counts as having no edge.
        strength: From 0, which is plain bilinear resizing, to 1.

    Returns:
        float32 (H, W), nowhere outside the range of the `values` within `radius`.
    """
    size = height, width = pixels.shape[:2]
    values = np.asarray(values, np.float32)
    if strength == 0 or radius == 0 or (height < values.shape[0] and width < values.shape[1]):
        return resize_array(values, size)

    def mean(array: np.ndarray) -> np.ndarray:
        return cv2.blur(array, window.shape)

    window = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    guide = resize_array(grey, values.shape).astype(np.float32)
    mean_guide, mean_values = mean(guide), mean(values)
    variance = np.maximum(mean(guide * guide) - mean_guide * mean_guide, 0)
    slope = (mean(guide * values) - mean_guide * mean_values) / (variance + max(eps * 255**2, 0.01))
    offset = mean_values - slope * mean_guide
    planes = (
        strength * mean(slope),
        strength * mean(offset) + (1 - strength) * values,
        cv2.erode(values, window),
        cv2.dilate(values, window),
    )

    wide = (
        [resize_array(plane, (values.shape[0], width)) for plane in planes] if height * width > _STRIP_PIXELS else None
    )
    result = np.empty(size, np.float32)
    step = max(1, _STRIP_PIXELS // height)
    for left in range(0, width, step):
        columns = np.s_[:, left : left + step]
        strip = result[columns]
        strip[:] = grey[columns]
        for apply, plane in zip((np.multiply, np.add, np.maximum, np.minimum), wide or planes, strict=True):
            apply(strip, resize_array(plane[columns] if wide else plane, strip.shape), out=strip)
    return result


def _resize(array: np.ndarray, size: tuple[int, int], interpolation: int) -> np.ndarray:
    if array.shape[:2] == size:
        return array
    return cv2.resize(array, size[::-1], interpolation=interpolation).reshape(*size, *array.shape[2:])
