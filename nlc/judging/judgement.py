"""What the judging concludes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nlc.judging.candidates import Candidates
from nlc.judging.labels import Labels
from nlc.judging.noise_model import expected_matrix
from nlc.judging.settings import SETTINGS
from nlc.noise.verdict import DROP, Verdict, counted_matrix


@dataclass(frozen=True)
class Judgement:
    labels: Labels
    candidates: Candidates
    posterior: Tensor  # of each candidate; what is missing to 1 is `p_junk`
    p_junk: Tensor
    chances: Tensor  # of each candidate, before the label was seen
    odd: Tensor  # whether each sample lies very far from all others
    distance: Tensor  # from its neighbours, as a multiple of the usual
    names: Tensor  # for each class, the commonest of its names
    choices: dict[str, Any]  # what was fitted and chosen, in plain values

    def verdict(self, count: int | None = None) -> Verdict:
        """On the first samples, or all. A label is flagged if it is more likely wrong than right."""
        given, classes, p_junk = self.labels.current[:count], self.candidates.classes[:, :count], self.p_junk[:count]
        others = self.posterior[:, :count] * (classes != given)
        p_wrong = (others.sum(0) + p_junk).clamp_max(1)
        likeliest = classes.gather(0, (others / self.candidates.stands_for).max(0).indices[None])[0]
        suggested = likeliest.where(p_junk < p_wrong / 2, DROP).where(p_wrong > 0.5, given)
        matrix = counted_matrix(suggested, given, self.labels.classes)
        return Verdict(torch.arange(len(given)), given, suggested, p_wrong, matrix, p_junk)

    def strays(self, verdict: Verdict) -> Tensor:
        """The open rows that fit no class, or lie very far from all others: the likeliest junk first."""
        odd, reviewed = self.odd[verdict.ids], self.labels.reviewed[verdict.ids]
        rows = (((verdict.suggested == DROP) | (odd & ~verdict.flagged)) & ~reviewed).nonzero().squeeze(1)
        return rows[verdict.p_junk[rows].argsort(descending=True, stable=True)]

    def merges(self) -> list[tuple[int, int]]:
        """Each class that is another name of a larger one, with that one."""
        return [(label, name) for label, name in enumerate(self.names.tolist()) if label != name]

    def sizes(self, counts: Tensor) -> Tensor:
        """Of the true classes, if each sample counts so many times. No label is taken to be nothing but errors."""
        least = SETTINGS.least_precision * self.labels.current.bincount(counts.float(), self.labels.classes)
        return self.candidates.totals(self.posterior * counts).maximum(least)

    def expected_matrix(self) -> Tensor:
        """`P(label | true class)` to train with: the expected counts, steadied. Users get those of the verdicts."""
        return expected_matrix(self.candidates, self.posterior * self.labels.weights, self.labels.current)

    def prior_exponent(self) -> float:
        """How far a classifier has to follow the sizes of the classes, from 0 to 1, to lose next to no accuracy."""
        exponents, weights = torch.linspace(0, 1, 9), self.labels.weights
        log_sizes = self.candidates.of(self.sizes(weights) + 1).log()
        evidence = (self.chances / self.candidates.stands_for).log() - log_sizes
        guesses = ((evidence + exponent * log_sizes).max(0).indices for exponent in exponents)
        right = torch.cat([self.posterior.gather(0, rows[None]) for rows in guesses]) @ weights / weights.sum()
        return float(exponents[right >= right.max() - SETTINGS.accuracy_for_balance][0])
