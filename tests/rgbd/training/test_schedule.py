import keras
import numpy as np
import pytest

from keras_rgbd.errors import UserError
from keras_rvtaf import WarmupCosine
from keras_rvtaf.model import RVTAF

IMAGES, TARGETS = np.ones((3, 1, 1, 3), "float32"), np.ones((3, 1, 1, 1), "float32")


def compile_model(optimizer):
    images = keras.Input((1, 1, 3))
    model = RVTAF.from_model(keras.Model(images, keras.layers.Dense(1)(images)))
    model.compile(optimizer, "mse", run_eagerly=True)
    return model


def record_rates(model, *callbacks, epochs=7, **options):
    """Return the rate of each step. Seven epochs have 21 steps, of which the third is the peak."""
    rates = []
    recorder = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: rates.append(float(model.optimizer.learning_rate))
    )
    model.fit(IMAGES, TARGETS, 1, epochs, verbose=0, callbacks=[*callbacks, WarmupCosine(), recorder], **options)
    return rates


def compute_rates(peak, first_step=0):
    return pytest.approx([WarmupCosine(peak).compute_rate(step / 20) for step in range(first_step, 21)])


def test_the_default_schedule_has_the_papers_values():
    rates = [WarmupCosine().compute_rate(progress) for progress in (0, 0.05, 0.1, 0.4, 0.55, 1)]
    assert rates == pytest.approx([1e-5, 5.5e-5, 1e-4, 8.25e-5, 6.5e-5, 3e-5])


@pytest.mark.parametrize(("rate", "expected_peak"), [(2e-3, 2e-3), (1e-3, 1e-3), (None, 1e-4)])
def test_the_peak_is_the_optimisers_rate_unless_it_is_passed_by_name(rate, expected_peak):
    model = compile_model(keras.optimizers.Adam(rate) if rate else "adam")
    rates = record_rates(model)
    assert rates == compute_rates(expected_peak)
    assert model.history.history["learning_rate"] == pytest.approx(rates[2::3])


def test_the_peak_survives_a_second_fit_and_a_reload_but_not_a_new_rate(tmp_path):
    model = compile_model(keras.optimizers.SGD(2e-3))
    record_rates(model, epochs=1)
    model.save(tmp_path / "model.keras")
    for resumed in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert record_rates(resumed, initial_epoch=5) == compute_rates(2e-3, 15)
    model.optimizer.learning_rate = 0.01
    assert record_rates(model, initial_epoch=6) == compute_rates(0.01, 18)


def test_backup_and_restore_continues_the_schedule(tmp_path):
    def interrupt(epoch, logs):
        if epoch == 5:
            raise KeyboardInterrupt

    interrupter = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
    with pytest.raises(KeyboardInterrupt):
        record_rates(
            compile_model(keras.optimizers.Adam(2e-3)), keras.callbacks.BackupAndRestore(tmp_path), interrupter
        )
    model = compile_model(keras.optimizers.Adam(2e-3))
    assert record_rates(model, keras.callbacks.BackupAndRestore(tmp_path)) == compute_rates(2e-3, 15)
    assert int(model.optimizer.iterations) == 21


def test_an_unknown_number_of_steps_is_rejected():
    with pytest.raises(UserError, match="steps_per_epoch"):
        compile_model("sgd").fit(((IMAGES, TARGETS) for _ in range(3)), callbacks=[WarmupCosine()], shuffle=False)
