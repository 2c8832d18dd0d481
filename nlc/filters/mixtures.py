"""Mixtures of two components, fitted to the last epoch's losses. The score is the chance of the higher one."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Beta, Distribution, Normal
from torch.nn import functional as F

from nlc.filters.base import Filter, min_max

EM_STEPS = 10
EDGE = 1e-3  # a beta density is 0 or infinite at 0 and 1

FromMoments = Callable[[Tensor, Tensor], Distribution]


class GaussianMixture(Filter):
    """Two Gaussians on the losses scaled to [0, 1], as in DivideMix (Li et al. 2020)."""

    def __call__(self, logits: Tensor, given: Tensor, features: Tensor | None = None) -> Tensor:
        losses = min_max(F.cross_entropy(logits, given, reduction="none"))
        return _higher_component(losses, losses, lambda mean, variance: Normal(mean, (variance + 5e-4).sqrt()))


class BetaMixture(Filter):
    """Two betas on the losses between their 5th and 95th percentiles (Arazo et al. 2019)."""

    def __call__(self, logits: Tensor, given: Tensor, features: Tensor | None = None) -> Tensor:
        losses = F.cross_entropy(logits, given, reduction="none")
        low, high = (losses.kthvalue(int(share * (len(losses) - 1)) + 1).values for share in (0.05, 0.95))
        scaled = ((losses - low) / (high - low + 1e-6)).clamp(EDGE, 1 - EDGE)
        return _higher_component(scaled, scaled[(losses >= low) & (losses <= high)], _beta)


def _beta(mean: Tensor, variance: Tensor) -> Beta:
    concentration = (mean * (1 - mean) / (variance + 1e-8) - 1).clamp_min(1e-2)
    return Beta(mean * concentration, (1 - mean) * concentration)


def _higher_component(values: Tensor, sample: Tensor, from_moments: FromMoments) -> Tensor:
    """Fit to `sample` by EM, and give the posterior of each value. Both lie in [0, 1]."""
    x = sample.cpu().double()[:, None]  # not every device has 64 bits
    shares = torch.cat([1 - x, x], dim=1)  # the posterior of Beta(1, 2) and Beta(2, 1)
    for _ in range(EM_STEPS):
        shares = shares.clamp_min(1e-12)
        mean = (shares * x).sum(0) / shares.sum(0)
        components = from_moments(mean, (shares * (x - mean) ** 2).sum(0) / shares.sum(0))
        prior = shares.mean(0).log()
        shares = (components.log_prob(x) + prior).softmax(1)
    ordered, order = values.cpu().sort(stable=True)
    chance = (components.log_prob(ordered.double()[:, None]) + prior).softmax(1)[:, mean.argmax()]
    # The wider component wins in both tails. A higher loss must never be less suspect.
    lowest = int((chance + 2 * (ordered > mean.max())).argmin())
    chance[:lowest] = chance[lowest]
    return torch.empty_like(ordered).scatter(0, order, chance.cummax(0).values.to(values.dtype)).to(values.device)
