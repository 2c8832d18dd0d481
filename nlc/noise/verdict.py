"""From predictions and given labels to the list of wrong labels. All methods share this."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from nlc.losses import log_columns
from nlc.noise.estimate import surer_confusion
from nlc.noise.matrices import confusion

DROP = -1  # as a suggestion: the sample fits no class
SHARPENINGS = (1, 1.5, 2, 3, 4, 6, 8, 12)
PIECE = 2**20  # logits that are worked on at once
FETCHED = 2**24  # logits that are asked for at once
FITTED = 2**22  # logits that suffice to choose a sharpening


@dataclass(frozen=True)
class LazyLogits:
    """Of so many samples and classes that they are not held, but computed whenever some rows are asked for."""

    of_ids: Callable[[Tensor], Tensor]
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> Tensor:
        return self.of_ids(torch.arange(*rows.indices(self.shape[0])))


Logits = Tensor | LazyLogits


@dataclass(frozen=True)
class Verdict:
    """What a method makes of the given labels of some samples."""

    ids: Tensor
    given: Tensor
    suggested: Tensor  # the given label, unless it is flagged; then another class, or `DROP`
    p_wrong: Tensor
    transition: Tensor
    p_junk: Tensor  # the part of `p_wrong` that the sample fits no class

    @property
    def flagged(self) -> Tensor:
        return self.suggested != self.given

    def trusting(self, confirmed: Tensor) -> "Verdict":
        """With no doubt about the labels of these samples."""
        suggested = self.given.where(confirmed, self.suggested)
        return replace(self, suggested=suggested, p_wrong=self.p_wrong * ~confirmed, p_junk=self.p_junk * ~confirmed)

    def most_suspect_first(self) -> Tensor:
        return self.p_wrong.argsort(descending=True, stable=True)


def counted_matrix(suggested: Tensor, given: Tensor, classes: int) -> Tensor:
    """The share of each given label among the samples that a verdict puts into each class."""
    return confusion(suggested[suggested != DROP], given[suggested != DROP], classes)


def true_label_posterior(logits: Tensor, given: Tensor, transition: Tensor) -> Tensor:
    """Bayes' rule: `Q[n, i] ∝ p[n, i] · T[i, given[n]]`."""
    return (logits + log_columns(transition, given)).softmax(1)


def _pieces(logits: Logits) -> Iterator[tuple[slice, Tensor]]:
    count, classes = logits.shape
    size, fetched = math.ceil(PIECE / classes), math.ceil(FETCHED / classes)
    for first in range(0, count, fetched):
        for number, piece in enumerate(logits[first : first + fetched].split(size)):
            yield slice(start := first + number * size, start + len(piece)), piece


def explain(logits: Logits, given: Tensor) -> tuple[float, Tensor]:
    """A factor on the logits and a matrix that together explain the given labels, for a network that has no matrix.

    The matrix is counted from the surer predictions. The network has absorbed some of the noise as doubt, so its
    logits are sharpened by the factor that makes the given labels likeliest.
    """
    confidence, predicted = torch.empty_like(given, dtype=torch.float32), torch.empty_like(given)
    for rows, piece in _pieces(logits):
        confidence[rows], predicted[rows] = piece.softmax(1).amax(1), piece.argmax(1)
    transition = surer_confusion(confidence, predicted, given, logits.shape[1])
    some = slice(None, None, math.ceil(math.prod(logits.shape) / FITTED))
    fitted, evidence = logits[some], log_columns(transition, given[some])
    fits = [((fitted * factor).log_softmax(1) + evidence).logsumexp(1).mean() for factor in SHARPENINGS]
    return SHARPENINGS[int(torch.stack(fits).argmax())], transition


@torch.no_grad()
def judge(ids: Tensor, logits: Logits, given: Tensor, transition: Tensor | None) -> Verdict:
    """Flag each label that is more likely wrong than right, and suggest the likeliest other class."""
    factor, transition = explain(logits, given) if transition is None else (1, transition.detach().clone())
    p_wrong, likeliest = torch.empty_like(given, dtype=torch.float32), torch.empty_like(given)
    for rows, piece in _pieces(logits):
        others = true_label_posterior(piece * factor, given[rows], transition).scatter(1, given[rows, None], 0)
        p_wrong[rows], likeliest[rows] = others.sum(1).clamp_max(1), others.argmax(1)
    suggested = torch.where(p_wrong > 0.5, likeliest, given)
    return Verdict(ids.cpu(), given.cpu(), suggested.cpu(), p_wrong.cpu(), transition.cpu(), torch.zeros(len(ids)))
