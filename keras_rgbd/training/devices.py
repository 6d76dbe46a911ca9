"""Selection of the training devices and their precision."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import tensorflow as tf

from keras_rgbd.errors import UserError, format_option
from keras_rgbd.training.settings import TrainingSettings


@dataclass(frozen=True)
class DistributionContext:
    """This process's role in the training job.

    Attributes:
        kind: "CPU", "GPU" or "TPU".
        worker_count: the number of processes.
        is_chief: whether this process writes files and prints.
        distribution: what replaces `strategy` under JAX, if there are several devices.
    """

    strategy: tf.distribute.Strategy
    kind: str
    worker_count: int = 1
    is_chief: bool = True
    distribution: keras.distribution.DataParallel | None = None

    @property
    def replica_count(self) -> int:
        """The number of devices, over all workers."""
        return self.distribution.device_mesh.devices.size if self.distribution else self.strategy.num_replicas_in_sync

    def __str__(self) -> str:
        return (
            f"{self.replica_count} {self.kind}{'s' * (self.replica_count > 1)}"
            + f" in {self.worker_count} workers" * (self.worker_count > 1)
        )

    def check_settings(self, settings: TrainingSettings) -> None:
        """Reject settings that these devices do not support."""
        if self.replica_count > 1 and settings.accumulate > 1:
            raise UserError(f"{format_option('accumulate')} requires a single device, but this job has {self}")
        if self.strategy.num_replicas_in_sync > 1 and settings.xla:
            raise UserError(f"{format_option('xla')} requires a single device, but this job has {self}")
        if remainder := settings.batch_size % self.replica_count:
            sizes = [
                size
                for size in (settings.batch_size - remainder, settings.batch_size - remainder + self.replica_count)
                if size
            ]
            raise UserError(
                f"A batch of {settings.batch_size} is not divisible among {self}: "
                f"set {format_option('batch_size')} to {' or '.join(map(str, sizes))}"
            )

    def select_precision(self) -> str:
        """Return the fastest precision that the devices have instructions for."""
        if self.kind == "CPU":  # XLA computes bfloat16 convolutions in float32 there
            return "bfloat16" if keras.backend.backend() != "jax" and has_bfloat16_instructions() else "float32"
        if self.kind == "TPU":
            return "bfloat16"
        major = min(_list_compute_capabilities(), default=0)
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"

    def resolve_jit_compile(self, requested: bool | None) -> bool | str:
        """Return the `jit_compile` argument. With TensorFlow on a CPU, XLA slows training down."""
        if requested is not None:
            return requested
        return "auto" if keras.backend.backend() == "jax" or (self.kind == "GPU" and self.replica_count == 1) else False

    @contextlib.contextmanager
    def enter_scope(self) -> Iterator[None]:
        """Replicate the variables that are created in this context on all devices."""
        with self.strategy.scope(), use_distribution(self.distribution):
            yield

    def check_workers_equal(self, value: int = 0) -> bool:
        """Wait for all workers, and return whether they all passed the same `value`."""
        if self.worker_count == 1:
            return True
        values = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant([float(value)]))
        return bool(tf.reduce_all(self.strategy.gather(values, axis=0) == value))


@contextlib.contextmanager
def use_distribution(distribution: keras.distribution.DataParallel | None) -> Iterator[None]:
    """Set Keras's distribution for this context. None selects a single device."""
    previous = keras.distribution.distribution()
    keras.distribution.set_distribution(distribution)
    try:
        yield
    finally:
        keras.distribution.set_distribution(previous)


def has_bfloat16_instructions(cpu_info_path: Path = Path("/proc/cpuinfo")) -> bool:
    """Return whether Linux reports an x86 processor with AVX-512 BF16 or AMX."""
    return cpu_info_path.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpu_info_path.read_text().split())


def _list_compute_capabilities() -> list[int]:
    """Return the major compute capability of each NVIDIA GPU that the backend uses."""
    match keras.backend.backend():
        case "jax":
            import jax

            versions = (str(getattr(device, "compute_capability", "")).partition(".")[0] for device in jax.devices())
            return [int(version) for version in versions if version.isdecimal()]
        case "torch":
            import torch

            return [torch.cuda.get_device_capability()[0]] if torch.cuda.is_available() else []
        case _:
            details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
            return [gpu.get("compute_capability", (0,))[0] for gpu in details]


@functools.cache
def connect() -> DistributionContext:
    """Join the cluster that TF_CONFIG describes, or else use all local GPUs.

    With TF_CONFIG, call this before building or loading any model: TensorFlow joins a cluster only as it starts.
    """
    if keras.backend.backend() != "tensorflow":
        tf.config.set_visible_devices([], "GPU")  # tf.data only feeds the other backend
        names = keras.distribution.list_devices()
        is_distributed = keras.backend.backend() == "jax" and len(names) > 1
        distribution = (
            keras.distribution.DataParallel(devices=names, auto_shard_dataset=False) if is_distributed else None
        )
        return DistributionContext(
            tf.distribute.get_strategy(), names[0].split(":")[0].upper(), distribution=distribution
        )
    kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster", {})
        worker_count = len(cluster.get("chief", [])) + len(cluster.get("worker", []))
        if worker_count > 1:
            task = config["task"]["type"], int(config["task"]["index"])
            is_chief = task == ("chief" if "chief" in cluster else "worker", 0)
            return DistributionContext(tf.distribute.MultiWorkerMirroredStrategy(), kind, worker_count, is_chief)
    except (ValueError, KeyError, AttributeError) as error:
        raise UserError(f'TF_CONFIG is not valid ({error}): it must be JSON with a "cluster" and a "task"') from error
    except RuntimeError as error:
        raise UserError(
            "TF_CONFIG names several workers, but TensorFlow is already initialised: "
            "call keras_rgbd.training.devices.connect() before building the model"
        ) from error
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    return DistributionContext(
        tf.distribute.MirroredStrategy(names) if len(names) > 1 else tf.distribute.get_strategy(), kind
    )
