import json
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from keras_jldcf.losses import SaliencyLoss
from keras_jldcf.model import build_jldcf
from keras_rgbd.training import devices
from keras_rgbd.training.devices import DistributionContext, connect, has_bfloat16_instructions
from keras_rgbd.training.settings import TrainingSettings
from keras_rgbd.training.training_model import build_training_model
from keras_rvtaf.losses import SILogLoss
from keras_rvtaf.model import build_rvtaf
from tests import tiny

CPU_ONLY = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def single_device_run(pairs, tmp_path_factory):
    run = tmp_path_factory.mktemp("alone")
    tiny.fit(pairs, run, **tiny.SGD)
    return run


def read_report(child):
    output = child.communicate(timeout=300)[0]
    assert child.returncode == 0
    return json.loads(output)


def test_four_devices_match_one_shard_a_dataset_and_reject_unsupported_settings(pairs, single_device_run, tmp_path):
    report = read_report(tiny.start_training_process(pairs, tmp_path, CPU_ONLY, devices=4, **tiny.SGD))
    assert report["devices"] == "4 CPUs"
    assert "batch_size to 4 or 8" in report["errors"][0]
    assert "accumulate requires a single device" in report["errors"][1]
    tiny.assert_same_final_state(tmp_path, single_device_run, 1e-4)
    first_epoch, second_epoch = report["distributed_epochs"]
    assert first_epoch != second_epoch
    assert sorted(first_epoch) == sorted(second_epoch) == sorted(set(first_epoch))
    assert len(first_epoch) == 8


def start_workers(stack, pairs, run, *options):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, two)]}
    for index, worker_options in enumerate(options):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        child = stack.enter_context(
            tiny.start_training_process(pairs, run, {**CPU_ONLY, "TF_CONFIG": config}, **tiny.SGD, **worker_options)
        )
        stack.callback(child.kill)
        yield child


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_two_workers_resume_after_a_kill_and_match_one_device(pairs, single_device_run, tmp_path):
    with ExitStack() as stack:
        chief, other = start_workers(stack, pairs, tmp_path, {}, {"kill": (2, False)})
        assert other.wait(300) == -signal.SIGKILL
        assert chief.wait(300) != 0
    assert len(tiny.read_last_state(tmp_path)[2]) == 1
    with ExitStack() as stack:
        chief, other = map(read_report, list(start_workers(stack, pairs, tmp_path, {}, {})))
    assert chief["devices"] == "2 CPUs in 2 workers"
    assert chief["weights"] == other["weights"]
    assert [any(str(tmp_path) in path for path in worker["written"]) for worker in (chief, other)] == [True, False]
    tiny.assert_same_final_state(
        tmp_path, single_device_run, 1e-4
    )  # so the workers read different halves of each batch


def test_accumulated_micro_batches_equal_a_full_batch_and_frozen_layers_are_unchanged(pairs, tmp_path):
    constant = {**tiny.SGD, "warmup": 0, "final_rate": 1, "freeze_norm": True, "freeze_backbone": True}
    initial = tiny.build_model()
    full_batch, _ = tiny.fit(pairs, tmp_path / "whole", **constant)
    accumulated, _ = tiny.fit(pairs, tmp_path / "pieces", accumulate=2, **constant)
    for first, one, other in zip(initial.weights, full_batch.weights, accumulated.weights, strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), atol=1e-6)
        assert np.array_equal(first.numpy(), one.numpy()) == ("/conv/" not in one.path and "head" not in one.path)
    assert len(full_batch.trainable_weights) == len(initial.trainable_weights)
    assert tiny.read_last_state(tmp_path / "pieces")[2][-1]["step"] == 6


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_reaches_a_similar_loss_and_saves_float32(pairs, single_device_run, tmp_path, precision):
    tiny.fit(pairs, tmp_path, precision=precision, **tiny.SGD)
    actual, expected = (tiny.read_last_state(run)[2][-1]["loss"] for run in (tmp_path, single_device_run))
    assert actual != expected
    assert actual == pytest.approx(expected, rel=0.1)
    assert {layer.compute_dtype for layer in keras.saving.load_model(tmp_path / "best.keras").layers} == {"float32"}


def test_mixed_precision_leaves_the_inputs_and_heads_in_float32():
    settings = TrainingSettings(precision="bfloat16")
    image, depth = np.full((1, 32, 96, 3), 99, "float32"), np.ones((1, 32, 96, 1), "float32")
    rvtaf = build_training_model(
        build_rvtaf(width=4, vit_width=16, vit_positions="00001"), SILogLoss, settings, connect()
    )
    jldcf = build_training_model(build_jldcf("vgg16", width=4, input_shape=(32, 96)), SaliencyLoss, settings, connect())
    for model, inputs, mixed, float32 in (
        (rvtaf, image, "aspp", "head"),
        (jldcf, {"rgb": image, "depth": depth}, "cm1", "grey"),
    ):
        assert (model.get_layer(mixed).compute_dtype, model.get_layer(float32).compute_dtype) == ("bfloat16", "float32")
        assert {output.dtype.name for output in keras.tree.flatten(model(inputs))} == {"float32"}


