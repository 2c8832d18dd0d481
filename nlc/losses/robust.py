"""Losses that need no matrix and give a wrong label less pull than cross-entropy does."""

import math

from torch import Tensor
from torch.nn import functional as F

from nlc.losses.correction import one_hot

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


def sparse_noise_loss(logits: Tensor, given: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """SOP's loss, and the log of its noisy prediction `p + u² y − v² (1 − y)`. `u` is (B, 1) and `v` is (B, C).

    Cross-entropy trains the network and `u`. A squared error from the predicted class trains `u` and `v`.
    """
    y = one_hot(given, logits.shape[1])
    added, removed = (u.square() * y).clamp_max(1), (v.square() * (1 - y)).clamp_max(1)
    noisy = (logits.softmax(1) + added - removed.detach()).clamp_min(EPSILON)
    log_noisy = F.normalize(noisy, p=1).clamp_min(EPSILON).log()
    error = one_hot(logits.argmax(1), logits.shape[1]) + added - removed - y
    return F.nll_loss(log_noisy, given) + error.square().sum(1).mean(), log_noisy


def divergences(log_target: Tensor, logits: Tensor) -> Tensor:
    """`KL(target ‖ p)` of each sample."""
    return (log_target.exp() * (log_target - logits.log_softmax(-1))).sum(-1)
