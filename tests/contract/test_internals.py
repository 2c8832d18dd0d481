"""Each thing that nlc/training/internals.py assumes of Lightning's private parts."""

import os
import signal
from pathlib import Path

import lightning as L
import pytest
import torch
from lightning.pytorch import callbacks as stock
from lightning.pytorch.loops import _FitLoop
from lightning.pytorch.trainer.connectors import signal_connector
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader

import nlc
from nlc.training import internals
from tests.contract.common import assert_same_run, command, vectors
from tests.helpers import cli, fit, refusal, summary, trainer


@pytest.mark.parametrize(
    ("ours", "base"),
    [
        (internals._ConductedLoop, _FitLoop),
        (internals._OwnCheckpoints, _CheckpointConnector),
        (internals.Module, L.LightningModule),
    ],
)
def test_what_is_overridden_exists(ours, base):
    overridden = {name for name in vars(ours) if not name.startswith("__")} - {"_tell", "attach", "command"}
    assert overridden <= set(dir(base))


class Probe(internals.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.calls, self.conductor = torch.nn.Parameter(torch.ones(())), [], Noting()

    def attach(self, trainer):
        self.calls.append((self.command, trainer.max_epochs))
        internals.conduct(trainer, self.conductor)
        self.data = internals.given_data(trainer)

    def training_step(self, batch):
        return self.weight * 1

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def on_train_end(self):
        self.calls.append("on_train_end")

    def on_save_checkpoint(self, checkpoint):
        self.calls.append("saved")


class Noting(internals.Conductor):
    def setup(self, trainer, module, stage):
        module.calls.append(trainer.max_epochs)
        internals.set_limits(trainer, 1, 7)

    def before_epochs(self, trainer, module):
        module.calls.append(("before", trainer.train_dataloader, trainer.max_epochs, trainer.max_steps))

    def between_epochs(self, trainer, module):
        module.calls.append("between")

    def after_epochs(self, trainer, module):
        module.calls.append("after")


def test_the_order_of_our_hooks_and_what_they_see():
    probe, loader = Probe(), DataLoader([0])
    trainer(enable_checkpointing=True).fit(probe, loader)
    assert probe.calls == [("fit", None), -1, ("before", None, 1, 7), "saved", "between", "on_train_end", "after"]
    assert probe.data == (None, {"train": loader})
    assert probe.command is None


def test_a_scan_passes_the_three_hooks_of_the_transfer_as_a_validation_does():
    seen = []

    def hook(name):
        return lambda self, batch, *_: seen.append((name, self.trainer.validating)) or batch

    names = "on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"
    data = vectors()
    data.__class__ = type("Hooked", (nlc.Arrays,), {name: hook(name) for name in names})
    method = fit(nlc.Baseline(epochs=1), data)
    seen.clear()
    method.scan()
    assert seen == [(name, True) for name in names]


def test_only_ddp_by_processes_of_its_own_is_plain():
    plain = {name: internals.is_plain_ddp(trainer(strategy=name).strategy) for name in ("ddp", "ddp_spawn", "auto")}
    assert plain == {"ddp": True, "ddp_spawn": False, "auto": False}


def test_the_averages_of_the_callbacks_can_be_reached():
    running, swa = stock.WeightAveraging(), stock.StochasticWeightAveraging(0.1, 1)
    assert (internals.running_average(running), internals.swa_average(swa)) == (None, None)
    method = fit(nlc.Baseline(epochs=2), vectors(), callbacks=[running])
    assert internals.running_average(running).module.network.head.weight.equal(method.network.head.weight)
    method = fit(nlc.Baseline(epochs=2), vectors(), callbacks=[swa])
    assert internals.swa_average(swa).network.head.weight.equal(method.network.head.weight)


def test_sigterm_stops_a_pass_that_lightning_knows_nothing_of():
    class Long(nlc.Baseline):
        def final_logits(self):
            signal.raise_signal(signal.SIGTERM)
            raise AssertionError("the signal was ignored")

    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SIGTERMException):
        fit(Long(epochs=1), vectors())
    assert signal.getsignal(signal.SIGTERM) == before


class Preempted(L.Callback):
    """SLURM's signal in the third epoch of a job's first start, and then its end."""

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 2 and "SLURM_RESTART_COUNT" not in os.environ:
            signal.raise_signal(signal.SIGUSR1)
            raise InterruptedError


@pytest.mark.parametrize("out", [[], ["--out=runs/job"]], ids=["new folder", "named folder"])
def test_a_requeued_job_goes_on_in_its_own_folder(out, monkeypatch):
    requeued, options = [], [*command(nlc.Forward), "--model.epochs=4"]
    monkeypatch.setattr(signal_connector, "call", lambda words: requeued.append(words) or 0)
    cli(*options, "--out=whole")
    os.environ |= {"SLURM_NTASKS": "1", "SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "nlc", "SLURM_PROCID": "0"}
    os.environ |= {"SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
    job = *options, *out, f"--trainer.callbacks+={__name__}.Preempted"
    with pytest.raises(InterruptedError):
        cli(*job)
    assert requeued == [["scontrol", "requeue", "7"]]
    (run,) = Path("runs").iterdir()
    Path("hpc_ckpt_1.ckpt").write_bytes((run / "hpc_ckpt_1.ckpt").read_bytes())  # as another job would leave it
    cli(*command(nlc.GCE), "--model.epochs=1", "--out=other")
    assert summary("other")["method"] == "GCE"
    os.environ["SLURM_RESTART_COUNT"] = "1"
    cli(*job)
    assert_same_run(Path("whole"), run)


def test_more_slurm_tasks_than_devices_get_advice():
    os.environ |= {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "nlc"}
    assert "--ntasks-per-node" in refusal(*command(nlc.GCE))
