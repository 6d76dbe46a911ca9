"""Train the alpha refiner.

KERAS_BACKEND=jax python -m recipes.matting.train ROOT --objects DIR --steps N --output FILE.safetensors
"""

import argparse
from pathlib import Path

import cv2
import jax
import keras

from recipes.matting.compositing import composite_sample, compute_matting_loss
from recipes.matting.model import build_refiner, load_weights
from recipes.matting.sampling import CropSampler
from recipes.presets.training.trainer import LearningRates, Trainer

CROP_SIZE, BATCH_SIZE = 224, 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="holds pools/duts and pools/photos")
    parser.add_argument("--objects", type=Path, required=True, help="a directory of RGBA cut-outs")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--weights", type=Path, help="continue from this file")
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tiny", action="store_true", help="small batches, for a smoke test")
    args = parser.parse_args()
    size, batch_size, initial_count = (96, 4, 8) if args.tiny else (CROP_SIZE, BATCH_SIZE, 150)
    cv2.setNumThreads(1)
    if jax.default_backend() == "gpu":
        keras.config.set_dtype_policy("mixed_bfloat16")

    keras.utils.set_random_seed(0)
    model = build_refiner(size, size)
    if args.weights:
        load_weights(model, args.weights)
    trainer = Trainer(model, composite_sample, compute_matting_loss, LearningRates(args.learning_rate, 0))
    sampler = CropSampler(args.root, args.objects, batch_size, initial_count)

    def log_progress(line: str) -> None:
        print(line, flush=True)
        trainer.save_weights(args.output)

    trainer.fit(sampler.sample_batch, [size], args.steps, log_progress, args.seed)


if __name__ == "__main__":
    main()
