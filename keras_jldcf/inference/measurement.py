"""The salient object's distance and size, from both models' results."""

from dataclasses import dataclass

import cv2
import numpy as np

from keras_jldcf.inference.result import Saliency
from keras_rgbd.errors import UserError
from keras_rvtaf.inference.result import Depth


@dataclass(frozen=True, eq=False)
class Measurement:
    """The largest salient object, in metres.

    Attributes:
        distance: Its median depth, along the camera's axis.
        width, height: The extent of its outline along the image's axes, at that distance.
        box: Its left, top, right and bottom in pixels, the last two exclusive.
        mask: bool (H, W).
    """

    distance: float
    width: float
    height: float
    box: tuple[int, int, int, int]
    mask: np.ndarray
    depth: Depth

    def __repr__(self) -> str:
        return f"{self.distance:.2f} m away, {self.width:.2f} m wide, {self.height:.2f} m high"

    def point_cloud(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the object's float32 (N, 3) points in metres and uint8 (N, 3) colours."""
        return self.depth.point_cloud(self.mask)


def measure(found: Saliency, depth: Depth) -> Measurement:
    """Measure the salient object of an image from that image's `Saliency` and `Depth`, which must be metric."""
    depth.require_camera_model()
    metres = depth.metres
    if metres.shape != found.probability.shape:
        raise UserError(
            f"{found.photo.name}: its saliency and its depth have different sizes; predict both from one image"
        )
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats((found.mask & depth.surface_mask).view(np.uint8))
    if label_count < 2:
        raise UserError(f"{found.photo.name}: no salient object was found, so there is nothing to measure")
    largest_label = 1 + int(stats[1:, cv2.CC_STAT_AREA].argmax())
    left, top, width, height = map(int, stats[largest_label, :4])
    mask = labels == largest_label
    distance = float(np.median(metres[mask]))
    extent = distance * width / depth.camera.fx, distance * height / depth.camera.fy
    return Measurement(distance, *extent, (left, top, left + width, top + height), mask, depth)
