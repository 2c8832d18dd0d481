"""Every callback and tuner that Lightning ships has its effect, or is refused before training with the reason."""

import copy
from pathlib import Path

import lightning as L
import pytest
import torch
from lightning.pytorch import callbacks as stock
from lightning.pytorch.core.hooks import CheckpointHooks, ModelHooks
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from torch import nn

import nlc
from nlc.training.stages import snapshot
from tests.contract.common import assert_identical, assert_same_run, images, state, vectors
from tests.helpers import each_method, fit, rows, trainer

COVERED = set()


def covers(*names):
    COVERED.update(names)
    return lambda test: test


def test_no_callback_is_left_out():
    assert set(stock.__all__) == COVERED


def stages(method):
    return [row["stage"] for row in method.progress.history]


class Heads(L.Callback):
    """The head's weights after each step of the last stage, and at the start of each epoch."""

    def __init__(self):
        self.steps, self.epochs = [], []

    def on_train_epoch_start(self, trainer, method):
        self.epochs.append(method.network.head.weight.detach().clone())

    def on_train_batch_end(self, trainer, method, *_):
        if method.in_last_stage:
            self.steps.append(method.network.head.weight.detach().clone())


def assert_delivered(method, head, **options):
    """The weights are those of the module, of both checkpoints and of the test."""
    for name in ("best", "last"):
        loaded = nlc.Method.load_from_checkpoint(f"run/checkpoints/{name}.ckpt", **options)
        torch.testing.assert_close(loaded.network.head.weight, head)
    torch.testing.assert_close(method.network.head.weight, head)


@covers("WeightAveraging")
@each_method
def test_the_average_of_the_last_stage_is_evaluated_and_saved(cls):
    heads = Heads()
    method = fit(cls(epochs=3), vectors(), callbacks=[heads, stock.WeightAveraging(), nlc.RunFolder("run")])
    assert_delivered(method, torch.stack(heads.steps).mean(0))
    (batch,) = method.data.validation()
    assert method.progress.history[-1]["val/acc"] == method.accuracy(method(batch.x), batch.y)


@covers("EMAWeightAveraging")
def test_a_moving_average_leaves_the_matrix_alone():
    heads, options = Heads(), {"epochs": 3, "tolerance": 9}
    callbacks = [heads, stock.EMAWeightAveraging(decay=0.5), nlc.RunFolder("run")]
    method, plain = fit(nlc.Forward(**options), vectors(), callbacks=callbacks), fit(nlc.Forward(**options), vectors())
    average = heads.steps[0]
    for head in heads.steps[1:]:
        average = average.lerp(head, 0.5)
    assert_delivered(method, average)
    assert_identical((method.transition, heads.steps[-1]), (plain.transition, plain.network.head.weight))


def test_an_average_that_never_starts_changes_nothing():
    late = stock.EMAWeightAveraging(update_starting_at_step=999)
    method, plain = (fit(nlc.GCE(epochs=2, tolerance=9), vectors(), callbacks=each) for each in ([late], []))
    assert_identical(state(method), state(plain))


class Interrupt(L.Callback):
    def on_train_epoch_start(self, trainer, method):
        if trainer.current_epoch == 4:
            raise InterruptedError


@pytest.mark.parametrize(
    "callback",
    [stock.WeightAveraging(), stock.StochasticWeightAveraging(0.01, 4), stock.EarlyStopping("val/loss", 9, 2)],
    ids=lambda callback: type(callback).__name__,
)
def test_a_callback_with_state_resumes(callback):
    def run(folder, *more, **options):
        callbacks = [copy.deepcopy(callback), nlc.RunFolder(folder), *more]
        fit(nlc.Forward(epochs=5), vectors(), callbacks=callbacks, **options)

    run("whole")
    with pytest.raises(InterruptedError):
        run("run", Interrupt())
    run("run", ckpt_path="run/checkpoints/last.ckpt")
    assert_same_run(Path("whole"), Path("run"))


