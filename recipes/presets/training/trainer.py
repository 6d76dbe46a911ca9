"""Train a Keras model on JAX, with augmentation inside the compiled step."""

import itertools
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
from safetensors.numpy import save_file

from keras_rgbd.files.outputs import write_atomically

type Batch = dict[str, Any]
type BatchSampler = Callable[[int, int], Batch]  # (seed, image_size) to a batch

WARMUP_FRACTION = 0.04
LORA_RATE_RATIO = 3.0
STATISTICS_STEP_COUNT = 24  # final steps at rate 0, which leave batch norm with the statistics of the first size
LOG_INTERVAL_SECONDS = 60


@dataclass(frozen=True)
class LearningRates:
    """Adam's peak learning rates. A transformer's is multiplied by `layer_decay` per block towards its input.

    A convolutional backbone's is relative to each filter's RMS, because batch norm cancels the filter's scale.
    With `use_muon`, kernels take orthogonalised steps (Jordan et al. 2024), which converge in fewer samples.
    """

    decoder: float
    backbone: float
    layer_decay: float = 0.9
    use_muon: bool = False
    weight_decay: float = 0.02

    def compute_per_variable(self, model: keras.Model) -> list[np.ndarray]:
        """Return one rate for each of `model.trainable_variables`, broadcastable to its shape."""
        backbone_ids = {id(v) for layer in model.layers if layer.name == "backbone" for v in layer.weights}
        block_count = len({x for v in model.weights for x in re.findall(r"encoder\.layer\.(\d+)", v.path)})

        def compute_rate(variable: keras.Variable) -> Any:
            if id(variable) not in backbone_ids:
                return self.decoder
            if "lora_kernel" in variable.name:
                return LORA_RATE_RATIO * self.backbone
            if block_count:
                block = re.search(r"encoder\.layer\.(\d+)", variable.path)
                index = int(block[1]) + 1 if block else 0 if "embeddings" in variable.path else block_count
                return self.backbone * self.layer_decay ** (block_count - index)
            if variable.ndim == 1:
                return 0.2 * self.backbone
            axes = (0, 1) if variable.shape[-1] == 1 else (0, 1, 2)
            return self.backbone * np.sqrt(np.mean(np.square(variable.numpy()), axes, keepdims=True))

        return [np.asarray(compute_rate(variable), "float32") for variable in model.trainable_variables]


