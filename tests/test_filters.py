import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture
from torch import nn
from torch.nn import functional as F
from torchmetrics.functional.classification import binary_auroc

from nlc import filters

each_filter = pytest.mark.parametrize("name", filters.FILTERS)


def epochs(count, size=400, classes=4, width=6):
    """Outputs of a network that has learned the true classes, given labels of which 30% are wrong, and which."""
    generator = torch.Generator().manual_seed(0)
    true, wrong = torch.arange(size) % classes, torch.rand(size, generator=generator) < 0.3
    labels = (true + wrong) % classes
    for _ in range(count):
        logits = 4 * F.one_hot(true) + torch.randn(size, classes, generator=generator)
        yield logits, labels, torch.randn(size, width, generator=generator), wrong


def test_the_papers_score_equals_one_from_real_gradients():
    score, gradients = filters.GradientScore(0.3), []
    for logits, labels, *_ in epochs(4, size=12):
        scores = score(logits, labels)
        gradients += torch.autograd.grad(F.cross_entropy(logits.requires_grad_(), labels, reduction="sum"), logits)
    history = torch.stack(gradients).cumsum(0)
    change = history.diff(dim=0, prepend=0 * history[:1]).norm(dim=2).mean(0)
    turn = 1 - F.cosine_similarity(history[1:], history[:-1], dim=2).mean(0)
    torch.testing.assert_close(scores, (change - change.min()) / (change.max() - change.min()) + 0.3 * turn)


def test_the_gradient_norm_is_the_mean_over_epochs():
    score, norms = filters.GradientNorm(), []
    for logits, labels, *_ in epochs(3):
        scores = score(logits, labels)
        loss = nn.CrossEntropyLoss(reduction="sum")(logits.requires_grad_(), labels)
        norms.append(torch.autograd.grad(loss, logits)[0].norm(dim=1))
    torch.testing.assert_close(scores, torch.stack(norms).mean(0))


def test_the_gaussian_mixture_agrees_with_scikit_learn():
    logits, labels, *_ = next(epochs(1))
    losses = F.cross_entropy(logits, labels, reduction="none")[:, None].numpy()
    losses = (losses - losses.min()) / np.ptp(losses)
    reference = GaussianMixture(2, reg_covar=5e-4, tol=1e-6, random_state=0).fit(losses)
    expected = reference.predict_proba(losses)[:, reference.means_.argmax()]
    assert np.abs(filters.GaussianMixture()(logits, labels).numpy() - expected).mean() < 0.01


def test_the_beta_mixture_separates_two_planted_betas():
    rng = np.random.default_rng(0)
    losses = torch.from_numpy(np.concatenate([rng.beta(2, 12, 7000), rng.beta(9, 3, 3000)]) * 5)
    logits = torch.stack([-losses, (1 - (-losses).exp()).log()], dim=1)
    scores = filters.BetaMixture()(logits, torch.zeros(10_000, dtype=torch.long))
    assert ((scores > 0.5) == (torch.arange(10_000) >= 7000)).double().mean() > 0.97
    assert 0.3 < scores.mean() < 0.35
    assert scores[losses.argsort()].diff().min() > -1e-9


@each_filter
def test_wrong_labels_score_higher_and_memory_does_not_grow_with_epochs(name):
    score, sizes = filters.FILTERS[name](), []
    for logits, labels, features, wrong in epochs(8):  # noqa: B007
        scores = score(logits, labels, features)
        sizes.append(sum(tensor.numel() for tensor in score.state.values()))
    assert binary_auroc(scores, wrong) > 0.95
    assert sizes[1] == sizes[-1] <= 400 * (4 + 3)


@each_filter
def test_equal_losses_give_finite_scores(name):
    score = filters.FILTERS[name]()
    for _ in range(2):
        assert score(torch.zeros(5, 3), torch.zeros(5, dtype=torch.long), torch.zeros(5, 2)).isfinite().all()


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.floats(0.05, 0.45))
def test_each_class_is_split_by_share(labels, share):
    labels = torch.tensor(labels)
    scores = torch.rand(len(labels), generator=torch.Generator().manual_seed(0))
    subsets = filters.split_by_score(scores, labels, share)
    for label in labels.unique():
        ordered = subsets[labels == label][scores[labels == label].argsort()]
        assert ordered.diff().ge(0).all()
        assert abs((ordered == filters.CLEAN).sum() - max(1, share * len(ordered))) <= 0.501
        assert len(ordered) == 1 or (ordered == filters.NOISY).sum() == (ordered == filters.CLEAN).sum()
