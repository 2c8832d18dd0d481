import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import ModelCheckpoint

import nlc
from tests.contract.common import NOISE, assert_same_run, command, images, vectors
from tests.helpers import blobs, cli, each_family, each_method, fit, rows
from tests.processes import start, wait

LAST = "--ckpt_path=run/checkpoints/last.ckpt"
CPU = "--trainer.accelerator=cpu"


class Signal(Callback):
    """Signals its own process in an epoch, in a checkpoint write after it, or before the final pass."""

    def __init__(self, when: str, epoch: int = 0, number: int = signal.SIGKILL.value):
        self.when, self.epoch, self.number = when, epoch, number

    def stop(self):
        os.kill(os.getpid(), self.number)

    def on_train_batch_start(self, trainer, method, batch, batch_idx):
        if (trainer.current_epoch + 1, batch_idx) != (self.epoch, 1):
            return
        if self.when == "step":
            self.stop()
        elif self.when == "write":
            trainer.strategy.checkpoint_io.save_checkpoint = self.write_half

    def write_half(self, checkpoint, path, **_):
        Path(path).write_bytes(b"PK half a checkpoint")
        self.stop()

    def on_train_end(self, trainer, method):
        if self.when == "end":
            self.stop()


def signalled(args, **options):
    """Run the command in a process that `Signal` stops, and return its exit code."""
    callback = [f"--trainer.callbacks+={__name__}.Signal"]
    callback += [f"--trainer.callbacks.{name}={value}" for name, value in options.items()]
    return wait(start("nlc", *args, *callback))[0]


def first_and_last_epochs(folder):
    """Of each stage."""
    history = rows(folder / "metrics.csv")
    ends = ({row["stage"]: int(row["epoch"]) for row in order}.values() for order in (history, history[::-1]))
    return sorted(set().union(*ends))


class Stop(Signal):
    def stop(self):
        raise InterruptedError


@each_method
def test_a_run_stopped_in_every_stage_ends_as_an_unbroken_one(cls):
    def run(folder, *callbacks, **options):
        data = nlc.Arrays(path="images.npz", shift=1, flip=True, **NOISE)
        fit(cls(epochs=4, batch_size=32), data, callbacks=[nlc.RunFolder(folder), *callbacks], **options)

    np.savez("images.npz", **blobs(100, shape=(8, 8, 3)))
    run("whole")
    stops = [*(Stop("step", epoch) for epoch in first_and_last_epochs(Path("whole"))), Stop("end")]
    for seed, stop in enumerate(stops):  # a resumed process has other random numbers
        with pytest.raises(InterruptedError):
            run("run", stop, seed=seed, ckpt_path="run/checkpoints/last.ckpt" if seed else None)
    cli("fit", LAST)
    assert_same_run(Path("whole"), Path("run"))


@pytest.mark.parametrize("cls", [nlc.Relabel, nlc.MLCGR])
def test_a_run_killed_in_every_stage_and_in_a_write_ends_as_an_unbroken_one(cls):
    options = [*command(cls), CPU, "--model.epochs=5"]
    cli(*options, "--out=whole")
    epochs, args = first_and_last_epochs(Path("whole")), [*options, "--out=run"]
    kills = [{"when": "step", "epoch": epoch} for epoch in epochs]
    for kill in [*kills, {"when": "write", "epoch": epochs[-1]}, {"when": "end"}]:
        assert signalled(args, **kill) == -signal.SIGKILL
        args = ["fit", LAST]
    cli(*args)
    assert_same_run(Path("whole"), Path("run"))


EPOCHS = ["--trainer.max_epochs=7", "--trainer.accumulate_grad_batches=2", "--trainer.precision=bf16-mixed"]
STEPS = ["--trainer.max_steps=20", "--model.revise_batch_size=8"]


@pytest.mark.parametrize(("number", "code", "limit"), [(signal.SIGINT, 1, EPOCHS), (signal.SIGTERM, 143, STEPS)])
def test_ctrl_c_and_sigterm_leave_a_checkpoint_that_knows_the_trainers_options(number, code, limit):
    options = [*command(nlc.TRevision), CPU, *limit]
    cli(*options, "--out=whole")
    assert signalled([*options, "--out=run"], when="step", epoch=3, number=number) == code
    assert len(rows("run/metrics.csv")) == 2
    assert signalled(["fit", LAST], when="end") == -signal.SIGKILL
    cli("fit", LAST)
    assert_same_run(Path("whole"), Path("run"))


@pytest.mark.parametrize(
    ("other", "part"),
    [
        (lambda: vectors(noise_seed=1), "labels"),
        (lambda: vectors(split_seed=1), "validation split"),
        (lambda: nlc.Arrays(arrays=blobs(200, seed=1)), "inputs"),
    ],
)
def test_resuming_on_other_data_is_refused_by_name(other, part):
    fit(nlc.Baseline(epochs=1), vectors(), callbacks=[nlc.RunFolder("run")])
    with pytest.raises(nlc.InputError, match=f"cannot resume on other data: .* in its {part}"):
        fit(nlc.Baseline(epochs=1), other(), ckpt_path="run/checkpoints/last.ckpt")


def test_a_users_checkpoint_from_inside_an_epoch_resumes():
    def make():
        return nlc.TRevision(epochs=2, batch_size=32)

    whole = fit(make(), images(), callbacks=[ModelCheckpoint(".", "{step}", every_n_train_steps=1, save_top_k=-1)])
    for step in (2, 3, 7):
        resumed = fit(make(), images(), ckpt_path=f"step={step}.ckpt")
        assert [row["stage"] for row in resumed.progress.history] == [row["stage"] for row in whole.progress.history]
        assert resumed.global_step - whole.global_step in (0, 3)  # after a last step, its epoch is repeated


@each_family
def test_a_method_resumes_from_inside_its_last_epoch(cls):
    saving = ModelCheckpoint(".", "{step}", every_n_train_steps=1, save_top_k=-1)
    whole = fit(cls(epochs=2, batch_size=32), images(), callbacks=[saving])
    resumed = fit(cls(epochs=2, batch_size=32), images(), ckpt_path=f"step={whole.global_step - 2}.ckpt")
    assert resumed.global_step == whole.global_step


@pytest.mark.gpu
@each_method
def test_resuming_on_a_gpu(cls):
    options = [*command(cls), "--trainer.accelerator=cuda", "--trainer.max_epochs=6"]
    cli(*options, "--out=whole")
    assert signalled([*options, "--out=run"], when="step", epoch=4) == -signal.SIGKILL
    cli("fit", LAST)
    whole, resumed = (torch.load(f"{run}/checkpoints/last.ckpt")["state_dict"] for run in ("whole", "run"))
    torch.testing.assert_close(whole["network.head.weight"], resumed["network.head.weight"], atol=0.02, rtol=0)
