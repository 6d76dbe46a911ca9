"""From a saliency map to a full-resolution matte and the object's own colours. No Keras import.

A matte is uint8 (H, W): 0 is transparent and 255 opaque.
"""
