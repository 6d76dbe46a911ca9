"""The RVTAF paper's Table 1: where the transformers sit. Each row trains for 70 epochs on NYU."""

import sys

from keras_rgbd_apps.rvtaf.train_command import run_ablation_recipe

ROWS = "00000 00005 00014 00023 00032 00041 00113 00122 00131 00212 00221 00311 01112 01121 01211 02111 11111"
VARIANTS = {digits: {"vit_positions": digits} for digits in ROWS.split()}

if __name__ == "__main__":
    sys.exit(run_ablation_recipe(__doc__, VARIANTS))
