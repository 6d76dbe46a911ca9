"""RVTAF in plain `torch.nn`, layer for layer as `build_rvtaf` makes it. A speed baseline: no weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, gelu, interpolate, max_pool2d, pad, scaled_dot_product_attention
from torch_jldcf import build_conv_norm


def build_conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, rate: int = 1) -> nn.Module:
    return nn.Sequential(*build_conv_norm(inputs, outputs, kernel, stride, rate), nn.ReLU(True))


def build_branch(inputs: int, inner: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        build_conv_norm_relu(inputs, inner, 1),
        build_conv_norm_relu(inner, inner, 3, stride),
        *build_conv_norm(inner, outputs),
    )


def resize_like(x: Tensor, reference: Tensor) -> Tensor:
    return x if x.shape[2:] == reference.shape[2:] else interpolate(x, reference.shape[2:], mode="bilinear")


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def build_rb(width: int) -> nn.Module:
    return Residual(build_branch(width, width // 2, width, 1))


class SRB(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 2) -> None:
        super().__init__()
        self.stride, self.shortcut = stride, nn.Conv2d(inputs, outputs, 1)
        self.branch = build_branch(inputs, (outputs if inputs == 3 else inputs) // 2, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        pooled = max_pool2d(x, self.stride, ceil_mode=True) if self.stride > 1 else x
        return (self.shortcut(pooled) + self.branch(x)).relu_()


class ViTBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.widen, self.narrow = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return x + self.narrow(gelu(self.widen(self.norm2(x))))


class PatchViT(nn.Module):
    def __init__(self, channels: int, blocks: int, width: int = 1024, heads: int = 16, patch: int = 5) -> None:
        super().__init__()
        self.patch, length = patch, patch**2 * channels
        self.layers = nn.Sequential(
            nn.Linear(length, width), *(ViTBlock(width, heads) for _ in range(blocks)), nn.Linear(width, length)
        )

    def forward(self, x: Tensor) -> Tensor:
        (height, width), p = x.shape[2:], self.patch
        x = pad(x, (0, -width % p, 0, -height % p))
        patches = x.unflatten(2, (-1, p)).unflatten(4, (-1, p)).permute(0, 2, 4, 3, 5, 1)
        patches = self.layers(patches.flatten(3).flatten(1, 2)).reshape(patches.shape)
        return patches.transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)[..., :height, :width]


class AFM(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                build_conv_norm_relu(2 * width, width),
                build_conv_norm_relu(width, width // 2),
                nn.Conv2d(width // 2, 1, 3, padding=1),
                nn.Sigmoid(),
            )
            for _ in range(2)
        )

    def forward(self, skip: Tensor, decoded: Tensor) -> Tensor:
        both = torch.cat([skip, decoded], 1)
        return skip * self.branches[0](both) + decoded * self.branches[1](both)


class DeepASPP(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.entry = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ELU(), nn.BatchNorm2d(width))
        self.blocks = nn.ModuleList(
            nn.Sequential(build_conv_norm_relu(inputs * half, width, 1), build_conv_norm_relu(width, half, rate=rate))
            for inputs, rate in zip((2, 3, 2, 3, 4), (3, 6, 12, 18, 24), strict=True)
        )
        self.merge = nn.Conv2d(7 * half, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        outputs = [self.blocks[0](self.entry(x))]
        for block in self.blocks[1:]:
            outputs.append(block(torch.cat([x, *outputs] if len(outputs) == 1 else outputs, 1)))
        return self.merge(elu(torch.cat([x, *outputs], 1)))


class Decoder(nn.Module):
    """From the bottleneck and the three skips, finest first, to the logit at twice the size of the first."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        widths = [inputs, 4 * width, 2 * width, width, width // 2]
        self.upconvs = nn.ModuleList(map(build_conv_norm_relu, widths, widths[1:], strict=False))
        self.fusions, self.aspp = nn.ModuleList(map(AFM, widths[1:4])), DeepASPP(4 * width)
        self.logit = nn.Conv2d(width // 2, 1, 3, padding=1)

    def forward(self, x: Tensor, skips: list[Tensor]) -> Tensor:
        for index, skip in enumerate(reversed(skips)):
            x = self.fusions[index](skip, self.upconvs[index](interpolate(x, skip.shape[2:])))
            x = x if index else self.aspp(x)
        return self.logit(self.upconvs[3](interpolate(x, scale_factor=2)))


class RVTAF(nn.Module):
    """The paper's network, from normalised images (B, 3, H, W) to metres (B, 1, H, W)."""

    def __init__(self) -> None:
        super().__init__()
        self.entries = nn.ModuleList(map(SRB, (3, 64, 128, 256), (64, 128, 256, 512), strict=True))
        self.stages = nn.ModuleList(
            nn.Sequential(*(build_rb(64 * 2**stage) for _ in range(count))) for stage, count in enumerate((2, 3, 5, 2))
        )
        self.vit4, self.bottleneck = PatchViT(512, 2), nn.Sequential(SRB(512, 512, 1), PatchViT(512, 3))
        self.decoder = Decoder(512, 64)

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for srb, stage in zip(self.entries, self.stages, strict=True):
            entry = srb(x)
            features.append(x := stage(entry))
        return 10 * self.decoder(self.bottleneck(x + self.vit4(entry)), features[:3]).sigmoid()
