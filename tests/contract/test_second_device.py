"""On the stand-in device of `spare.py`. It has no float64 unless a test gives it one, and a GPU's other rules."""

import functools
import gc
import logging
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import nlc
from nlc.backbones import memory
from nlc.data import loaders, samples
from nlc.judging import Labels
from nlc.judging.candidates import Candidates
from nlc.judging.perceptrons import Perceptrons
from tests.contract import spare
from tests.contract.common import command, images, state, vectors
from tests.contract.spare import card
from tests.contract.steps import Steps
from tests.helpers import METHODS, blobs, cli, fit, rows, trainer
from tests.processes import processes

pytestmark = pytest.mark.xdist_group("spare")
MB = 2**20


@functools.cache
def worker():
    return ProcessPoolExecutor(1, processes, spare.install)


def run_test(name, folder, arguments):
    os.chdir(folder)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    card.float64, card.memory = False, spare.Card.memory
    with warnings.catch_warnings(action="ignore"):
        globals()[name].__wrapped__(**arguments)


def on_spare(test):
    """Run the test in the one process that has the device."""

    @functools.wraps(test)
    def sent(**arguments):
        worker().submit(run_test, test.__name__, Path.cwd(), arguments).result()

    return sent


def limit_memory(free):
    gc.collect()
    card.memory, card.peak = card.used + free, 0


@on_spare
def test_the_device_refuses_what_a_gpu_would():
    here, there = torch.ones(3), torch.ones(3, device=spare.NAME)
    refused = {
        "one device": [lambda: here + there, lambda: here[there.long()], lambda: torch.tensor(1.0).add_(there.sum())],
        "generator": [lambda: torch.rand(3, device=spare.NAME, generator=torch.Generator())],
        "before it has arrived": [lambda: there.to("cpu", non_blocking=True)],
        "no float64": [there.double, lambda: here.double().to(spare.NAME)],
        "numpy": [there.numpy, lambda: np.asarray(there)],
    }
    for cause, attempts in refused.items():
        for attempt in attempts:
            with pytest.raises((RuntimeError, TypeError), match=cause):
                attempt()
    for counts in (card.operations, card.transfers, card.waits):
        counts.clear()
    assert float((there[there > 0].view(3, 1) * torch.tensor(2)).sum()) == 6
    assert there.tolist() == here.to(spare.NAME, non_blocking=True).tolist()
    assert +card.operations == {"gt": 1, "index": 1, "mul": 1, "sum": 1, "_local_scalar_dense": 1}
    assert +card.transfers == {"to the host": 2, "to the device": 1}
    assert +card.waits == {"index": 1, "_local_scalar_dense": 1, "to the host": 2}


VARIANTS = {cls.__name__: cls for cls in METHODS} | {
    "SOP+": functools.partial(nlc.SOP, plus=True),
    "MLC-full": functools.partial(nlc.MLC, lookahead="full"),
    "MLCGR-gaussian": functools.partial(nlc.MLCGR, filter="gmm"),
}


@pytest.mark.parametrize("name", VARIANTS)
@on_spare
def test_a_method_fits_tests_and_predicts_and_no_step_waits(name):
    method, steps, data = VARIANTS[name](epochs=2, batch_size=32), Steps(), images()
    fit(method, data, accelerator="auto", callbacks=[steps, nlc.RunFolder("run")])
    for counts in steps.within.values():
        assert counts["operations"]["convolution_backward"]
        assert not counts["waits"], counts["waits"]
    loaded = nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt")
    there, here = (torch.cat(trainer(accelerator=place).predict(loaded, data)) for place in ("auto", "cpu"))
    torch.testing.assert_close(there, here)
    torch.testing.assert_close(method.scan(), loaded(samples.as_input(data.train.x.array.cpu())))


class Interrupt(Callback):
    def on_train_epoch_start(self, trainer, method):
        if trainer.current_epoch == 2:
            raise InterruptedError


@pytest.mark.parametrize("cls", [nlc.Relabel, nlc.TRevision, nlc.MLCGR, nlc.DivideMix, nlc.SOP])
@on_spare
def test_a_run_resumes_on_the_device(cls):
    with pytest.raises(InterruptedError):
        cli(*command(cls), "--trainer.max_epochs=4", "--out=run", f"--trainer.callbacks+={__name__}.Interrupt")
    cli("fit", "--ckpt_path=run/checkpoints/last.ckpt")
    assert len(rows("run/metrics.csv")) == 4
    assert torch.load("run/checkpoints/last.ckpt")["nlc"]["origin"]["trainer"]["accelerator"] == spare.NAME


@pytest.mark.parametrize("cls", [nlc.Relabel, nlc.Forward])
@on_spare
def test_without_chance_the_device_gives_the_result_of_the_cpu(cls):
    there, here = (fit(cls(backbone="linear", epochs=2), vectors(), accelerator=place) for place in ("auto", "cpu"))
    torch.testing.assert_close(state(there), state(here))
    torch.testing.assert_close(vars(there.verdict), vars(here.verdict))


@pytest.mark.parametrize("average", [WeightAveraging, functools.partial(StochasticWeightAveraging, 0.01, 2)])
@on_spare
def test_averaged_weights(average):
    method = fit(nlc.Baseline(epochs=3, batch_size=32), images(), accelerator="auto", callbacks=[average()])
    assert method.summary["test/acc"] > 0.5


