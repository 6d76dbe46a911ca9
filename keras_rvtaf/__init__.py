"""Depth in metres from one image."""

import lazy_loader

# `__init__.pyi` lists the public names. Each is imported on first use, so that prediction never imports TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
