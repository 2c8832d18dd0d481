"""Losses of the methods that correct or select labels.

Where a loss looks at the whole batch, `over_ranks` turns a sum over one rank's share into the sum over all.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

OverRanks = Callable[[Tensor], Tensor]


def _alone(tensor: Tensor) -> Tensor:
    return tensor


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """Labels as rows of floats. Unlike torch's, this never waits for the device."""
    return (labels[..., None] == torch.arange(classes, device=labels.device)).float()


def at_least(values: Tensor, floor: float) -> Tensor:
    """`clamp_min`, with a gradient that takes the device one operation and not three."""
    return F.threshold(values, floor, floor)


def mixup(share: float | Tensor, *batches: Tensor, pairing: Tensor | int = 1) -> list[Tensor]:
    """Each row moved by `share` towards row `number XOR pairing` of the shuffled batch, so on the same rank."""
    count = len(batches[0])
    partners = (torch.arange(count, device=batches[0].device) ^ pairing).clamp_max(count - 1)
    return [batch.lerp(batch[partners], share) for batch in batches]


def fmix_mask(sides: Sequence[int], random: np.random.Generator) -> Tensor:
    """Blobs of ones over a random share of an image: the top of noise that falls with the frequency cubed."""
    frequencies = np.hypot(np.fft.fftfreq(sides[0])[:, None], np.fft.rfftfreq(sides[1])).clip(1 / max(sides))
    real, imaginary = random.normal(size=(2, *frequencies.shape))
    field = np.fft.irfft2((real + 1j * imaginary) / frequencies**3, tuple(sides))
    return torch.from_numpy(field > np.quantile(field, random.random())).float()


def weighted_loss(logits: Tensor, targets: Tensor, weights: Tensor, over_ranks: OverRanks = _alone) -> Tensor:
    """The mean cross-entropy of the samples whose weight is 1, and 0 if there are none."""
    total = (weights * F.cross_entropy(logits, targets, reduction="none")).sum()
    return over_ranks(total) / over_ranks(weights.sum()).clamp_min(1)


def bootstrap_loss(logits: Tensor, given: Tensor, beta: float, hard: bool) -> Tensor:
    """Cross-entropy against `β y + (1 − β) p`, with the gradient kept through `p`, or with `p` made one-hot."""
    own = logits.argmax(1) if hard else logits.softmax(1)
    return beta * F.cross_entropy(logits, given) + (1 - beta) * F.cross_entropy(logits, own)


def negative_loss(logits: Tensor, given: Tensor) -> Tensor:
    """`−log(1 − p[ỹ])`: the label is not this one."""
    others = logits.scatter(1, given[:, None], -torch.inf)
    return (logits.logsumexp(1) - others.logsumexp(1)).mean()


def balance_loss(logits: Tensor, over_ranks: OverRanks = _alone) -> Tensor:
    """`KL(uniform ‖ mean p)`, which keeps the predictions from collapsing onto few classes."""
    total = over_ranks(logits.softmax(-1).sum(-2))
    return -math.log(logits.shape[-1]) - at_least(total, 1e-12).log().log_softmax(-1).mean()


def generalization_loss(features: Tensor, labels: Tensor, classes: int, over_ranks: OverRanks = _alone) -> Tensor:
    """`√(d / n)`, as in the VC bound, with `d = R² / M²` on `n` unit-norm features. It is 0 for a batch of one class.

    `R²` is the mean squared distance of a class's samples from their centroid, over classes with two or more.
    `M²` is the squared distance from a class's centroid to that of all other samples, over the classes present.
    """
    unit = F.normalize(features, dim=1)
    members = one_hot(labels, classes).to(unit.dtype)
    columns = torch.cat([unit, unit.square().sum(1, keepdim=True), torch.ones_like(unit[:, :1])], dim=1)
    sums, squares, sizes = over_ranks(members.T @ columns).split([unit.shape[1], 1, 1], dim=1)
    sizes = sizes.detach()
    rest = sizes.sum() - sizes
    centroids = sums / sizes.clamp_min(1)
    spreads = squares / sizes.clamp_min(1) - centroids.square().sum(1, keepdim=True)
    margins = (centroids - (sums.sum(0) - sums) / rest.clamp_min(1)).square().sum(1, keepdim=True)
    several, apart = sizes > 1, (sizes > 0) & (rest > 0)
    spread = (spreads * several).sum() / several.sum().clamp_min(1)
    margin = (margins * apart).sum() / apart.sum().clamp_min(1)
    return apart.any() * (spread / (margin + 1e-6) / sizes.sum()).clamp_min(1e-12).sqrt()
