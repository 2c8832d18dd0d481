"""Identical samples that have different labels."""

import torch
from torch import Tensor

from nlc.judging.labels import Labels


def twins(x: Tensor, labels: Labels, rough: bool = False) -> Tensor:
    """A number that equal rows of one group share if their labels differ, and −1 for all other rows.

    `rough` is for logits, whose last bits differ from batch to batch for one input.
    """
    numbers = torch.full((len(x),), -1)
    if len(rows := _disputed(labels.groups, labels.given).nonzero().squeeze(1)):
        rounded = x[rows].bfloat16() if rough else x[rows]
        kinds = rounded.double().unique(dim=0, return_inverse=True)[1]
        kinds = (labels.groups[rows] * len(rows) + kinds).unique(return_inverse=True)[1]
        numbers[rows] = kinds.where(_disputed(kinds, labels.given[rows]), -1)
    return numbers


def _disputed(sets: Tensor, given: Tensor) -> Tensor:
    """Whether each sample's set holds several labels."""
    low, high = (given.scatter_reduce(0, sets, given, end, include_self=False) for end in ("amin", "amax"))
    return (low != high)[sets]
