"""Losses that need no matrix and give a wrong label less pull than cross-entropy does."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.losses.correction import at_least, one_hot

EPSILON = 1e-4  # the floor that the authors of SCE, ELR and SOP all put under a probability


def gce_losses(logits: Tensor, given: Tensor, q: float) -> Tensor:
    """`(1 − p[ỹ]^q) / q` of each sample: cross-entropy as q falls to 0, and the mean absolute error at 1."""
    return -(-q * F.cross_entropy(logits, given, reduction="none")).expm1() / q


def gce_loss(logits: Tensor, given: Tensor, q: float) -> Tensor:
    return gce_losses(logits, given, q).mean()


def sce_loss(logits: Tensor, given: Tensor, alpha: float, beta: float) -> Tensor:
    """`α CE(p, y) + β CE(y, p)`, where the zeros of `y` count as `EPSILON`."""
    losses = F.cross_entropy(logits, given, reduction="none")
    return (alpha * losses + beta * math.log(EPSILON) * (-losses).expm1()).mean()


def early_learning_loss(logits: Tensor, earlier: Tensor) -> Tensor:
    """`log(1 − ⟨p, t⟩)`, which pulls `p` towards the running mean `t` of the sample's earlier predictions."""
    overlap = (logits.softmax(1) * earlier).sum(1)
    return (-overlap.clamp_max(1 - EPSILON)).log1p().mean()


def sparse_noise_loss(logits: Tensor, given: Tensor, terms: Tensor) -> tuple[Tensor, Tensor]:
    """SOP's loss, and the log of its noisy prediction `p + u² y − v² (1 − y)`. `terms` is `v` with `u` at the label.

    Cross-entropy trains the network and `u`. A squared error from the predicted class trains `u` and `v`.
    """
    y, predicted = one_hot(torch.stack([given, logits.argmax(1)]), logits.shape[1]).type_as(logits)
    sizes = F.hardtanh(terms).square()
    noisy = logits.softmax(1) + (-sizes.detach()).lerp(sizes, y)
    log_noisy = at_least(noisy, EPSILON).log().log_softmax(1)
    error = F.mse_loss(sizes, (y - predicted).abs(), reduction="sum")
    return F.nll_loss(log_noisy, given).add(error, alpha=1 / len(given)), log_noisy


def divergences(log_target: Tensor, logits: Tensor) -> Tensor:
    """`KL(target ‖ p)` of each sample."""
    return (log_target.exp() * (log_target - logits.log_softmax(-1))).sum(-1)
