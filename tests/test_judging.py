"""The parts of the judging, each against an independent reference."""

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch.nn import functional as F

from nlc.judging import Labels, judge_logits
from nlc.judging.candidates import Candidates
from nlc.judging.merges import auc
from nlc.judging.noise_model import NoiseModel
from nlc.judging.perceptrons import Perceptrons
from nlc.judging.sharpening import lookalike_pull
from nlc.judging.sources import Centres, Kernel, Neighbours, Trees, left_out_residuals
from nlc.judging.weighing import Weighing
from nlc.noise.matrices import named_matrix, relative_error


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def candidates_of(scores, given):
    return Candidates.best([(torch.arange(len(given)), scores)], given, given, scores.shape[1])


def drawn(kind, rate=0.3, size=10_000, classes=5):
    """Calibrated logits, a class drawn from them, and a label drawn from that."""
    logits, matrix = 4 * torch.randn(size, classes), named_matrix(kind, rate, range(classes), None).float()
    true = torch.multinomial(logits.softmax(1), 1).squeeze(1)
    return logits, true, torch.multinomial(matrix[true], 1).squeeze(1), matrix


@pytest.mark.parametrize("kind", ["symmetric", "pair"])
def test_the_noise_model_recovers_the_matrix_from_the_true_classes(kind):
    logits, true, given, matrix = drawn(kind)
    candidates = candidates_of(logits, given)
    model = NoiseModel(candidates, torch.ones(len(given)))
    for _ in range(5):
        likelihoods = model.likelihoods((candidates.classes == true).float())
    assert (likelihoods - matrix[candidates.classes, given]).abs().max() < 0.04


def test_a_confusion_that_occurs_once_does_not_explain_itself():
    true = torch.arange(300) % 3
    given = true.index_fill(0, torch.tensor([0]), 1)
    candidates = candidates_of(F.one_hot(true).float(), given)
    likelihoods = NoiseModel(candidates, torch.ones(300)).likelihoods((candidates.classes == true).float())
    assert likelihoods[1, 0] < 0.5 / 100


@pytest.mark.parametrize("overconfidence", [0.4, 3.0])
def test_em_finds_the_posterior_of_the_true_model_whatever_the_scale_of_the_logits(overconfidence):
    logits, _, given, matrix = drawn("pair")
    judgement = judge_logits(overconfidence * logits, Labels.of(given, 5))
    exact = F.normalize(logits.softmax(1) * matrix.T[given], p=1).gather(1, given[:, None])[:, 0]
    assert (judgement.verdict().p_wrong - (1 - exact)).abs().mean() < 0.02
    assert relative_error(judgement.expected_matrix(), matrix) < 0.03


@pytest.mark.parametrize("at_once", [10**6, 1200])
def test_the_weights_are_those_of_logistic_regression(monkeypatch, at_once):
    monkeypatch.setattr("nlc.judging.weighing.VALUES", at_once)
    features = torch.randn(2000, 2)
    given = (features @ torch.tensor([2.0, 0.5]) + torch.rand(2000).logit() > 0).long()
    candidates = Candidates(torch.stack([given, 1 - given]), 2)
    scores, signs = features.T[:, None] * candidates.classes, torch.ones(1, 2000)
    posterior = torch.tensor([[1.0], [0], [0]]).expand(3, 2000)
    means = torch.tensor([1.0, 1, -50])
    weighing = Weighing(candidates, means, torch.tensor([1e6, 1e6, 1e-6]).diag(), means < 0, bias=1e-6)
    for _ in range(10):
        weighing.step(scores, signs, weighing.evidence(scores, signs).softmax(0), posterior, torch.ones(2000))
    reference = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-8).fit(features, given)
    np.testing.assert_allclose(weighing.weights[:2], reference.coef_[0], atol=2e-3)


def test_drawn_candidates_stand_for_the_classes_left_out():
    logits, given = torch.randn(3000, 200), torch.randint(200, (3000,))
    candidates = candidates_of(logits, given)
    assert candidates.classes[0].equal(given)
    assert (candidates.classes[:20, None] != candidates.classes[20:]).all()
    estimates = (logits.T.gather(0, candidates.classes).exp() * candidates.stands_for).sum(0)
    assert float((estimates / logits.exp().sum(1)).mean()) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("classes", [7, 600], ids=["dense", "sparse"])
def test_sums_and_products_over_candidates(classes):
    candidates, x = candidates_of(torch.randn(50, classes), torch.randint(classes, (50,))), torch.randn(50, 4)
    table, rows, vectors = torch.rand(candidates.classes.shape) + 0.1, torch.arange(10, 40), torch.randn(classes, 4)
    members = F.one_hot(candidates.classes[:, rows], classes).float()
    sums = torch.einsum("knc,kn,nd->cd", members, table[:, rows], x[rows])
    torch.testing.assert_close(candidates.sums(table, x, rows), sums)
    products = torch.einsum("knc,cd,nd->kn", members, vectors, x[rows])
    torch.testing.assert_close(candidates.products(vectors, x, rows), products)


def test_leaving_one_out_equals_refitting_without_it():
    x, targets = torch.randn(12, 3, dtype=torch.float64), torch.rand(12, 2, dtype=torch.float64)
    residuals = left_out_residuals(*torch.linalg.eigh((-torch.cdist(x, x).square()).exp()), 0.5, targets)
    for n in range(12):
        others = torch.arange(12) != n
        slow = KernelRidge(0.5, kernel="rbf", gamma=1).fit(x[others], targets[others]).predict(x[[n]])
        np.testing.assert_allclose(targets[[n]] - residuals[[n]], slow, atol=1e-8)


@pytest.mark.parametrize("source", [Centres, Neighbours, Kernel, Trees, Perceptrons])
def test_a_source_learns_classes_but_no_copy_vouches_for_another(source):
    def agreement(x, given):
        labels = Labels.of(given.repeat(4), 3, torch.arange(150).repeat(4))
        candidates = candidates_of(torch.zeros(600, 3), labels.given)
        scores = source(x.repeat(4, 1), labels).scores(candidates, (candidates.classes == labels.given).float())
        return (scores[0] > scores[1:].amax(0)).float().mean()

    given, x = torch.arange(150) % 3, torch.randn(150, 30)
    assert agreement(x, given) < 0.45
    assert agreement(x + 2 * torch.randn(3, 30)[given], given) > 0.95


def test_the_pull_of_lookalikes_is_0_for_random_errors_and_1_for_the_next_likeliest():
    logits, ones = torch.randn(4000, 10), torch.ones(4000)
    order = logits.argsort(1, descending=True)
    for ranks, expected in ((torch.randint(1, 10, (4000, 1)), 0), (torch.ones(4000, 1, dtype=torch.long), 1)):
        candidates = candidates_of(logits, order.gather(1, ranks)[:, 0])
        pull = lookalike_pull(logits.T.gather(0, candidates.classes), ones, candidates.stands_for)
        assert pull == pytest.approx(expected, abs=0.02)


def test_auc():
    higher, lower = torch.randint(2, 9, (40,)).float(), torch.randint(7, (70,)).float()
    assert auc(higher, lower) == pytest.approx(roc_auc_score([1] * 40 + [0] * 70, torch.cat([higher, lower])))