@covers("StochasticWeightAveraging")
@pytest.mark.parametrize("cls", [nlc.Baseline, nlc.MLCGR])
def test_swa_averages_the_last_epochs_at_its_own_rate_and_renews_batch_norm(cls):
    heads, swa = Heads(), stock.StochasticWeightAveraging(0.02, 0.6, annealing_epochs=1, annealing_strategy="linear")
    backbone = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6))
    method = fit(cls(backbone=backbone, epochs=5), vectors(), callbacks=[heads, swa, nlc.RunFolder("run")])
    assert_delivered(method, torch.stack(heads.epochs[2:]).mean(0), backbone=copy.deepcopy(backbone))
    assert [row["lr"] for row in method.progress.history[3:]] == pytest.approx([0.02, 0.02])
    (batch,) = method.data.scan(method.data.train_ids)
    torch.testing.assert_close(backbone[1].running_mean, backbone[0](method.network.standardized(batch.x)).mean(0))


@covers("EarlyStopping")
@pytest.mark.parametrize("cls", [nlc.TRevision, nlc.MLCGR, nlc.DivideMix])
def test_patience_that_runs_out_ends_the_stage(cls):
    options = {"filter_every": 9} if cls is nlc.MLCGR else {}
    never_better = stock.EarlyStopping("val/loss", min_delta=9, patience=1)
    method = fit(cls(epochs=20, lr=0.1, **options), vectors(), callbacks=[never_better])
    assert stages(method) == [stage.name for stage in method.stages() for _ in range(2)]
    assert method.summary["test/acc"] > 0.8


