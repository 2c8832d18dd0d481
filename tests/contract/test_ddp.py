"""Real processes on gloo, and on NCCL where there are GPUs. One job runs all methods of a layout."""

import functools
import os
import signal
import time
from pathlib import Path

import pytest
import torch

import nlc
from tests.contract import worker
from tests.contract.common import assert_identical, assert_same_run, command, images, state
from tests.contract.worker import VARIANTS, deterministic
from tests.helpers import rows, summary, trainer
from tests.processes import free_port, start, torchrun, wait

pytestmark = pytest.mark.xdist_group("ddp")

# Accelerator, devices, nodes and methods. The layouts that add an uneven split or a second node run one of each kind.
LAYOUTS = {
    "2 ranks": ("cpu", 2, 1, VARIANTS),
    "3 ranks": ("cpu", 3, 1, ["Relabel", "TRevisionAlpha", "MLCGR-full", "DivideMix", "SOP"]),
    "2 nodes": ("cpu", 1, 2, ["Relabel", "MLC"]),
    "2 GPUs": ("cuda", 2, 1, VARIANTS),
}
each_variant = pytest.mark.parametrize(
    ("job", "name"),
    [
        pytest.param(layout, name, marks=[pytest.mark.gpu(devices=2)] * (accelerator == "cuda"))
        for layout, (accelerator, _, _, names) in LAYOUTS.items()
        for name in names
    ],
    indirect=["job"],
)


@pytest.fixture
def job(request, tmp_path_factory):
    codes, *job = finished_job(request.param, tmp_path_factory.getbasetemp())
    assert not any(codes)
    return job


@functools.cache
def finished_job(layout, scratch):
    accelerator, devices, nodes, names = LAYOUTS[layout]
    folder = scratch / layout
    started = torchrun(worker.__file__, folder, accelerator, devices, nodes, *names, ranks=devices, nodes=nodes)
    return wait(*started, timeout=600), folder, devices * nodes, accelerator


@each_variant
def test_all_ranks_hold_the_same_state_after_every_epoch(job, name):
    folder, ranks, _ = job
    first, *others = (torch.load(folder / name / f"rank{rank}.pt") for rank in range(ranks))
    assert len(first["states"]) > 1
    for other in others:
        assert_identical(first["states"], other["states"])


@each_variant
def test_several_ranks_equal_one(job, name):
    several, one = torch.load(job[0] / name / "rank0.pt"), deterministic(VARIANTS[name], 1)
    torch.testing.assert_close(several["plain"], state(one), atol=2e-4, rtol=1e-3)
    for metric in ("test/acc", "test/loss", "labels/f1", "transition/rre"):
        assert several["summary"][metric] == pytest.approx(one.summary[metric], abs=1e-3)


@each_variant
def test_each_sample_is_counted_and_written_once(job, name):
    run = job[0] / name / "whole"
    assert sorted(int(row["id"]) for row in rows(run / "labels.csv")) == list(range(100))
    assert [int(row["id"]) for row in rows(run / "predictions.csv")] == list(range(34))
    (alone,) = trainer().test(nlc.Method.load_from_checkpoint(run / "checkpoints/best.ckpt"), images(), verbose=False)
    assert summary(run)["test/loss"] == pytest.approx(alone["test/loss"], rel=1e-5 if job[2] == "cpu" else 1e-2)


@each_variant
def test_a_resumed_job_equals_an_unbroken_one(job, name):
    folder, _, accelerator = job
    whole, resumed = (folder / name / run for run in ("whole", "resumed"))
    if accelerator == "cpu":
        assert_same_run(whole, resumed)
    else:
        assert summary(resumed)["test/loss"] == pytest.approx(summary(whole)["test/loss"], rel=0.05)


DDP = ["--trainer.accelerator=cpu", "--trainer.devices=2", "--trainer.strategy=ddp"]


def test_the_command_line_starts_its_ranks_stops_on_either_signal_and_resumes():
    options = [*command(nlc.TRevision), *DDP, "--model.epochs=20", "--out=run", "--trainer.enable_progress_bar=false"]
    resume, metrics = ["fit", "--ckpt_path=run/checkpoints/last.ckpt"], Path("run/metrics.csv")
    for args, stop in ((options, signal.SIGTERM), (resume, signal.SIGINT)):
        before, process = metrics.exists() and len(rows(metrics)), start("nlc", *args)
        while not (metrics.exists() and len(rows(metrics)) > before) and process.is_alive():
            time.sleep(0.02)
        os.killpg(process.pid, stop)
        assert wait(process) != [0]
        assert not Path("run/summary.json").exists()
    assert wait(start("nlc", *resume, "--wandb=demo")) == [0]
    assert [int(row["epoch"]) for row in rows("run/metrics.csv")] == list(range(1, 36))
    assert torch.load("run/checkpoints/last.ckpt")["nlc"]["origin"]["trainer"]["devices"] == 2
    assert len(list(Path("run/wandb").glob("offline-run-*"))) == 1


def test_two_slurm_tasks_make_one_run():
    options = [*command(nlc.Forward), *DDP, "--trainer.devices=1", "--trainer.num_nodes=2", "--trainer.max_epochs=2"]
    slurm = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_LOCALID": "0", "SLURM_JOB_NAME": "nlc"}
    slurm |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    assert wait(*(start("nlc", *options, **slurm, SLURM_PROCID=n, SLURM_NODEID=n) for n in "01")) == [0, 0]
    (run,) = Path("runs").iterdir()
    assert len(rows(run / "labels.csv")) == 100
    assert torch.load(run / "checkpoints/last.ckpt")["global_step"] == 4  # of 6 on one rank
