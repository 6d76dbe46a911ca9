"""The RVTAF paper on KITTI: 150 epochs of 352 x 704 crops, six a batch. The options scale it down."""

import argparse
import sys

from keras_rgbd_apps.commands.execution import run_command
from keras_rgbd_apps.rvtaf.train_command import add_scratch_arguments, run_from_scratch
from keras_rvtaf.training.settings import KITTI

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_scratch_arguments(parser)
    args = parser.parse_args()
    sys.exit(run_command(lambda: run_from_scratch(args, KITTI)))
