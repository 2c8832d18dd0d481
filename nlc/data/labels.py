"""From a user's labels, which may be names or numbers with gaps, to class numbers."""

import numpy as np
import torch
from torch import Tensor

from nlc.data.samples import UNKNOWN
from nlc.errors import InputError, require

MISSING = ["", "nan", "None", "<NA>"]
MAX_CLASSES = 25_000  # above ImageNet-21k; a C × C matrix of more would not fit in memory


def label_column(values: np.ndarray, key: str) -> np.ndarray:
    """Labels as one column of whole numbers or of text."""
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    require(values.ndim == 1, f"{key} has shape {values.shape}, but should hold one label a sample, not one-hot rows")
    if values.dtype.kind in "USO":
        names = np.char.strip(values.astype(str))
        _refuse(names, np.isin(names, MISSING), key, "stands for a missing one")
        return names
    require(values.dtype.kind in "biuf", f"{key} holds {values.dtype}, not whole numbers or names")
    _refuse(values, ~np.isfinite(values) | (values != np.floor(values)), key, "is not a whole number")
    _refuse(values, values < 0, key, "is out of range: labels cannot be negative")
    return values.astype(np.int64)


def class_names(labels: np.ndarray) -> list[str]:
    """The classes that occur, in order. Numbers sort by value, also when they are text."""
    names = [str(name) for name in np.unique(labels)]
    require(len(names) <= MAX_CLASSES, f"there are {len(names):,} different labels; the limit is {MAX_CLASSES:,}")
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names


def class_numbers(labels: np.ndarray, classes: list[str], key: str, listed: bool) -> Tensor:
    """The position of each label in `classes`. If the user `listed` those, a number is such a position."""
    if listed and labels.dtype.kind == "i":
        _refuse(labels, labels >= len(classes), key, f"is out of range: there are {len(classes)} classes")
        return torch.from_numpy(labels)
    position = {name: number for number, name in enumerate(classes)}
    values, inverse = np.unique(labels, return_inverse=True)
    numbers = np.array([position.get(str(value), -1) for value in values], dtype=np.int64)[inverse]
    cause = "is not in classes" if listed else "is out of range: no training sample has it, and classes is not given"
    _refuse(labels, numbers < 0, key, cause)
    return torch.from_numpy(numbers)


def true_numbers(values: np.ndarray, classes: list[str], key: str, listed: bool) -> Tensor:
    """The same for true labels, where -1 or an empty name stands for a sample that belongs to no class."""
    known = ~np.isin(values.astype(str), ["-1", "-1.0", ""]).reshape(len(values), -1)[:, 0]
    numbers = class_numbers(label_column(values[known], key), classes, key, listed)
    return torch.full((len(values),), UNKNOWN).masked_scatter(torch.from_numpy(known), numbers)


def group_numbers(values: np.ndarray, key: str) -> Tensor:
    """Equal numbers for equal names or numbers. A sample without one, or with -1, is a group of its own."""
    require(values.size == len(values), f"{key} has shape {values.shape}, but should hold one group a sample")
    names = np.char.strip(values.ravel().astype(str))
    numbers = np.unique(names, return_inverse=True)[1]
    alone = np.isin(names, [*MISSING, "-1", "-1.0"])
    return torch.from_numpy(np.where(alone, len(names) + np.arange(len(names)), numbers))


def _refuse(values: np.ndarray, bad: np.ndarray, key: str, cause: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise InputError(f"the label {values[row].item()!r} in row {row} of {key} {cause}")
