"""The networks of `indoor` and `general` in PyTorch, on timm's frozen DINOv2-S. Speed baselines: no weights."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, dropout2d, interpolate
from torch_jldcf import build_conv
from torch_rvtaf import SRB, Decoder, PatchViT, Residual, build_conv_norm_relu, build_rb, resize_like

PATCH_SIZE, TOKEN_WIDTH = 14, 384


class FrozenBackbone(nn.Module):
    """Returns the maps after each quarter of the blocks, concatenated, and the class token, both standardised."""

    def __init__(self) -> None:
        super().__init__()
        self.vit = timm.create_model("vit_small_patch14_dinov2", dynamic_img_size=True).requires_grad_(False)
        self.norms = nn.ModuleList(nn.BatchNorm2d(factor * TOKEN_WIDTH, affine=False) for factor in (4, 1))

    @torch.no_grad()
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        size = [PATCH_SIZE * round(length / PATCH_SIZE) for length in images.shape[2:]]
        outputs = self.vit.forward_intermediates(
            interpolate(images, size, mode="bilinear"),
            [2, 5, 8, 11],
            return_prefix_tokens=True,
            norm=True,
            intermediates_only=True,
        )
        maps = torch.cat([grid for grid, _ in outputs], 1).contiguous(memory_format=torch.channels_last)
        return self.norms[0](maps), self.norms[1](outputs[-1][1][:, 0, :, None, None])


class Bottleneck(nn.Module):
    """From the backbone's outputs to the decoder's input, and to a coarse logit at twice its size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        deep = 16 * width
        self.project, self.summarise = nn.Conv2d(4 * TOKEN_WIDTH, deep, 1), nn.Conv2d(TOKEN_WIDTH, deep, 1)
        self.blocks = nn.Sequential(
            *(nn.Sequential(build_rb(deep), Residual(PatchViT(deep, 1, deep, width // 4, 1))) for _ in range(2))
        )
        self.coarse = nn.ConvTranspose2d(deep, 1, 4, 2, 1)

    def forward(self, maps: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        x = self.blocks(self.project(maps) + self.summarise(token))
        return x, self.coarse(x)


class DepthPreset(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.backbone, self.general, self.room = FrozenBackbone(), Bottleneck(width), Bottleneck(width)
        self.gate = nn.Conv2d(TOKEN_WIDTH, 1, 1).requires_grad_(False)
        self.stem = nn.ModuleList(map(SRB, (3, width, 2 * width), (width, 2 * width, 4 * width), strict=True))
        self.token_skip = build_conv_norm_relu(4 * TOKEN_WIDTH, 4 * width, 1)
        self.decoder = Decoder(16 * width, width)

    def freeze_edge_layers(self) -> None:
        for module in (self.stem, self.decoder.upconvs[1:], self.decoder.fusions[1:], self.decoder.logit):
            module.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        maps, token = self.backbone(images)
        dropped = dropout2d(maps, 0.1), dropout(token, 0.3)
        (x, coarse), (_, room_coarse) = self.general(*dropped), self.room(*dropped)
        coarse = coarse + 0.6 * self.gate(token).sigmoid() * ((0.05 * room_coarse.sigmoid()).logit(1e-6) - coarse)
        y, skips = interpolate(images, [16 * length for length in maps.shape[2:]], mode="bilinear"), []
        for srb in self.stem:
            skips.append(y := srb(y))
        skips[2] = y + resize_like(self.token_skip(maps), y)
        logit = self.decoder(x, skips)
        return resize_like(200 * (logit + resize_like(coarse, logit)).sigmoid(), images)


class FA(nn.Module):
    def __init__(self, k: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [
                build_conv(k, k // 4, 1),
                nn.Sequential(build_conv(k, k // 2, 1), build_conv(k // 2, k // 4, 3)),
                nn.Sequential(build_conv(k, k // 4, 1), build_conv(k // 4, k // 4, 5)),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), build_conv(k, k // 4, 1)),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


class SaliencyPreset(nn.Module):
    """Takes the images and the grey depth maps stacked, (2B, 3, H, W)."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.backbone = FrozenBackbone()
        self.project = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(4 * TOKEN_WIDTH, 128, 1))
        self.summarise, self.mix = nn.Conv2d(TOKEN_WIDTH, 128, 1), Residual(PatchViT(128, 2, 128, 2, 1))
        self.stem = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.ReLU(True))
            for inputs, outputs in ((3, 16), (16, 24), (24, 48))
        )
        self.early = build_conv(4 * TOKEN_WIDTH, 48, 1)
        self.compressors = nn.ModuleList(build_conv(inputs, k, 3) for inputs in (16, 24, 48, 48, 128, 128))
        self.aggregate = nn.ModuleList(FA(k) for _ in range(5))
        self.coarse, self.final = nn.Conv2d(k, 1, 1), nn.Conv2d(k, 1, 1)

    def compress_side_paths(self, images: Tensor) -> list[Tensor]:
        maps, token = self.backbone(images)
        x, middle, fine = self.project(maps) + self.summarise(token), self.early(maps), []
        for layer in self.stem:
            fine.append(images := layer(images))
        side_paths = [*fine[:2], fine[2] + resize_like(middle, fine[2]), middle, x, self.mix(x)]
        return [compress(x) for compress, x in zip(self.compressors, side_paths, strict=True)]

    def forward(self, stacked: Tensor) -> tuple[Tensor, Tensor]:
        images, grey = stacked.chunk(2)
        rgb = self.compress_side_paths(images)
        depth = list(
            map(resize_like, self.compress_side_paths(interpolate(grey, None, 0.5, "bilinear")), rgb, strict=True)
        )
        fused = [x + y + x * y for x, y in zip(rgb, depth, strict=True)]
        outputs: list[Tensor] = []
        for aggregate, x in zip(self.aggregate, fused[4::-1], strict=True):
            outputs.append(aggregate(sum((resize_like(y, x) for y in outputs or fused[5:]), x)))
        coarse = self.coarse(torch.cat([rgb[-1], depth[-1]]))
        return resize_like(self.final(outputs[-1]), images).sigmoid(), coarse.sigmoid()
