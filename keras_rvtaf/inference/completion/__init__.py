"""Depth completion: fitting a predicted map to measured depth, from one point to a whole sensor map.

A measured map is float32 (H, W) metres at the image's size, with 0 where there is no measurement.
"""
