"""Arrays, in an .npz file or in memory."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from nlc.data import Arrays
from nlc.data.arrays import as_array, spelt_keys
from nlc.data.decisions import DROP, Catalogue
from nlc.errors import about, reading, require
from nlc.exporting.corrections import Corrections
from nlc.exporting.draft import Draft
from nlc.exporting.form import Form

SPLITS = ("train", "val", "test", "trusted")
Corrected = tuple[str, Any, np.ndarray | None]  # a key, its values, and the rows to keep if not all


class ArrayForm(Form):
    def __init__(self, data: Arrays) -> None:
        self.data, source = data, data.read()
        self.catalogue = Catalogue(source.classes, source.train, source.test, source.val)

    def corrected(self, corrections: Corrections) -> dict[str, Any]:
        with about(self.data.title):
            found = _corrected(self.data.arrays or {}, corrections)
            return {key: values if rows is None else _selected(values, rows) for key, values, rows in found}

    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, None]:
        path = Path(self.data.title).expanduser()
        del self.catalogue  # and with it the samples, so that only one array is held at a time
        with zipfile.ZipFile(path) as source:
            packing = source.infolist()[0].compress_type
        with np.load(path, allow_pickle=False) as stored, zipfile.ZipFile(draft.new(path.name), "w", packing) as target:
            for key, array, rows in _read(path, _corrected(stored, corrections)):
                with target.open(f"{key}.npy", "w", force_zip64=True) as member:
                    _write(member, array, rows)
        return Path(path.name), None


def _write(file: IO[bytes], array: np.ndarray, rows: np.ndarray | None) -> None:
    """A few rows at a time, so that the array is not held twice."""
    if rows is None:
        return np.lib.format.write_array(file, array, allow_pickle=False)
    header = np.lib.format.header_data_from_array_1_0(array)
    np.lib.format.write_array_header_1_0(
        file, header | {"shape": (len(rows), *array.shape[1:]), "fortran_order": False}
    )
    for part in np.array_split(rows, 1 + array.nbytes // 2**22):
        file.write(array[part].tobytes())


def _read(path: Path, arrays: Iterator[Corrected]) -> Iterator[Corrected]:
    with reading(path, "an .npz file of plain arrays"):
        yield from arrays


def _corrected(stored: Mapping[str, Any], corrections: Corrections) -> Iterator[Corrected]:
    theirs = spelt_keys(stored)
    listed = as_array(stored[theirs["classes"]], "classes").astype(str).ravel().tolist() if "classes" in theirs else []
    names: dict[str, list[str]] = {}
    for split in SPLITS:
        if key := theirs.get(f"y_{split}"):
            prefix = "" if split == "train" else f"{split}:"
            given = _names(as_array(stored[key], key), listed)
            names[key] = [corrections.label(f"{prefix}{row}", label) for row, label in enumerate(given)]
    kept = {split: np.array(names[key]) != DROP for split in SPLITS if (key := theirs.get(f"y_{split}"))}
    if key := theirs.get("y_train_true"):
        names[key] = list(map(corrections.review.merged, _names(as_array(stored[key], key), listed)))
    classes = corrections.class_list(listed) if listed else []
    numbers = {name: number for number, name in enumerate(classes)}
    as_text = not listed and not all(
        change.label.isdecimal() for change in corrections.changes.values() if change.label
    )
    ours = {key: our for our, key in theirs.items()}
    for key in stored:
        values = stored[key]
        if key in names:
            values = _labels(values, names[key], numbers, as_text)
        elif ours.get(key) == "classes" and classes != listed:
            values = classes if isinstance(values, list | tuple) else np.array(classes)
        rows = None if ours.get(key) in ("classes", "x") else _rows_of(ours.get(key, key), values, kept)
        yield key, values, rows


def _names(column: np.ndarray, listed: list[str]) -> list[str]:
    if column.dtype.kind in "USO":
        return np.char.strip(column.astype(str)).ravel().tolist()
    return [listed[n] if 0 <= n < len(listed) else str(n) for n in column.astype(np.int64).ravel().tolist()]


def _labels(old: Any, names: list[str], numbers: dict[str, int], as_text: bool) -> Any:
    """In the type and shape of the old ones, if those can hold them."""
    before = as_array(old, "the labels")
    if before.dtype.kind in "USO" or as_text:
        return np.array(names, dtype=object if before.dtype == object else str).reshape(before.shape)
    after = np.array([numbers[name] if name in numbers else int(name or 0) for name in names]).reshape(before.shape)
    after = after.astype(before.dtype) if (after.astype(before.dtype) == after).all() else after
    return torch.from_numpy(after).to(old.device) if isinstance(old, torch.Tensor) else after


def _rows_of(key: str, values: Any, kept: dict[str, np.ndarray]) -> np.ndarray | None:
    """The rows to keep. An array of the user's own, such as file names, belongs to the split of its length."""
    sized = isinstance(values, list | tuple) or bool(getattr(values, "shape", ()))
    fitting = [split for split, rows in kept.items() if sized and len(rows) == len(values)]
    meant = [split for split in SPLITS if split in key.lower()][:1] or fitting
    if not any(split in fitting and not kept[split].all() for split in meant):
        return None
    require(len(meant) == 1, f"{key} is as long as the splits {' and '.join(meant)}: add its split to its name")
    return np.flatnonzero(kept[meant[0]])


def _selected(values: Any, rows: np.ndarray) -> Any:
    return [values[row] for row in rows] if isinstance(values, list | tuple) else getattr(values, "iloc", values)[rows]
