"""Context at many scales, for the decoder's first stage."""

from typing import Any

import keras
from keras import ops

from keras_rgbd.layers import ConvNorm, Shape, Tensor, batch_norm, build_layers, check_feature_map, register

RATES = (3, 6, 12, 18, 24)


@register
class DeepASPP(keras.layers.Layer):
    """Eq. 18 to 23: five atrous blocks, each reading those before it. Keeps the shape.

    An atrous block is a 1 × 1 convolution to C channels and a dilated 3 × 3 to C / 2, each with batch norm and ReLU.
    """

    def build(self, shape: Any) -> None:
        check_feature_map(self, shape, min_channels=2)
        c, half, dtype = shape[-1], shape[-1] // 2, self.dtype_policy
        self.entry = keras.layers.Conv2D(c, 3, padding="same", activation="elu", name="entry", dtype=dtype)
        self.norm = batch_norm("norm", dtype=dtype)
        self.reduce = [ConvNorm(c, 1, name=f"reduce{rate}", dtype=dtype) for rate in RATES]
        self.atrous = [ConvNorm(half, 3, rate=rate, name=f"atrous{rate}", dtype=dtype) for rate in RATES]
        self.merge = keras.layers.Conv2D(c, 1, name="merge", dtype=dtype)

        build_layers(shape, self.entry, self.norm)
        for inputs, *block in zip((c, c + half, 2 * half, 3 * half, 4 * half), self.reduce, self.atrous, strict=True):
            build_layers((*shape[:3], inputs), *block)
        self.merge.build((*shape[:3], c + len(RATES) * half))

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        outputs: list[Tensor] = []
        for reduce, atrous in zip(self.reduce, self.atrous, strict=True):
            if outputs:  # only the second block reads x itself (eq. 20)
                y = ops.concatenate([x, *outputs] if len(outputs) == 1 else outputs, axis=-1)
            else:
                y = self.norm(self.entry(x), training=training)
            outputs.append(atrous(reduce(y, training=training), training=training))
        return self.merge(ops.elu(ops.concatenate([x, *outputs], axis=-1)))

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape
