"""Cameras: their geometry, the ways that users describe them, and which one an image has. No Keras import.

Sizes are (H, W). Pixel (0, 0) is the centre of the top left pixel. In space, x is right, y is down and z is forward.
"""

from keras_rvtaf.camera.geometry import Camera
from keras_rvtaf.camera.options import CameraOptions, IntrinsicsLike

__all__ = ["Camera", "CameraOptions", "IntrinsicsLike"]
