"""The PyTorch training steps that `training.py` times. They run in the `peers` environment."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy
from torch_jldcf import JLDCF
from torch_presets import DepthPreset, SaliencyPreset
from torch_rvtaf import RVTAF
from worker import Workload, run_timed_iterations


def compute_depth_loss(metres: Tensor, targets: Tensor) -> Tensor:
    error = (metres.float().clamp(1e-3).log() - targets.log()).flatten(1)
    return (error.square().mean(1) - 0.5 * error.mean(1).square()).mean()


def compute_saliency_loss(outputs: tuple[Tensor, Tensor], masks: Tensor) -> Tensor:
    final, coarse = (output.float() for output in outputs)
    coarse_masks = adaptive_avg_pool2d(masks, coarse.shape[2:]).repeat(2, 1, 1, 1)
    return binary_cross_entropy(final, masks) + 2 * binary_cross_entropy(coarse, coarse_masks)


def create_step(name: str, precision: str, *dimensions: str) -> Workload:
    """One update, channels-last. `dimensions` are the batch size, the height, the width and the decoder's width."""
    batch_size, height, width, decoder_width = map(int, dimensions)
    if name in ("rvtaf", "jldcf"):
        model = RVTAF() if name == "rvtaf" else JLDCF("resnet101")
    else:
        model = DepthPreset(decoder_width) if name == "indoor" else SaliencyPreset(decoder_width)
    model = model.to(memory_format=torch.channels_last)
    if isinstance(model, DepthPreset):
        model.freeze_edge_layers()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d) and name != "rvtaf":
            module.eval().requires_grad_(False)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    print(f"{sum(map(torch.numel, parameters))} trainable parameters")
    if name == "jldcf":
        optimizer = torch.optim.SGD(parameters, 1e-4, momentum=0.99, weight_decay=5e-7, fused=True)
    else:
        optimizer = torch.optim.Adam(parameters, 1e-4, fused=True)
    is_depth = name in ("rvtaf", "indoor")
    images = torch.randn(batch_size * (1 if is_depth else 2), 3, height, width).to(memory_format=torch.channels_last)
    targets = 0.1 + 0.9 * torch.rand(batch_size, 1, height, width)

    def run_step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            outputs = model(images)
        (compute_depth_loss if is_depth else compute_saliency_loss)(outputs, targets).backward()
        optimizer.step()

    return run_step


if __name__ == "__main__":
    run_timed_iterations({"step": create_step})
