"""A user's own images or feature vectors, from an .npz file or from memory."""

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nlc.data.base import NoisyData
from nlc.data.labels import class_names, class_numbers, group_numbers, label_column, true_numbers
from nlc.data.samples import Inputs, Samples, Source
from nlc.errors import InputError, reading, require

# Each of our keys, with the T-Revision report's spellings. Letter case does not matter.
KEYS = {
    "x_train": ("x_tr", "xtr"),
    "y_train": ("s_tr", "str"),
    "y_train_true": (),
    "group_train": ("groups_train", "groups", "group"),
    "x_val": (),
    "y_val": (),
    "x_test": ("x_ts", "xts"),
    "y_test": ("y_ts", "yts"),
    "x_trusted": (),
    "y_trusted": (),
    "x": (),
    "y": (),
    "classes": (),
}
OWNERS = {
    **dict.fromkeys(("y_train", "y_train_true", "group_train"), "x_train"),
    **{f"y_{split}": f"x_{split}" for split in ("val", "test", "trusted")},
}
CHANNELS = (1, 2, 3, 4)
FINEST = 1e-4  # the share of a column's deviation that rounding to 32 bits may cost


class Arrays(NoisyData):
    """Images or feature vectors under the keys x_train and y_train.

    Optional keys are x_val and y_val, x_test and y_test, x_trusted and y_trusted, classes (their names), group_train
    (equal for samples that belong together) and y_train_true (for metrics only). A file to predict needs only x.

    Args:
        path: An .npz file.
        arrays: The arrays themselves by key, instead of a file.
    """

    tests_all = True

    def __init__(self, path: str | Path | None = None, arrays: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require((path is None) != (arrays is None), "Arrays needs either a path to an .npz file, or arrays")
        self.path, self.arrays = path, arrays

    @property
    def title(self) -> str:
        return str(self.path or "Arrays")

    def read(self) -> Source:
        if self.path is None:
            return _source(self.arrays or {}, self.own_val)
        path = Path(self.path).expanduser()
        with reading(path, "an .npz file of plain arrays"):
            require(zipfile.is_zipfile(path), "cut off, or not an .npz file")
            with np.load(path, allow_pickle=False) as arrays:
                return _source(arrays, self.own_val)


def spelt_keys(stored: Iterable[str]) -> dict[str, str]:
    """The user's spelling of each of our keys that they have."""
    ours = {spelling: key for key, others in KEYS.items() for spelling in (key, *others)}
    theirs = {ours[name.lower()]: name for name in stored if name.lower() in ours}
    if "x_train" not in theirs and "x" in theirs and "y" in theirs:
        theirs["x_train"], theirs["y_train"] = theirs.pop("x"), theirs.pop("y")
    return theirs


def _source(stored: Mapping[str, Any], own_val: bool) -> Source:
    theirs = spelt_keys(stored)
    if not (own_val and {"x_val", "y_val"} <= theirs.keys()):
        theirs = {key: name for key, name in theirs.items() if not key.endswith("_val")}
    arrays = {key: as_array(stored[name], name) for key, name in theirs.items()}
    inputs = _inputs(
        {key: arrays[key] for key in ("x_trusted", "x_val", "x_train", "x_test", "x") if key in arrays}, theirs
    )
    require(inputs, f"it has no x_train, x_test or x; its keys are {', '.join(stored) or 'none'}")

    columns = {key: arrays[key] for key in OWNERS if key in arrays}
    for key, column in columns.items():
        require(OWNERS[key] in inputs, f"it has {theirs[key]} but no {OWNERS[key]}")
        count = len(inputs[OWNERS[key]])
        require(
            column.shape[:1] == (count,),
            f"{theirs[key]} has {len(np.atleast_1d(column))} labels, but {theirs[OWNERS[key]]} has {count} samples",
        )
    groups = group_numbers(columns.pop("group_train"), theirs["group_train"]) if "group_train" in columns else None
    truth = columns.pop("y_train_true", None)
    labels = {key: label_column(column, theirs[key]) for key, column in columns.items()}

    listed = "classes" in arrays
    classes = (
        arrays["classes"].astype(str).ravel().tolist()
        if listed
        else class_names(next(iter(labels.values()), np.array([])))
    )
    require(len(set(classes)) == len(classes), "classes holds a name twice")
    y = {key: class_numbers(column, classes, theirs[key], listed) for key, column in labels.items()}
    true = None if truth is None else true_numbers(truth, classes, theirs["y_train_true"], listed)

    train = Samples(inputs.pop("x_train"), y["y_train"], true, groups=groups) if "y_train" in y else None
    val, test, trusted = (
        Samples(inputs.pop(OWNERS[key]), y[key]) if key in y else None for key in ("y_val", "y_test", "y_trusted")
    )
    unlabelled = Samples.without_labels(inputs.popitem()[1]) if inputs else None
    return Source(classes, train, test, unlabelled, trusted, val=val)


def as_array(values: Any, name: str) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"the entries of {name} differ in shape: resize them, or pass image files") from error


