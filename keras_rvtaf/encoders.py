"""Encoders for the adaptive fusion decoder: the paper's, and those on backbones."""

import re
from collections.abc import Callable
from typing import NamedTuple

import keras
from keras import layers

from keras_rgbd import backbones
from keras_rgbd.backbones.checkpoint import normalise_images
from keras_rgbd.layers import ConvNorm, ResizeLike, ResizeToGrid, Tensor, standardise
from keras_rvtaf.layers import RB, SRB, PatchViT

RB_COUNTS = (2, 3, 5, 2)
PYRAMID_STRIDES = (2, 4, 8, 16)
PAPER_LAYER_NAME = re.compile(r"srb\d|rb\d_\d|vit\d")
"""Matches the names of the layers with weights in the paper's encoder."""


class EncoderFeatures(NamedTuple):
    """The decoder's inputs. Strides are relative to `image`."""

    image: Tensor
    skips: list[Tensor]  # F1, F2, F3: 1, 2 and 4 × width channels at strides 2, 4 and 8
    bottleneck: Tensor  # Fo at stride 16: 8 × width channels, or 16 × on a pretrained backbone
    global_embedding: Tensor = None  # (B, 1, 1, C): a backbone's embedding of the whole image
    build_bottleneck: Callable[[str], Tensor] | None = None  # on a backbone: another Fo, with this prefix on its names


def build_cnn_vit_encoder(images: Tensor, width: int, vit_positions: str, vit_width: int) -> EncoderFeatures:
    """The paper's encoder (eq. 1 to 3)."""
    *stage_block_counts, final_block_count = map(int, vit_positions)
    x, features = normalise_images(images), []
    for stage, (rb_count, block_count) in enumerate(zip(RB_COUNTS, stage_block_counts, strict=True), 1):
        x = entry = SRB(width * 2 ** (stage - 1), name=f"srb{stage}")(x)
        for index in range(rb_count):
            x = RB(name=f"rb{stage}_{index + 1}")(x)
        if block_count:
            x = layers.Add()([x, PatchViT(block_count, vit_width, name=f"vit{stage}")(entry)])
        features.append(x)
    x = SRB(8 * width, stride=1, name="srb5")(x)
    if final_block_count:
        x = PatchViT(final_block_count, vit_width, name="vit5")(x)
    return EncoderFeatures(images, features[:3], x)


def build_backbone_encoder(
    images: Tensor, width: int, backbone: str | keras.Model, is_pretrained: bool, pixels: int | None
) -> EncoderFeatures:
    """An encoder on a named backbone or on the user's model, which sees images of about `pixels` in area."""
    model = backbones.create_backbone(backbone, is_pretrained)
    if isinstance(backbone, str) and backbone.startswith("dinov2"):
        return _build_token_encoder(images, width, model, pixels)
    if pixels:
        images = ResizeToGrid(16, pixels, name="grid")(images)
    features = backbones.select_feature_maps(model, images, PYRAMID_STRIDES)
    if backbone != "mobilenetv3":  # only its maps are known to have exactly the decoder's sizes
        features[:-1] = (_resize_to_stride(x, images, s) for x, s in zip(features[:-1], PYRAMID_STRIDES, strict=True))
    return _build_pyramid_encoder(images, width, features)


def _build_token_encoder(images: Tensor, width: int, backbone: keras.Model, pixels: int | None) -> EncoderFeatures:
    """DINOv2's tokens provide the coarse features, and three of the paper's SRBs on the image provide its edges."""
    images = ResizeToGrid(backbones.PATCH_SIZE, pixels, name="grid")(images)
    *maps, token = backbone(images)
    tokens = standardise(layers.Concatenate()(maps), "maps")
    dropped_tokens = layers.SpatialDropout2D(0.1, name="token_drop")(tokens)
    summary = layers.Dropout(0.3, name="summary_drop")(standardise(token, "token"))

    def build_bottleneck(prefix: str) -> Tensor:
        x = layers.Conv2D(16 * width, 1, name=f"{prefix}token_project")(dropped_tokens)
        x = _add_global_embedding(x, summary, prefix)
        for index in (1, 2):
            x = RB(name=f"{prefix}bottleneck_rb{index}")(x)
            x = layers.Add()([x, PatchViT(1, 16 * width, heads=width // 4, patch=1, name=f"{prefix}vit5_{index}")(x)])
        return x

    bottleneck = build_bottleneck("")
    # Each 14-pixel patch is decoded as 16 pixels, so that four upsampling steps reach the image size.
    images = ResizeToGrid(backbones.PATCH_SIZE, becomes=16, name="decoded_grid")(images)
    y, skips = normalise_images(images), []
    for stage in (1, 2, 3):
        y = SRB(width * 2 ** (stage - 1), name=f"srb{stage}")(y)
        skips.append(y)
    skips[2] = layers.Add()([y, ResizeLike()(ConvNorm(4 * width, 1, name="token_skip")(tokens), y)])
    embedding = layers.Concatenate()([token, layers.GlobalAveragePooling2D(keepdims=True)(maps[-1])])
    return EncoderFeatures(images, skips, bottleneck, embedding, build_bottleneck)


def _resize_to_stride(x: Tensor, images: Tensor, stride: int) -> Tensor:
    """Resize `x` to 1 / `stride` of the size of `images`, rounded up."""
    return ResizeLike()(x, layers.MaxPooling2D(1, stride, "same")(images))


def _build_pyramid_encoder(images: Tensor, width: int, features: list[Tensor]) -> EncoderFeatures:
    """Project a backbone's maps at `PYRAMID_STRIDES`, and its last map, to the decoder's widths."""
    *fine, middle, coarse = features
    skips = [ConvNorm(width * 2**index, 1, name=f"skip{index + 1}")(x) for index, x in enumerate(fine)]
    embedding = layers.GlobalAveragePooling2D(keepdims=True)(coarse)

    def build_bottleneck(prefix: str) -> Tensor:
        x = ConvNorm(16 * width, 1, relu=False, name=f"{prefix}coarse_project")(coarse)
        x = _add_global_embedding(x, embedding, prefix)
        for index in (1, 2, 3):
            x = RB(name=f"{prefix}coarse_rb{index}")(x)
        projected = ConvNorm(16 * width, 1, relu=False, name=f"{prefix}middle_project")(middle)
        x = layers.Add()([projected, ResizeLike()(x, middle)])
        for index in (1, 2):
            x = RB(name=f"{prefix}bottleneck_rb{index}")(x)
        return x

    return EncoderFeatures(images, skips, build_bottleneck(""), embedding, build_bottleneck)


def _add_global_embedding(x: Tensor, embedding: Tensor, prefix: str) -> Tensor:
    """Add a projection of `embedding` (B, 1, 1, C) to every position of `x`."""
    project = layers.Conv2D(x.shape[-1], 1, kernel_initializer="zeros", name=f"{prefix}summary_project")
    return layers.Add()([project(embedding), x])  # the other order is traced as a second bias, which breaks ONNX
