"""Write backbone_features.npz with `transformers` and `timm`. Run it with a Python that has the `peers` group."""

from pathlib import Path

import numpy as np
from PIL import Image

FEATURES_PATH = Path(__file__).with_name("backbone_features.npz")
REPOSITORIES = {
    "dinov2_small": "facebook/dinov2-small",
    "vgg16": "vgg16.tv_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv3": "mobilenetv3_large_100.ra_in1k",
}


def create_input():
    """Return a (1, 224, 448, 3) image in 0..255: seeded noise, enlarged so that it has structure at every scale."""
    noise = np.random.RandomState(0).randint(0, 256, (14, 28, 3), np.uint8)
    return np.asarray(Image.fromarray(noise).resize((448, 224), Image.Resampling.NEAREST), np.float32)[None]


def sample_values(feature_map):
    """Return 500 seeded elements of a channels-last feature map."""
    values = np.asarray(feature_map).ravel()
    return values[np.random.RandomState(0).randint(0, values.size, 500)]


def compute_features(repository):
    import timm
    import torch
    from transformers import Dinov2Model

    torch.set_grad_enabled(False)
    x = (torch.tensor(create_input()) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = x.permute(0, 3, 1, 2)
    if repository.startswith("facebook/"):
        model = Dinov2Model.from_pretrained(repository).eval()
        states = model(x, output_hidden_states=True).hidden_states
        tokens = [model.layernorm(states[index]) for index in (3, 6, 9, 12)]
        return [each[:, 1:] for each in tokens] + [tokens[-1][:, :1]]
    model = timm.create_model(repository, pretrained=True, features_only=True).eval()
    return [feature_map.permute(0, 2, 3, 1) for feature_map in model(x)[:5]]


if __name__ == "__main__":
    features = {name: list(map(sample_values, compute_features(each))) for name, each in REPOSITORIES.items()}
    np.savez(FEATURES_PATH, **features)
