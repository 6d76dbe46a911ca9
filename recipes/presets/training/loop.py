"""Training one model of `CONFIGS` on the pools."""

import math
from pathlib import Path

import jax
import jax.numpy as jnp
import keras
import numpy as np

from recipes.presets.configs import TrainingConfig
from recipes.presets.data.pools import NOT_SKY, POOL_SIZE, UNKNOWN, Pool
from recipes.presets.training.augmentation import augment_depth_sample, augment_saliency_sample, decode_log_depth
from recipes.presets.training.labelling import iterate_padded_batches, resize_batch
from recipes.presets.training.losses import LOG_SKY, compute_depth_loss, compute_saliency_loss
from recipes.presets.training.models import build_model
from recipes.presets.training.sampling import create_sampler
from recipes.presets.training.trainer import Trainer


def train_model(root: Path, config: TrainingConfig) -> Trainer:
    """Train on the pools under `root`, in bfloat16 on a GPU, and print the losses and a validation score."""
    if jax.default_backend() == "gpu":
        keras.config.set_dtype_policy("mixed_bfloat16")
    keras.utils.set_random_seed(0)
    is_saliency = config.task == "saliency"
    augment, loss, validate = (
        (augment_saliency_sample, compute_saliency_loss, _validate_saliency)
        if is_saliency
        else (augment_depth_sample, compute_depth_loss, _validate_depth)
    )
    trainer = Trainer(build_model(config), augment, loss, config.rates)
    keras.config.set_dtype_policy("float32")

    def log_progress(line: str) -> None:
        print(f"{line} | validation {validate(root, trainer, *config.batches[0])}", flush=True)

    sampler = create_sampler(root, config.pool_fractions, dict(config.batches), is_saliency)
    trainer.fit(sampler, config.sizes, config.step_count, log_progress)
    return trainer


def save_weights(trainer: Trainer, config: TrainingConfig, path: Path) -> None:
    """Write float32 weights by variable path. Under LoRA, the backbone's frozen weights are omitted."""
    frozen = trainer.model.get_layer("backbone").non_trainable_weights if config.lora_rank else []
    trainer.save_weights(path, omitted=frozen)


def _validate_depth(root: Path, trainer: Trainer, size: int, batch_size: int) -> str:
    pool, scores = Pool.open(root / "pools/val"), []
    for rows in iterate_padded_batches(len(pool.rgb), batch_size):
        depth = resize_batch(trainer.predict(resize_batch(pool.rgb[rows], size))["depth"], POOL_SIZE)[..., 0]
        codes = jnp.asarray(pool.label[rows])
        is_inlier = jnp.abs(jnp.log(depth) - decode_log_depth(codes)) < math.log(1.25)
        scores.append(jnp.mean(is_inlier, (1, 2), where=(codes != UNKNOWN) & (codes < NOT_SKY)))
    return f"δ1 {np.concatenate(scores)[: len(pool.rgb)].mean():.4f}"


def _validate_saliency(root: Path, trainer: Trainer, size: int, batch_size: int) -> str:
    pool, depth_codes = Pool.open(root / "pools/duts-val"), Pool.open(root / "pools/duts-val", "pseudo").label
    errors = []
    for rows in iterate_padded_batches(len(pool.rgb), batch_size):
        depth = 6 + jnp.minimum(decode_log_depth(jnp.asarray(depth_codes[rows])), LOG_SKY)[..., None]
        outputs = trainer.predict({"rgb": resize_batch(pool.rgb[rows], size), "depth": resize_batch(depth, size)})
        errors.append(
            jnp.abs(resize_batch(outputs["saliency"], POOL_SIZE)[..., 0] - pool.label[rows] / 255).mean((1, 2))
        )
    return f"MAE {np.concatenate(errors)[: len(pool.rgb)].mean():.4f}"
