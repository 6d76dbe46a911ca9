"""Convert the refiner's trained weights to the LiteRT file that ships in the package.

python -m recipes.matting.export FILE.safetensors
"""

import argparse
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from keras_jldcf.matting.refiner import MODEL_PATH, TILE_SIZE
from recipes.matting.model import build_refiner, load_weights

LOGIT_GAIN = 1.3  # removes the haze that cross-entropy leaves; chosen on validation images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights", type=Path)
    model = build_refiner(TILE_SIZE, TILE_SIZE)
    load_weights(model, parser.parse_args().weights)
    function = tf.function(lambda x: tf.sigmoid(LOGIT_GAIN * model(x))).get_concrete_function(
        tf.TensorSpec((1, TILE_SIZE, TILE_SIZE, 5))
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([convert_variables_to_constants_v2(function)])
    converter.optimizations, converter.target_spec.supported_types = [tf.lite.Optimize.DEFAULT], [tf.float16]
    MODEL_PATH.write_bytes(converter.convert())


if __name__ == "__main__":
    main()
