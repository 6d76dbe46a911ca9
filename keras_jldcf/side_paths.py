"""The joint learning half: a backbone and its six side paths, finest first."""

from itertools import accumulate

import keras
from keras import layers

from keras_jldcf.layers import create_conv
from keras_rgbd import backbones
from keras_rgbd.backbones.checkpoint import normalise_images
from keras_rgbd.layers import ResizeLike, ResizeToGrid, Tensor, standardise
from keras_rvtaf.layers import PatchViT

# Each side path's two convolutions in the paper: channels (in units of the backbone's width), kernel and dilation.
PAPER_SIDE_PATHS = ((2, 3, 1), (2, 3, 1), (4, 5, 1), (4, 5, 1), (8, 5, 1), (8, 7, 2))
STEM_WIDTHS, DEEP_WIDTH = (16, 24, 48), 128  # the channels of the lightweight side paths


def build_paper_side_paths(
    images: Tensor, backbone: str, width: int, is_pretrained: bool, suffix: str = ""
) -> list[Tensor]:
    """VGG-16 or a ResNet as the paper changes them, with outputs at strides 1, 2, 4, 8, 16 and 16."""

    def load_weights(model: keras.Model, source: str) -> keras.Model:
        if is_pretrained:
            backbones.load_pretrained(model, source)
        return model

    name = "backbone" + suffix
    if backbone == "vgg16":
        features = load_weights(backbones.build_vgg16(width, name=name), "vgg16")(images)
        features = [*features, layers.MaxPooling2D(3, 1, "same")(features[-1])]
    else:
        vgg_stem = load_weights(backbones.build_vgg16(width, stages=1, name="vgg"), "vgg16")
        resnet = load_weights(backbones.build_resnet(backbone, width, dilate=True, name=backbone), backbone)
        inputs = keras.Input((None, None, 3))
        features = keras.Model(inputs, keras.tree.flatten([vgg_stem(inputs), resnet(inputs)]), name=name)(images)

    side_paths = []
    for side, (x, (factor, kernel, rate)) in enumerate(zip(features, PAPER_SIDE_PATHS, strict=True), 1):
        for index in (1, 2):
            x = create_conv(width * factor, kernel, f"side{side}_{index}{suffix}", rate)(x)
        side_paths.append(x)
    return side_paths


def build_lightweight_side_paths(
    images_by_name: dict[str, Tensor], backbone: str | keras.Model, is_pretrained: bool, suffix: str = ""
) -> list[list[Tensor]]:
    """Narrow side paths on MobileNetV3, DINOv2 or the user's model: six maps for each input, the finest at stride 2.

    The inputs may differ in size. They share every weight, and each has its own normalisation statistics.
    """
    model = backbones.create_backbone(backbone, is_pretrained, "backbone" + suffix)
    project = layers.Conv2D(DEEP_WIDTH, 1, name="side6_project" + suffix)
    summarise = layers.Conv2D(DEEP_WIDTH, 1, kernel_initializer="zeros", name="side6_summary" + suffix)
    mix = PatchViT(2, DEEP_WIDTH, heads=2, patch=1, name="side6_vit" + suffix)
    stem = [create_conv(filters, 3, f"stem{side}{suffix}", strides=2) for side, filters in enumerate(STEM_WIDTHS, 1)]
    early = create_conv(STEM_WIDTHS[-1], 1, "early" + suffix)

    def build_side_paths(name: str, images: Tensor) -> list[Tensor]:
        if not (isinstance(backbone, str) and backbone.startswith("dinov2")):
            is_mobilenet = backbone == "mobilenetv3"  # it has one map for each side path
            maps = model(images) if is_mobilenet else backbones.select_feature_maps(model, images, (2, 4, 8, 16, 16))
            *shallow, deep = (standardise(x, f"{name}{side}") for side, x in enumerate(maps, 1))
            x = project(deep)
        else:
            *maps, token = model(ResizeToGrid(backbones.PATCH_SIZE)(images))
            tokens = standardise(layers.Concatenate()(maps), f"{name}_maps")
            x = project(layers.SpatialDropout2D(0.1, name=f"side6_drop_{name}")(tokens))
            x = layers.Add()([summarise(standardise(token, f"{name}_token")), x])  # ONNX needs this order
            # A ViT has no fine features. A stem supplies them, as VGG's first layers do for the paper's ResNet.
            fine = [*accumulate(stem, lambda y, layer: layer(y), initial=normalise_images(images, f"normalise_{name}"))]
            middle = early(tokens)
            shallow = [*fine[1:3], layers.Add()([fine[3], ResizeLike()(middle, fine[3])]), middle, x]
        return [*shallow, layers.Add()([x, mix(x)])]

    return [build_side_paths(name, images) for name, images in images_by_name.items()]
