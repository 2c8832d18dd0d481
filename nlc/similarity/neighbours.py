"""The nearest rows of each row: all are compared in a small set, and those of nearby cells in a large one."""

import math

import torch
from torch import Tensor

from nlc.similarity.scaling import parts

EXACT = 8192**2  # up to this many pairs of rows are all compared
CELL = 192  # rows in a cell, on average
LARGEST_CELL = 4 * CELL
PROBES = 16  # the cells in which a row looks for its neighbours
ROUNDS, ROWS_PER_CENTRE = 4, 32  # of the k-means that draws the cells
NARROW = 16  # in so few columns neighbours are too close for 32 bits


def nearest(
    x: Tensor, k: int, groups: Tensor | None = None, *, of: Tensor | None = None, probes: int = PROBES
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
    everything = torch.arange(len(x), device=x.device)
    groups, of = everything if groups is None else groups.to(x.device), everything if of is None else of.to(x.device)
    x = x.detach().to(torch.float64 if x.shape[1] <= NARROW and x.is_cpu else torch.float32)
    scores = x.new_full((len(of), k), math.inf)
    rows, limits = torch.full_like(scores, -1, dtype=torch.long), x.new_full((len(of),), math.inf)  # the worst score

    def search(seekers: Tensor, members: Tensor) -> None:
        """Update the neighbours of some positions in `of` with these rows."""
        centre = x[members].mean(0)  # distances come from products, which lose their digits far from the origin
        points, owners = x[members] - centre, groups[members]
        lengths = points.square().sum(1)
        for part in parts(seekers, max(len(members), x.shape[1]) // 4):
            queries = x.index_select(0, of[part]).sub_(centre)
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
    if len(of) * len(x) > EXACT:
        cells = _cells(x)
        for seekers, cell in _visits(x, of, cells, probes):
            search(seekers, cell)
        short = limits.isinf().nonzero().squeeze(1)  # their own group fills the cells around them
        scores[short] = math.inf
    for members in everything.split(8192) if len(short) else ():
        search(short, members)
    rows[scores.isinf()] = -1
    distances = distances_between(x, of[:, None].expand_as(rows).flatten(), rows.flatten().clamp_min(0)).view_as(rows)
    distances, order = distances.masked_fill_(rows < 0, math.inf).sort(dim=1, stable=True)
    return distances, rows.gather(1, order)


def distances_between(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The distance within each pair of rows. Equal rows have exactly 0."""
    pairs = parts(torch.stack([first, second], 1), 4 * x.shape[1])
    return torch.cat([_offsets(x, *part.T).norm(dim=1) for part in pairs]).float()


def _offsets(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return x.index_select(0, first).sub_(x.index_select(0, second))


def _cells(x: Tensor) -> list[Tensor]:
    """The rows of each cluster of a brief k-means. A crowded one is cut into slices."""
    generator = torch.Generator().manual_seed(0)
    count = math.ceil(min(len(x) / CELL, 4 * math.sqrt(len(x))))
    sample = x[torch.randperm(len(x), generator=generator)[: count * ROWS_PER_CENTRE]]
    centres = sample[:count].clone()
    for _ in range(ROUNDS):
        owners = _closest(sample, centres, 1).expand_as(sample)
        centres.scatter_reduce_(0, owners, sample, "mean", include_self=False)
    order = (x @ torch.randn(x.shape[1], generator=generator).to(x)).argsort(stable=True)
    clusters = _by_number(order, _closest(x, centres, 1)[order, 0], count)
    return [cell for rows in clusters if len(rows) for cell in rows.chunk(math.ceil(len(rows) / LARGEST_CELL))]


def _visits(x: Tensor, of: Tensor, cells: list[Tensor], probes: int) -> list[tuple[Tensor, Tensor]]:
    """Positions in `of`, each lot with a cell to search. A row's own cell comes first, as it rules out the most."""
    home = torch.empty(len(x), dtype=torch.long, device=x.device)
    for number, cell in enumerate(cells):
        home[cell] = number
    centres = torch.stack([x[cell].mean(0) for cell in cells])
    near = torch.cat([_closest(x[part], centres, min(probes, len(cells))) for part in parts(of, x.shape[1] // 16)])
    seekers, columns = (near != home[of, None]).nonzero().T
    at_home = _by_number(torch.arange(len(of), device=x.device), home[of], len(cells))
    away = _by_number(seekers, near[seekers, columns], len(cells))
    return [(lot, cell) for lot, cell in zip(at_home + away, cells + cells, strict=True) if len(lot)]


def _closest(x: Tensor, centres: Tensor, count: int) -> Tensor:
    origin = centres.mean(0)
    centres = centres - origin
    lengths = centres.square().sum(1)
    squares = (torch.addmm(lengths, part - origin, centres.T, alpha=-2) for part in parts(x, len(centres)))
    return torch.cat([part.topk(count, largest=False).indices for part in squares])


def _by_number(items: Tensor, numbers: Tensor, count: int) -> list[Tensor]:
    return list(items[numbers.argsort(stable=True)].split(numbers.bincount(minlength=count).tolist()))
