"""Depth from an exported .tflite file, with only LiteRT, NumPy and Pillow.

rvtaf export --format litert --quantize int8 --out depth.tflite    # on any computer
python raspberry_pi.py depth.tflite room.jpg depth.npy [FOCAL_PX]                        # on the Pi
"""

import os
import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

model_path, image_path, output_path, *focal = sys.argv[1:]
run_model = Interpreter(model_path, num_threads=os.cpu_count()).get_signature_runner()
input_details = run_model.get_input_details()
_, height, width, _ = input_details["image"]["shape"]

image = ImageOps.exif_transpose(Image.open(image_path)).convert("RGB")
inputs = {"image": np.asarray(image.resize((width, height), Image.Resampling.BOX), np.float32)[None]}
if "focal" in input_details:  # in pixels of the resized image; 0 means unknown
    scale = (width * height / (image.width * image.height)) ** 0.5
    inputs["focal"] = np.full((1, 1), float(focal[0]) * scale if focal else 0, np.float32)

outputs = run_model(**inputs)
if not outputs["is_metric"].item():
    sys.exit("The model doesn't know the scale of this kind of scene")
metres = np.asarray(Image.fromarray(outputs["depth"][0, ..., 0]).resize(image.size, Image.Resampling.BILINEAR))
np.save(output_path, metres)
print(f"{metres[image.height // 2, image.width // 2]:.2f} m at the centre")
