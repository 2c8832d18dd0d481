"""Each loss against a slow reference, written from its formula."""

import pytest
import torch
from torch.nn import functional as F

from nlc import losses
from nlc.methods.co_teaching import small_loss_weights
from tests.test_losses import assert_same, by_sample, case, cases


@pytest.mark.parametrize("hard", [False, True])
@cases
def test_bootstrap(hard, example):
    logits, labels, _ = example

    def formula(p, y):
        own = -p.max().log() if hard else -(p * p.log()).sum()
        return 0.8 * -p[y].log() + 0.2 * own

    assert_same(losses.bootstrap_loss(logits, labels, 0.8, hard), by_sample(formula, logits, labels), logits)


@cases
def test_negative(example):
    logits, labels, _ = example
    assert_same(losses.negative_loss(logits, labels), by_sample(lambda p, y: -(1 - p[y]).log(), logits, labels), logits)


def test_negative_learning_on_a_certain_network_is_finite():
    assert losses.negative_loss(torch.tensor([[100.0, 0.0]]), torch.tensor([0])) == 100


@cases
def test_balance(example):
    logits, _, matrix = example
    prior = 1 / len(matrix)
    slow = sum(prior * (prior / mean).log() for mean in logits.softmax(1).mean(0))
    assert_same(losses.balance_loss(logits), slow, logits)


@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 1, 3, 3, 0], [0, 0, 0, 0, 0, 1, 2, 2]])
def test_generalization(labels):
    features, labels = case(0, 8, 5)[0], torch.tensor(labels)
    unit = features / features.norm(dim=1, keepdim=True)
    groups = [(unit[labels == label], unit[labels != label]) for label in labels.unique()]
    spreads = [(own - own.mean(0)).square().sum(1).mean() for own, _ in groups if len(own) > 1]
    margins = [(own.mean(0) - rest.mean(0)).square().sum() for own, rest in groups]
    slow = (torch.stack(spreads).mean() / (torch.stack(margins).mean() + 1e-6) / 8).sqrt()
    assert_same(losses.generalization_loss(features, labels, 4), slow, features)


def test_generalization_of_one_class_is_zero():
    features = case(0, 8, 5)[0]
    assert_same(losses.generalization_loss(features, torch.ones(8, dtype=torch.long), 4), 0 * features.sum(), features)


def test_co_teaching_trains_each_network_on_the_others_smallest_losses():
    (first, labels, _), (second, _, _) = case(0, 10, 3), case(1, 10, 3)
    each = torch.stack([F.cross_entropy(logits, labels, reduction="none") for logits in (first, second)], dim=1)
    fast = (each * small_loss_weights(each.detach(), torch.tensor(0.25, dtype=torch.float64)).flip(1)).mean(0).sum()
    by_first, by_second = each.argsort(0)[:7].T
    slow = F.cross_entropy(first[by_second], labels[by_second]) + F.cross_entropy(second[by_first], labels[by_first])
    assert_same(fast, slow, first, second)
