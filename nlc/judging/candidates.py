"""The few classes that are considered for each sample, so that no table grows as samples × classes.

A table over candidates is (K, N), with a column for each sample. Row 0 is always that of the sample's label. Where
there are more classes than candidates, the last rows are drawn at random, and stand for all that were left out.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.judging.settings import SETTINGS
from nlc.similarity.scaling import parts, stitched

DENSE = 20  # with up to this many classes for each candidate, it is quicker to score all classes


def looked_up(values: Tensor, numbers: Tensor) -> Tensor:
    """`values[numbers]` for a table of numbers, in the way that is quickest on a CPU."""
    return values.expand(*numbers.shape[:-1], -1).gather(-1, numbers)


def summed(table: Tensor, numbers: Tensor, count: int) -> Tensor:
    """For each number below `count`, the sum of the entries that have it."""
    return table.new_zeros(count).scatter_add_(0, numbers.flatten(), table.flatten())


def taken(features: Tensor, rows: Tensor) -> Tensor:
    """These rows in 32 bits. The sources keep their features in 16, as they are most of a large set's memory."""
    return F.embedding(rows, features).float()


def _at(table: Tensor, rows: Tensor) -> Tensor:
    """Likewise `table[:, rows]`."""
    return table.gather(1, rows.expand(len(table), -1))


@dataclass(frozen=True)
class Candidates:
    classes: Tensor  # (K, N)
    count: int  # of all classes

    @classmethod
    def best(cls, scores: Iterable[tuple[Tensor, Tensor]], given: Tensor, known: Tensor, count: int) -> "Candidates":
        """The given label, the known class, and the best others by the scores (n, C) of each lot of rows."""
        if count <= SETTINGS.candidates:
            return cls((given + torch.arange(count)[:, None]) % count, count)
        classes = torch.empty(SETTINGS.candidates, len(given), dtype=torch.long)
        drawn, generator = SETTINGS.drawn_candidates, torch.Generator().manual_seed(0)
        for rows, lot in scores:
            largest = torch.finfo(lot.dtype).max
            lot = lot.scatter(1, known[rows, None], largest).scatter_(1, given[rows, None], torch.inf)
            best = lot.topk(len(classes) - drawn).indices
            # The n-th class that is not among the best has the number n, plus that of the best ones before it.
            places = (torch.rand(len(rows), drawn, generator=generator) + torch.arange(drawn)) / drawn
            places = (places * (count - best.shape[1])).long().clamp_max(count - best.shape[1] - 1)
            skipped = torch.searchsorted(best.sort().values - torch.arange(best.shape[1]), places, right=True)
            classes[:, rows] = torch.cat([best, places + skipped], dim=1).T
        return cls(classes, count)

    @property
    def stands_for(self) -> Tensor:
        """(K, 1): how many classes each row stands for."""
        counts, drawn = torch.ones(len(self.classes), 1), SETTINGS.drawn_candidates
        counts[-drawn:] += (self.count - len(self.classes)) / drawn
        return counts

    def of(self, values: Tensor) -> Tensor:
        """A value of each class, as a table."""
        return looked_up(values, self.classes)

    def totals(self, table: Tensor) -> Tensor:
        """The sum of a table for each class."""
        return summed(table, self.classes, self.count)

    def sums(self, table: Tensor, features: Tensor, rows: Tensor) -> Tensor:
        """(C, d): for each class, the features of these rows, weighted by the table."""
        sums = table.new_zeros(self.count, features.shape[1])
        for part in parts(rows, features.shape[1]):
            if self.count <= DENSE * len(self.classes):
                sums.addmm_(self.dense(table, part).T, taken(features, part))
            else:
                ranks, within = (table[:, part] > SETTINGS.negligible).nonzero().T
                chosen = part[within]
                sums.index_add_(0, self.classes[ranks, chosen], taken(features, chosen) * table[ranks, chosen, None])
        return sums

    def products(self, vectors: Tensor, features: Tensor, rows: Tensor) -> Tensor:
        """(K, n): the features of these rows, times the vector (C, d) of each of their candidates."""
        if self.count <= DENSE * len(self.classes):
            pieces = parts(rows, max(self.count, features.shape[1]))
            lots = ((vectors @ taken(features, part).T).gather(0, _at(self.classes, part)).T for part in pieces)
        else:
            width, vectors = features.shape[1] * len(self.classes), vectors.contiguous()
            pairs = ((taken(vectors, _at(self.classes, part).T), taken(features, part)) for part in parts(rows, width))
            lots = (own.mul_(points[:, None]).sum(2) for own, points in pairs)
        return stitched(lots, len(rows)).T

    def dense(self, table: Tensor, rows: Tensor) -> Tensor:
        """(n, C): these samples' part of a table, with 0 for the classes that are no candidates."""
        return table.new_zeros(len(rows), self.count).scatter_(1, _at(self.classes, rows).T, _at(table, rows).T)
