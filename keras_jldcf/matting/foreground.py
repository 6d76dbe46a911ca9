"""The object's own colours under its soft edge, where a pixel is `alpha · foreground + (1 - alpha) · background`."""

import cv2
import numpy as np

from keras_jldcf.matting.tiles import Tile, cover_mask
from keras_rgbd.parallel import thread_map

TILE_SIZE, FAR_RADIUS, NEAR_RADIUS = 160, 16, 3  # in pixels


def soften_rim(matte: np.ndarray) -> np.ndarray:
    """Lower the outermost opaque pixels to 254, since lenses and JPEG spread the background's colour over them."""
    return cv2.min(
        matte, cv2.threshold(cv2.erode(matte, np.ones((3, 3), np.uint8)), 160, 1, cv2.THRESH_BINARY)[1] + 254
    )


def estimate_foreground(pixels: np.ndarray, matte: np.ndarray, num_threads: int) -> np.ndarray:
    """Return uint8 (H, W, 4) RGBA, not premultiplied, from uint8 (H, W, 3) `pixels` and their `matte`.

    Opaque pixels are exact, and transparent ones are 0, so the result holds nothing of the background.
    """
    rgba = cv2.copyTo(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), matte)
    rgba[..., 3] = matte
    soft_mask = cv2.inRange(matte, np.array(1), np.array(254))

    def process_tile(tile: Tile) -> None:
        core = Tile(tile.top + FAR_RADIUS, tile.left + FAR_RADIUS, TILE_SIZE - 2 * FAR_RADIUS)
        rows, columns = np.nonzero(core.get_image_view(soft_mask))
        indices = (rows + FAR_RADIUS) * TILE_SIZE + columns + FAR_RADIUS
        core.get_image_view(rgba)[rows, columns, :3] = _unmix(tile.extract(pixels), tile.extract(matte), indices)

    list(thread_map(process_tile, cover_mask(soft_mask, TILE_SIZE, FAR_RADIUS), num_threads))
    return rgba


def _unmix(pixels: np.ndarray, matte: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the uint8 (N, 3) foreground colours of one tile's pixels at flat `indices`."""
    alpha = matte / np.float32(255)
    planes = [*(plane.astype(np.float32) for plane in cv2.split(pixels)), alpha]

    def compute_local_mean(purity: np.ndarray) -> np.ndarray:
        """Return (N, 4) means of RGB and alpha. Mixed pixels count only where no pure one is near."""
        weight = np.where(purity == 1, 1, 0.003 * np.square(np.square(purity)) + 1e-9)
        weighted = cv2.merge([*(plane * weight for plane in planes), weight])
        near, far = (cv2.blur(weighted, (2 * x + 1,) * 2).reshape(-1, 5)[indices] for x in (NEAR_RADIUS, FAR_RADIUS))
        total = near + 0.02 * far
        return total[:, :4] / total[:, 4:]

    background, mixture = compute_local_mean(1 - alpha)[:, :3], compute_local_mean(alpha)
    foreground = np.clip(background + (mixture[:, :3] - background) / np.maximum(mixture[:, 3:], 0.2), 0, 255)
    opacity = alpha.reshape(-1, 1)[indices]
    residual = pixels.reshape(-1, 3)[indices] - background - opacity * (foreground - background)

    # An error in alpha leaves a residual of the background's hue, which would show as a fringe.
    hue = background - foreground
    hue -= hue.mean(axis=1, keepdims=True)
    excess = np.sum(residual * hue, axis=1, keepdims=True) / (np.sum(hue * hue, axis=1, keepdims=True) + 25)
    return np.clip(foreground + opacity * (residual - excess * hue) + 0.5, 0, 255).astype(np.uint8)
