"""Groups of copies: clusters that are far tighter than independent samples come by chance."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from nlc.similarity.cells import Subset
from nlc.similarity.linkage import LARGEST_SHARE, Tree, spanning_links
from nlc.similarity.neighbours import nearest
from nlc.similarity.scaling import parts, standardized, stitched

NEAR = 0.6  # a link between copies is at most this share of the distance between independent neighbours
VERY_NEAR = 0.2  # the same where a cluster could as well be a class, or one kind within a class
APART = 0.7  # a cluster stands apart if its longest link is below this share of its distance to the rest
CHANCE = 1e-4  # how often independent neighbours may be as close as copies
ACCIDENTS = 0.01  # how many such pairs a whole table of few columns may hold, on average
LONGEST_BURST = 20  # three close samples are two accidents, and may be looser. More than this could be a blob
LARGEST_CLASS_SHARE = 0.6  # of the samples with its label: a larger cluster is their class
ALWAYS_SMALL = 3  # so few samples can be copies in the smallest set
FEW_COLUMNS = 4  # rows that differ in no more columns than this could as well have been equal
FINE = 0.99  # a column with this many different values for each distinct row is a measurement
NEIGHBOURS, PROBES = 6, 3  # copies are so close that they share a cell of the search, or lie in the next
DRIFT = 1.5  # along a clip, the last of these neighbours is this many times as far as the first. In a blob it is not
SKETCH = 128  # wider rows are projected on this many random directions
PROBED = 512  # samples on which the dimension is measured


def copy_groups(x: Tensor, labels: Tensor | None = None) -> Tensor:
    """A number for each row of `x` (N, d), from 0 up, which the frames of a clip and other near copies share.

    Args:
        x: Features, pixels or the columns of a table, in any units.
        labels: The given class numbers. They only serve to tell many small, tight classes from as many clips.
    """
    return find_copies(x, labels).groups


@dataclass(frozen=True)
class Copies:
    groups: Tensor
    kinds: Tensor  # a number that equal rows share
    points: Tensor  # the rows, standardised and no wider than the sketch
    usual: float  # the distance between independent neighbours among these points
    limits: Callable[[Tensor], Tensor]  # for pairs of rows, the share of that distance below which they are no accident


def find_copies(x: Tensor, labels: Tensor | None = None, width: int = SKETCH) -> Copies:
    x = x.detach().cpu().flatten(1)
    points, kinds = _sketch(x, width), _equal_rows(x)
    firsts = firsts_of(kinds)
    if len(firsts) < 2:
        return Copies(torch.arange(len(x)), kinds, points, 1.0, lambda pairs: torch.zeros(len(pairs)))
    distinct = Subset(points, firsts)
    distances, rows = nearest(distinct, min(NEIGHBOURS, len(firsts) - 1), probes=PROBES)
    links, lengths = spanning_links(distinct, distances, rows)
    tree = Tree(len(firsts), links, lengths)
    small = _small(tree, kinds, labels)

    # Until copies count as one, nothing is known of independent neighbours. So take all that stands apart for copies.
    tops = tree.tops(small & (tree.longest < APART * tree.gap))
    usual = float(tree.gap[tops].median())
    dimension = _dimension(distinct, tops.unique(return_inverse=True)[1])
    near = VERY_NEAR if labels is None and (tops >= len(firsts)).float().mean() > 0.5 else NEAR

    def limits(pairs: Tensor, accidents: int = 1) -> Tensor:
        """In D dimensions, a share t^D of the samples has a neighbour t times as far as the next."""
        by_columns = (ACCIDENTS / len(firsts)) ** (1 / _differing(x, *pairs.T))
        return (by_columns.clamp(max=CHANCE ** (1 / dimension)) ** (1 / accidents)).clamp(max=near)

    def tight(accidents: int) -> Tensor:
        needed = lengths / limits(firsts[links], accidents)
        return (tree.greatest(needed) < usual) & (tree.mean(needed) < tree.gap)

    burst = (tree.sizes > 2) & (tree.sizes <= LONGEST_BURST)
    drifting = tree.total(distances[:, -1]) > DRIFT * tree.total(distances[:, 0])
    blob = (tree.sizes > LONGEST_BURST) & ~drifting & (tree.longest > VERY_NEAR * usual)
    tops = tree.tops(small & ~blob & torch.where(burst, tight(2), tight(1)))

    alone = _equal_by_chance(x, kinds, firsts, firsts[rows[:, 0]])[kinds]
    numbers = torch.where(alone, len(small) + torch.arange(len(x)), tops[kinds]).unique(return_inverse=True)[1]
    return Copies(firsts_of(numbers)[numbers].unique(return_inverse=True)[1], kinds, points, usual, limits)


def _sketch(x: Tensor, width: int) -> Tensor:
    points = standardized(x)
    if x.shape[1] <= width:
        return points
    return points @ torch.linalg.qr(torch.randn(x.shape[1], width, generator=torch.Generator().manual_seed(0))).Q


def _equal_rows(x: Tensor) -> Tensor:
    """A number from 0 up, which equal rows share."""
    sums = stitched(((part.float() + 0).view(torch.int32).sum(1) for part in parts(x, x.shape[1])), len(x))  # of bits
    _, sets, sizes = sums.unique(return_inverse=True, return_counts=True)
    firsts, known = torch.arange(len(x)), dict[bytes, int]()
    for rows in parts((sizes[sets] > 1).nonzero().squeeze(1), x.shape[1]):
        values = (x[rows].double() + 0 if x.is_floating_point() else x[rows]).numpy()  # adding 0 turns -0 into 0
        digests = (hashlib.sha1(row.tobytes()).digest() for row in values)
        firsts[rows] = firsts.new_tensor([*map(known.setdefault, digests, rows.tolist())])
    return firsts.unique(return_inverse=True)[1]


def firsts_of(numbers: Tensor) -> Tensor:
    """The first position of each number."""
    positions = torch.arange(len(numbers))
    return positions[: int(numbers.max()) + 1].scatter_reduce(0, numbers, positions, "amin", include_self=False)


def _differing(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The number of columns in which each pair of rows differs."""
    pairs = zip(*(Subset(x, rows).lots(4 * x.shape[1]) for rows in (first, second)), strict=True)
    return stitched(((one != other).sum(1) for one, other in pairs), len(first)).float()


