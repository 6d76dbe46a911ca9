"""The usual Keras script, for both models: tf.data, `fit`, saving, loading in a new process, and exporting."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_jldcf
import keras_rvtaf
from keras_jldcf.metrics import saliency_metrics
from keras_rgbd.errors import UserError
from keras_rgbd.layers import get_metadata, get_weight_path
from keras_rvtaf.layers import SRB, DepthHead, Upconv
from keras_rvtaf.metrics import depth_metrics
from tests import tiny

SIZE = (24, 32)
IMAGES = np.random.default_rng(0).uniform(0, 255, (1, *SIZE, 3)).astype("float32")
INPUTS = {"depth": IMAGES, "saliency": {"rgb": IMAGES, "depth": IMAGES[..., :1]}}


def build_backbone():
    """Three maps at strides that the decoders don't use, from one fixed input size."""
    x = images = keras.Input((36, 36, 3))
    maps = [x := keras.layers.Conv2D(4, 3, stride, activation="tanh")(x / 4) for stride in (3, 2, 2)]
    return keras.Model(images, maps)


def get_main_output(outputs):
    return np.asarray(outputs["saliency"] if isinstance(outputs, dict) else outputs)


def run_litert(path, **inputs):
    return Interpreter(str(path)).get_signature_runner()(**inputs)


@pytest.fixture(scope="module")
def trained(pairs, tmp_path_factory):
    """Both models on the user's frozen backbone, after two epochs of `fit`, and the directory they are saved in."""
    directory = tmp_path_factory.mktemp("plain")
    keras.utils.set_random_seed(0)
    depth_model = keras_rvtaf.build_rvtaf(backbone=build_backbone(), width=4)
    saliency_model = keras_jldcf.build_jldcf(backbone=build_backbone(), k=4, input_shape=(*SIZE, 3))
    depth_data, saliency_data = (
        keras_rvtaf.load_dataset(pairs),
        keras_jldcf.load_dataset(tiny.write_triplets(directory)),
    )
    models = {"depth": depth_model, "saliency": saliency_model}
    for task, package, dataset, loss, metrics in (
        ("depth", keras_rvtaf, depth_data, keras_rvtaf.SILogLoss(), depth_metrics("d1")),
        (
            "saliency",
            keras_jldcf,
            saliency_data,
            keras_jldcf.SaliencyLoss(),
            saliency_metrics("mae", "max_f", "s_measure"),
        ),
    ):
        model = models[task]
        model.freeze_backbone()
        if task == "depth":
            model.freeze_batch_norm()
        initial_weights = model.get_layer("backbone").get_weights()
        model.compile(keras.optimizers.Adam(3e-3), loss, metrics=metrics)
        model.fit(
            dataset[:6].to_tf_dataset(2, SIZE, augment=True),
            validation_data=dataset[:2].to_tf_dataset(2, SIZE),
            epochs=2,
            callbacks=[package.WarmupCosine()],
            shuffle=False,
            verbose=0,
        )
        assert all(map(np.array_equal, model.get_layer("backbone").get_weights(), initial_weights, strict=True))
        model.save(directory / f"{task}.keras")
    return models, directory


@pytest.mark.parametrize(("task", "metric"), [("depth", "d1"), ("saliency", "s_measure")])
def test_fit_lowers_the_loss_and_logs_validation_metrics_and_the_rate(trained, task, metric):
    history = trained[0][task].history.history
    assert history["loss"][1] < history["loss"][0]
    assert 0 <= history[f"val_{metric}"][1] <= 1
    assert history["learning_rate"][1] == pytest.approx(9e-4)


