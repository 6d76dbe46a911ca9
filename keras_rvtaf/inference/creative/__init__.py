"""Depth for pictures: disparity and normal maps, meshes, and a shallow depth of field. No Keras import.

Everything here depends on the ratios of depths alone, so it works with or without metres.
"""
