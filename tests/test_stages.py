"""The parts of a method that need no Trainer."""

import pytest
import torch
from sklearn import metrics
from torch import nn

from nlc.training import optimizers, scores
from nlc.training.stages import FitState, Stage


def train(state, network, losses):
    """The weight becomes the number of the epoch."""
    for loss in losses:
        nn.init.constant_(network.weight, state.progress.epochs + 1)
        state.progress.observe(loss, network, tolerance=0.1)
        state.end_epoch({"stage": state.stage.name})


@pytest.fixture
def fit():
    state, network = FitState([Stage("first", 3), Stage("second", 5, fresh=True)]), nn.Linear(1, 1)
    nn.init.zeros_(network.weight)
    state.start(network)
    return state, network


def test_the_latest_epoch_within_the_tolerance_is_chosen(fit):
    state, network = fit
    train(state, network, [0.5, 0.55, 0.7])
    assert (state.deliver(network), network.weight.item()) == (2, 2)


def test_patience_counts_from_the_lowest_loss(fit):
    state, network = fit
    train(state, network, [0.5, 0.55])
    assert [state.progress.is_over(state.stage, patience) for patience in (1, 2, None)] == [True, False, False]


@pytest.mark.parametrize(("epochs", "delivered"), [(0, (3, "first")), (2, (3, "first")), (3, (6, "second"))])
def test_a_restarted_network_is_delivered_once_it_has_caught_up(fit, epochs, delivered):
    state, network = fit
    train(state, network, [0.5] * 3)
    state.advance(network, network)
    assert (network.weight.item(), state.total_epochs) == (0, 8)
    train(state, network, [0.9] * epochs)
    assert (state.deliver(network), state.stage_name) == delivered
    assert network.weight.item() == delivered[0]


def test_a_later_group_takes_over_a_parameter():
    a, b, frozen = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1), False)
    groups = [{"params": [a, b, frozen]}, {"params": []}, {"params": [b], "lr": 1}]
    assert [list(map(id, group["params"])) for group in optimizers.distinct(groups, False)] == [[id(a)], [id(b)]]


def test_scores_agree_with_scikit_learn():
    generator = torch.Generator().manual_seed(0)
    logits, labels = torch.randn(200, 8, generator=generator), torch.randint(7, (200,), generator=generator)
    ours = scores.held_out_scores(logits, labels)
    assert ours["test/acc_top5"] == pytest.approx(metrics.top_k_accuracy_score(labels, logits, k=5, labels=range(8)))
    recalls = metrics.recall_score(labels, logits.argmax(1), labels=range(7), average=None)
    assert scores.class_accuracies(logits, labels, "abcdefgh") == pytest.approx(
        dict(zip("abcdefg", recalls, strict=True))
    )
