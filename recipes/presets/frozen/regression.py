"""The weights that are fitted to cached features by regression: the classifiers, and a new backbone's projections."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_rvtaf.layers.confidence import LOGIT_SCALE
from recipes.presets.data.pools import SCENES
from recipes.presets.frozen.models import extract_part, has_room_expert
from recipes.presets.frozen.sampling import Views, predict_views
from recipes.presets.training.labelling import fit_scene_classifier

RIDGE_PENALTY = 0.03
TOKEN_STRIDE = 6  # of the grid of tokens that the projections are fitted to


def fit_classifiers(model: keras.Model, pools: Sequence[Views]) -> None:
    """Fit the scene classifier, and any room expert's gate, to the views whose source implies a scene."""
    head = model.get_layer("head")
    part = extract_part(model, {"embedding": head.input[2]})
    embeddings = np.concatenate([predict_views(part, views)["embedding"][:, 0, 0] for views in pools])
    one_hot = np.concatenate([views["scene"] for views in pools])
    embeddings, scenes = embeddings[one_hot.any(1)], one_hot.argmax(1)[one_hot.any(1)]

    classifier, mean, variance = head.scene_classifier, embeddings.mean(0), embeddings.var(0)
    variance += 0.01 * variance.mean()
    classifier.norm.set_weights([mean, variance])
    classifier.dense.set_weights(fit_scene_classifier(np.asarray(classifier(embeddings)[1]), scenes))

    if has_room_expert(model):
        scale = 1 / np.sqrt(variance * len(mean))
        is_room = (scenes == SCENES.index("room")).astype(int)
        kernel, bias = (LOGIT_SCALE * np.diff(x) for x in fit_scene_classifier((embeddings - mean) * scale, is_room, 2))
        kernel *= scale[:, None]
        model.get_layer("room_blend").gate.set_weights([kernel[None, None], bias - mean @ kernel])


def _sample_tokens(views: Views, row_count: int) -> dict[str, np.ndarray]:
    """Return (N, C) patch tokens as "maps", and class tokens as "token", from the first `row_count` views."""
    maps = [
        views[f"map{index}"][:row_count, ::TOKEN_STRIDE, ::TOKEN_STRIDE] * views[f"scale{index}"][:row_count]
        for index in range(5)
    ]
    tokens = {"maps": np.concatenate(maps[:-1], -1), "token": maps[-1]}
    return {name: x.reshape(-1, x.shape[-1]) for name, x in tokens.items()}


def transfer_weights(source: keras.Model, target: keras.Model, pairs: Sequence[tuple[Views, Views]]) -> None:
    """Start `target`, on another DINOv2, as a copy of `source`, with token projections that reproduce the source's.

    `pairs` holds the same views with the features of the source's backbone and of the target's.
    """
    source_weights = {variable.path: variable for variable in source.weights}
    for variable in (x for layer in target.layers if layer.name != "backbone" for x in layer.weights):
        if variable.shape == source_weights[variable.path].shape:
            variable.assign(source_weights[variable.path])

    samples = [[_sample_tokens(views, min(len(x["log"]) for x in pair)) for views in pair] for pair in pairs]
    for name, layer_names in {"maps": ("token_project", "token_skip"), "token": ("summary_project",)}.items():
        source_tokens, tokens = (np.concatenate([pair[side][name] for pair in samples]) for side in (0, 1))
        variance = tokens.var(0)
        target.get_layer(f"standard_{name}").set_weights([tokens.mean(0), variance + 0.01 * variance.mean()])
        source_inputs, inputs = (
            np.asarray(model.get_layer(f"standard_{name}")(x[:, None, None]))[:, 0, 0]
            for model, x in ((source, source_tokens), (target, tokens))
        )
        gram = inputs.T @ inputs + RIDGE_PENALTY * len(inputs) * np.eye(inputs.shape[1], dtype="float32")
        for layer_name in layer_names:
            source_kernel, kernel = (model.get_layer(layer_name).weights[0] for model in (source, target))
            expected = source_inputs @ source_kernel.numpy()[0, 0]
            kernel.assign(np.linalg.solve(gram, inputs.T @ expected)[None, None])
