"""Signs that a sample fits no class. A further one needs no code: the evidence for every class is low."""

import copy

import torch
from torch import Tensor

from nlc.judging.labels import Labels
from nlc.judging.settings import SETTINGS
from nlc.judging.sources import Kernel, Neighbours
from nlc.similarity.scaling import deviations, medians


class Junk:
    """The label of such a sample says nothing of it. So junk of one kind shows where labels are mixed at random."""

    def __init__(self, labels: Labels, oddness: Tensor | None, around: tuple[Neighbours, Kernel] | None) -> None:
        """`oddness` is in deviations. `around` tells what lies near each sample, if the samples are vectors."""
        shares = labels.witnesses / labels.witnesses.sum()
        shares = (shares + (shares > 0) / (shares > 0).sum()) / 2
        self.likelihood, self.around = shares[labels.given].clamp_min(1e-6), around
        oddness = torch.zeros(len(labels)) if oddness is None else self._beyond_class(oddness, labels)
        self.distance = torch.ones(len(labels))  # from the neighbours, as a multiple of the usual
        if around:
            distance = around[0].distance.clamp_min(1e-6)
            self.distance = distance / distance.median()
            oddness = oddness.maximum(self._beyond_class(deviations(distance.log()), labels))
        self.oddness = oddness.clamp(*SETTINGS.oddness) - SETTINGS.oddness[0]
        self.odd = oddness > SETTINGS.stray
        # Between two classes, labels are as mixed as those of junk. It takes more classes to tell the two apart.
        self.clarity = clarity = min(1, max(1e-3, (float(torch.special.entr(shares).sum().exp()) - 2) / 4))
        offset, learned = ((mean, clarity * doubt) for mean, doubt in (SETTINGS.junk_offset, SETTINGS.junk_signs))
        self.priors = [offset, SETTINGS.junk_oddness]
        if around:
            self.mixing = _mixing(around[0], labels, float(shares.square().sum()))
            self.priors += [(clarity * SETTINGS.junk_mixing[0], clarity * SETTINGS.junk_mixing[1]), *[learned] * 3]

    def drawn(self, rows: Tensor) -> "Junk":
        """Of some of the samples, which must have no surroundings."""
        some = copy.copy(self)
        some.likelihood, some.oddness = self.likelihood[rows], self.oddness[rows]
        return some

    def signs(self, chances: Tensor, explained: Tensor | None) -> Tensor:
        """(J, N), from each sample's last chance of being junk, and after a fit that of its label if it is none."""
        signs = [torch.ones_like(chances), self.oddness]
        if self.around:
            surprise = unexplained = torch.zeros_like(chances)
            if explained is not None:  # mixed labels are no sign until a fit has failed to predict them
                surprise = self.around[0].mean((self.likelihood / explained).log().clamp(-3, 3))
                unexplained = (1 + 2 * surprise).clamp(0, 1)
            signs += [self.mixing * unexplained, (surprise - surprise.median()) / (surprise.std(correction=0) + 1e-6)]
            signs += [4 * source.mean(chances) for source in self.around]
        return torch.stack(signs)

    def _beyond_class(self, oddness: Tensor, labels: Labels) -> Tensor:
        """What most samples of a label share is no oddity in them or their neighbours, but that class's look."""
        usual = medians(oddness, labels.current).clamp_min(0)
        return oddness - (usual.maximum(self.around[0].mean(usual)) if self.around else usual)


def _mixing(neighbours: Neighbours, labels: Labels, chance: float) -> Tensor:
    """From 0 to 1, where labels are as mixed as by chance in a set whose neighbours usually agree."""
    agreement = neighbours.mean(neighbours.agreement(labels.current))
    usual = float(agreement.median()) - chance
    return (1 - (agreement - chance) / max(0.3 * usual, 1e-6)).clamp(0, 1) * min(1, max(0, 3 * usual - 0.5))
