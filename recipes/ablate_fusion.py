"""The RVTAF paper's Table 2: the four fusion modules. Each row trains for 70 epochs on NYU."""

import sys

from keras_rgbd_apps.rvtaf.train_command import run_ablation_recipe

VARIANTS = {name: {"fusion": name} for name in ("sff", "seafm", "secfm", "afm")}

if __name__ == "__main__":
    sys.exit(run_ablation_recipe(__doc__, VARIANTS))
