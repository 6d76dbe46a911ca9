"""Training of the alpha refiner, `keras_jldcf/matting/refiner.tflite`."""
