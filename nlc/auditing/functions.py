"""The findings of an audit as functions of arrays. They need no Trainer, and leave the random state alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nlc.data.arrays import as_array
from nlc.data.groups import joined
from nlc.data.labels import class_names, class_numbers, group_numbers, label_column
from nlc.errors import require
from nlc.judging import Labels, judge_features
from nlc.judging.labels import JUNK, OPEN
from nlc.judging.state import plain_torch
from nlc.noise.verdict import DROP
from nlc.similarity import copy_groups

LEAST_CHANCE = 1e-3  # added before the logarithm, since a model's smallest probabilities say little


@dataclass(frozen=True)
class WrongLabels:
    """The first six arrays have an entry for each sample, in the order of the input."""

    p_wrong: np.ndarray
    p_junk: np.ndarray  # the part of `p_wrong` that the sample fits no class
    flagged: np.ndarray
    dropped: np.ndarray  # the flagged samples that fit no class
    suggested: np.ndarray  # the likeliest other class where a label is flagged and not dropped, and else the label
    groups: np.ndarray  # copies share a number
    strays: np.ndarray  # the rows that are dropped or lie very far from all others, the likeliest junk first
    classes: np.ndarray
    transition: np.ndarray  # row i: the share of each given label in the class i, counted from the verdicts
    merges: list[tuple[Any, Any]]  # a class, and the larger one of which it is another name

    @property
    def worst_first(self) -> np.ndarray:
        """The flagged rows, most suspect first."""
        return np.argsort(-self.p_wrong, kind="stable")[: self.flagged.sum()]


@plain_torch()
def find_wrong_labels(
    x: ArrayLike | Tensor | None = None,
    labels: ArrayLike | Tensor | None = None,
    *,
    pred_probs: ArrayLike | Tensor | None = None,
    groups: ArrayLike | Tensor | None = None,
    reviewed: Mapping[int, Any] | None = None,
) -> WrongLabels:
    """Judge each label.

    Args:
        x: Feature vectors or the columns of a table, (N, d), in any units.
        labels: Names or whole numbers, (N,).
        pred_probs: In place of `x`, the probabilities (N, C) of a model that did not train on the sample it judges.
        groups: Equal values for samples that must not vouch for each other. Copies in `x` are found anyway.
        reviewed: The right label of each row that a person has checked, or None if it fits no class.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> x, labels = load_iris(return_X_y=True)
        >>> labels[7] = 2
        >>> found = nlc.find_wrong_labels(x, labels)
        >>> print(found.worst_first[0], found.suggested[7])
        7 0
    """
    require((x is None) != (pred_probs is None), "give either x or pred_probs")
    require(labels is not None, "labels are missing")
    values = label_column(as_array(labels, "labels"), "labels")
    vectors = _vectors(pred_probs, "pred_probs", len(values)) if x is None else _vectors(x, "x", len(values))
    found = {row: label for row, label in (reviewed or {}).items() if label is not None}
    named = np.concatenate([values, label_column(np.array([*found.values()]), "reviewed")]) if found else values
    names = class_names(named)
    require(len(names) > 1, "the labels have only one class")
    given, confirmed = class_numbers(named, names, "labels", listed=False).tensor_split([len(values)])
    known = torch.full_like(given, OPEN)
    require(all(0 <= row < len(given) for row in reviewed or ()), f"reviewed names a row outside 0 to {len(given) - 1}")
    known[list(reviewed or ())], known[list(found)] = JUNK, confirmed
    if x is None:
        require(vectors.min() >= 0 and (vectors.sum(1) - 1).abs().max() < 0.02, "each row of pred_probs must sum to 1")
        vectors, copies = (vectors + LEAST_CHANCE).log(), torch.arange(len(given))
    else:
        copies = copy_groups(vectors, given)
    if groups is not None:
        own = as_array(groups, "groups")
        require(own.shape == values.shape, f"groups has shape {own.shape}, but there are {len(values)} labels")
        copies = joined(copies, group_numbers(own, "groups"))
    (facts := Labels.of(given, len(names), copies, known)).warn_of_small_classes(names)
    judgement = judge_features(vectors, facts)
    verdict, classes = judgement.verdict(), np.array(names).astype(named.dtype)
    dropped, unchecked = verdict.suggested == DROP, known != JUNK
    return WrongLabels(
        (verdict.p_wrong * unchecked).numpy(),
        (verdict.p_junk * unchecked).numpy(),
        (verdict.flagged & unchecked).numpy(),
        (dropped & unchecked).numpy(),
        classes[verdict.given.where(dropped, verdict.suggested).numpy()],
        copies.numpy(),
        judgement.strays(verdict).numpy(),
        classes,
        verdict.transition.numpy(),
        [(classes[one].item(), classes[other].item()) for one, other in judgement.merges()],
    )


def strays(x: ArrayLike | Tensor, labels: ArrayLike | Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `x` (N, d) that fit no class, the likeliest first, and the probability of that for each.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> x, labels = load_iris(return_X_y=True)
        >>> x[7] *= 10  # millimetres among centimetres
        >>> rows, p_junk = nlc.strays(x, labels)
        >>> print(rows[0])
        7
    """
    found = find_wrong_labels(x, labels)
    return found.strays, found.p_junk[found.strays]


def _vectors(values: Any, name: str, count: int) -> Tensor:
    array = as_array(values, name)
    require(array.dtype.kind in "biuf", f"{name} holds {array.dtype}, not numbers: nlc.audit takes tables with text")
    require(array.ndim == 2 and array.size, f"{name} has shape {array.shape}, not (N, d): nlc.audit takes images")
    require(len(array) == count, f"{name} has {len(array)} rows, but there are {count} labels")
    finite = np.isfinite(array).all(1)
    require(finite.all(), f"{name} holds NaN or infinity, first in row {finite.argmin()}")
    return torch.from_numpy(np.require(array, np.result_type(array.dtype, np.float32), ["C_CONTIGUOUS", "WRITEABLE"]))
