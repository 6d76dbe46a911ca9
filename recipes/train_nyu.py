"""The RVTAF paper on NYU Depth v2. Command-line options override these values, to scale the run down."""

import sys

from keras_rgbd_apps.rvtaf.train_command import run_training_recipe

ARCHITECTURE = {"vit_positions": "00023", "fusion": "afm"}  # arguments of `build_rvtaf`

SETTINGS = {  # arguments of `train`
    "epochs": 150,
    "batch_size": 6,
    "crop": (416, 544),  # at a random position, with mirroring and colour jitter
    "optimizer": "adam",
    "learning_rate": 1e-4,  # the peak of `WarmupCosine`: 1e-5, then 1e-4, then 3e-5
    "alpha": 0.5,  # of `SILogLoss`
}

if __name__ == "__main__":
    sys.exit(run_training_recipe(__doc__, ARCHITECTURE, SETTINGS))
