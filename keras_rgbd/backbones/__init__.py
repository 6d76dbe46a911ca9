"""Image backbones. Each takes (B, H, W, 3) RGB in 0..255 and returns a list of feature maps, finest first."""

from keras_rgbd.backbones.checkpoint import load_pretrained
from keras_rgbd.backbones.convolutional import build_mobilenetv3, build_resnet, build_vgg16
from keras_rgbd.backbones.dinov2 import PATCH_SIZE, build_dinov2
from keras_rgbd.backbones.selection import check_backbone_arguments, create_backbone, select_feature_maps

__all__ = [
    "PATCH_SIZE",
    "build_dinov2",
    "build_mobilenetv3",
    "build_resnet",
    "build_vgg16",
    "check_backbone_arguments",
    "create_backbone",
    "load_pretrained",
    "select_feature_maps",
]