@on_spare
def test_an_audit_of_files():
    arrays = blobs(60, shape=(8, 8, 3), spread=0.3)
    for number, (pixels, label) in enumerate(zip(arrays["x_train"], arrays["y_train"], strict=True)):
        Path(f"set/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((32, 32)).save(f"set/{label}/{number}.jpg")
    card.operations.clear()
    nlc.audit("set", out="run", backbone="timm/resnet18.a1_in1k", size=32, cache="cache")
    assert card.operations["convolution"] and len(rows("run/labels.csv")) == 60
    cli("predict", "--ckpt_path=run/checkpoints/best.ckpt", "--out=new")
    assert all(row["id"].startswith(row["predicted"]) for row in rows("new/predictions.csv"))


@on_spare
def test_the_perceptrons_judge_on_the_device_as_on_the_cpu():
    arrays = blobs(150, spread=0.5)
    x, labels = torch.from_numpy(arrays["x_train"]).float(), Labels.of(torch.from_numpy(arrays["y_train"]).long(), 3)
    candidates = Candidates.best([], labels.given, labels.given, 3)
    targets = (candidates.classes == labels.given).float()
    here, there = (Perceptrons(x.to(device), labels).scores(candidates, targets) for device in ("cpu", spare.NAME))
    torch.testing.assert_close(there, here, atol=0.02, rtol=0.02)


@on_spare
def test_tensors_on_the_device_are_taken_as_arrays():
    arrays = blobs(150, spread=0.5)
    x, y = (torch.from_numpy(arrays[name]) for name in ("x_train", "y_train"))
    y[::10] = (y[::10] + 1) % 3
    there, here = nlc.find_wrong_labels(x.to(spare.NAME), y.to(spare.NAME)), nlc.find_wrong_labels(x, y)
    assert np.allclose(there.p_wrong, here.p_wrong, atol=1e-3)


@on_spare
def test_a_dataset_of_64_bits():
    arrays = blobs(60, spread=0.3)
    loader = DataLoader(TensorDataset(torch.tensor(arrays["x_train"]).double(), torch.tensor(arrays["y_train"])), 20)
    method = fit(nlc.Baseline(epochs=2), nlc.from_dataset(loader, loader), accelerator="auto")
    assert method.summary["test/acc"] > 0.9


@on_spare
def test_features_that_need_64_bits_get_them_or_advice():
    arrays = {name: 1e9 + array.astype(float) if "x" in name else array for name, array in blobs(spread=0.3).items()}
    with pytest.raises(nlc.InputError, match="need 64 bits, which spare lacks: subtract their means"):
        fit(nlc.Baseline(epochs=2), nlc.Arrays(arrays=arrays), accelerator="auto")
    card.float64 = True
    assert fit(nlc.Baseline(epochs=2), nlc.Arrays(arrays=arrays), accelerator="auto").summary["test/acc"] > 0.9


@on_spare
def test_the_matrix_of_many_classes_is_saved_from_the_device():
    data = nlc.Arrays(arrays=blobs(2002, 1001))
    method = fit(nlc.Baseline(epochs=1, batch_size=512), data, accelerator="auto", callbacks=[nlc.RunFolder("run")])
    assert nlc.Method.load_from_checkpoint("run/checkpoints/best.ckpt").transition.equal(method.transition)


@on_spare
def test_a_set_that_is_larger_than_the_card_is_streamed_with_the_same_result():
    arrays = blobs(20_000, shape=(64,))

    def run():
        data, steps = nlc.Arrays(arrays=arrays), Steps()
        method = fit(nlc.Baseline(epochs=1, batch_size=500), data, accelerator="auto", callbacks=[steps])
        assert not steps.within["train"]["waits"]
        return state(method), data.train.x.array.device.type

    resident, place = run()
    limit_memory(0.9 * arrays["x_train"].nbytes)
    with patch.object(loaders, "AT_ONCE", (2**16, 2**16)):  # as small beside this card as it is beside a real one
        streamed = run()
    assert (place, streamed[1]) == (spare.NAME, "cpu")
    torch.testing.assert_close(streamed[0], resident)


def enlarging():
    """Nothing outside it shows that a sample of 8×8 pixels takes 1 MB."""
    return nn.Sequential(nn.Upsample(scale_factor=18), nn.Conv2d(3, 4, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(2))


@on_spare
def test_evaluation_fits_a_small_card_whatever_the_network_does_inside():
    limit_memory(16 * MB)
    with patch.object(card, "refusals", 0):
        method = nlc.Baseline(backbone=enlarging(), epochs=1, batch_size=4)
        fit(method, images(), accelerator="auto", limit_train_batches=1)
        assert not card.refusals
    assert len(method.verdict.ids) == 100
    assert card.peak > 4 * MB


@on_spare
def test_evaluation_takes_smaller_pieces_when_the_card_is_fuller_than_it_seemed():
    limit_memory(16 * MB)
    with patch.object(card, "refusals", 0), patch.object(memory, "free_bytes", lambda device: 1024 * MB):
        method = nlc.Baseline(backbone=enlarging(), epochs=1, batch_size=4)
        fit(method, images(), accelerator="auto", limit_train_batches=1)
        assert card.refusals
    assert len(method.verdict.ids) == 100
