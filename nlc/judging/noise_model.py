"""How labels go wrong: how often in each class, and to which other labels."""

from functools import cached_property

import torch
from torch import Tensor

from nlc.judging.candidates import Candidates, looked_up, summed
from nlc.judging.settings import SETTINGS


class NoiseModel:
    """`P(label | true class)`, counted from a posterior. It holds only the confusions that occur.

    A sample is left out of the counts that judge it, or each rare confusion would explain itself. An error goes to a
    label that its class often gets, or to one that draws errors from all classes; the share of each kind is fitted.
    It computes in place, since in a large set a fresh table costs more than the arithmetic.
    """

    def __init__(self, candidates: Candidates, weights: Tensor) -> None:
        self.candidates, self.weights = candidates, weights
        self.given, self.others = candidates.classes[0], candidates.classes[1:]
        self.patterned = 0.5  # the share of the errors that follow their class's own pattern
        self.rate = 0.0  # of wrong labels, among the samples that belong to a class

    @cached_property
    def _pairs(self) -> tuple[Tensor, int]:
        """A number for each confusion of a candidate with a label, and how many there are."""
        cells, count = self.others * self.candidates.count + self.given, self.candidates.count**2
        if count <= cells.numel():
            return cells, count
        occurring, numbers = cells.unique(return_inverse=True)
        return numbers, len(occurring)

    def likelihoods(self, posterior: Tensor, bounds: tuple[float, float] = (0, 1)) -> Tensor:
        """The chance of each sample's label under each of its candidates, with `rate` held within the bounds."""
        candidates, counts = self.candidates, posterior * self.weights
        wrong = counts[1:]
        counted = float((wrong.sum() + 0.5) / (counts.sum() + 1))
        self.rate = min(max(counted, bounds[0]), bounds[1])
        errors = candidates.of(summed(wrong, self.others, candidates.count))
        errors[1:].sub_(wrong).clamp_min_(0)
        size = candidates.of(candidates.totals(counts)).sub_(counts).clamp_min_(0)
        rates = (errors + SETTINGS.rate_prior).div_(size.add_(SETTINGS.rate_prior / counted))
        rates = rates.mul_(self.rate / counted).clamp_(max=SETTINGS.most_noise)
        rates[0] = 1 - rates[0]
        rates[1:].mul_(self._targets(wrong, errors[1:]))
        return rates

    def _targets(self, wrong: Tensor, errors: Tensor) -> Tensor:
        """The chance that an error of each other candidate goes to the sample's label. It overwrites `errors`."""
        own = wrong.sum(0)
        drawn = self.given.bincount(own, self.candidates.count) + SETTINGS.target_prior
        general = looked_up(drawn.sum() - drawn, self.others).sub_(own)
        general.reciprocal_().mul_(looked_up(drawn, self.given) - own)
        alike = looked_up(summed(wrong, *self._pairs), self._pairs[0]).sub_(wrong).clamp_min_(0)
        prior = SETTINGS.pattern_prior
        particular = alike.add_(general, alpha=prior).div_(errors.add_(prior)).mul_(self.patterned)
        either = general.mul_(1 - self.patterned).add_(particular)
        self.patterned = float((particular.div_(either).mul_(wrong).sum() + 1) / (own.sum() + 2))
        return either


def expected_matrix(candidates: Candidates, counts: Tensor, given: Tensor) -> Tensor:
    """`P(label | true class)`, steadied, from how much each sample counts for each of its candidates."""
    counts, count = counts * (counts > SETTINGS.negligible * counts.sum(0)), candidates.count
    cells = (candidates.classes * count + given).flatten()
    return steadied(torch.zeros(count * count).scatter_add_(0, cells, counts.flatten()).view(count, count))


def steadied(counts: Tensor) -> Tensor:
    """Counts of (true, given) as a matrix, moved towards even noise as far as chance explains the difference.

    This is the James–Stein estimator. A network that trained on its own confusions as noise would never unlearn them.
    """
    classes, sizes = len(counts), counts.sum(1, keepdim=True)
    right = (counts.trace() / counts.sum()).clamp(max=1 - 1e-3)
    even = torch.full_like(counts, (1 - float(right)) / (classes - 1)).fill_diagonal_(float(right))
    departure = (counts + even).div_(sizes + 1).sub_(even)
    chance = SETTINGS.count_doubt * (1 - even[0].square().sum())
    pattern = (departure.square().sum(1, keepdim=True) * (sizes + 1)).mean()
    matrix = even.add_(departure, alpha=float((1 - chance / pattern.clamp_min(1e-12)).clamp(0, 1)))
    matrix.diagonal().copy_(matrix.amax(1))  # a class gets no label more often than its own, or two could swap
    return matrix.div_(matrix.sum(1, keepdim=True))


def sizes_behind(labelled: Tensor, matrix: Tensor) -> Tensor:
    """The sizes of the true classes that give these counts of labels under the matrix, by EM."""
    sizes = labelled
    for _ in range(50):
        sizes = sizes * (matrix @ (labelled / (sizes @ matrix).clamp_min(1e-9)))
    return sizes.maximum(SETTINGS.least_precision * labelled)
