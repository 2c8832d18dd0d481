"""An audit on several ranks, in each arithmetic, and on a GPU. Its encoder is a tiny transformer that is made here."""

import copy
import multiprocessing
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from torch import nn

import nlc
from nlc.auditing import sharing
from nlc.backbones import integers, pretrained
from nlc.data import embedding, presenting
from tests.helpers import blobs, cli, refusal, rows, trainer
from tests.test_audit import FLAGS, KINDS, embedded, pattern, save  # noqa: F401

TINY = {"backbone": "timm/test_vit", "size": 32, "cache": "cache"}


@pytest.fixture
def tiny(monkeypatch):
    def create(name, pretrained, **options):
        torch.manual_seed(0)
        return original(name, depth=2, **options)

    original = timm.create_model
    monkeypatch.setattr(timm, "create_model", create)
    monkeypatch.setitem(pretrained.QUICK_SIDES, "test_vit", 32)


def images(count=150):
    """The first 6 labels are wrong."""
    x = np.stack([pattern(KINDS[n % 3], n) for n in range(count)])
    return x, (np.arange(count) + (np.arange(count) < 6)) % 3


def folder():
    for n, label in enumerate(images()[1]):
        save(f"set/{label}/{n}.png", KINDS[n % 3], n)


@pytest.mark.parametrize("launcher", sharing.LAUNCHERS, ids=["torchrun", "srun"])
def test_ranks_embed_each_image_once_and_reach_the_verdicts_of_one_process(launcher, tiny, embedded, monkeypatch):  # noqa: F811
    folder()
    flags = ["audit", "set", "--backbone=timm/test_vit", "--size=32"]
    cli(*flags, "--cache=own", "--out=alone")
    counts = []
    for rank in (2, 1, 0):
        embedded.clear()
        for name, value in zip(launcher, (rank, 3, rank), strict=True):
            monkeypatch.setenv(name, str(value))
        cli(*flags, "--cache=shared", "--out=together")
        counts.append((sum(embedded), Path("together").exists()))
    assert counts == [(22, False), (64, False), (64, True)]
    assert rows("together/labels.csv") == rows("alone/labels.csv")


def test_the_first_rank_does_the_work_of_those_that_never_come(tiny, embedded, monkeypatch):  # noqa: F811
    alone = nlc.audit(*images(), **TINY | {"cache": "own"})
    for name, value in zip(sharing.LAUNCHERS[0], "040", strict=True):
        monkeypatch.setenv(name, value)
    assert nlc.audit(*images(), **TINY).labels == alone.labels
    assert sum(embedded) == 2 * 150


def test_devices_starts_processes_whose_features_are_used(embedded, monkeypatch):  # noqa: F811
    def after_the_others(data, rank):
        for helper in multiprocessing.active_children():
            if isinstance(helper, multiprocessing.context.SpawnProcess):
                helper.join()
        embed(data, rank)

    folder()
    embed = sharing._embed
    monkeypatch.setattr(sharing, "_embed", after_the_others)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cli("audit", "set", "--devices=2", "--out=together", *FLAGS)
    assert sum(embedded) == 150 - 64
    cli("audit", "set", "--out=alone", *FLAGS, "--cache=own")
    assert rows("together/labels.csv") == rows("alone/labels.csv")
    assert "at least 1" in refusal("audit", "set", "--devices=0", *FLAGS)


def test_integers_are_close_to_floats_and_the_same_with_or_without_the_kernel(monkeypatch):
    torch.manual_seed(0)
    layer, x = nn.Linear(64, 48).requires_grad_(False), torch.randn(3, 5, 64) * torch.logspace(-3, 3, 5)[:, None]
    x[0, 0] = 0
    exact, found = layer(x), (whole := integers.IntegerLinear(layer))(x)
    assert 0 < ((found - exact).norm(dim=2) / exact.norm(dim=2)).max() < 0.02
    assert torch.equal(copy.deepcopy(whole)(x[1:2]), found[1:2])
    monkeypatch.setattr(integers, "has_fast_int8", lambda device: False)
    torch.testing.assert_close(whole(x), found)


