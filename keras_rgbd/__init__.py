"""What depth and saliency both need: files, data sets, backbones, training, export and inference."""

import os

# ONNX Runtime reads this when it is imported, which other libraries may do. Without it, it reports to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
