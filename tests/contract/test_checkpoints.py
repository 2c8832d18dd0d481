import errno
import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import torch
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import nn

import nlc
from nlc.noise.matrices import MANY_CLASSES
from nlc.noise.read import read_matrix
from nlc.training.migrations import FORMAT
from tests.contract.common import assert_identical, command, images, state, vectors
from tests.helpers import blobs, cli, each_device, each_family, each_method, fit, refusal, rows, trainer
from tests.test_downloads import Trap
from tests.test_images import class_folders

BEST, LAST = "run/checkpoints/best.ckpt", "run/checkpoints/last.ckpt"


@each_device
@each_method
def test_a_checkpoint_and_an_exported_module_stand_alone(cls, accelerator):
    method = fit(cls(epochs=2), images(), callbacks=[nlc.RunFolder("run")], accelerator=accelerator)
    for name in ("best", "last"):
        assert torch.load(f"run/checkpoints/{name}.ckpt", weights_only=True)["nlc"]["format"] == FORMAT
    loaded = nlc.Method.load_from_checkpoint(BEST)
    assert type(loaded) is cls
    x = torch.rand(5, 3, 8, 8)
    assert_identical((loaded(x), loaded.transition), (method(x), method.transition))
    assert method.standalone()(x).equal(method(x))
    (tested,) = trainer(accelerator=accelerator).test(cls(), images(), ckpt_path=BEST, verbose=False)
    assert tested["test/loss"] == pytest.approx(method.summary["test/loss"])


@each_family
def test_only_a_users_own_backbone_is_passed_again(cls):
    method = fit(cls(backbone=nn.Linear(8, 5), epochs=2), vectors(), callbacks=[nlc.RunFolder("run")])
    with pytest.raises(nlc.InputError, match="your own backbone: pass it again"):
        cls.load_from_checkpoint(BEST)
    assert_identical(state(cls.load_from_checkpoint(BEST, backbone=nn.Linear(8, 5)).network), state(method.network))


def test_a_users_own_backbone_on_the_command_line(capsys):
    backbone = "--model.backbone={class_path: torch.nn.AvgPool2d, init_args: {kernel_size: 2}}"
    cli(*command(nlc.Baseline), backbone, "--model.epochs=1", "--out=run")
    fitted = capsys.readouterr().out
    assert "pass it again" in refusal("test", "--ckpt_path", BEST)
    cli("test", "--ckpt_path", BEST, backbone)
    assert capsys.readouterr().out in fitted


def test_a_matrix_file_is_not_needed_again():
    Path("t.csv").write_text("0.8,0.2,0\n0,0.8,0.2\n0.2,0,0.8")
    method = fit(nlc.Forward(transition=Path("t.csv"), epochs=1), vectors(), callbacks=[nlc.RunFolder("run")])
    Path("t.csv").unlink()
    assert_identical(nlc.Forward.load_from_checkpoint(BEST).transition, method.transition)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("finished")):
        cli(*command(nlc.Baseline), "--model.epochs=1", "--out=run")
    return folder / "run"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda saved: saved.update(info=Trap()), "not a checkpoint of plain values"),
        (lambda saved: saved.update(format=99), "format 99"),
        (lambda saved: saved["model"].update(class_path="this.Method"), "not an imported subclass"),
        (lambda saved: saved["model"]["init_args"].update(backbone="this.Module"), "unknown backbone"),
        (
            lambda saved: saved["model"]["init_args"].update(backbone={"class_path": "this.Module"}),
            "backbone|name a class",
        ),
    ],
)
def test_a_checkpoint_cannot_run_or_import_code(spoil, cause, finished_run):
    shutil.copytree(finished_run, "run")
    checkpoint = torch.load(BEST)
    spoil(checkpoint["nlc"])
    torch.save(checkpoint, BEST)
    with pytest.raises(nlc.InputError, match=cause):
        nlc.Method.load_from_checkpoint(BEST)
    assert refusal("test", "--ckpt_path", BEST)
    assert "this" not in sys.modules
    assert not Path("sprung").exists()


HANDLER = '{"class\\u005fpath": "logging.FileHandler", "init_args": {"filename": "sprung"}}'


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("data", "arrays", f'{{"x": {HANDLER}}}'),
        ("data", "arrays", {"x": json.loads(HANDLER)}),
        ("data", "path", HANDLER),
        ("data", "unheard_of", HANDLER),
        ("model", "backbone", HANDLER),
        ("model", "optimizer", "this.s"),
        ("model", "schedule", HANDLER),
        ("model", "epochs", HANDLER),
        ("trainer", "accelerator", HANDLER),
        ("optimization", "optimizer", {"name": "logging.FileHandler", "options": {"filename": "sprung"}}),
    ],
)
def test_no_stored_option_reaches_a_parser_that_imports(part, name, value, finished_run):
    shutil.copytree(finished_run, "run")
    checkpoint = torch.load(LAST)
    saved = checkpoint["nlc"]
    options = saved.get(part) if part in saved else saved["origin"][part]
    options.get("init_args", options)[name] = value
    if part == "model":
        checkpoint["hyper_parameters"][name] = value
    torch.save(checkpoint, LAST)
    assert refusal("fit", "--ckpt_path", LAST)
    assert "this" not in sys.modules
    assert not Path("sprung").exists()


def test_a_full_disk_at_the_first_checkpoint_leaves_nothing_in_the_way(monkeypatch):
    def fill(self, checkpoint, path, **_):
        Path(path).write_bytes(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    options = *command(nlc.Baseline), "--model.epochs=1", "--out=run"
    with monkeypatch.context() as full:
        full.setattr(TorchCheckpointIO, "save_checkpoint", fill)
        assert "last.ckpt: cannot be written (No space left on device)" in refusal(*options)
    assert not list(Path("run").iterdir())
    cli(*options)


def test_predictions_beside_a_run_keep_its_list_of_skipped_files():
    for folder in ("photos", "new"):
        class_folders(folder, 8)
        Path(folder, "red", f"broken in {folder}.jpg").write_text("no image")
    with pytest.warns(UserWarning, match="left out"):
        cli("fit", "--model=Baseline", "--model.epochs=1", "--data=Images", "--data.path=photos", "--out=run")
        for out in ("run", "apart"):
            cli("predict", "--ckpt_path", BEST, "--data.path=new", f"--out={out}")
    lists = "run/skipped.csv", "run/predictions-skipped.csv", "apart/skipped.csv"
    assert [row["id"].split()[-1] for path in lists for row in rows(path)] == ["photos.jpg", "new.jpg", "new.jpg"]


def test_the_files_of_many_classes_hold_only_the_confusions_that_exist():
    count = MANY_CLASSES + 200
    data = nlc.Arrays(arrays=blobs(3 * count, count, (16,), spread=0.1))
    method = fit(nlc.Baseline(epochs=3, lr=0.1), data, callbacks=[nlc.RunFolder("run")])
    assert all(Path(path).stat().st_size < count**2 for path in (BEST, LAST, "run/transition.csv"))
    assert method.transition.diagonal().mean() > 0.8
    assert_identical(nlc.Method.load_from_checkpoint(BEST).transition, method.transition)
    written = read_matrix("run/transition.csv", data.classes).float()
    torch.testing.assert_close(written, method.transition, atol=1e-5, rtol=0)