def _inputs(arrays: dict[str, np.ndarray], theirs: dict[str, str]) -> dict[str, Inputs]:
    """Check the inputs of all splits, and store them alike: as bytes if they all hold pixel values."""
    for key, x in arrays.items():
        name = theirs[key]
        require(x.dtype.kind in "biuf", f"{name} holds {x.dtype}, not numbers")
        require(x.ndim in (2, 3, 4), f"{name} has shape {x.shape}; expected (N, d), (N, H, W) or (N, H, W, C)")
        require(x.size, f"{name} is empty")
        if x.dtype.kind == "f" and not (finite := np.isfinite(x).reshape(len(x), -1).all(1)).all():
            raise InputError(f"{name} holds NaN or infinity, first in row {finite.argmin()}")
    shapes = {theirs[key]: x.shape[1:] for key, x in arrays.items()}
    require(len(set(shapes.values())) <= 1, f"the samples differ in shape: {shapes}")
    pixels = all(_holds_pixels(x) for x in arrays.values())
    wide = not pixels and any(map(_needs_64_bits, arrays.values()))
    return {
        key: _stored(x, np.uint8 if pixels else np.float64 if wide else None, theirs[key]) for key, x in arrays.items()
    }


def _needs_64_bits(x: np.ndarray) -> bool:
    """Whether 32 bits would round away the differences in a column, as they do those of timestamps."""
    if x.ndim != 2 or np.can_cast(x.dtype, np.float32):
        return False
    blocks = (x[:, start : start + 16].astype(np.float64) for start in range(0, x.shape[1], 16))  # to bound memory
    return any((np.abs(block - block.astype(np.float32)).max(0) > FINEST * block.std(0)).any() for block in blocks)


def _holds_pixels(x: np.ndarray) -> bool:
    if x.ndim == 2 and x.shape[1] != 28 * 28:
        return False
    return x.dtype == np.uint8 or bool(x.min() >= 0 and 1 < x.max() <= 255 and (x == x.astype(np.uint8)).all())


def _stored(x: np.ndarray, dtype: type | None, name: str) -> Inputs:
    if dtype == np.uint8 and x.ndim == 2:
        x = x.reshape(-1, 28, 28)
    if x.ndim == 3:
        x = x[..., None]
    if x.ndim == 4 and x.shape[3] not in CHANNELS:
        require(x.shape[1] in CHANNELS, f"{name} has shape {x.shape}, with no axis of 1 to 4 channels")
        x = x.transpose(0, 2, 3, 1)
    dtype = dtype or (np.float16 if x.dtype == np.float16 else np.float32)
    return Inputs(torch.from_numpy(np.require(x, dtype, ["C_CONTIGUOUS", "WRITEABLE"])))