class StopAt(L.Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop |= trainer.global_step == self.step


@pytest.mark.parametrize("step", [8, 9], ids=["as the stage ends", "just after the restart"])
def test_a_fit_that_is_stopped_never_ends_on_a_network_that_was_just_reset(step):
    heads = Heads()
    with pytest.warns(UserWarning, match="ends on the weights of 'estimate'"):
        method = fit(
            nlc.Forward(epochs=8, tolerance=9), vectors(), callbacks=[heads, StopAt(step), nlc.RunFolder("run")]
        )
    estimated = fit(nlc.Baseline(epochs=4, tolerance=9), vectors())
    loaded = nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt")
    for each in (method, loaded):
        assert_identical(snapshot(each.network), snapshot(estimated.network))
    assert (method.summary["stage"], method.summary["chosen_epoch"]) == ("estimate", 4)


@covers("Timer")
def test_a_timer_ends_the_fit_with_a_result():
    with pytest.warns(UserWarning, match="stopped in the stage 'estimate'"):
        method = fit(nlc.Forward(), vectors(), callbacks=[stock.Timer({"microseconds": 1}, "epoch")])
    assert len(method.verdict.ids) == 200
    assert method.summary["epochs"] == 1
    with pytest.raises(nlc.InputError, match="before its first epoch"):
        fit(nlc.Forward(), vectors(), max_time={"seconds": 0})


@covers("ModelCheckpoint", "Checkpoint")
def test_a_checkpoint_holds_the_weights_that_its_monitor_saw():
    saving = stock.ModelCheckpoint(".", monitor="val/loss", save_top_k=-1)
    fit(nlc.Forward(epochs=2), vectors(), callbacks=[saving])
    assert len(saving.best_k_models) == 3
    for path, loss in saving.best_k_models.items():
        (again,) = trainer().validate(nlc.Forward.load_from_checkpoint(path), vectors(), verbose=False)
        assert again["val/loss"] == pytest.approx(float(loss))


@covers("OnExceptionCheckpoint")
def test_a_checkpoint_on_an_exception_goes_on():
    def fail(trainer, *_):
        if trainer.global_step == 9:
            raise InterruptedError

    callbacks = [stock.OnExceptionCheckpoint("."), stock.LambdaCallback(on_train_batch_end=fail)]
    with pytest.raises(InterruptedError):
        fit(nlc.TRevision(epochs=4), vectors(), callbacks=callbacks)
    heads = Heads()
    resumed = fit(nlc.TRevision(epochs=4), vectors(), ckpt_path="on_exception.ckpt", callbacks=[heads])
    assert (resumed.global_step, len(heads.epochs), stages(resumed)[-1]) == (14, 2, "revise")


@covers("BackboneFinetuning", "BaseFinetuning")
def test_a_backbone_is_frozen_until_its_epoch():
    backbone, moved = nn.Linear(8, 6), []
    start = backbone.weight.clone()
    watch = stock.LambdaCallback(on_train_epoch_end=lambda *_: moved.append(not backbone.weight.equal(start)))
    method = nlc.GCE(backbone=backbone, epochs=4, schedule="constant", lr=0.01)
    fit(method, vectors(), callbacks=[stock.BackboneFinetuning(2), watch, nlc.RunFolder("run")])
    assert moved == [False, False, True, True]
    assert [group["lr"] for group in method.trainer.optimizers[0].param_groups] == pytest.approx([0.01, 0.002])
    assert_identical(state(nlc.GCE.load_from_checkpoint("run/checkpoints/best.ckpt", backbone=backbone)), state(method))


def test_a_backbone_that_was_released_goes_on_learning_after_a_resume():
    def run(folder, *more, **options):
        callbacks = [stock.BackboneFinetuning(1), nlc.RunFolder(folder), *more]
        fit(nlc.GCE(epochs=6), images(), callbacks=callbacks, **options)

    run("whole")
    with pytest.raises(InterruptedError):
        run("run", Interrupt())
    run("run", ckpt_path="run/checkpoints/last.ckpt")
    assert_same_run(Path("whole"), Path("run"))


@covers("BatchSizeFinder", "ModelPruning")
@pytest.mark.parametrize(
    ("cls", "callback", "reason"),
    [
        (nlc.GCE, stock.BatchSizeFinder(), "BatchSizeFinder is not supported: it tries only the first stage"),
        (nlc.GCE, stock.ModelPruning("l1_unstructured"), "ModelPruning is not supported: it renames the weights"),
        (nlc.Forward, stock.BackboneFinetuning(), "BackboneFinetuning needs one optimiser"),
        (nlc.MLNT, stock.BackboneFinetuning(), "BackboneFinetuning needs one network"),
        (nlc.Forward, stock.StochasticWeightAveraging(0.1, 2), "set swa_epoch_start to 9 or more"),
    ],
)
def test_what_cannot_work_is_refused_before_training(cls, callback, reason):
    runner = trainer(callbacks=[callback, nlc.RunFolder("run")])
    with pytest.raises(nlc.InputError, match=reason):
        runner.fit(cls(), vectors())
    assert not runner.global_step
    assert not Path("run").exists()


@covers("LearningRateFinder")
@pytest.mark.parametrize("cls", [nlc.Relabel, nlc.TRevision, nlc.ELR, nlc.MLC])
def test_the_rate_that_a_finder_suggests_is_used_and_its_trial_leaves_no_trace(cls):
    finder = stock.LearningRateFinder(1e-4, 1, 30, early_stop_threshold=None)
    method = fit(cls(epochs=2), vectors(), callbacks=[finder])
    assert len(finder.optimal_lr.results["lr"]) == 30
    plain = fit(cls(epochs=2, lr=finder.optimal_lr.suggestion()), vectors())
    assert_identical(state(method), state(plain))


def test_the_tuner():
    method, data, runner = (
        nlc.Forward(epochs=2, schedule="constant"),
        vectors(),
        trainer(callbacks=[nlc.RunFolder("run")]),
    )
    found = Tuner(runner).lr_find(method, data, min_lr=1e-4, num_training=30, early_stop_threshold=None)
    runner.fit(method, data)
    assert [float(row["lr"]) for row in rows("run/metrics.csv")] == [found.suggestion()] * 3
    with pytest.raises(nlc.InputError, match="Set batch_size"):
        Tuner(trainer()).scale_batch_size(method, data)


@covers("GradientAccumulationScheduler")
def test_accumulation_by_epoch():
    growing = stock.GradientAccumulationScheduler({0: 1, 1: 2, 2: 6})
    assert fit(nlc.Forward(epochs=2, batch_size=30), vectors(), callbacks=[growing]).global_step == 6 + 3 + 1


@covers("LearningRateMonitor", "DeviceStatsMonitor", "ThroughputMonitor")
def test_monitors_reach_the_logger():
    logger, speed = CSVLogger("."), stock.ThroughputMonitor(lambda batch: len(batch.y), window_size=2)
    callbacks = [stock.LearningRateMonitor("epoch"), stock.DeviceStatsMonitor(cpu_stats=True), speed]
    method = nlc.TRevision(epochs=2, batch_size=60, lr=0.1, schedule="constant")
    with pytest.warns(UserWarning, match="flops_per_batch"):
        fit(method, vectors(), logger=logger, callbacks=callbacks, log_every_n_steps=1)
    logged = rows(f"{logger.log_dir}/metrics.csv")
    rates = [row["lr-AdamW"] or row["lr-AdamW/pg1"] for row in logged]
    assert [float(rate) for rate in rates if rate] == pytest.approx([0.1, 0.1, 0.1, 0.01])
    assert max(float(row["train/samples"] or 0) for row in logged) == 4 * 180
    assert any("cpu_percent" in name for name in logged[0])


@covers("SpikeDetection")
def test_a_spike_is_noticed():
    class Spike(nlc.Baseline):
        def loss(self, batch):
            return super().loss(batch) * (100 if self.global_step == 8 else 1)

    with pytest.raises(RuntimeError, match="spike"):
        fit(Spike(batch_size=16), vectors(), callbacks=[stock.SpikeDetection(window=3, rtol=1.0)])


@covers("ModelSummary", "ProgressBar", "TQDMProgressBar", "RichModelSummary", "RichProgressBar")
@pytest.mark.parametrize("kinds", [("ModelSummary", "TQDMProgressBar"), ("RichModelSummary", "RichProgressBar")])
def test_the_summary_has_the_network_and_the_bar_its_epochs(kinds, capsys, caplog):
    caplog.set_level("INFO", "lightning.pytorch")
    logging = L.pytorch.callbacks.model_summary.log
    logging.addHandler(caplog.handler)
    try:
        callbacks = [getattr(stock, kind)() for kind in kinds]
        fit(nlc.Forward(epochs=2), images(), callbacks=callbacks, enable_progress_bar=True)
    finally:
        logging.removeHandler(caplog.handler)
    shown = capsys.readouterr().out + caplog.text
    assert "Network" in shown
    assert "Epoch 2" in shown


@covers("BasePredictionWriter")
def test_a_prediction_writer_gets_every_sample():
    class Writer(stock.BasePredictionWriter):
        def write_on_epoch_end(self, trainer, method, predictions, batch_indices):
            self.written = torch.cat(predictions)

    method, writer = fit(nlc.GCE(epochs=1), data := vectors()), Writer("epoch")
    trainer(callbacks=[writer]).predict(method, data)
    torch.testing.assert_close(writer.written, method(data.test.x.array).softmax(1))


@covers("Callback", "LambdaCallback")
def test_a_subclass_may_take_any_hook_for_itself():
    """Without a call of super, but for the hooks in which a method evaluates and saves."""
    ours = {"on_validation_epoch_end", "on_test_epoch_end", "on_save_checkpoint", "on_load_checkpoint"}
    hooks = {name for base in (ModelHooks, CheckpointHooks) for name in vars(base) if name.startswith("on_")}
    hooks = {name for name in hooks - ours if "_model_" not in name} | {"setup", "teardown"}
    called = set()
    cls = type("Own", (nlc.Forward,), {name: lambda *_, name=name, **__: called.add(name) for name in hooks})
    method = fit(cls(epochs=2), vectors())
    trainer().predict(method, vectors())
    assert called == hooks
    assert_identical(state(method), state(fit(nlc.Forward(epochs=2), vectors())))
