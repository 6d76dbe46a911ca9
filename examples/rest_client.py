"""Send an image to a served depth model, and save the 16-bit PNG that comes back. Needs only Python.

python examples/rest_client.py room.jpg depth.png
"""

import argparse
import base64
import json
import urllib.request
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", type=Path)
parser.add_argument("output_path", type=Path)
parser.add_argument("--url", default="http://127.0.0.1:8501/v1/models/depth:predict")
args = parser.parse_args()

image = {"b64": base64.b64encode(args.image.read_bytes()).decode()}
request = {"signature_name": "serve_bytes", "instances": [{"image_bytes": image}]}
with urllib.request.urlopen(args.url, json.dumps(request).encode()) as response:
    (prediction,) = json.load(response)["predictions"]
args.output_path.write_bytes(base64.b64decode(prediction["depth_bytes"]["b64"]))
print(
    f"{prediction['units_per_metre']:g} units a metre"
    if prediction["is_metric"]
    else "Relative depth: the scale is unknown"
)
