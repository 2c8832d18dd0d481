"""Two names for one class: no source tells their samples apart, though it tells both from all others."""

import math

import torch
from torch import Tensor

from nlc.judging.candidates import Candidates
from nlc.judging.labels import Labels
from nlc.judging.settings import SETTINGS


def common_names(scores: Tensor, candidates: Candidates, labels: Labels) -> Tensor:
    """For each class, the commonest of its names. `scores` (S, K, N) were learned from the given labels."""
    names, given = torch.arange(labels.classes), candidates.classes[0]
    best = scores.mean(0).topk(2, dim=0).indices
    taken_for = candidates.classes.gather(0, best)
    members = given.argsort(stable=True).split(given.bincount(minlength=labels.classes).tolist())
    others = torch.randperm(len(given), generator=torch.Generator().manual_seed(0))[:2000]

    def score(label: int, rows: Tensor) -> Tensor:
        present = candidates.classes[:, rows] == label
        return scores[:, :, rows].where(present, -math.inf).amax(1).maximum(scores[:, :, rows].amin(1))

    for first, second in _confused_pairs(taken_for, given, labels):
        pair = members[first], members[second]
        luck = math.sqrt((1 / labels.witnesses[first] + 1 / labels.witnesses[second]) / 12)
        leads = [score(first, rows) - score(second, rows) for rows in pair]
        if max(0.5, *map(auc, *leads)) + 1.3 * luck > SETTINGS.inseparable:
            continue
        if any(_has_own_ground(one, other) or _has_own_ground(-other, -one) for one, other in zip(*leads, strict=True)):
            continue
        rest = others[(given[others] != first) & (given[others] != second)]
        together = (score(first, rows) + score(second, rows) for rows in (torch.cat(pair), rest))
        if len(rest) and max(map(auc, *together)) > SETTINGS.recognised:
            joined = (names == names[first]) | (names == names[second])
            names[joined] = (labels.witnesses * joined).argmax()
    return names


def _confused_pairs(taken_for: Tensor, given: Tensor, labels: Labels) -> list[tuple[int, int]]:
    """Pairs in which one class is among the two best guesses for a good part of the other's samples."""
    pairs, counts = (given * labels.classes + taken_for).unique(return_counts=True)
    first, second = pairs // labels.classes, pairs % labels.classes
    often = (counts * SETTINGS.partners > given.bincount(minlength=labels.classes)[first]) & (first != second)
    enough = torch.minimum(labels.witnesses, given.bincount(minlength=labels.classes)) >= SETTINGS.fewest_witnesses
    often &= enough[first] & enough[second]  # a class that a review made has no samples under its own label
    return sorted({(min(pair), max(pair)) for pair in zip(first[often].tolist(), second[often].tolist(), strict=True)})


def _has_own_ground(own: Tensor, other: Tensor) -> bool:
    """Whether the highest values belong to `own` far more often than by chance, as for a rare class under errors."""
    count, share = max(8, len(own) // 20), len(own) / (len(own) + len(other))
    found = float((torch.cat([own, other]).topk(count).indices < len(own)).float().mean())
    return found - share > SETTINGS.own_ground * math.sqrt(share * (1 - share) / count)


def auc(higher: Tensor, lower: Tensor) -> float:
    """How often a value of the first kind exceeds one of the second. A tie counts half."""
    ordered, higher = lower.sort().values, higher.contiguous()
    below = torch.searchsorted(ordered, higher) + torch.searchsorted(ordered, higher, right=True)
    return float(below.float().mean() / (2 * len(lower)))