def _small(tree: Tree, kinds: Tensor, labels: Tensor | None) -> Tensor:
    """Whether each cluster is too small to be a class, or a large part of one."""
    small = tree.sizes <= LARGEST_SHARE * tree.leaves
    if labels is not None:
        classes = labels.cpu().unique(return_inverse=True)[1][firsts_of(kinds)]
        small &= tree.total(1 / classes.bincount()[classes]) <= LARGEST_CLASS_SHARE
    return small | (tree.sizes <= ALWAYS_SMALL)


def _dimension(points: Subset, units: Tensor) -> float:
    """The dimension that one point of each unit fills, from how much farther the fourth neighbour is than the second.

    It is measured mostly at the units of several points: where chance made those, it is lower than elsewhere.
    """
    sizes = units.bincount()
    if len(sizes) < 5:
        return math.inf
    probed = torch.cat([at_most(PROBED, units[sizes[units] > 1]), at_most(PROBED // 8, units)])
    distances = nearest(points.narrowed(firsts_of(units)), 4, of=probed)[0]
    return float(math.log(2) / (distances[:, 3] / distances[:, 1]).log().nanmedian().nan_to_num(1).clamp(max=1))


def at_most(count: int, rows: Tensor) -> Tensor:
    return rows[:: len(rows) // count + 1]


def _equal_by_chance(x: Tensor, kinds: Tensor, firsts: Tensor, neighbours: Tensor) -> Tensor:
    """For each distinct row, whether its repeats are independent samples, as in a table of categories and counts.

    They are if another row misses it by only a few columns, unless a column is so fine that it all but names the row.
    """
    counts = kinds.bincount()
    chance = counts > 1
    chance[chance.clone()] = _differing(x, firsts[chance], neighbours[chance]) <= FEW_COLUMNS
    if chance.any() and x.shape[1] > 1 and counts.median() == 1:
        return chance & all(len(column[firsts].unique()) < FINE * len(firsts) for column in x.T)
    return chance
