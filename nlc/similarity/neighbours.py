"""The nearest rows of each row: all are compared in a small set, and those of nearby cells in a large one."""

import math

import torch
from torch import Tensor

from nlc.similarity.cells import Subset, visits
from nlc.similarity.scaling import parts

EXACT = 8192**2  # up to this many pairs of rows are all compared
FEW = 1024  # so many rows are compared with all others in less time than it takes to draw the cells
PROBES = 16  # the cells in which a row looks for its neighbours
NARROW = 16  # in so few columns neighbours are too close for 32 bits


def nearest(
    x: Tensor | Subset, k: int, groups: Tensor | None = None, *, of: Tensor | None = None, probes: int = PROBES
) -> tuple[Tensor, Tensor]:
    """The Euclidean distances (N, k) to the nearest rows outside each row's own group, and those rows, nearest first.

    Where there are fewer than `k` such rows, the rest have distance infinity and row -1.

    Args:
        x: The rows (N, d), with columns in comparable units.
        k: The number of neighbours.
        groups: A number for each row. By default each row is its own group.
        of: Find the neighbours of these rows only.
        probes: In how many cells a row of a large set searches. More take longer and miss fewer.
    """
    x = x if isinstance(x, Subset) else Subset.whole(x)
    width, device = x.x.shape[1], x.x.device
    x = Subset(x.x.detach().to(torch.float64 if width <= NARROW and x.x.is_cpu else torch.float32), x.rows)
    everything = torch.arange(len(x), device=device)
    groups, of = everything if groups is None else groups.to(device), everything if of is None else of.to(device)
    scores = x.x.new_full((len(of), k), math.inf)
    rows, limits = torch.full_like(scores, -1, dtype=torch.long), scores.new_full((len(of),), math.inf)  # the worst

    def search(seekers: Tensor, members: Tensor) -> None:
        """Update the neighbours of some positions in `of` with these rows."""
        points, owners = x[members], groups[members]
        centre = points.mean(0)  # distances come from products, which lose their digits far from the origin
        lengths = points.sub_(centre).square().sum(1)
        for part in parts(seekers, max(len(members), width) // 4):
            queries = x[of[part]].sub_(centre)
            squares = torch.addmm(lengths, queries, points.T, alpha=-2).add_(queries.square().sum(1, keepdim=True))
            related = torch.isin(groups[of[part]], owners).nonzero().squeeze(1)
            squares[related] = squares[related].masked_fill_(groups[of[part[related]], None] == owners, math.inf)
            gains = (squares.amin(1) < limits[part]).nonzero().squeeze(1)
            part, squares = part[gains], squares.index_select(0, gains)
            best, columns = torch.cat([scores[part], squares], 1).topk(k, largest=False, sorted=False)
            known = rows.index_select(0, part).gather(1, columns.clamp_max(k - 1))
            rows[part] = known.where(columns < k, members.take((columns - k).clamp_min_(0)))
            scores[part], limits[part] = best, best.amax(1)

    short = everything[: len(of)]
    if len(of) * len(x) > EXACT and len(of) > FEW:
        for seekers, cell in visits(x, of, probes):
            search(seekers, cell)
        short = limits.isinf().nonzero().squeeze(1)  # their own group fills the cells around them
        scores[short] = math.inf
    for members in everything.split(8192) if len(short) else ():
        search(short, members)
    rows[scores.isinf()] = -1
    for seekers, found, distances in zip(*(parts(each, 4 * k * width) for each in (of, rows, scores)), strict=True):
        offsets = x[found.flatten().clamp_min(0)].view(*found.shape, width).sub_(x[seekers][:, None])
        lengths, order = offsets.norm(dim=2).float().masked_fill_(found < 0, math.inf).sort(dim=1, stable=True)
        distances[:], found[:] = lengths, found.gather(1, order)  # from differences, so equal rows have exactly 0
    return scores.float(), rows
