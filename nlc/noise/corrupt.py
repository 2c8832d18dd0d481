"""Planting wrong labels."""

import torch
from torch import Tensor

INSTANCE_RATE_STD = 0.1


def corrupt(labels: Tensor, transition: Tensor, generator: torch.Generator) -> Tensor:
    """Deal out flips in exact proportions, so that the realised matrix is `transition` to one sample."""
    noisy = labels.clone()
    for label, row in enumerate(transition.double()):
        members = (labels == label).nonzero().squeeze(1)
        members = members[torch.randperm(len(members), generator=generator)]
        # Evenly spaced points from a random offset round each count up or down, without bias.
        offset = torch.rand((), dtype=torch.float64, generator=generator)
        points = (torch.arange(len(members), dtype=torch.float64) + offset) / len(members)
        noisy[members] = torch.searchsorted(row.cumsum(0) / row.sum(), points, right=True)
    return noisy


def corrupt_by_instance(x: Tensor, labels: Tensor, count: int, rate: float, generator: torch.Generator) -> Tensor:
    """Instance-dependent noise (Xia et al. 2020).

    Each sample flips with its own rate, from a normal truncated to [0, 1]. The new label is drawn from the
    softmax of a random projection of the sample, one projection for each class.
    """
    rates = torch.nn.init.trunc_normal_(torch.empty(len(x)), rate, INSTANCE_RATE_STD, 0, 1, generator=generator)
    flipped = (torch.rand(len(x), generator=generator) < rates) & (rate > 0)
    scale = 1 / 255 if x.dtype == torch.uint8 else 1
    noisy = labels.clone()
    for label in range(count):
        projection = torch.randn(x[0].numel(), count, generator=generator) * scale
        members = (flipped & (labels == label)).nonzero().squeeze(1)
        scores = x[members].flatten(1).float() @ projection
        scores[:, label] = -torch.inf
        noisy[members] = torch.multinomial(scores.softmax(1), 1, generator=generator).squeeze(1)
    return noisy


def long_tail(labels: Tensor, count: int, ratio: float, generator: torch.Generator) -> Tensor:
    """The rows to keep so that class sizes fall exponentially, to 1 / `ratio` of the first (Cui et al. 2019).

    The first class gets the most samples for which every class has enough, and none is left empty.
    """
    sizes, shares = labels.bincount(minlength=count), ratio ** -torch.linspace(0, 1, count, dtype=torch.float64)
    wanted = ((sizes / shares)[sizes > 0].min() * shares + 1e-6).long().clamp_min(1)
    order = torch.randperm(len(labels), generator=generator)
    return torch.cat([order[labels[order] == label][: wanted[label]] for label in range(count)]).sort().values
