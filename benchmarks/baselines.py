"""The baselines that `compare.py` times, with random weights. They run in the `peers` environment."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from worker import Workload, run_timed_iterations


def build_model(name: str) -> Any:
    """Return "depth-anything" (V2 Small, the default configuration), "glpdepth", or JL-DCF on the named backbone."""
    if name == "depth-anything":
        from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

        return DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval()
    if name == "glpdepth":
        from transformers import GLPNConfig, GLPNForDepthEstimation

        return GLPNForDepthEstimation(GLPNConfig(depths=[3, 8, 27, 3], hidden_sizes=[64, 128, 320, 512])).eval()
    from torch_jldcf import JLDCF

    return JLDCF(name).eval()


def create_network_workload(name: str, height: str, width: str, mode: str) -> Workload:
    """One forward pass. `mode` is "float32", "channels-last" or "bfloat16", which is channels-last too."""
    import torch

    model, x = build_model(name), torch.rand(2 if name in ("vgg16", "resnet101") else 1, 3, int(height), int(width))
    if mode != "float32":
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    if mode == "bfloat16":
        model, x = model.bfloat16(), x.bfloat16()
    return torch.inference_mode()(lambda: model(x))


def create_script_workload(image_path: str, output_directory: str) -> Workload:
    """What `rvtaf predict` does, with Depth Anything: a 16-bit PNG and a preview at the image's size."""
    import torch

    @torch.inference_mode()
    def predict_depth() -> None:
        image = Image.open(image_path).convert("RGB")
        x = torch.tensor(np.array(image.resize((686, 518), Image.Resampling.BICUBIC))).permute(2, 0, 1)[None] / 255
        depth = build_model("depth-anything")((x - 0.45) / 0.225).predicted_depth[None]
        depth = torch.nn.functional.interpolate(depth, image.size[::-1], mode="bilinear")[0, 0].numpy()
        Image.fromarray((depth * 1000).astype(np.uint16)).save(Path(output_directory, "depth.png"))
        preview = (255 * depth / (depth.max() + 1e-9)).astype(np.uint8)
        Image.fromarray(preview).save(Path(output_directory, "preview.jpg"))

    return predict_depth


def create_metrics_workload(mask_directory: str, prediction_directory: str) -> Workload:
    import cv2
    import py_sod_metrics as sod

    def score_predictions() -> object:
        metrics = [sod.Smeasure(), sod.Fmeasure(), sod.WeightedFmeasure(), sod.Emeasure(), sod.MAE()]
        for mask_path in sorted(Path(mask_directory).iterdir()):
            paths = Path(prediction_directory, mask_path.name), mask_path
            prediction, ground_truth = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths)
            for metric in metrics:
                metric.step(prediction, ground_truth)
        return [metric.get_results() for metric in metrics]

    return score_predictions


if __name__ == "__main__":
    run_timed_iterations(
        {"network": create_network_workload, "script": create_script_workload, "metrics": create_metrics_workload}
    )
