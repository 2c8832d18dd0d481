"""A user's own network, optimiser, scheduler, data and method file."""

import copy
import json
import sys
from functools import partial
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.nn import functional as F
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, TensorDataset

import nlc
from nlc.backbones.own import looks_trained
from tests.contract.common import assert_identical, command, state, vectors
from tests.helpers import blobs, cli, each_family, each_method, fit, refusal, rows, summary, trainer
from tests.test_own_data import padded, sentences

BEST, LAST = (f"--ckpt_path=run/checkpoints/{name}.ckpt" for name in ("best", "last"))


def mlp(*last):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), *last)


def dataset(split="train", size=200):
    arrays = blobs(size, spread=0.6)
    return TensorDataset(torch.from_numpy(arrays[f"x_{split}"]), torch.from_numpy(arrays[f"y_{split}"]))


def trained(network):
    optimizer, (x, y) = torch.optim.Adam(network.parameters(), 0.01), dataset().tensors
    for _ in range(30):
        optimizer.zero_grad()
        F.cross_entropy(network(x), y).backward()
        optimizer.step()
    return network


class Rates(L.Callback):
    """The rate of each group at each step of the optimiser, by stage."""

    def __init__(self):
        self.used = {}

    def on_before_optimizer_step(self, trainer, method, optimizer):
        self.used.setdefault(method.stage_name, []).append([group["lr"] for group in optimizer.param_groups])


# Networks.


@each_method
def test_a_network_that_returns_logits_is_trained_as_it_is(cls):
    network, x = mlp(nn.Linear(32, 3)), torch.randn(5, 8)
    method = fit(cls(backbone=network, epochs=10, batch_size=32, lr=0.01), vectors())
    assert method.network(x).equal(network(method.network.standardized(x)))
    assert method.summary["backbone/returns"] == "logits"
    assert method.summary["test/acc"] > 0.8


@pytest.mark.parametrize("cls", [nlc.GCE, nlc.MLCGR, nlc.CoTeaching])
def test_logits_that_come_from_no_linear_layer(cls):
    network, x = mlp(nn.Linear(32, 3), nn.LogSoftmax(1)), torch.randn(5, 8)
    method = fit(cls(backbone=network, epochs=4, batch_size=16, lr=0.01), vectors(), callbacks=[nlc.RunFolder("run")])
    assert method.summary["test/acc"] > 0.8
    again = cls.load_from_checkpoint("run/checkpoints/best.ckpt", backbone=mlp(nn.Linear(32, 3), nn.LogSoftmax(1)))
    assert again(x).equal(network(method.network.standardized(x)))


def test_a_trained_classifier_gets_its_inputs_as_they_are_and_probabilities_are_refused():
    network, x = trained(mlp(nn.Linear(32, 3))), torch.randn(5, 8)
    assert fit(nlc.GCE(backbone=network, epochs=1), vectors())(x).equal(network(x))
    with pytest.raises(nlc.InputError, match="leave out its softmax"):
        fit(nlc.GCE(backbone=network.append(nn.Softmax(1))), vectors())


@pytest.mark.parametrize("last", [(), (nn.Linear(32, 3),)], ids=["features", "logits"])
@pytest.mark.parametrize("cls", [nlc.CoTeaching, nlc.JoCoR, nlc.DivideMix])
def test_two_networks_start_apart_in_every_layer(cls, last):
    method = cls(backbone=mlp(*copy.deepcopy(last)))
    method.build(vectors().info)
    for first, second in zip(method.network.parameters(), method.peer.parameters(), strict=True):
        assert not first.allclose(second)
    assert method.peer.body[0].weight.std().item() == pytest.approx(method.network.body[0].weight.std().item())


