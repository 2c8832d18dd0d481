"""Pairs of near-duplicates, by their features and, where there are images, by their pixels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlc.errors import InputError, require
from nlc.similarity.groups import APART, NEAR, Copies, at_most, find_copies, firsts_of
from nlc.similarity.neighbours import nearest
from nlc.similarity.pixels import Pixels
from nlc.similarity.scaling import parts

CANDIDATES = 8  # the nearest rows that each row is compared with
WIDEST = 512  # wider rows are projected on this many random directions
FARTHEST = 1.25  # times the usual distance between neighbours: farther pairs are not worth a look at the pixels
NEXT = 5  # this neighbour outside a sample's group of copies stands for the independent ones
PROBED = 256  # samples on which their usual mismatch is measured
MOST_MISMATCH = 1 / 16  # of the square of that mismatch. The square asks more of plain shapes, which match by chance
CLOSEST = 0.5  # closer features excuse more mismatch, down to this share of their usual distance


class Duplicates(NamedTuple):
    pairs: Tensor  # (P, 2): an earlier and a later row, the closest pair first
    distances: Tensor  # as shares of the distance between independent neighbours; 0 for equal rows


def near_duplicates(x: Any, groups: Any = None, *, labels: Any = None, images: Any = None) -> Duplicates:
    """Pair each sample that repeats an earlier one with the closest such original.

    Args:
        x: A NumPy or torch array of feature vectors (N, d) in any units, or of images.
        groups: A number or name for each sample, such as its split. Pairs within a group are left out.
        labels: The class of each sample. It only serves to tell many small, tight classes from sets of copies.
        images: The images behind the feature vectors: an array, or a function from a tensor of rows to their images.
            The features then propose pairs and the pixels decide, which finds more and errs less.

    Examples:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(100, 32))
        >>> x[80] = x[3] + 0.01
        >>> pairs, distances = nlc.near_duplicates(x)
        >>> pairs.tolist()
        [[3, 80]]
    """
    x = _array(x, "x")
    require(x.ndim in (2, 3, 4) and x[:1].numel(), f"x needs a vector or an image in each row, not shape {[*x.shape]}")
    groups, labels = _numbers(groups, "groups", len(x)), _numbers(labels, "labels", len(x))
    fetch = _fetcher(x if images is None and x.ndim > 2 else images, len(x))
    copies = find_copies(x, labels, WIDEST)
    pairs, lengths = _candidates(copies, groups)
    shares = (
        _by_pixels(copies, pairs, lengths, Pixels(fetch, len(x))) if fetch else _by_features(copies, pairs, lengths)
    )
    equal = _share(copies.kinds, pairs)
    shares[equal] = torch.where(_share(copies.groups, pairs[equal]), 0, torch.inf)  # or else equal by chance
    order = shares.argsort(stable=True)[: int(shares.isfinite().sum())]
    if len(order):
        order = order[firsts_of(pairs[order, 1].unique(return_inverse=True)[1]).sort().values]
    return Duplicates(pairs[order], shares[order])


def _candidates(copies: Copies, groups: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each pair of near neighbours once, as an earlier and a later row, and their distances."""
    distances, rows = nearest(copies.points, CANDIDATES, groups)
    near, count = distances < FARTHEST * copies.usual, len(rows)
    one, other = near.nonzero()[:, 0], rows[near]
    codes, places = (one.minimum(other) * count + one.maximum(other)).unique(return_inverse=True)
    lengths = torch.empty(len(codes)).index_put_((places,), distances[near])
    return torch.stack([codes // count, codes % count], 1), lengths


def _share(numbers: Tensor, pairs: Tensor) -> Tensor:
    return numbers[pairs[:, 0]] == numbers[pairs[:, 1]]


def _by_features(copies: Copies, pairs: Tensor, lengths: Tensor) -> Tensor:
    """The distance of each pair as a share of the usual one, or infinity if it is no duplicate."""
    close = lengths < NEAR * copies.usual  # no limit is wider
    close[close.clone()] = lengths[close] < copies.limits(pairs[close]) * copies.usual
    rows, ends = pairs[close].unique(return_inverse=True)
    around = nearest(copies.points, NEXT, copies.groups, of=rows)[0][:, -1]
    close[close.clone()] = lengths[close] < APART * around[ends].amin(1)
    close |= _share(copies.groups, pairs)
    return torch.where(close, lengths / copies.usual, torch.inf)


def _by_pixels(copies: Copies, pairs: Tensor, lengths: Tensor, pixels: Pixels) -> Tensor:
    """The same for the distance between the aligned images."""
    rows = at_most(PROBED, torch.arange(len(copies.points)))
    neighbours = torch.stack([rows, nearest(copies.points, NEXT, copies.groups, of=rows)[1][:, -1]], 1)
    usual = pixels.mismatch(neighbours).median() if neighbours.min() >= 0 else 1
    allowed = MOST_MISMATCH * (usual / (lengths / copies.usual).clamp_min(CLOSEST)) ** 2
    mismatch = pixels.mismatch(pairs, quick=True)
    return torch.where(mismatch < allowed, (mismatch / usual).sqrt(), torch.inf)


def _array(values: Any, name: str) -> Tensor:
    try:
        array = (
            values.detach().cpu()
            if isinstance(values, Tensor)
            else torch.as_tensor(np.require(values, None, ["C", "W"]))
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, with one shape for all samples") from error
    require(array.ndim and not array.is_complex(), f"{name} must hold real numbers for each sample")
    for part in parts(array, array[:1].numel()):
        require(part.isfinite().all(), f"{name} holds NaN or infinite values: fill them in or drop those samples")
    return array


def _numbers(values: Any, name: str, count: int) -> Tensor | None:
    if values is None:
        return None
    names = np.asarray(values.cpu() if isinstance(values, Tensor) else values)
    require(names.shape == (count,), f"{name} needs one value for each of the {count} samples, not shape {names.shape}")
    return torch.from_numpy(np.unique(names.astype(str), return_inverse=True)[1])


def _fetcher(images: Any, count: int) -> Callable[[Tensor], Tensor] | None:
    if images is None:
        return None
    if not callable(images):
        images = _array(images, "images")
        require(len(images) == count, f"there are {len(images)} images for {count} samples")

    def fetch(rows: Tensor) -> Tensor:
        array = _array(images(rows), "images") if callable(images) else images[rows]
        require(
            array.ndim in (3, 4) and len(array) == len(rows),
            f"images needs one image for each sample, but {len(rows)} of them have shape {[*array.shape]}",
        )
        return array

    return fetch