@pytest.mark.parametrize(("flags", "expected"), [("avx2 f16c", False), ("avx2 avx512_bf16", True), ("amx_bf16", True)])
def test_bfloat16_instructions_are_detected(tmp_path, flags, expected):
    assert not has_bfloat16_instructions(tmp_path / "cpuinfo")
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: fpu {flags}\n")
    assert has_bfloat16_instructions(tmp_path / "cpuinfo") == expected


@pytest.mark.parametrize(
    ("capabilities", "expected"), [(["9.0"], "bfloat16"), (["8.6", "7.5"], "float16"), (["gfx90a"], "float32")]
)
def test_precision_under_jax_suits_the_oldest_gpu(monkeypatch, capabilities, expected):
    jax = SimpleNamespace(devices=lambda: [SimpleNamespace(compute_capability=x) for x in capabilities])
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    assert DistributionContext(None, "GPU").select_precision() == expected


def test_a_resumed_run_keeps_its_precision_on_another_processor(pairs, single_device_run, tmp_path, monkeypatch):
    run = shutil.copytree(single_device_run, tmp_path / "run")
    monkeypatch.setattr(devices, "has_bfloat16_instructions", lambda: True)
    assert DistributionContext(None, "CPU").select_precision() == "bfloat16"
    tiny.fit(pairs, run, precision="auto", **tiny.SGD)
    assert json.loads((run / "run.json").read_text())["settings"]["precision"] == "float32"


JAX_TRAIN = """
import json, sys
from pathlib import Path
import jax, keras
jax.config.update("jax_num_cpu_devices", 4)
from tests import tiny

def record_devices(epoch, logs):
    assert len(callback.model.trainable_weights[0].value.devices()) == 4

callback = keras.callbacks.LambdaCallback(on_epoch_end=record_devices)
model = tiny.build_model()
model.load_weights(Path(sys.argv[3]))
for epochs in (1, 2):
    settings = tiny.SETTINGS | json.loads(sys.argv[4]) | {"epochs": epochs}
    tiny.train(model, tiny.load_dataset(sys.argv[1]), sys.argv[2], callbacks=[callback], **settings)
"""


def test_four_jax_devices_resume_and_match_one_tensorflow_device(pairs, tmp_path):
    pytest.importorskip("jax")
    settings = {**tiny.SGD, "warmup": 0, "final_rate": 1}
    tiny.build_model().save(tmp_path / "start.keras")
    command = [sys.executable, "-c", JAX_TRAIN, pairs, tmp_path / "jax", tmp_path / "start.keras", json.dumps(settings)]
    subprocess.run(command, env={**tiny.ENVIRONMENT, **CPU_ONLY, "KERAS_BACKEND": "jax"}, check=True, timeout=600)
    assert json.loads((tmp_path / "jax" / "run.json").read_text())["devices"] == "4 CPUs"
    tiny.fit(pairs, tmp_path / "tensorflow", **settings)
    actual, expected = (tiny.read_last_state(tmp_path / name)[0] for name in ("jax", "tensorflow"))
    for actual_weight, expected_weight in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_weight, expected_weight, atol=1e-4)


JAX_FIT = """
import os, sys
os.environ.update(KERAS_BACKEND="jax", JAX_DISABLE_MOST_OPTIMIZATIONS="1")  # compiling is most of this test
sys.modules["tensorflow"] = None
import keras, numpy as np
from keras_jldcf.losses import SaliencyLoss
from keras_jldcf.metrics import saliency_metrics
from keras_jldcf.model import build_jldcf
from keras_rgbd.training.schedule import WarmupCosine
from keras_rvtaf.losses import SILogLoss
from keras_rvtaf.metrics import depth_metrics
from keras_rvtaf.model import build_rvtaf

keras.utils.set_random_seed(0)
images = np.random.uniform(0, 255, (2, 32, 32, 3)).astype("float32")
depth = 1 + images[..., :1] / 255
rvtaf = build_rvtaf(width=4, vit_width=16, vit_positions="00001")
rvtaf.compile("adam", SILogLoss(), metrics=depth_metrics("d1"))
jldcf = build_jldcf("vgg16", width=4, input_shape=(32, 32))
jldcf.compile("adam", SaliencyLoss(1), metrics=saliency_metrics())
masks = np.float32(depth > 1.8)
for model, inputs, targets in ((rvtaf, images, depth), (jldcf, {"rgb": images, "depth": depth}, masks)):
    losses = model.fit(inputs, targets, epochs=8, callbacks=[WarmupCosine(3e-3)], verbose=0).history["loss"]
    assert losses[-1] < losses[0], losses
    assert np.isclose(model.optimizer.learning_rate.numpy(), 9e-4)
"""


def test_both_models_fit_under_jax_without_tensorflow():
    pytest.importorskip("jax")
    subprocess.run([sys.executable, "-c", JAX_FIT], env=tiny.ENVIRONMENT, check=True, timeout=600)
