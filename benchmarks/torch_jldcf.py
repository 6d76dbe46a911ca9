"""The paper's JL-DCF in plain `torch.nn`, layer for layer as `build_jldcf` makes it. A speed baseline: no weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d


def build_conv(inputs: int, outputs: int, kernel: int, rate: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=rate * (kernel // 2), dilation=rate), nn.ReLU(True))


def build_conv_norm(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, rate: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, rate * (kernel // 2), rate, bias=False), nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, stride: int, rate: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *build_conv_norm(inputs, inner), nn.ReLU(True),
            *build_conv_norm(inner, inner, 3, stride, rate), nn.ReLU(True),
            *build_conv_norm(inner, 4 * inner),
        )  # fmt: skip
        self.shortcut = nn.Sequential(*(build_conv_norm(inputs, 4 * inner, 1, stride) if inputs != 4 * inner else ()))

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


class Inception(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [
                build_conv(64, 16, 1),
                nn.Sequential(build_conv(64, 32, 1), build_conv(32, 16, 3)),
                nn.Sequential(build_conv(64, 16, 1), build_conv(16, 16, 5)),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), build_conv(64, 16, 1)),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


class JLDCF(nn.Module):
    """Takes the image and the grey depth stacked, (2, 3, 320, 320)."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.is_vgg, self.first = backbone == "vgg16", nn.Sequential(build_conv(3, 64, 3), build_conv(64, 64, 3))
        if self.is_vgg:
            widths = [64, 128, 256, 512, 512, 512]
            stages = [
                nn.Sequential(
                    nn.MaxPool2d(2), build_conv(inputs, width, 3), *(build_conv(width, width, 3) for _ in range(count))
                )
                for inputs, width, count in zip(widths, widths[1:], (1, 2, 2, 2), strict=False)
            ] + [nn.MaxPool2d(3, 1, 1)]
        else:
            widths = [64, 64, 256, 512, 1024, 2048]
            stages = [nn.Sequential(*build_conv_norm(3, 64, 7, 2), nn.ReLU(True))]
            for inputs, width, count, stride, rate in zip(
                widths[1:], widths[2:], (3, 4, 23, 3), (1, 2, 2, 1), (1, 1, 1, 2), strict=False
            ):
                later = (Bottleneck(width, width // 4, 1, rate) for _ in range(count - 1))
                stages.append(nn.Sequential(Bottleneck(inputs, width // 4, stride, rate), *later))
        self.stages = nn.ModuleList(stages)
        side_paths = ((128, 3, 1), (128, 3, 1), (256, 5, 1), (256, 5, 1), (512, 5, 1), (512, 7, 2))
        self.side_paths = nn.ModuleList(
            nn.Sequential(build_conv(width, n, kernel, rate), build_conv(n, n, kernel, rate), build_conv(n, 64, 3))
            for width, (n, kernel, rate) in zip(widths, side_paths, strict=True)
        )
        self.aggregate = nn.ModuleList(Inception() for _ in range(5))
        self.coarse, self.final = nn.Conv2d(64, 1, 1), nn.Conv2d(64, 1, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = [self.first(x)]
        x = features[0] if self.is_vgg else x
        for index, stage in enumerate(self.stages):
            x = stage(max_pool2d(x, 3, 2, 1) if index == 1 and not self.is_vgg else x)
            features.append(x)
        compressed = [path(x) for path, x in zip(self.side_paths, features, strict=True)]
        fused = [x[:1] + x[1:] + x[:1] * x[1:] for x in compressed]
        outputs: list[Tensor] = []
        for aggregate, x in zip(self.aggregate, fused[4::-1], strict=True):
            outputs.append(
                aggregate(sum((interpolate(y, x.shape[2:], mode="bilinear") for y in outputs or fused[5:]), x))
            )
        return self.final(outputs[-1]).sigmoid(), self.coarse(compressed[-1]).sigmoid()
