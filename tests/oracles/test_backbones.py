"""The backbones on their pretrained weights, against features that `transformers` and `timm` computed."""

import numpy as np
import pytest

from keras_rgbd import backbones
from tests.oracles.write_backbone_features import FEATURES_PATH, create_input, sample_values


@pytest.mark.usefixtures("data")  # it opts in to large inputs: the four downloads total 770 MB
@pytest.mark.parametrize(
    ("backbone", "build", "output_indices"),
    [
        ("dinov2_small", lambda: backbones.build_dinov2("dinov2_small"), range(5)),
        ("vgg16", backbones.build_vgg16, range(5)),
        ("resnet50", lambda: backbones.build_resnet("resnet50"), range(5)),
        ("mobilenetv3", backbones.build_mobilenetv3, (0, 1, 2, 4, 5)),
    ],
)
def test_features_match_the_reference_implementation(backbone, build, output_indices):
    model = build()
    backbones.load_pretrained(model, backbone)
    features = model(create_input())
    actual = [sample_values(features[index]) for index in output_indices]
    np.testing.assert_allclose(actual, np.load(FEATURES_PATH)[backbone], atol=1e-3)
