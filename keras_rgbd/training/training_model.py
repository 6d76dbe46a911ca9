"""The copy of a model that is trained, so that distribution, precision and freezing never affect the saved model."""

from collections.abc import Callable, Collection

import keras

from keras_rgbd.model import TaskModel, copy_model, flatten_layers
from keras_rgbd.training.convolution import replace_convolution_gradients
from keras_rgbd.training.devices import DistributionContext
from keras_rgbd.training.settings import TrainingSettings


def _enable_mixed_precision(model: keras.Model, precision: str, float32_layer_names: Collection[str]) -> None:
    for layer in model.layers:
        if layer.name not in float32_layer_names:
            for sublayer in flatten_layers(layer):
                sublayer.dtype_policy = f"mixed_{precision}"


def _build_optimizer(settings: TrainingSettings) -> keras.optimizers.Optimizer:
    arguments = {
        "learning_rate": float(settings.learning_rate),
        "weight_decay": settings.weight_decay or None,
        "gradient_accumulation_steps": settings.accumulate if settings.accumulate > 1 else None,
    }
    if settings.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(momentum=float(settings.momentum), **arguments)
    else:
        optimizer = keras.optimizers.Adam(**arguments)
    return keras.optimizers.LossScaleOptimizer(optimizer) if settings.precision == "float16" else optimizer


def build_training_model(
    model: TaskModel,
    create_loss: Callable[[], keras.losses.Loss],
    settings: TrainingSettings,
    devices: DistributionContext,
    backbone_layer_names: Collection[str] = (),
    frozen_layer_names: Collection[str] = (),
) -> TaskModel:
    """Return a compiled copy of `model` on `devices`, with its optimiser built.

    Args:
        backbone_layer_names: the layers that `settings.freeze_backbone` applies to.
        frozen_layer_names: further layers to freeze.
    """
    keras.utils.set_random_seed(settings.seed)
    with devices.enter_scope():
        training_model = copy_model(model)
        for layer in training_model.layers:
            if layer.name in backbone_layer_names and settings.freeze_backbone is not None:
                layer.trainable = not settings.freeze_backbone
            if layer.name in frozen_layer_names:
                layer.trainable = False
        if settings.freeze_norm:
            training_model.freeze_batch_norm()
        for layer in flatten_layers(training_model):
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.synchronized = devices.strategy.num_replicas_in_sync > 1  # JAX always normalises whole batches
        if settings.precision != "float32":
            float32_layer_names = {*model.float32_layer_names, *model.output_names}
            _enable_mixed_precision(training_model, settings.precision, float32_layer_names)
        jit_compile = devices.resolve_jit_compile(settings.xla)
        if (keras.backend.backend(), devices.kind, jit_compile) == ("tensorflow", "CPU", False):
            replace_convolution_gradients(training_model)
        training_model.compile(_build_optimizer(settings), create_loss(), jit_compile=jit_compile)
        training_model.optimizer.build(training_model.trainable_variables)
    return training_model
