"""The trained depth weights."""

from pathlib import Path

from keras_rgbd.registry.presets import ModelRegistry

REGISTRY = ModelRegistry("depth", "keras_rvtaf", Path(__file__).parent)
DEFAULT_PRESET = "indoor"
