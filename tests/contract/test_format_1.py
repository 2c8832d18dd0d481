"""Run folders of version 0.2.0 open whole.

format-1.zip holds what that version wrote for `blobs(90, shape=(4,), spread=0.5)`: a finished run of one method of each
family and an audit, each with its predictions, and as interrupted.ckpt the last.ckpt of the same run stopped midway.
"""

import shutil
from pathlib import Path

import pytest
import torch

import nlc
from nlc.noise.read import read_matrix
from tests.helpers import cli, fit, rows, summary

FITS = ["Baseline", "TRevision", "MLCGR", "DivideMix", "ELR", "Relabel"]
DATA = "--data.path=blobs.npz"


@pytest.fixture(autouse=True)
def _unpacked(_own_folder_and_environment):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"))


@pytest.mark.parametrize("name", [*FITS, "audit"])
@pytest.mark.parametrize("checkpoint", ["best", "last"])
def test_a_checkpoint_gives_the_stored_results(name, checkpoint):
    path = f"{name}/checkpoints/{checkpoint}.ckpt"
    assert torch.load(path)["nlc"]["format"] == 1
    for command in ("test", "predict"):
        cli(command, f"--ckpt_path={path}", DATA, "--out=now")
    assert summary("now")["test/loss"] == pytest.approx(summary(name)["test/loss"], abs=1e-5)
    for now, then in zip(rows("now/predictions.csv"), rows(f"{name}/predictions.csv"), strict=True):
        assert now | {"confidence": float(now["confidence"])} == then | {
            "confidence": pytest.approx(float(then["confidence"]), abs=1e-5)
        }


@pytest.mark.parametrize("name", FITS)
def test_a_checkpoint_loads_in_python_and_validates(name):
    path = f"{name}/checkpoints/best.ckpt"
    method = nlc.Method.load_from_checkpoint(path)
    stored = read_matrix(f"{name}/transition.csv", method.info.classes).float()
    torch.testing.assert_close(method.transition, stored, atol=1e-5, rtol=0)
    cli("validate", f"--ckpt_path={path}", DATA, "--out=now")
    chosen = rows(f"{name}/metrics.csv")[summary(name)["chosen_epoch"] - 1]
    assert summary("now")["val/acc"] == pytest.approx(float(chosen["val/acc"]))


@pytest.mark.parametrize("name", FITS)
def test_an_interrupted_run_resumes(name):
    cli("fit", f"--ckpt_path={name}/checkpoints/interrupted.ckpt", DATA, "--out=now")
    now, then = ([float(row["train/loss"]) for row in rows(f"{run}/metrics.csv")] for run in ("now", name))
    assert len(now) == len(then)
    # Relabel's mathematics has changed since, so only the epochs before the interruption are the same.
    compared = 3 if name == "Relabel" else None
    assert now[:compared] == pytest.approx(then[:compared], abs=1e-4)
    assert summary("now")["test/acc"] >= summary(name)["test/acc"] - 0.04


def test_a_pretrained_backbone_with_an_explicit_rate_keeps_its_one_group():
    def make(**options):
        return nlc.Baseline(backbone="timm/resnet18.a1_in1k", image_size=32, lr=1e-3, epochs=1, **options)

    fit(make(head_lr_factor=1), nlc.Digits(train_size=20), callbacks=[nlc.RunFolder("run")], limit_test_batches=0)
    checkpoint = torch.load(path := "run/checkpoints/last.ckpt")
    checkpoint["nlc"]["format"] = 1
    del checkpoint["nlc"]["traits"], checkpoint["nlc"]["model"]["init_args"]["head_lr_factor"]
    torch.save(checkpoint, path)
    resumed = fit(make(), nlc.Digits(train_size=20), ckpt_path=path, max_epochs=2, limit_test_batches=0)
    assert (resumed.progress.epochs, len(resumed.trainer.optimizers[0].param_groups)) == (2, 1)
    assert resumed.network.traits.interpolation == "bilinear"


@pytest.mark.parametrize("name", FITS)
def test_a_finished_run_goes_on_in_its_folder_and_its_config_starts_another(name):
    before = summary(name)["epochs"]
    cli("fit", f"--ckpt_path={name}/checkpoints/last.ckpt", DATA, "--trainer.max_epochs=14")
    assert summary(name)["epochs"] > before
    cli("fit", f"--config={name}/config.yaml", DATA, "--out=again")
    assert (summary("again")["method"], summary("again")["epochs"]) == (name, before)
