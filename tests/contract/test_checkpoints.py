import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import nlc
from nlc.training.migrations import FORMAT
from tests.contract.common import assert_identical, command, images, state, vectors
from tests.helpers import cli, each_device, each_method, fit, refusal, trainer
from tests.test_downloads import Trap

BEST = "run/checkpoints/best.ckpt"


@each_device
@each_method
def test_a_checkpoint_stands_alone(cls, accelerator):
    method = fit(cls(epochs=2), images(), callbacks=[nlc.RunFolder("run")], accelerator=accelerator)
    for name in ("best", "last"):
        assert torch.load(f"run/checkpoints/{name}.ckpt", weights_only=True)["nlc"]["format"] == FORMAT
    loaded = nlc.Method.load_from_checkpoint(BEST)
    assert type(loaded) is cls
    x = torch.rand(5, 3, 8, 8)
    assert_identical((loaded(x), loaded.transition), (method(x), method.transition))
    (tested,) = trainer(accelerator=accelerator).test(cls(), images(), ckpt_path=BEST, verbose=False)
    assert tested["test/loss"] == pytest.approx(method.summary["test/loss"])


@each_method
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
def test_a_checkpoint_cannot_run_or_import_code(spoil, cause):
    cli(*command(nlc.Baseline), "--model.epochs=1", "--out=run")
    checkpoint = torch.load(BEST)
    spoil(checkpoint["nlc"])
    torch.save(checkpoint, BEST)
    with pytest.raises(nlc.InputError, match=cause):
        nlc.Method.load_from_checkpoint(BEST)
    assert refusal("test", "--ckpt_path", BEST)
    assert "this" not in sys.modules
    assert not Path("sprung").exists()


@each_method
def test_the_exported_module_is_the_one_that_was_tested(cls):
    method, x = fit(cls(epochs=2), images()), torch.rand(5, 3, 8, 8)
    assert method.standalone()(x).equal(method(x))
