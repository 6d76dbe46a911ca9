"""The four ways to fuse an encoder feature Fc with a decoder feature Fd.

Each is called on the pair `[Fc, Fd]`, both (B, H, W, C), and returns (B, H, W, C).
"""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import ConvNorm, SerializableLayer, Shape, Tensor, build_layers, check_feature_map_pair, register


@register
class Attention(SerializableLayer):
    """3 × 3 convolutions with batch norm and ReLU through `hidden` channels, then one to `maps` sigmoid maps."""

    def __init__(self, hidden: list[int], maps: int = 1, **kwargs: Any) -> None:
        super().__init__({"hidden": tuple(hidden), "maps": maps}, **kwargs)
        self.hidden = [
            ConvNorm(filters, name=f"hidden{i}", dtype=self.dtype_policy) for i, filters in enumerate(hidden)
        ]
        self.maps = keras.layers.Conv2D(
            maps, 3, padding="same", activation="sigmoid", name="maps", dtype=self.dtype_policy
        )

    def build(self, shape: Shape) -> None:
        build_layers(shape, *self.hidden, self.maps)

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        for layer in self.hidden:
            x = layer(x, training=training)
        return self.maps(x)


class _Fusion(keras.layers.Layer):
    def build_attention(self, name: str, channel_count: int, hidden: list[int], maps: int = 1) -> Attention:
        layer = Attention(hidden, maps, name=name, dtype=self.dtype_policy)
        layer.build((None, None, None, channel_count))
        return layer

    def build_conv_norm(self, name: str, channel_count: int, filters: int) -> ConvNorm:
        layer = ConvNorm(filters, name=name, dtype=self.dtype_policy)
        layer.build((None, None, None, channel_count))
        return layer

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]


@register
class SFF(_Fusion):
    """Selective feature fusion, GLPDepth's baseline: one branch on the concatenation computes both maps."""

    def build(self, shapes: Any) -> None:
        c = check_feature_map_pair(self, shapes, min_channels=2)
        self.both = self.build_attention("both", 2 * c, [c, c // 2], maps=2)

    def call(self, features: list[Tensor], training: bool | None = None) -> Tensor:
        maps = self.both(ops.concatenate(features, axis=-1), training=training)
        return features[0] * maps[..., :1] + features[1] * maps[..., 1:]


@register
class SEAFM(_Fusion):
    """Separate enhancement, then addition: each input computes its own map."""

    def build(self, shapes: Any) -> None:
        c = check_feature_map_pair(self, shapes, min_channels=4)
        self.skip, self.decoded = (self.build_attention(name, c, [c // 2, c // 4]) for name in ("skip", "decoded"))

    def apply_attention(self, features: list[Tensor], training: bool | None) -> list[Tensor]:
        return [x * branch(x, training=training) for x, branch in zip(features, (self.skip, self.decoded), strict=True)]

    def call(self, features: list[Tensor], training: bool | None = None) -> Tensor:
        return ops.add(*self.apply_attention(features, training))


@register
class SECFM(SEAFM):
    """Separate enhancement, then concatenation and a convolution back to C channels."""

    def build(self, shapes: Any) -> None:
        super().build(shapes)
        self.merge = self.build_conv_norm("merge", 2 * shapes[0][-1], shapes[0][-1])

    def call(self, features: list[Tensor], training: bool | None = None) -> Tensor:
        return self.merge(ops.concatenate(self.apply_attention(features, training), axis=-1), training=training)


@register
class AFM(_Fusion):
    """Adaptive fusion (eq. 16): two branches, each of which sees both inputs.

    The branches' first convolutions read the same tensor, so they are stored and run as one, twice as wide.
    """

    def build(self, shapes: Any) -> None:
        c = check_feature_map_pair(self, shapes, min_channels=2)
        self.first = self.build_conv_norm("first", 2 * c, 2 * c)
        self.skip, self.decoded = (self.build_attention(name, c, [c // 2]) for name in ("skip", "decoded"))

    def call(self, features: list[Tensor], training: bool | None = None) -> Tensor:
        left, right = ops.split(self.first(ops.concatenate(features, axis=-1), training=training), 2, axis=-1)
        return features[0] * self.skip(left, training=training) + features[1] * self.decoded(right, training=training)


FUSIONS = {"sff": SFF, "seafm": SEAFM, "secfm": SECFM, "afm": AFM}