def _orthogonalise(kernel: jax.Array) -> jax.Array:
    """Return nearly the closest kernel with equal singular values, by Newton-Schulz steps, scaled to an RMS of 0.6."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (jnp.linalg.norm(matrix) + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return (x.T if is_tall else x).reshape(kernel.shape) * 0.6 * max(matrix.shape) ** 0.5


class Trainer:
    """`augment(key, sample, size)` returns one input and its target; `loss(outputs, targets)` returns named terms."""

    def __init__(self, model: keras.Model, augment: Callable, loss: Callable, rates: LearningRates) -> None:
        self.model, self.augment, self.loss, self.rates = model, augment, loss, rates.compute_per_variable(model)
        self.weight_decay = rates.weight_decay
        self.is_orthogonalised = [
            rates.use_muon and x.ndim > 1 and min(x.shape[-2:]) > 1 and "summary" not in x.path
            for x in model.trainable_variables
        ]  # the global embedding's gradient has the rank of the batch size, and orthogonalising it would amplify noise
        self.adam = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.98))
        weights = [jnp.copy(variable.value) for variable in model.trainable_variables]
        self.state = weights, [jnp.copy(v.value) for v in model.non_trainable_variables], self.adam.init(weights)
        self._run_step = jax.jit(self._compute_step, static_argnums=0, donate_argnums=1)
        self._predict = jax.jit(lambda state, x: model.stateless_call(*state, x, training=False)[0])

    def _compute_step(self, size: int, state: Any, batch: Batch, seed: jax.Array, rate_scale: jax.Array) -> Any:
        keys = jax.random.split(jax.random.key(seed), len(jax.tree.leaves(batch)[0]))
        inputs, targets = jax.lax.optimization_barrier(jax.vmap(partial(self.augment, size=size))(keys, batch))

        def compute_loss(weights: Any) -> tuple[Any, Any]:
            outputs, non_trainable = self.model.stateless_call(weights, state[1], inputs, training=True)
            terms = self.loss(outputs, targets)
            return sum(terms.values()), (terms, non_trainable)

        gradients, (terms, non_trainable) = jax.grad(compute_loss, has_aux=True)(state[0])
        updates, moments = self.adam.update([jnp.where(jnp.isfinite(x), x, 0) for x in gradients], state[2])
        updates = [
            _orthogonalise(momentum) if is_orthogonalised else update
            for update, momentum, is_orthogonalised in zip(updates, moments[1].mu, self.is_orthogonalised, strict=True)
        ]
        weights = [
            weight - rate_scale * rate * (update + self.weight_decay * (weight.ndim > 1) * weight)
            for weight, update, rate in zip(state[0], updates, self.rates, strict=True)
        ]
        return (weights, non_trainable, moments), terms

    def predict(self, inputs: Any) -> Any:
        return self._predict(self.state[:2], inputs)

    def fit(
        self,
        sample_batch: BatchSampler,
        sizes: Sequence[int],
        step_count: int,
        log_progress: Callable[[str], None],
        seed: int = 0,
    ) -> None:
        """Cycle through `sizes` for `step_count` steps, with a learning rate that warms up and decays linearly.

        `log_progress` receives the recent mean losses about once a minute, and after the last step.
        """
        progress = (np.arange(step_count) + 0.5) / step_count
        statistics_step_count = min(STATISTICS_STEP_COUNT, step_count)
        rate_scales = np.minimum(np.minimum(progress / WARMUP_FRACTION, 1), 1.25 * (1 - progress))
        rate_scales = np.pad(rate_scales, (0, statistics_step_count)).astype("float32")
        step_sizes = [*itertools.islice(itertools.cycle(sizes), step_count), *[sizes[0]] * statistics_step_count]
        seeds = seed * 1_000_000 + np.arange(len(step_sizes), dtype="int32")
        last_log_time, recent_terms = time.monotonic(), []
        with ThreadPoolExecutor(3) as executor:
            batches = executor.map(lambda *x: jax.device_put(sample_batch(*x)), seeds, step_sizes, buffersize=4)
            for step, batch in enumerate(batches):
                self.state, terms = self._run_step(step_sizes[step], self.state, batch, seeds[step], rate_scales[step])
                recent_terms.append(terms)
                jax.block_until_ready(recent_terms[-3:][0])  # bounds how far the host runs ahead of the device
                if step + 1 == len(step_sizes) or time.monotonic() > last_log_time + LOG_INTERVAL_SECONDS:
                    values = jax.device_get(recent_terms[-48:])
                    means = " ".join(f"{name} {np.mean([x[name] for x in values]):.4f}" for name in terms)
                    log_progress(f"step {min(step + 1, step_count)} of {step_count}: {means}")
                    last_log_time, recent_terms = time.monotonic(), []

    def assign_weights(self) -> None:
        """Copy the trained values into the model's variables."""
        variables = [*self.model.trainable_variables, *self.model.non_trainable_variables]
        for variable, value in zip(variables, [*self.state[0], *self.state[1]], strict=True):
            variable.assign(value)

    def save_weights(self, path: Path, omitted: Sequence[keras.Variable] = ()) -> None:
        """Write the float32 weights, except `omitted`, as safetensors keyed by variable path."""
        variables = [*self.model.trainable_variables, *self.model.non_trainable_variables]
        stored_ids = {id(variable) for variable in self.model.weights} - set(map(id, omitted))
        values = jax.device_get([*self.state[0], *self.state[1]])
        weights = {
            v.path: np.ascontiguousarray(x) for v, x in zip(variables, values, strict=True) if id(v) in stored_ids
        }
        with write_atomically(path) as temporary_path:
            save_file(weights, temporary_path)