def test_a_model_gets_features_in_the_arithmetic_that_it_was_trained_on(tiny, embedded, monkeypatch):  # noqa: F811
    x, y = images(60)
    whole, exact = (nlc.audit(x, y, out=kind, arithmetic=kind, **TINY) for kind in ("int8", "fp32"))
    assert sum(embedded) == 2 * 60
    features = whole.data.train.x.array
    error = (features - exact.data.train.x.array).float().norm()
    assert 0 < error < 0.05 * features.float().norm()

    monkeypatch.setattr(presenting.Presentation, "_quickest_arithmetic", lambda self: "fp32")  # another machine
    method = nlc.Method.load_from_checkpoint("int8/checkpoints/best.ckpt")
    new = nlc.Arrays(arrays={"x_test": x, "y_test": y}, cache="other")
    trainer().predict(method, new)
    assert torch.equal(new.to_predict.x.array, features)
    pixels = torch.tensor(x).permute(0, 3, 1, 2) / 255
    exported = torch.export.export(method.standalone()[0], (pixels,)).module()
    assert (exported(pixels).half() - features).float().norm() < error / 4
    assert "encoder_arithmetic: int8" in Path("int8/config.yaml").read_text()


def test_a_run_resumes_where_the_encoder_has_other_defaults(tiny, monkeypatch):
    def fitted(**options):
        data = nlc.Images("set", encoder="timm/test_vit", cache="cache", train_size=20)
        runner = trainer(callbacks=[nlc.RunFolder("run")], max_epochs=1 + len(options))
        runner.fit(nlc.Baseline(), data, **options)
        return data

    folder()
    monkeypatch.setattr(presenting.Presentation, "_usual_side", lambda self, own: 48)
    before = fitted()
    monkeypatch.setattr(presenting.Presentation, "_usual_side", lambda self, own: 32)  # another machine or version
    after = fitted(ckpt_path="run/checkpoints/last.ckpt")
    assert torch.equal(after.train.x.array, before.train.x.array)
    assert after.hparams["encoder_size"] == 48


def test_an_encoder_that_a_test_has_loaded_can_be_moved_later(tiny):
    x, y = images(6)
    data = nlc.Arrays(arrays={"x_train": x, "y_train": y}, encoder="timm/test_vit", encoder_size=32, cache="cache")
    with torch.inference_mode():
        features = data.train.x.array
    moved = data.form.encoder.network.double().float()  # replaces each weight, as the way to a GPU and back does
    assert moved.features(torch.rand(2, 3, 32, 32)).shape[1] == features.shape[1]


def test_features_in_bf16_are_reused_on_a_machine_without_it_and_never_made_there(tiny, embedded, monkeypatch):  # noqa: F811
    def read(count):
        x, y = images(count)
        options = {"encoder": "timm/test_vit", "encoder_size": 32, "encoder_arithmetic": "bf16", "cache": "cache"}
        return nlc.Arrays(arrays={"x_train": x, "y_train": y}, **options).train.x.array

    monkeypatch.setattr(embedding, "has_fast_bf16", lambda device: True)
    first = read(6)
    monkeypatch.setattr(embedding, "has_fast_bf16", lambda device: False)
    assert torch.equal(read(9)[:6], first)
    assert sum(embedded) == 9
    assert sorted(path.name.rpartition("-")[2] for path in Path("cache").iterdir()) == ["bf16", "fp32"]


@pytest.mark.gpu
@pytest.mark.parametrize("arithmetic", [None, "int8"])
def test_an_audit_of_image_files_on_cuda(tiny, arithmetic):
    folder()
    result = nlc.audit("set", out="run", arithmetic=arithmetic, **TINY)
    assert next(result.data.form.encoder.network.buffers()).is_cpu  # it has left the device to the fit
    assert result.data.form.encoder.place().device.type == "cuda"
    assert {int(Path(row["id"]).stem) for row in result.labels[:6]} == {*range(6)}


@pytest.mark.gpu
def test_an_audit_of_vectors_on_cuda():
    arrays = blobs(6000, classes=5, shape=(80,), spread=2.0)
    arrays["y_train"][:600] = (arrays["y_train"][:600] + 1) % 5
    result = nlc.audit(arrays)
    assert len({row["id"] for row in result.labels if row["flagged"]} ^ {*range(600)}) < 60
    assert "relabel/weight_perceptrons" in result.summary