def test_a_trained_module_is_told_from_a_new_one():
    from torchvision.models import get_model

    for new in (mlp(), nn.TransformerEncoderLayer(8, 2), nn.LSTM(4, 4), get_model("squeezenet1_1")):
        assert not looks_trained(new)
    normed = nn.Sequential(nn.Linear(8, 3, bias=False), nn.BatchNorm1d(3))
    normed(torch.randn(9, 8))
    assert not looks_trained(normed)
    assert looks_trained(trained(normed))
    assert looks_trained(trained(mlp(nn.Linear(32, 3))))


@pytest.mark.parametrize("lr", [None, 0.002])
def test_a_pretrained_module_keeps_its_weights_through_a_restart_and_its_head_learns_faster(lr):
    body, rates, starts = trained(mlp(nn.Linear(32, 3)))[:2], Rates(), {}
    before = body[0].weight.clone()

    def note(trainer, method):
        starts.setdefault(method.stage_name, body[0].weight.clone())

    callbacks = [rates, L.pytorch.callbacks.LambdaCallback(on_train_epoch_start=note)]
    method = fit(nlc.Forward(backbone=body, epochs=2, lr=lr, schedule="constant"), vectors(), callbacks=callbacks)
    assert_identical(starts, {"estimate": before, "correct": before})
    assert rates.used["correct"][0] == pytest.approx([lr or 1e-4, 30 * (lr or 1e-4)])
    assert method.summary["backbone/pretrained"]
    assert method.network.twin().body[0].weight.equal(body[0].weight)


def test_the_option_overrules_the_look_of_the_weights():
    for network, pretrained in ((mlp(), True), (trained(mlp(nn.Linear(32, 3))), False)):
        method = fit(nlc.Baseline(backbone=network, pretrained=pretrained, epochs=1), vectors())
        assert len(method.trainer.optimizers[0].param_groups) == 1 + pretrained


# Optimisers and schedulers.


