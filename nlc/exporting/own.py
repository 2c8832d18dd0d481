"""A user's own Datasets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from nlc.data import FromDataset
from nlc.data.decisions import DROP, Catalogue, sample_id
from nlc.data.listing import from_folders
from nlc.data.pipeline import LABEL_KEYS
from nlc.errors import require
from nlc.exporting.corrections import Corrections
from nlc.exporting.draft import Draft
from nlc.exporting.folders import ClassFolders
from nlc.exporting.form import Form


class Corrected(Dataset):
    """The samples `indices` of `dataset` with the labels `targets`. Nothing is copied."""

    def __init__(self, dataset: Any, indices: list[int], targets: list[Any], classes: list[str]) -> None:
        self.dataset, self.indices, self.targets, self.classes = dataset, indices, targets, classes

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Any:
        item = self.dataset[self.indices[index]]
        key = _label_key(item)
        old, label = item[key], self.targets[index]
        if isinstance(old, torch.Tensor):
            label = torch.full_like(old, label)
        elif isinstance(old, np.ndarray | np.number):
            label = np.full_like(old, label)[()]
        if isinstance(item, Mapping):
            return {**item, key: label}
        return item._make((item[0], label)) if hasattr(item, "_make") else type(item)((item[0], label))


class OwnForm(Form):
    def __init__(self, data: FromDataset) -> None:
        for stage in ("fit", "test")[: 1 + data.has_test]:
            data.setup(stage)
        self.data, source = data, data.read()
        self.catalogue = Catalogue(source.classes, source.train, source.test, source.val)
        self.named = isinstance(data.train.name(0), str)
        self.folders = [Path(data.part("train")[0].dataset.root)] if self.named else []

    def corrected(self, corrections: Corrections) -> Any:
        """One Dataset, or a dict of them if there are several splits."""
        found = {split: self._split(split, corrections) for split in self.catalogue.splits}
        return found if len(found) > 1 else found["train"]

    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, None]:
        plain = self.named and len(self.catalogue.splits) == 1 and not self.data.own.names
        require(
            plain and self.data.part("train")[0].classes,
            "a Dataset is returned, so it takes no folder, unless it is one ImageFolder with its own classes",
        )
        return ClassFolders(from_folders(self.folders[0])).write(corrections, draft)

    def _split(self, split: str, corrections: Corrections) -> Corrected:
        """Label numbers keep their meaning, since the user's network has an output for each."""
        samples, (part, stored) = self.catalogue.splits[split], self.data.part(split)
        assert stored is not None
        first = part.dataset[int(part.rows[0])]
        known = (key := _label_key(first)) is not None and np.array_equal(np.ravel(first[key]), stored[:1].ravel())
        require(known, f"{self.data.title}: only samples that are (x, y), or dicts with a label, can get a new label")
        given = [self.catalogue.classes[label] for label in samples.y.tolist()]
        labels = [corrections.label(sample_id(samples, row, split), name) for row, name in enumerate(given)]
        kept = [row for row, label in enumerate(labels) if label != DROP]
        own = self.data.own.names or part.classes or self.catalogue.classes
        spelt = dict(zip(given, stored.ravel().tolist(), strict=True))
        new = sorted({decision.label for decision in corrections.review.rows()} - {DROP, *self.catalogue.classes})
        classes = [*own, *(name for name in (*self.catalogue.classes, *new) if name not in {*own, *spelt})]
        if stored.dtype.kind in "USO":
            targets = [spelt.get(labels[row], labels[row]) for row in kept]
        else:
            numbers = {name: number for number, name in enumerate(classes)} | spelt
            targets = [numbers[labels[row]] for row in kept]
        return Corrected(part.dataset, part.rows[kept].tolist(), targets, classes)


def _label_key(item: Any) -> Any:
    if isinstance(item, Mapping):
        return next((key for key in LABEL_KEYS if key in item), None)
    return 1 if isinstance(item, tuple | list) and len(item) == 2 else None
