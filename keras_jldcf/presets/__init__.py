"""The trained saliency weights."""

from pathlib import Path

from keras_rgbd.registry.presets import ModelRegistry

REGISTRY = ModelRegistry("saliency", "keras_jldcf", Path(__file__).parent)
DEFAULT_PRESET = "general"
FALLBACK_DEPTH_PRESET = "indoor"  # for a model whose metadata names no depth preset