RESUME = """
import keras, numpy as np, warnings
from keras_jldcf import build_jldcf
from keras_rvtaf import build_rvtaf
warnings.simplefilter("error", UserWarning)
x = np.load("images.npy")
for task, inputs in (("depth", x), ("saliency", {"rgb": x, "depth": x[..., :1]})):
    model = keras.saving.load_model(f"{task}.keras")
    np.savez(f"{task}.npz", *model.optimizer.variables)
    model.run_eagerly = task == "depth"
    logs = model.train_on_batch(inputs, np.ones_like(x[..., :1]), return_dict=True)
    print(int(model.optimizer.iterations), sorted(logs.keys() & {"d1", "mae"}))
"""


def test_training_resumes_in_a_new_process_that_imports_only_the_builders(trained):
    models, directory = trained
    np.save(directory / "images.npy", IMAGES)
    process = subprocess.run(
        [sys.executable, "-c", RESUME],
        cwd=directory,
        env=tiny.ENVIRONMENT,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    assert process.stdout.splitlines() == ["7 ['d1']", "7 ['mae']"]
    for task, model in models.items():
        restored = np.load(directory / f"{task}.npz").values()
        assert all(map(np.array_equal, restored, model.optimizer.variables, strict=True))


def test_the_packages_loader_restores_the_optimiser_or_warns_that_it_cannot(trained, tmp_path):
    assert int(keras_jldcf.load_model(trained[1] / "saliency.keras").optimizer.iterations) == 6

    class UnregisteredLoss(keras.losses.MeanSquaredError):
        pass

    model = tiny.build_model()
    model.compile("sgd", UnregisteredLoss())
    model.save(tmp_path / "model.keras")
    with pytest.warns(UserWarning, match="without its optimiser.*UnregisteredLoss"):
        np.testing.assert_array_equal(keras_rvtaf.load_model(tmp_path / "model.keras")(IMAGES), model(IMAGES))


def test_an_export_has_the_size_of_training(trained, tmp_path):
    models, directory = trained
    keras_rvtaf.export(directory / "depth.keras", tmp_path / "depth.tflite")
    actual = run_litert(tmp_path / "depth.tflite", image=IMAGES)["depth"]
    np.testing.assert_allclose(actual, models["depth"](IMAGES), rtol=1e-4)


def test_the_stock_converters_export_a_trained_saliency_model(trained, tmp_path):
    model, inputs = trained[0]["saliency"], INPUTS["saliency"]
    model.export(tmp_path / "saved", verbose=False)
    converter_class = tf.lite.TFLiteConverter
    for converter in (
        converter_class.from_saved_model(str(tmp_path / "saved")),
        converter_class.from_keras_model(model),
    ):
        actual = Interpreter(model_content=converter.convert()).get_signature_runner()(**inputs)
        np.testing.assert_allclose(actual["saliency"], model(inputs)["saliency"], atol=1e-5)


def compose_model(dtype=None):
    images = keras.Input((None, None, 3))
    x = Upconv(4, dtype=dtype)(SRB(4, dtype=dtype)(keras.layers.Rescaling(1 / 255, dtype=dtype)(images)))
    return keras.Model(images, DepthHead(10.0)([x])[0])


def test_a_composed_mixed_precision_model_exports_in_float32_once_its_size_is_given(tmp_path):
    model, reference = compose_model("mixed_float16"), compose_model()
    reference.set_weights(model.get_weights())
    model.save(tmp_path / "model.keras")
    with pytest.raises(UserError, match=r"size=\(height, width\)"):
        keras_rvtaf.export(tmp_path / "model.keras", tmp_path / "model.tflite")
    keras.config.set_dtype_policy("mixed_float16")
    try:
        keras_rvtaf.export(tmp_path / "model.keras", tmp_path / "model.tflite", size=SIZE)
        assert keras.config.dtype_policy().name == "mixed_float16"
    finally:
        keras.config.set_dtype_policy("float32")
    np.testing.assert_allclose(
        run_litert(tmp_path / "model.tflite", image=IMAGES)["depth"], reference(IMAGES), rtol=1e-5
    )


def test_a_composed_model_trains_in_a_run_directory(pairs, tmp_path):
    model = compose_model()
    initial_output = model(IMAGES)
    keras_rvtaf.train(model, keras_rvtaf.load_dataset(pairs), tmp_path, epochs=1, verbose=False)
    saved = keras_rvtaf.load_model(tmp_path)
    assert get_metadata(saved).input_size == SIZE
    np.testing.assert_array_equal(saved(IMAGES), model(IMAGES))
    assert not np.array_equal(model(IMAGES), initial_output)


def test_fit_records_the_frame_size_of_crops_and_a_variable_size_as_unknown(pairs, tmp_path):
    model = keras_rvtaf.model.RVTAF.from_model(tiny.build_model())
    model.compile("sgd", keras_rvtaf.SILogLoss())
    crops = keras_rvtaf.load_dataset(pairs).to_tf_dataset(4, (8, 4), augment=True, crop=(16, 8))
    model.fit(crops, shuffle=False, verbose=0)
    assert get_metadata(model).input_size == (12, 16)
    specs = tuple(tf.TensorSpec((1, None, None, channel_count)) for channel_count in (3, 1))
    variable = tf.data.Dataset.from_generator(
        lambda: [(x, x[..., :1]) for x in (IMAGES, IMAGES[:, :8])], output_signature=specs
    )
    model.fit(variable, steps_per_epoch=2, shuffle=False, verbose=0)
    with pytest.raises(UserError, match="trained at is unknown"):
        keras_rvtaf.export(model, tmp_path / "model.tflite")


def test_a_preset_is_loaded_with_its_backbone_and_batch_norm_frozen():
    with keras.StatelessScope(initialize_variables=False):
        names = {
            weight.path for weight in keras_rvtaf.build_rvtaf("mobilenetv3", weights=None).get_layer("backbone").weights
        }
    trainable = keras_rvtaf.load_model("indoor-mobile").trainable_weights
    assert {weight.name for weight in trainable} == {"kernel", "bias"}
    assert not names & {weight.path for weight in trainable}


@pytest.mark.parametrize("backbone", ["vgg16", "resnet50"])
def test_the_depth_builder_takes_the_saliency_papers_backbones(backbone):
    model = keras_rvtaf.build_rvtaf(backbone, weights=None, width=4)
    assert model(IMAGES[:, :21, :27]).shape == (1, 21, 27, 1)


@pytest.mark.parametrize("build", [keras_rvtaf.build_rvtaf, keras_jldcf.build_jldcf])
def test_an_unsuitable_backbone_or_input_shape_is_named(build):
    images = keras.Input((None, None, 3))
    pooled = keras.layers.MaxPooling2D(4)(images)
    for arguments, message in (
        ({"backbone": keras.Model(images, keras.layers.GlobalAveragePooling2D()(images))}, "must return feature maps"),
        ({"backbone": keras.Model(images, [pooled, images * 2])}, r"finest map first, got strides \[4, 1\]"),
        ({"backbone": "vit"}, "backbone must be"),
        ({"input_shape": (48, 64, 1)}, "input_shape must be"),
    ):
        with pytest.raises(ValueError, match=message):
            build(**arguments)


@pytest.mark.parametrize("backbone", ["mobilenetv3", "dinov2_small"])
def test_layer_names_suit_the_torch_backend_and_keep_their_checkpoint_paths(backbone, monkeypatch):
    with keras.StatelessScope(initialize_variables=False):
        model = keras_rvtaf.build_rvtaf(backbone, weights=None)
        monkeypatch.setattr(keras.backend, "backend", lambda: "torch")  # Keras itself doesn't read this alias
        copies = keras_rvtaf.build_rvtaf(backbone, weights=None), type(model).from_config(model.get_config())
    for copy in copies:
        assert not any("." in weight.path for weight in copy.weights)
        assert list(map(get_weight_path, copy.weights)) == [weight.path for weight in model.weights]
