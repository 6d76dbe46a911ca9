"""Depth training, as the shared training loop sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np

from keras_rgbd.geometry import compute_aspect_distortion
from keras_rgbd.layers import get_metadata
from keras_rgbd.resize import limit_size, resize_array, resize_sparse_depth
from keras_rgbd.samples import select_evenly_spaced
from keras_rgbd.training.predict_function import make_predict_function
from keras_rgbd.training.task import ImageGrid, Scores, TrainingTask
from keras_rvtaf.datasets import Dataset, Sample
from keras_rvtaf.evaluation import Predict, evaluate
from keras_rvtaf.evaluation.protocols import METRICS
from keras_rvtaf.inference.visualisation import apply_colour_map
from keras_rvtaf.layers.experts import RoomExpertBlend
from keras_rvtaf.losses import SILogLoss, SkyRetentionLoss
from keras_rvtaf.training import adaptation, sky
from keras_rvtaf.training.dataset_statistics import DatasetStatistics, compute_focal_scale, read_frame
from keras_rvtaf.training.preprocessing import DepthPreprocessor
from keras_rvtaf.training.settings import DepthSettings

SKY_POSITION_KEY = "sky threshold position"
_CALIBRATION_SAMPLE_COUNT = 100


@dataclass(kw_only=True)
class DepthTask(TrainingTask[Dataset, DepthSettings]):
    """`sky_threshold_position` is the source model's, as `sky.measure_threshold_position` returns it."""

    monitor, is_higher_better = "abs_rel", False
    logged_metrics = ("d1", "abs_rel", "rmse")
    fingerprint_fields = ("scale", "focal", "min_depth", "max_depth")

    statistics: DatasetStatistics
    sky_threshold_position: float | None = None

    @cached_property
    def _predict(self) -> Predict:
        return make_depth_predictor(self.model)

    def compute_identity(self) -> dict[str, Any]:
        return {**super().compute_identity(), "max_depth": get_metadata(self.model).max_depth}

    def get_source_measurements(self) -> dict[str, Any]:
        return {**super().get_source_measurements(), SKY_POSITION_KEY: self.sky_threshold_position}

    def create_preprocessor(self, samples: Sequence[Sample], augment: bool) -> DepthPreprocessor:
        settings = self.settings if augment else self.settings.without_augmentation()
        return DepthPreprocessor(samples, self.statistics.frame_size, get_metadata(self.model), settings)

    def create_loss(self) -> SILogLoss:
        metadata = get_metadata(self.model)
        if metadata.sky_depth and metadata.max_depth:
            return SkyRetentionLoss(metadata.sky_depth, metadata.max_depth, self.settings.alpha)
        return SILogLoss(self.settings.alpha)

    def list_frozen_layer_names(self) -> list[str]:
        # Data of one kind of scene can't train the gate that tells kinds apart.
        gates = [layer for layer in self.model.layers if self.source and isinstance(layer, RoomExpertBlend)]
        return [layer.name for layer in gates + (self.model.edge_layers if self.settings.freeze_edges else [])]

    def evaluate(self) -> Scores:
        return compute_scores(self._predict, self.validation_data, self.settings)

    def render_samples(self) -> ImageGrid:
        examples = self.create_preprocessor(select_evenly_spaced(self.training_data, 8), augment=True)
        return [[image, self._apply_colour_map(metres[..., 0])] for image, metres in examples]

    def render_predictions(self) -> ImageGrid:
        rows = []
        for sample in select_evenly_spaced(self.validation_data, 4):
            image, ground_truth = read_frame(sample, self.settings.kb_crop)
            maps = resize_sparse_depth(ground_truth, limit_size(ground_truth.shape, 400)), self._predict(sample, image)
            rows.append([image, *map(self._apply_colour_map, maps)])
        return rows

    def finalise(self) -> None:
        if position := self.sky_threshold_position:
            sky.restore_threshold_position(
                self.model, make_predict_function(self.model, retrace=False), position, self.statistics.max_depth
            )
        if self.source and self.model.head:
            training_examples, validation_examples = (
                self.create_preprocessor(select_evenly_spaced(dataset, _CALIBRATION_SAMPLE_COUNT), augment=False)
                for dataset in (self.training_data, self.validation_data)
            )
            adaptation.fit_scene_classifier(self.model, (image for image, _ in training_examples), validation_examples)

    def _apply_colour_map(self, metres: np.ndarray) -> np.ndarray:
        return apply_colour_map(metres, self.statistics.near, self.statistics.far)


def make_depth_predictor(model: keras.Model) -> Predict:
    """Return a function from a sample and its image to metres at that image's size and focal length."""
    metadata, run_network = get_metadata(model), make_predict_function(model)

    def predict(sample: Sample, pixels: np.ndarray) -> np.ndarray:
        image_size = pixels.shape[0], pixels.shape[1]
        input_size = min(metadata.input_sizes, key=lambda size: compute_aspect_distortion(size, image_size))
        depth = resize_array(run_network(resize_array(pixels, input_size))[..., 0], image_size)
        return depth * compute_focal_scale(sample, image_size, metadata.normalised_focal_length)

    return predict


def compute_scores(predict: Predict, dataset: Dataset, settings: DepthSettings) -> Scores:
    report = evaluate(dataset, predict, settings.protocol, crop_input=settings.kb_crop)
    return {name: report[name] for name in METRICS}
