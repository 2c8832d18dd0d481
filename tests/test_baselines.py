"""The standard baselines: each formula against a slow reference, and each method against planted noise."""

import functools
import math
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from torch.distributions import Categorical, kl_divergence
from torch.nn import functional as F

import nlc
from nlc import losses
from nlc.methods.ssr import support
from nlc.protocol import Batch
from nlc.training.optimizers import make_optimizer, set_rate
from tests.contract.common import images, vectors
from tests.helpers import blobs, fit
from tests.test_losses import assert_same, by_sample, case, cases


@cases
def test_generalised_cross_entropy(example):
    logits, labels, _ = example
    slow = by_sample(lambda p, y: (1 - p[y] ** 0.7) / 0.7, logits, labels)
    assert_same(losses.gce_loss(logits, labels, 0.7), slow, logits)


@cases
def test_symmetric_cross_entropy(example):
    logits, labels, _ = example

    def formula(p, y):
        reverse = -sum(p[i] * math.log(1 if i == y else 1e-4) for i in range(len(p)))
        return 0.1 * -p[y].log() + 2 * reverse

    assert_same(losses.sce_loss(logits, labels, 0.1, 2), by_sample(formula, logits, labels), logits)


@cases
def test_the_early_learning_gradient_is_that_of_the_papers_lemma(example):
    logits, labels, matrix = example
    p, t = logits.detach().softmax(1), matrix.detach()[labels]
    overlap = (p * t).sum(1, keepdim=True)
    (gradient,) = torch.autograd.grad(losses.early_learning_loss(logits, t), logits)
    torch.testing.assert_close(gradient * len(p), p * (overlap - t) / (1 - overlap))


def test_sparse_noise():
    logits, labels, _ = case(0, 5, 4)
    u, v = (torch.rand(5, width, dtype=torch.float64).mul(0.4).requires_grad_() for width in (1, 4))
    total = 0
    for n, (p, y) in enumerate(zip(logits.softmax(1), labels, strict=True)):
        noisy = [p[i] + u[n, 0] ** 2 if i == y else (p[i] - v[n, i].detach() ** 2).clamp_min(1e-4) for i in range(4)]
        hard = [float(i == p.argmax()) for i in range(4)]
        errors = [hard[i] + u[n, 0] ** 2 - 1 if i == y else hard[i] - v[n, i] ** 2 for i in range(4)]
        total = total - (noisy[y] / sum(noisy)).log() + sum(error**2 for error in errors)
    assert_same(losses.sparse_noise_loss(logits, labels, v.scatter(1, labels[:, None], u))[0], total / 5, logits, u, v)


def test_a_sample_of_sop_steps_alike_in_batches_of_any_size():
    def stepped(size):
        method, ids = fit(nlc.SOP(epochs=1), vectors()), torch.arange(size)
        method.network.head.weight.data.zero_()
        method.network.head.bias.data.zero_()
        method.samples["u"][:] = 0.1
        method.loss(Batch(torch.ones(size, 8), ids % 3, ids))
        return method.samples["u"][:4]

    torch.testing.assert_close(small := stepped(4), stepped(32))
    assert (small > 0.11).all()


@pytest.mark.parametrize("cls", [nlc.DivideMix, nlc.MCorrection])
def test_batchnorm_learns_from_unmixed_samples_too(cls):
    """Mixup alone would leave it with little more than half of the variance."""
    norm = torch.nn.BatchNorm1d(8)
    fit(cls(backbone=norm, epochs=4, batch_size=32, tolerance=9), vectors(600))
    assert norm.running_var.mean() > 0.7


