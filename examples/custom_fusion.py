"""Train RVTAF with a fusion layer of your own: python examples/custom_fusion.py DATA RUN [EPOCHS]"""

import sys
from pathlib import Path
from typing import Any

import keras
from keras import ops

from keras_rvtaf import build_rvtaf, load_dataset, train


# Registering it lets any process that imports this module load the saved model.
@keras.saving.register_keras_serializable("examples")
class GatedFusion(keras.layers.Layer):
    """Blends the encoder's and the decoder's features, both (B, H, W, C), with a gate for each pixel and channel."""

    def build(self, shapes: Any) -> None:
        channels = shapes[0][-1]
        self.gate = keras.layers.Conv2D(channels, 1, activation="sigmoid")
        self.gate.build((None, None, None, 2 * channels))

    def call(self, features: Any) -> Any:
        skip, decoded = features
        gate = self.gate(ops.concatenate(features, axis=-1))
        return gate * skip + (1 - gate) * decoded


def main(data: str | Path, run: str | Path, epochs: str | int = 10) -> dict[str, float]:
    keras.utils.set_random_seed(0)
    model = build_rvtaf(fusion=GatedFusion, width=8, vit_positions="00000")
    return train(model, load_dataset(data), run, epochs=int(epochs), size=(96, 128), learning_rate=2e-3)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
