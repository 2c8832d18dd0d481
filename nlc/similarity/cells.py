"""A large set in cells of close rows, and the cells in which each row should look for its neighbours.

No row is compared with all cells, so the work grows in proportion to the set.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from nlc.similarity.scaling import parts, stitched

CELL, REGION = 192, 2**17  # rows on average. A set is cut into regions, and each region into cells
CROWDED = 4  # times the average: a larger cluster is cut into slices
AROUND = 512  # the cells next to a row's own, among which it chooses those to search
ROUNDS, SAMPLED = 4, 6  # of the k-means that draws the clusters, which learns from one row in so many


@dataclass(frozen=True)
class Subset:
    """Stands for `x[rows]`, of which a copy could take gigabytes."""

    x: Tensor
    rows: Tensor

    @classmethod
    def whole(cls, x: Tensor) -> "Subset":
        return cls(x, torch.arange(len(x), device=x.device))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Tensor) -> Tensor:
        return self.x.index_select(0, self.rows[positions])

    def narrowed(self, positions: Tensor) -> "Subset":
        return Subset(self.x, self.rows[positions])

    def lots(self, width: int) -> Iterator[Tensor]:
        """Copies of its `parts`."""
        return (self.x.index_select(0, rows) for rows in parts(self.rows, width))


def visits(points: Subset, of: Tensor, probes: int) -> list[tuple[Tensor, Tensor]]:
    """Positions in `of`, each lot with a cell to search. A row's own cell comes first, as it rules out the most."""
    cells, home = _cells(points), torch.empty_like(points.rows)
    for number, cell in enumerate(cells):
        home[cell] = number
    at_home = _by_number(torch.arange(len(of), device=of.device), home[of], len(cells))
    centres, probes = torch.stack([points[cell].mean(0) for cell in cells]), min(probes, len(cells))
    all_centres, near = Subset.whole(centres), of.new_empty(len(of), probes)
    for lot, around in zip(at_home, _closest(all_centres, centres, min(max(AROUND, probes), len(cells))), strict=True):
        if len(lot):
            near[lot] = around[_closest(points.narrowed(of[lot]), all_centres[around], probes)]
    seekers, columns = (near != home[of, None]).nonzero().T
    away = _by_number(seekers, near[seekers, columns], len(cells))
    return [(lot, cell) for lot, cell in zip(at_home + away, cells + cells, strict=True) if len(lot)]


def _cells(points: Subset) -> list[Tensor]:
    if len(points) <= REGION:
        return _clusters(points, CELL)
    return [region[cell] for region in _clusters(points, REGION) for cell in _clusters(points.narrowed(region), CELL)]


def _clusters(points: Subset, size: int) -> list[Tensor]:
    """The positions in each cluster of a brief k-means."""
    generator, count, width = torch.Generator().manual_seed(0), math.ceil(len(points) / size), points.x.shape[1]
    shuffled = torch.randperm(len(points), generator=generator).to(points.rows.device)
    drawn = shuffled[: count * size // SAMPLED]
    sample, centres = points[drawn], points[drawn[:count]]
    for _ in range(ROUNDS):
        owners = _closest(points.narrowed(drawn), centres, 1).expand_as(sample)
        centres.scatter_reduce_(0, owners, sample, "mean", include_self=False)
    direction = torch.randn(width, generator=generator).to(sample)
    order = stitched((lot @ direction for lot in points.lots(width)), len(points)).argsort(stable=True)
    clusters = _by_number(order, _closest(points, centres, 1)[order, 0], count)
    return [part for rows in clusters if len(rows) for part in rows.chunk(math.ceil(len(rows) / (CROWDED * size)))]


def _closest(points: Subset, centres: Tensor, count: int) -> Tensor:
    origin = centres.mean(0)
    centres = centres - origin
    lengths = centres.square().sum(1)
    squares = (torch.addmm(lengths, lot.sub_(origin), centres.T, alpha=-2) for lot in points.lots(max(centres.shape)))
    return stitched((lot.topk(count, largest=False).indices for lot in squares), len(points))


def _by_number(items: Tensor, numbers: Tensor, count: int) -> list[Tensor]:
    return list(items[numbers.argsort(stable=True)].split(numbers.bincount(minlength=count).tolist()))
