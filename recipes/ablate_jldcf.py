"""The JL-DCF paper's Table 2: backbone, fusion, modalities and joint learning."""

import sys

from keras_rgbd_apps.jldcf.train_command import run_ablation_recipe

VARIANTS: dict[str, dict] = {
    "A-resnet": {},
    "B-vgg": {"backbone": "vgg16"},
    "C-concat": {"fusion": "concat"},
    "D-rgb": {"modalities": "rgb"},
    "E-depth": {"modalities": "depth"},
    "F-separate": {"backbone": "vgg16", "joint": False},
}

if __name__ == "__main__":
    sys.exit(run_ablation_recipe(__doc__, VARIANTS))
