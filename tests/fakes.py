"""Runners with known outputs, for testing the code around a network."""

import numpy as np

from keras_jldcf import SaliencyDetector
from keras_rgbd.inference.runners import Runner
from keras_rgbd.inference.runtime import Runtime
from keras_rgbd.registry.metadata import ModelMetadata
from keras_rvtaf import DepthEstimator


class FakeRunner(Runner):
    runtime = "fake"

    def __init__(self, metadata, inputs, compute_outputs):
        super().__init__({"format": 1, "card": metadata.to_dict(), "inputs": inputs, "precision": "float32"})
        self.run = compute_outputs


def create_estimator(depth=lambda image: 1 + image[..., :1] / 51, metric=lambda image: True):
    """By default 1 m where there is no red, to 6 m at full red, for a focal length of √(width · height)."""

    def compute_outputs(inputs):
        metres = depth(inputs["image"]).astype("float32")
        return {"depth": metres, "is_metric": np.float32([[metric(inputs["image"])]]), "uncertainty": 0.1 + 0 * metres}

    all_metadata = [
        ModelMetadata("depth", input_size, normalised_focal_length=1.0, max_depth=10.0)
        for input_size in ((48, 64), (64, 48))
    ]
    return DepthEstimator(Runtime([FakeRunner(metadata, ["image"], compute_outputs) for metadata in all_metadata]))


def create_detector():
    """Whatever is nearer than halfway is salient. Missing depth comes from `estimator`."""

    def compute_outputs(inputs):
        depth = inputs["depth"]
        return {"saliency": (depth < (depth.min() + depth.max()) / 2).astype("float32")}

    detector = SaliencyDetector(
        Runtime([FakeRunner(ModelMetadata("saliency", (48, 64)), ["image", "depth"], compute_outputs)])
    )
    detector._estimator = create_estimator()
    return detector


def create_box_image():
    """A 96 × 128 red wall with a green box on rows 24:72 and columns 32:64."""
    pixels = np.full((96, 128, 3), (255, 0, 0), "uint8")
    pixels[24:72, 32:64] = (51, 255, 0)
    return pixels
