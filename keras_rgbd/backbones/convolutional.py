"""VGG-16, ResNet and MobileNetV3, with the layer names and the padding of their `timm` checkpoints."""

import keras
from keras import layers

from keras_rgbd.backbones.checkpoint import normalise_images
from keras_rgbd.layers import Tensor, batch_norm, get_layer_name

RESNET_BLOCKS = {"resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}

# Per stage: output channels, first stride, kernel, activation, and each block's (expanded, squeezed) channels.
MOBILENET_STAGES = (
    (24, 2, 3, "relu", ((64, 0), (72, 0))),
    (40, 2, 5, "relu", ((72, 24), (120, 32), (120, 32))),
    (80, 2, 3, "hard_swish", ((240, 0), (200, 0), (184, 0), (184, 0))),
    (112, 1, 3, "hard_swish", ((480, 120), (672, 168))),
    (160, 2, 5, "hard_swish", ((672, 168), (960, 240), (960, 240))),
)


def _conv_norm(
    x: Tensor,
    names: tuple[str, str],
    filters: int | None,
    kernel: int = 1,
    stride: int = 1,
    activation: str | None = None,
    rate: int = 1,
) -> Tensor:
    """Convolution (depthwise if `filters` is None), batch norm and activation, padded evenly on both sides."""
    conv_name, norm_name = map(get_layer_name, names)
    if stride > 1 and kernel > 1:
        x = layers.ZeroPadding2D(kernel // 2)(x)
    arguments = {"strides": stride, "padding": "valid" if stride > 1 else "same", "use_bias": False, "name": conv_name}
    if filters is None:
        x = layers.DepthwiseConv2D(kernel, **arguments)(x)
    else:
        x = layers.Conv2D(filters, kernel, dilation_rate=rate, **arguments)(x)
    x = batch_norm(norm_name)(x)
    return layers.Activation(activation)(x) if activation else x


def build_vgg16(width: int = 64, stages: int = 5, name: str = "backbone") -> keras.Model:
    """The last convolution of each of the first `stages` stages: conv1_2 at stride 1 to conv5_3 at stride 16."""
    images = keras.Input((None, None, 3))
    x, index, features = normalise_images(images), 0, []
    for stage, (layer_count, factor) in enumerate(((2, 1), (2, 2), (3, 4), (3, 8), (3, 8))[:stages]):
        if stage:
            x, index = layers.MaxPooling2D(2, padding="same")(x), index + 1
        for _ in range(layer_count):
            x = layers.Conv2D(
                width * factor,
                3,
                padding="same",
                activation="relu",
                kernel_initializer="he_normal",
                name=get_layer_name(f"features.{index}"),
            )(x)
            index += 2
        features.append(x)
    return keras.Model(images, features, name=name)


def build_resnet(variant: str, width: int = 64, dilate: bool = False, name: str = "backbone") -> keras.Model:
    """conv1 and the four stages, at strides 2 to 32. `dilate` keeps the last stage at stride 16, with dilation 2."""
    images = keras.Input((None, None, 3))
    x = _conv_norm(normalise_images(images), ("conv1", "bn1"), width, 7, 2, "relu")
    features = [x]
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, layer_count in enumerate(RESNET_BLOCKS[variant]):
        inner, rate = width * 2**stage, 2 if dilate and stage == 3 else 1
        for block in range(layer_count):
            prefix = f"layer{stage + 1}.{block}."
            stride = 2 if stage and not block and rate == 1 else 1
            y = _conv_norm(x, (prefix + "conv1", prefix + "bn1"), inner, activation="relu")
            y = _conv_norm(y, (prefix + "conv2", prefix + "bn2"), inner, 3, stride, "relu", rate)
            y = _conv_norm(y, (prefix + "conv3", prefix + "bn3"), 4 * inner)
            if not block:
                x = _conv_norm(x, (prefix + "downsample.0", prefix + "downsample.1"), 4 * inner, stride=stride)
            x = layers.ReLU()(layers.Add()([x, y]))
        features.append(x)
    return keras.Model(images, features, name=name)


def build_mobilenetv3(name: str = "backbone") -> keras.Model:
    """MobileNetV3-Large: 16, 24, 40, 80, 112 and 960 channels at strides 2, 4, 8, 16, 16 and 32."""
    images = keras.Input((None, None, 3))
    x = _conv_norm(normalise_images(images), ("conv_stem", "bn1"), 16, 3, 2, "hard_swish")
    y = _conv_norm(x, ("blocks.0.0.conv_dw", "blocks.0.0.bn1"), None, 3, activation="relu")
    x = layers.Add()([x, _conv_norm(y, ("blocks.0.0.conv_pw", "blocks.0.0.bn2"), 16)])
    features = [x]
    for stage, (filters, stride, kernel, activation, blocks) in enumerate(MOBILENET_STAGES, 1):
        for block, (expanded, squeezed) in enumerate(blocks):
            prefix = f"blocks.{stage}.{block}."
            y = _conv_norm(x, (prefix + "conv_pw", prefix + "bn1"), expanded, activation=activation)
            y = _conv_norm(y, (prefix + "conv_dw", prefix + "bn2"), None, kernel, 1 if block else stride, activation)
            if squeezed:
                gate = layers.GlobalAveragePooling2D(keepdims=True)(y)
                gate = layers.Conv2D(squeezed, 1, activation="relu", name=get_layer_name(prefix + "se.conv_reduce"))(
                    gate
                )
                gate = layers.Conv2D(
                    expanded, 1, activation="hard_sigmoid", name=get_layer_name(prefix + "se.conv_expand")
                )(gate)
                y = layers.Multiply()([y, gate])
            y = _conv_norm(y, (prefix + "conv_pwl", prefix + "bn3"), filters)
            x = layers.Add()([x, y]) if block else y
        features.append(x)
    features[-1] = _conv_norm(x, ("blocks.6.0.conv", "blocks.6.0.bn1"), 960, activation="hard_swish")
    return keras.Model(images, features, name=name)
