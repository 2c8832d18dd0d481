"""A user's own data on two ranks. This file is also the script that they run."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import nlc
from tests.contract.common import state
from tests.helpers import fit, rows
from tests.processes import torchrun, wait
from tests.test_own_data import vectors


def fitted(ranks, **options):
    """One rank has no test sample, and the training samples do not divide."""
    torch.manual_seed(0)
    method = nlc.MLC(backbone=nn.Sequential(nn.Linear(8, 16), nn.Tanh()), optimizer="sgd", epochs=2)
    train, test = DataLoader(vectors(101), 16 // ranks), [vectors(split="test")[0]]
    data = nlc.from_dataset(train, test, noise="pair", noise_rate=0.2, trusted=20)
    return fit(method, data, callbacks=[nlc.RunFolder(f"run{ranks}")], **options)


def test_two_ranks_give_the_result_of_one():
    job = torchrun(__file__)
    alone = fitted(1)
    assert wait(*job) == [0]
    for rank in range(2):
        weights, loss = torch.load(f"rank{rank}.pt")
        torch.testing.assert_close(weights, state(alone), atol=1e-5, rtol=0)
        assert loss == pytest.approx(alone.summary["test/loss"], abs=1e-5)
    assert sorted(int(row["id"]) for row in rows("run2/labels.csv")) == list(range(101))


if __name__ == "__main__":
    method = fitted(2, devices=2, strategy="ddp")
    torch.save((state(method), method.summary["test/loss"]), f"rank{method.global_rank}.pt")
