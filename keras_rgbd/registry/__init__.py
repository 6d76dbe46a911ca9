"""Locating a model: presets, run directories, metadata, downloads and the cache. No Keras import."""
