"""Columns free of their unit and offset."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

VALUES = 2**20  # handled at once, to bound memory
MEDIAN_ROWS = 1024
ROUNDING = 1e-15  # a column that varies by less than this share of its size is constant


def parts(rows: Tensor, width: int) -> tuple[Tensor, ...]:
    """These rows, in pieces that are small enough when each row stands for `width` values."""
    return rows.split(max(1, VALUES // max(1, width)))


def stitched(lots: Iterable[Tensor], count: int) -> Tensor:
    """`torch.cat` of lots with so many rows in all, which holds one at a time. A heap of them is seldom given back."""
    whole, start = None, 0
    for lot in lots:
        whole = lot.new_empty(count, *lot.shape[1:]) if whole is None else whole
        whole[start : start + len(lot)] = lot
        start += len(lot)
    assert whole is not None and start == count
    return whole


def together(arrays: Sequence[Tensor]) -> Tensor:
    """`torch.cat` on the CPU, which does not copy an only array."""
    return torch.cat([array.cpu() for array in arrays]) if len(arrays) > 1 else arrays[0].cpu()


def standardized(x: Tensor) -> Tensor:
    """The rows (N, d) in 32 bits, each column with mean 0 and divided by its spread.

    The spread is the root mean square distance from the median, among the values that differ from it. For a
    measurement that is about its deviation. For a one-hot or mostly empty column it is the size of an entry, so a rare
    category weighs no more than a common one. A constant column becomes 0.
    """
    count, width = x.shape
    median = x[:: max(1, count // MEDIAN_ROWS)].double().median(0).values
    sums, squares, differing = median.new_zeros(3, width)
    for part in parts(x, width):
        offsets = part.double() - median
        sums += offsets.sum(0)
        squares += offsets.square().sum(0)
        differing += offsets.bool().sum(0)
    spread = (squares / differing.clamp_min(1)).sqrt()
    factor = torch.where(spread > ROUNDING * median.abs(), 1 / spread, 0)
    result = x.new_empty(x.shape, dtype=torch.float32)
    for part, target in zip(parts(x, width), parts(result, width), strict=True):
        target.copy_((part.double() - median).sub_(sums / count).mul_(factor))
    return result


def deviations(values: Tensor, least: float = 0.05) -> Tensor:
    """How far each value lies above the median, in deviations of at least `least` that outliers do not widen."""
    offsets = values - values.median()
    return offsets / (1.48 * offsets.abs().median()).clamp_min(least)


def medians(values: Tensor, sets: Tensor) -> Tensor:
    """For each value, the median of those with its number in `sets`."""
    order, sizes = values.argsort(stable=True), sets.bincount()
    return values[order[sets[order].argsort(stable=True)][(sizes.cumsum(0) - sizes // 2 - 1)[sets]]]
