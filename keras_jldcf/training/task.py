"""Saliency training, as the shared training loop sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from keras_jldcf.datasets import Dataset, Sample
from keras_jldcf.evaluation import evaluate
from keras_jldcf.losses import SaliencyLoss
from keras_jldcf.training.preprocessing import EstimatedDepthStore, SaliencyPreprocessor
from keras_jldcf.training.settings import SaliencySettings
from keras_rgbd.files.masks import convert_to_uint8
from keras_rgbd.inference.runners import prepare_inputs
from keras_rgbd.layers import get_metadata
from keras_rgbd.parallel import show_progress
from keras_rgbd.resize import resize_array
from keras_rgbd.samples import select_evenly_spaced
from keras_rgbd.training.predict_function import make_predict_function
from keras_rgbd.training.task import ImageGrid, Scores, TrainingTask


@dataclass(kw_only=True)
class SaliencyTask(TrainingTask[Dataset, SaliencySettings]):
    """`depth_store` supplies missing depth maps. It is None if the model needs none."""

    monitor, is_higher_better = "s_measure", True
    logged_metrics = ("s_measure", "max_f", "mae")

    depth_store: EstimatedDepthStore | None

    @cached_property
    def _run_network(self) -> Callable[[Any], Any]:
        return make_predict_function(self.model)

    def prepare(self) -> None:
        if self.depth_store:
            samples = [sample for sample in (*self.training_data, *self.validation_data) if sample.depth is None]
            for sample in show_progress(samples, len(samples), "Estimating depth"):
                self.depth_store.read_sample(sample)

    def create_preprocessor(self, samples: Sequence[Sample], augment: bool) -> SaliencyPreprocessor:
        settings = self.settings if augment else self.settings.without_augmentation()
        size = get_metadata(self.model).input_size
        return SaliencyPreprocessor(samples, size, settings, list(self.model.input), self.depth_store)

    def create_loss(self) -> SaliencyLoss:
        return SaliencyLoss(self.settings.iou)

    def evaluate(self) -> Scores:
        run_network = self._run_network  # traced once, before the scoring threads start
        return evaluate(self.validation_data, lambda sample: self._predict(sample, run_network))[1].metrics

    def render_samples(self) -> ImageGrid:
        preprocess, rows = self.create_preprocessor(select_evenly_spaced(self.training_data, 8), augment=True), []
        for index in range(len(preprocess.samples)):
            inputs, mask = preprocess(index, np.random.default_rng(index))
            rows.append([x if x.shape[-1] == 3 else _convert_to_greyscale(x) for x in (*inputs.values(), mask)])
        return rows

    def render_predictions(self) -> ImageGrid:
        rows = []
        for sample in select_evenly_spaced(self.validation_data, 4):
            image, _, mask = sample.read()
            prediction = resize_array(self._predict(sample, self._run_network), mask.shape)
            rows.append([image, mask * np.uint8(255), prediction])
        return rows

    def _predict(self, sample: Sample, run_network: Callable[[Any], Any]) -> np.ndarray:
        image, depth, _ = self.depth_store.read_sample(sample) if self.depth_store else sample.read()
        arrays = prepare_inputs(get_metadata(self.model).input_size, image, depth)
        inputs = {name: arrays["image" if name == "rgb" else name][0] for name in self.model.input}
        return convert_to_uint8(run_network(inputs)["saliency"][..., 0])


def _convert_to_greyscale(values: np.ndarray) -> np.ndarray:
    return (values.squeeze(-1) * (255 / max(float(values.max()), 1e-9))).astype(np.uint8)
