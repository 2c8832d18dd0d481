"""The noise model of several annotators: a matrix for each."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from nlc.judging.candidates import Candidates
from nlc.judging.settings import SETTINGS
from nlc.judging.sharpening import lookalike_pull
from nlc.protocol import Votes

LIKENESSES = (2.0, 8.0, 32.0, 128.0)  # in votes: how far a row of an annotator's matrix may follow that of all
FITTED = 20_000  # votes that are enough to choose among those
MISLEADING = 0.05  # the share of such samples, before any is seen
SHARED = (0.06, 0.25), (1.0, 4.0)  # the pull of wrong votes to lookalikes, by chance and of people, and its temperature
FEW_WRONG = 20.0  # votes, with which that pull counts half
REACH = 30.0  # of the logarithm of a ratio of likelihoods, so that floats can hold it


class Annotators:
    """`P(votes | true class)` as in Dawid and Skene's model, counted from a posterior. It stands in for `NoiseModel`.

    An annotator with few votes is taken to confuse what all confuse, at a rate of their own. A vote is left out of the
    counts that judge it. People also err together: some samples mislead, and get the votes of another class. Tables
    over votes are (K, V), so no matrix is ever held whole.
    """

    def __init__(self, candidates: Candidates, weights: Tensor, votes: Votes, by_chance: Tensor) -> None:
        """`by_chance` is the likelihood of each sample's label if it is junk, to which all others are scaled."""
        self.candidates, self.weights, self.votes, self.by_chance = candidates, weights, votes, by_chance
        self.true = candidates.classes[:, votes.samples]
        self.right, pairs = self.true == votes.labels, self.true * candidates.count + votes.labels
        self.pairs, self.own_rows, self.own_pairs = (
            cells.unique(return_inverse=True)[1]
            for cells in (pairs, self.true * len(votes.names) + votes.by, pairs * len(votes.names) + votes.by)
        )
        self.shares = votes.labels.bincount()[votes.labels] / len(votes.labels)
        self.seems = torch.zeros_like(candidates.classes[:1])  # the candidate that best explains each sample's votes
        self.misled = torch.zeros(candidates.classes.shape)  # under each candidate, the chance that the sample misleads
        self.rate = 0.0  # of wrong majorities

    def start(self, guess: Tensor) -> Tensor:
        """A first posterior, with the same rows. The more votes a sample has, the less a guess counts beside them."""
        cast = torch.zeros_like(guess)
        cast[: len(self.right)].index_add_(1, self.votes.samples, self.right.float())
        count = cast.sum(0).clamp_min(1)
        return guess.lerp(cast / count, 1 - count**-2)

    def likelihoods(self, posterior: Tensor, bounds: tuple[float, float] = (0, 1)) -> Tensor:
        """Of each sample's votes under each of its candidates. Their disagreements take the place of the bounds."""
        counts = posterior * self.weights
        self.rate = float((counts[1:].sum() + 0.5) / (counts.sum() + 1))
        misled = counts * self.misled
        seeming = (counts - misled).scatter_add_(0, self.seems, misled.sum(0, keepdim=True))
        odds = (self._chances(seeming) / self.shares).log()  # against junk, whose votes fall at random
        logs = torch.zeros_like(posterior).index_add_(1, self.votes.samples, odds)
        best, self.seems = logs.max(0, keepdim=True)
        share = float((misled.sum() + SETTINGS.rate_prior) / (counts.sum() + SETTINGS.rate_prior / MISLEADING))
        misleading = share * self._mistaken_for(counts)
        likelihoods = (1 - share) * (logs - best).clamp_min(-REACH).exp() + misleading
        self.misled = misleading / likelihoods
        # Annotators disagree on hard samples too, so that counts for junk no more than a single label would.
        return likelihoods * (best.clamp_max(REACH).exp() * self.by_chance).maximum((1 - self.rate) / likelihoods[0])

    def calibrated(self, posterior: Tensor, evidence: Tensor) -> Tensor:
        """With lower odds on each sample's likeliest class, where the wrong votes go to classes that look alike.

        Then annotators and evidence err on the same samples, and their agreement proves less than the model takes it
        to. The likeliest class stays the likeliest, and a certain one stays certain.
        """
        table = evidence[:-1, self.votes.samples]
        voted = table.where(self.right, -torch.inf).amax(0, keepdim=True)
        wrong = (posterior[:-1, self.votes.samples] * ~self.right).sum(0) * self.weights[self.votes.samples]
        stands_for = torch.cat([torch.zeros(1, 1), self.candidates.stands_for])
        pull = lookalike_pull(torch.cat([voted, table]), wrong, stands_for)
        temperature = float(np.interp(pull * float(wrong.sum() / (wrong.sum() + FEW_WRONG)), *SHARED))
        top, best = posterior[:-1].max(0, keepdim=True)
        others = posterior[:-1].scatter(0, best, 0)
        rest = others.sum(0, keepdim=True)
        doubt = ((rest.log() - top.log()) / temperature).sigmoid() * (top + rest)
        doubt = doubt.minimum(top + rest - 0.501).maximum(rest)  # beside junk, too, it stays above a half
        classes = (others / rest.clamp_min(1e-30) * doubt).scatter_(0, best, top + rest - doubt)
        return torch.cat([classes, posterior[-1:]]).where(top > 0.5, posterior)

    def _mistaken_for(self, counts: Tensor) -> Tensor:
        """The chance that a misleading sample of each other candidate seems to be what this one seems."""
        classes, count = self.candidates.classes, self.candidates.count
        pairs = (classes * count + classes.gather(0, self.seems)).unique(return_inverse=True)[1]
        return _targets(classes, pairs, counts.scatter(0, self.seems, 0), count).scatter_(0, self.seems, 0)

    def _chances(self, counts: Tensor) -> Tensor:
        """Of each vote under each candidate, with the likeness that best predicts the votes."""
        counts = counts[:, self.votes.samples]
        tables = _others(self.own_pairs, counts), _others(self.own_rows, counts), self._expected(counts)

        def chances(likeness: float, columns: slice) -> Tensor:
            alike, size, expected = (table[:, columns] for table in tables)
            return ((alike + likeness * expected) / (size + likeness)).clamp_min_(1e-9)

        some = slice(None, None, counts.shape[1] // FITTED + 1)
        best = max(LIKENESSES, key=lambda likeness: float((chances(likeness, some).log() * counts[:, some]).sum()))
        return chances(best, slice(None))

    def _expected(self, counts: Tensor) -> Tensor:
        """From the confusions of all annotators, and from how often this one errs in all classes."""
        wrong, prior = counts * ~self.right, SETTINGS.rate_prior
        usual = float((wrong.sum() + 0.5) / (counts.sum() + 1))
        of_class = (_others(self.true, wrong) + prior) / (_others(self.true, counts) + prior / usual)
        own_errors, own_votes = (_others(self.votes.by, table.sum(0)) for table in (wrong, counts))
        of_annotator = (own_errors + usual * prior) / (own_votes + prior)
        rates = (of_class.logit(1e-6) + of_annotator.logit(1e-6) - torch.tensor(usual).logit()).sigmoid()
        return (1 - rates).where(self.right, rates * _targets(self.true, self.pairs, wrong, self.candidates.count))


def _targets(true: Tensor, pairs: Tensor, wrong: Tensor, count: int) -> Tensor:
    """The share of each pair of classes among the other errors of its true class."""
    spread = SETTINGS.target_prior
    return (_others(pairs, wrong) + spread / (count - 1)) / (_others(true, wrong) + spread)


def _others(cells: Tensor, counts: Tensor) -> Tensor:
    """For each entry, the sum of the other counts in its cell."""
    return (cells.flatten().bincount(counts.flatten()).take(cells) - counts).clamp_min_(0)


def voted_first(scores: Iterable[tuple[Tensor, Tensor]], votes: Votes, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Lots of the rows of so many samples with their scores (n, C), in which each class that got a vote leads."""
    for rows, lot in scores:
        places = torch.full((count,), -1).index_put_((rows,), torch.arange(len(rows)))[votes.samples]
        lead = lot.max() - lot.min()
        yield rows, lot.index_put((places[places >= 0], votes.labels[places >= 0]), lead, accumulate=True)