def test_callables_make_each_stage_its_optimiser_and_scheduler():
    rates, own = Rates(), partial(torch.optim.RMSprop, lr=0.01)
    method = nlc.TRevision(epochs=2, optimizer=own, schedule=lambda o: lr_scheduler.ExponentialLR(o, 0.5))
    fit(method, vectors(), callbacks=[rates, nlc.RunFolder("run")])
    assert type(method.trainer.optimizers[0]) is torch.optim.RMSprop
    assert rates.used["correct"] == [[0.01], [0.01], [0.005], [0.005]]
    assert rates.used["revise"][0] == pytest.approx([0.001, 0.001])
    assert [row["lr"] for row in method.progress.history] == pytest.approx([0.01, 0.01, 0.005, 0.001])
    assert_identical(state(nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt")), state(method))
    assert "your own schedule: pass it again" in refusal("fit", LAST, "--data=Digits")


class Stepped(nlc.Baseline):
    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        return [optimizer], [{"scheduler": lr_scheduler.StepLR(optimizer, 1, 0.5), "interval": "step"}]


class Plain(nlc.Baseline):
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.1)
        return [optimizer], [lr_scheduler.LinearLR(optimizer, 1, 0, self.trainer.max_epochs)]


@pytest.mark.parametrize(
    ("cls", "expected"),
    [(Stepped, [0.1, 0.05, 0.025, 0.0125]), (Plain, [0.1, 0.1, 0.05, 0.05]), (nlc.Baseline, np.r_[7:0:-2] / 72)],
)
def test_the_logged_rate_is_the_one_in_use(cls, expected):
    rates, monitor = Rates(), LearningRateMonitor("step")
    method = fit(
        cls(epochs=2, lr=0.1), vectors(), callbacks=[monitor, rates], logger=CSVLogger("."), log_every_n_steps=1
    )
    (logged,) = monitor.lrs.values()
    assert logged == [rate for (rate,) in rates.used["train"]] == pytest.approx(expected)
    assert [row["lr"] for row in method.progress.history] == logged[1::2]


class Interrupt(L.Callback):
    def on_train_epoch_start(self, trainer, method):
        if trainer.current_epoch == 2:
            raise InterruptedError


def test_the_usual_options_of_lightning_cli_and_their_resume():
    own = ["--optimizer=SGD", "--optimizer.lr=0.1", "--lr_scheduler=CosineAnnealingLR", "--lr_scheduler.T_max=4"]
    options = [*command(nlc.GCE), "--model.epochs=4", *own]
    cli(*options, "--out=whole")
    cosine = 0.05 * (1 + np.cos(np.arange(4) * np.pi / 4))
    assert [float(row["lr"]) for row in rows("whole/metrics.csv")] == pytest.approx(cosine)
    with pytest.raises(InterruptedError):
        cli(*options, "--out=run", f"--trainer.callbacks+={__name__}.Interrupt")
    cli("fit", LAST)
    cli("fit", "--config=whole/config.yaml", "--out=again")
    cli("test", BEST, "--out=tested")
    assert len({summary(run)["test/loss"] for run in ("whole", "run", "again", "tested")}) == 1


# Data.


@each_family
def test_plain_loaders(cls):
    method, runner = cls(epochs=3, lr=0.05), trainer(callbacks=[nlc.RunFolder("run")])
    loader = DataLoader(dataset(), 20, shuffle=True)
    if cls.needs_trusted:
        with pytest.raises(nlc.InputError, match="needs trusted labels"):
            runner.fit(method, loader)
        return
    runner.fit(method, loader)
    runner.test(method, DataLoader(dataset("test"), 20), verbose=False)
    assert runner.global_step == 9 * method.progress.epochs
    assert summary("run")["test/acc"] > 0.8
    assert len(rows("run/labels.csv")) == 200


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.classifier = nn.Embedding(30, 8), nn.Linear(8, 3)

    def forward(self, tokens, mask):
        return {"logits": self.classifier((self.embedding(tokens) * mask[..., None])[:, 0])}


@each_method
def test_a_dict_of_tokens(cls):
    torch.manual_seed(0)
    data = nlc.from_dataset(sentences(), sentences(30), collate_fn=padded, noise="pair", noise_rate=0.1, trusted=12)
    assert fit(cls(backbone=Bag(), epochs=6, batch_size=16, lr=0.1), data).summary["test/acc"] == 1


class Flipped(nlc.Arrays):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch._replace(x=-batch.x)


@pytest.mark.parametrize("cls", [nlc.Forward, nlc.MLCGR])
def test_every_pass_sees_the_input_of_the_data_hooks(cls):
    arrays, options = blobs(200, spread=0.5), {"noise": "pair", "noise_rate": 0.2}
    negated = arrays | {key: -arrays[key] for key in ("x_train", "x_test")}
    hooked, plain = (
        fit(cls(epochs=4, normalize=False), data)
        for data in (Flipped(arrays=arrays, **options), nlc.Arrays(arrays=negated, **options))
    )
    assert_identical(vars(hooked.verdict), vars(plain.verdict))


# Methods.


class Scaled(nlc.Baseline):
    def build(self, info):
        super().build(info)
        self.extra = nn.Linear(3, 3)
        self.before = self.extra.weight.clone()

    def evaluated(self):
        return nn.Sequential(self.network, self.extra)


class Listed(Scaled):
    def parameter_groups(self):
        return [*super().parameter_groups(), {"params": self.extra.parameters(), "lr": 0.1}]


class Late(nlc.Baseline):
    def start_fit(self):
        self.extra = nn.Linear(3, 3)


def test_a_module_that_a_method_creates_is_trained_or_refused():
    for cls in (Scaled, Listed):
        method = fit(cls(epochs=2, weight_decay=0), vectors())
        assert not method.extra.weight.allclose(method.before)
    with pytest.raises(nlc.InputError, match="use `build`"):
        fit(Late(), vectors())


METHOD = """
from __future__ import annotations
import torch, nlc

class Smoothed(nlc.Method):
    '''Label smoothing.

    Args:
        smoothing: The share that is spread.
    '''

    def __init__(self, smoothing: float = 0.2, **kwargs):
        super().__init__(**kwargs)
        self.smoothing = smoothing

    def loss(self, batch):
        return torch.nn.functional.cross_entropy(self(batch.x), batch.y, label_smoothing=self.smoothing)
"""
DATA = """
import lightning as L
from torch.utils.data import DataLoader
from tests.contract.test_own_parts import dataset

class Birds(L.LightningDataModule):
    def __init__(self, size: int, batch_size: int = 20):
        super().__init__()
        self.save_hyperparameters()

    def train_dataloader(self):
        return DataLoader(dataset(size=self.hparams.size), self.hparams.batch_size, shuffle=True)

    def test_dataloader(self):
        return DataLoader(dataset("test"), 50)
"""


def test_a_method_and_data_in_the_working_folder(monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    Path("my_method.py").write_text(METHOD)
    Path("my_data.py").write_text(DATA)
    own = "--model=my_method.Smoothed", "--data=my_data.Birds"
    cli("fit", *own, "--model.smoothing=0.1", "--data.size=100", "--trainer.max_epochs=2", "--out=run")
    cli("fit", LAST, *own, "--trainer.max_epochs=3")
    for name in ("test", "predict"):
        cli(name, BEST, *own, "--out=later")
    assert (summary("run")["epochs"], summary("run")["data"], summary("run")["labels/count"]) == (3, "Birds", 100)
    assert summary("later")["test/loss"] == summary("run")["test/loss"]
    assert len(rows("later/predictions.csv")) == 67

    study = {"seeds": 1, "data": ["Digits"], "methods": ["my_method.Smoothed"], "options": {"model.epochs": 1}}
    Path("s.yaml").write_text(json.dumps(study))
    assert [row["epochs"] for row in nlc.study("s.yaml", "study").rows] == [1]

    with pytest.raises(SystemExit, match="0"):
        cli("fit", "--model.help", "my_method.Smoothed")
    assert "--model.smoothing (default: 0.2)\n      The share that is spread." in capsys.readouterr().out

    checkpoint = torch.load("run/checkpoints/best.ckpt")
    checkpoint["nlc"]["model"]["class_path"] = "unasked.Smoothed"
    torch.save(checkpoint, "run/checkpoints/best.ckpt")
    Path("unasked.py").write_text(METHOD)
    assert "name it with --model" in refusal("test", BEST)
    assert "unasked" not in sys.modules


@each_method
def test_help_is_short_and_starts_with_the_methods_own_options(cls, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("fit", "--model.help", cls.__name__)
    lines = capsys.readouterr().out.splitlines()
    options = [line.split()[0].removeprefix("--model.") for line in lines if line.startswith("  --")]
    assert len(lines) <= 100
    assert set(options) == set(cls().hparams)
    assert options[-1] == "head_lr_factor"


# Curves.


def test_the_curves_steer_nothing():
    np.savez("ten.npz", **blobs(200, classes=10, spread=2))
    options = "fit", "--model=Forward", "--model.epochs=2", "--data=Arrays", "--data.path=ten.npz"
    cli(*options, "--out=plain")
    cli(*options, "--test_curve=true", "--sample_history=true", "--out=run")
    assert rows("run/labels.csv") == rows("plain/labels.csv")
    method, arrays = nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt"), np.load("ten.npz")
    ranked = method(torch.from_numpy(arrays["x_test"])).argsort(descending=True).numpy()
    assert summary("run")["test/acc_top5"] == pytest.approx((ranked[:, :5] == arrays["y_test"][:, None]).any(1).mean())
    curve = [float(row["test/acc"]) for row in rows("run/metrics.csv")]
    assert (len(curve), curve[-1]) == (3, summary("run")["test/acc_last"])
    last = np.load("run/history/epoch-0003.npz")
    x, y = torch.from_numpy(arrays["x_train"]), torch.from_numpy(arrays["y_train"])
    assert last["loss"] == pytest.approx(F.cross_entropy(method(x), y, reduction="none").detach().numpy(), abs=1e-5)
    assert last["id"].tolist() == list(map(str, range(200)))
