"""The JL-DCF paper. Command-line options override these values, to scale the run down."""

import sys

from keras_rgbd_apps.jldcf.train_command import run_training_recipe

ARCHITECTURE = {"backbone": "resnet101", "fusion": "cm"}  # arguments of `build_jldcf`; weights are ImageNet's

SETTINGS = {  # arguments of `train`
    "epochs": 40,
    "batch_size": 1,
    "size": (320, 320),
    "flip": True,  # an epoch has twice as many steps
    "optimizer": "sgd",
    "momentum": 0.99,
    "learning_rate": 1e-4,  # the paper's 1e-9, for a mean over pixels instead of a sum
}

if __name__ == "__main__":
    sys.exit(run_training_recipe(__doc__, ARCHITECTURE, SETTINGS))
