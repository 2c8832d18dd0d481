"""Each option of a stock Trainer works, or is refused by name."""

import itertools

import lightning as L
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger

import nlc
from nlc.methods.transition import TransitionMethod
from nlc.training.limits import check_trainer
from tests.contract.common import vectors
from tests.helpers import each_family, each_method, fit, rows, trainer


def stages(method):
    return {name: len(list(run)) for name, run in itertools.groupby(row["stage"] for row in method.progress.history)}


def planned(method):
    return {stage.name: stage.epochs for stage in method.stages()}


@each_family
def test_a_trainer_with_no_options_lets_the_method_end_the_fit(cls):
    method, runner = cls(epochs=4), L.Trainer(devices=1)
    runner.fit(method, vectors())
    assert stages(method) == planned(method)
    assert cls.load_from_checkpoint(runner.checkpoint_callback.best_model_path).transition.shape == (3, 3)


@each_family
def test_max_epochs_is_shared_out_among_the_stages(cls):
    method = fit(cls(), vectors(), max_epochs=12)
    assert method.progress.epochs == 12
    shares = {name: 12 * epochs / sum(planned(method).values()) for name, epochs in planned(method).items()}
    assert stages(method) == pytest.approx(shares, abs=1)


@each_family
def test_max_steps_reaches_the_last_stage(cls):
    method = fit(cls(batch_size=32), vectors(), max_steps=40)
    assert method.global_step == 40
    assert list(stages(method)) == list(planned(method))


@each_family
def test_fast_dev_run_tries_every_stage(cls):
    method = fit(cls(), vectors(), fast_dev_run=True)
    assert list(stages(method)) == list(planned(method))
    assert method.global_step == len(planned(method))


@each_family
def test_limits_on_batches(cls):
    method = fit(cls(batch_size=16), vectors(), max_epochs=4, limit_train_batches=2, limit_val_batches=0)
    assert method.global_step == 8
    assert not any("val/loss" in row for row in method.progress.history)
    assert method.summary["chosen_epoch"] == 4


@each_method
def test_gradients_are_clipped_and_a_users_logger_gets_the_same_names_from_every_method(cls):
    norms, logger = [], CSVLogger(".")

    class Norm(L.Callback):
        def on_train_batch_end(self, trainer, *_):
            groups = trainer.optimizers[0].param_groups
            norms.append(torch.nn.utils.get_total_norm([w.grad for group in groups for w in group["params"]]))

    callbacks = [Norm(), LearningRateMonitor("epoch")]
    method = fit(cls(epochs=2), vectors(), gradient_clip_val=1e-3, logger=logger, callbacks=callbacks)
    assert stages(method) == planned(method)
    assert max(norms) == pytest.approx(1e-3, rel=0.01)
    logged = set(rows(f"{logger.log_dir}/metrics.csv")[0])
    shared = "stage train/loss val/loss val/acc transition/rre filter/precision filter/recall labels/f1 test/acc"
    assert logged >= set(shared.split())
    assert any(name.startswith("lr-") for name in logged)


@each_method
def test_two_accumulated_batches_equal_one_of_twice_the_size(cls):
    def run(parts):
        method = cls(epochs=3, batch_size=60 // parts, optimizer="sgd", schedule="constant")
        return fit(method, vectors(), accumulate_grad_batches=parts, limit_val_batches=0)

    whole, halves = run(1), run(2)
    assert whole.global_step == halves.global_step
    # A loss that looks at the whole batch, or a meta step, makes two halves only similar to one batch.
    # Without accumulation, they differ by 0.17 to 2 times the norm, and by 0.9 or more for MLC and DivideMix.
    by_sample = TransitionMethod | nlc.Baseline | nlc.Bootstrapping | nlc.ELR | nlc.GCE | nlc.SCE | nlc.VolMinNet
    bound = 1e-4 if issubclass(cls, by_sample) else {nlc.MLC: 0.35, nlc.DivideMix: 0.2, nlc.ProMix: 0.1}.get(cls, 0.06)
    assert (halves.network.head.weight - whole.network.head.weight).norm() < bound * whole.network.head.weight.norm()


def test_a_threshold_of_early_stopping_ends_the_fit_and_says_where():
    stop = EarlyStopping("val/loss", stopping_threshold=99)
    with pytest.warns(UserWarning, match="stopped in the stage 'estimate'"):
        method = fit(nlc.Forward(), vectors(), callbacks=[stop])
    assert (method.summary["epochs"], method.summary["stage"]) == (1, "estimate")


@pytest.mark.parametrize(("option", "checks"), [({"check_val_every_n_epoch": 2}, 2), ({"val_check_interval": 0.5}, 4)])
def test_other_rhythms_of_validation(option, checks):
    method = fit(nlc.Baseline(epochs=4), vectors(), **option)
    assert sum("val/loss" in row for row in method.progress.history) == checks


@pytest.mark.parametrize(
    "option",
    [
        {"min_epochs": 2},
        {"min_steps": 2},
        {"overfit_batches": 1},
        {"max_epochs": 2},
        {"max_steps": 2},
        {"limit_train_batches": 0},
        {"precision": "bf16-true"},
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_by_name(option):
    with pytest.raises(nlc.InputError, match=next(iter(option))):
        fit(nlc.TRevision(), vectors(), **option)


def test_a_strategy_that_would_lose_the_results_is_refused():
    with pytest.raises(nlc.InputError, match="strategy 'ddp'"):
        check_trainer(trainer(strategy="ddp_spawn"))


@pytest.mark.parametrize("option", [{"max_steps": 11}, {"max_epochs": 3, "check_val_every_n_epoch": 2}], ids=str)
def test_a_last_epoch_that_lightning_does_not_validate_can_be_chosen(option):
    summary = fit(nlc.Baseline(batch_size=32), vectors(), **option).summary
    assert summary["chosen_epoch"] == summary["epochs"]


def test_testing_after_a_stock_fit_keeps_the_chosen_weights_and_the_matrix():
    method, data = nlc.Baseline(), nlc.Digits(noise="symmetric", noise_rate=0.5)
    runner = trainer(enable_checkpointing=True)
    runner.fit(method, data)
    assert method.summary["chosen_epoch"] < method.summary["epochs"]
    chosen = method.network.head.weight.clone()
    runner.test(datamodule=data, ckpt_path="best", verbose=False)
    assert method.network.head.weight.equal(chosen)
    assert method.transition.diagonal().mean() < 0.8