def test_dividemix_refines_guesses_mixes_and_weighs_as_mixmatch_does():
    method = fit(nlc.DivideMix(epochs=2, unlabelled_weight=7), vectors())
    method.fit_state.point, method.shared_random = 0.5, Mock(beta=lambda *_: 0.7, integers=lambda _: 1)
    method.samples["clean"].uniform_()
    ids, networks = torch.tensor([4, 5]), (method.network, method.peer)
    batches = [Batch(torch.randn(4, 8), torch.tensor([n % 3, 2]), ids) for n in range(4)]
    slow = 0
    for n, network in enumerate(networks):
        labelled, unlabelled, rows = batches[2 * n], batches[2 * n + 1], []
        for i in (0, 1):
            views, others, w = labelled.x[i::2], unlabelled.x[i::2], method.samples["clean"][ids[i], n]
            refined = w * torch.eye(3)[labelled.y[i]] + (1 - w) * network(views).softmax(1).mean(0)
            guessed = torch.cat([each(others) for each in networks]).softmax(1).mean(0)
            for inputs, target in ((views, refined), (others, guessed)):
                rows += [(x, target.detach() ** 2 / target.detach().square().sum()) for x in inputs]
        partners = [5, 4, 7, 6, 2, 3, 0, 1]
        x, targets = (0.7 * column + 0.3 * column[partners] for column in map(torch.stack, zip(*rows, strict=True)))
        p, known = network(x).softmax(1), torch.arange(8) % 4 < 2
        slow += -(targets * p.log())[known].sum(1).mean() + 7 * 0.5 * (p - targets)[~known].square().mean()
        slow += kl_divergence(Categorical(torch.ones(3)), Categorical(p.mean(0)))
    assert_same(method.corrected_loss(batches), slow, *(network.head.weight for network in networks))


def test_jocor_keeps_the_smallest_joint_losses():
    method = fit(nlc.JoCoR(epochs=2, noise_rate=0.25, agreement=0.8), vectors())
    method.fit_state.point, x, y = 1.0, torch.randn(8, 8), torch.arange(8) % 3
    first, second = (Categorical(logits=network(x)) for network in (method.network, method.peer))
    both_ways = kl_divergence(first, second) + kl_divergence(second, first)
    joint = 0.2 * -(first.log_prob(y) + second.log_prob(y)) + 0.8 * both_ways
    torch.testing.assert_close(method.loss(Batch(x, y, y)), joint.sort().values[:6].mean())


def test_ills_loss_is_that_of_its_formula():
    method = fit(nlc.ILL(epochs=1, scale=2.0), vectors())
    x, y = torch.randn(12, 8), torch.arange(6) % 3
    weak, strong = method(x).softmax(1).split(6)
    noise = method.noise / method.noise.norm(dim=0)
    noise = (2 * noise / noise.norm(dim=1, keepdim=True)).exp()
    slow = 0.1 * kl_divergence(Categorical(torch.ones(3)), Categorical(weak.mean(0)))
    for p, q, label in zip(weak, strong, y, strict=True):
        column = noise[:, label] / noise.sum(1)
        expectation = Categorical(p * column).probs @ Categorical(q * column).logits
        slow -= (Categorical(p @ (noise / noise.sum(0))).logits[label] + expectation + p @ q.log()) / 6
    torch.testing.assert_close(method.loss(Batch(x, y, y)), slow)


def test_ssrs_votes_are_those_of_scikit_learn_over_the_class_sizes():
    features = torch.from_numpy(blobs(90)["x_train"])
    labels = (torch.arange(90) % 5).clamp_max(2)
    shares = KNeighborsClassifier(7, metric="cosine").fit(features, labels).predict_proba(features) / [18, 18, 54]
    expected = shares[range(90), labels] / shares.max(1)
    assert support(features, labels, 3, 7).tolist() == pytest.approx(expected)


def test_ssrs_projections_do_not_collapse_onto_one_point():
    method = memorisable(nlc.SSR)
    directions = F.normalize(
        method.projected(torch.from_numpy(blobs(64, classes=4, shape=(64,), spread=2.0)["x_train"]))
    )
    assert (directions @ directions.T).mean() < 0.9


def test_disc_sorts_samples_by_their_own_thresholds():
    method = fit(nlc.DISC(epochs=2, momentum=0.75), data := vectors())
    ids = (data.given == 0).nonzero()[:4, 0]
    likely, doubtful, other = [0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.0, 0.1, 0.9]
    method.samples["seen"][ids] = torch.tensor([[likely] * 2, [likely, doubtful], [other] * 2, [doubtful] * 2])
    method.samples["thresholds"][ids] = 0.3
    method.end_epoch()
    assert method.samples["passed"][ids].tolist() == [2, 1, 0, 0]
    assert method.samples["labels"][ids].tolist() == [0, 0, 2, -1]
    assert method.samples["thresholds"][ids[1]].tolist() == pytest.approx([0.375, 0.35])


