"""What a network has to know of the inputs: their scale."""

import math

import torch
from torch import Tensor

from nlc.data.samples import Inputs, as_input

IMAGE_VALUES = 20_000_000  # the statistics of images come from a sample of about this many values
VALUES = 2**20  # held at once


def statistics(x: Inputs, rows: Tensor) -> tuple[list[float], list[float]]:
    """The mean and deviation of each channel or feature. One that is constant is not scaled up."""
    if not x.shape:
        return [], []
    if len(x.shape) == 1:
        std, mean = _of_columns(x, rows)
    else:
        sample = rows[:: math.ceil(len(rows) * math.prod(x.shape) / IMAGE_VALUES)]
        std, mean = torch.std_mean(as_input(x.take(sample)), dim=(0, 2, 3))
    rounding = torch.finfo(as_input(x.take(rows[:1])).dtype).eps * mean.abs()
    return mean.tolist(), torch.where(std > rounding, std, std.clamp_min(1)).tolist()


def level(x: Inputs) -> float:
    """The root mean square of some inputs, as the network gets them."""
    return float(as_input(x.take(torch.arange(len(x))[:: math.ceil(len(x) / 64)])).square().mean().sqrt())


def _of_columns(x: Inputs, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Over all rows, since a column may be zero in most. Sums are taken from the first, so no offset swamps them."""
    first = x.take(rows[:1]).double().squeeze(0)
    sums, squares = torch.zeros_like(first), torch.zeros_like(first)
    for part in rows.split(max(1, VALUES // len(first))):
        moved = x.take(part) - first
        sums += moved.sum(0)
        squares += moved.square_().sum(0)
    variance = (squares - sums.square() / len(rows)).clamp_min(0) / max(1, len(rows) - 1)
    return variance.sqrt(), first + sums / len(rows)