@pytest.mark.parametrize(("point", "guessed"), [(0.5, []), (0.7, [2])])
def test_promix_adds_sure_labels_and_late_in_the_fit_agreed_guesses(point, guessed):
    method = fit(nlc.ProMix(epochs=2, threshold=0.9), vectors())
    method.fit_state.point, ids = point, torch.arange(5)
    method.samples["small loss"][ids] = torch.tensor([1, 0, 0, 0, 0])[:, None]
    unsure, (first, second, third) = torch.full((3,), 1 / 3), 0.02 + 0.94 * torch.eye(3)
    rows = [(unsure, unsure), (first, unsure), (second, second), (second, third), (unsure, first)]
    found = method.reliable(0, Batch(None, 0 * ids, ids), torch.stack([torch.stack(row) for row in rows]))
    assert [ids[mask].tolist() for mask in found] == [[0, 1], guessed]


def test_promix_mixes_all_reliable_samples_and_no_others():
    method = fit(nlc.ProMix(epochs=2), vectors())
    chosen = torch.tensor([1.0, 0, 0, 1, 0, 1, 1, 0])
    ((_, targets, weights),) = method.mixed(method.network, torch.randn(8, 8), torch.eye(8), chosen)
    torch.testing.assert_close(weights @ targets, chosen)


def test_an_fmix_mask_is_a_few_blobs_of_any_size():
    random = np.random.default_rng(0)
    masks = torch.stack([losses.fmix_mask((32, 27), random) for _ in range(50)])
    assert masks.shape == (50, 32, 27)
    assert masks.mean((1, 2)).min() < 0.1 < 0.9 < masks.mean((1, 2)).max()
    assert masks.diff().abs().mean() < 0.08  # independent pixels would have 1/3


def test_volminnet_learns_the_matrix():
    data = nlc.Arrays(arrays=blobs(3000, spread=0.5), noise="pair", noise_rate=0.3)
    assert fit(nlc.VolMinNet(matrix_lr=0.05), data).summary["transition/rre"] < 0.1


@functools.cache
def memorisable(cls, **options):
    data = nlc.Arrays(arrays=blobs(600, classes=4, shape=(64,), spread=2.0), noise="symmetric", noise_rate=0.4)
    return fit(cls(epochs=20, batch_size=32, **options), data)


@pytest.mark.parametrize(
    "name", ["GCE", "SCE", "ELR", "SOP", "VolMinNet", "JoCoR", "DivideMix", "ProMix", "DISC", "SSR", "ILL"]
)
def test_a_method_beats_the_baseline_under_planted_noise(name):
    assert (
        memorisable(getattr(nlc, name)).summary["test/acc_last"]
        > memorisable(nlc.Baseline).summary["test/acc_last"] + 0.02
    )


@pytest.mark.parametrize(
    ("cls", "doubt"),
    [
        (nlc.SOP, lambda s: s["u"][:, 0].abs()),
        (nlc.DivideMix, lambda s: 1 - s["clean"].mean(1)),
        (nlc.ProMix, lambda s: 1 - s["small loss"].float().mean(1)),
        (nlc.DISC, lambda s: 1 - s["passed"] / 2),
        (nlc.SSR, lambda s: 1.0 - ((s["labels"] == memorisable(nlc.SSR).data.given) * s["selected"])),
    ],
)
def test_the_per_sample_state_marks_the_wrong_labels(cls, doubt):
    method = memorisable(cls)
    ids = method.data.train_ids
    wrong, scores = (method.data.given != method.data.truth.labels)[ids], doubt(method.samples)[ids]
    assert scores[wrong].mean() > scores[~wrong].mean() + 0.4


def test_each_part_of_sop_plus_changes_the_run():
    variants = [{}, {"plus": True}, {"plus": True, "consistency": 0.0}, {"plus": True, "balance": 0.0}]
    assert len({fit(nlc.SOP(epochs=2, **options), images()).summary["test/loss"] for options in variants}) == 4


@pytest.mark.parametrize(("schedule", "rates"), [([0.3, 0.6], [1, 0.1, 0.01]), ("plateau", [1, 1, 0.5])])
def test_the_papers_schedules(schedule, rates):
    optimizer = make_optimizer("sgd", [{"params": [torch.zeros(1)]}], 1, None, fused=False)
    for point, rate in zip((0.1, 0.4, 0.7), rates, strict=True):
        set_rate(optimizer, schedule, point)
        assert optimizer.param_groups[0]["lr"] == pytest.approx(rate)
