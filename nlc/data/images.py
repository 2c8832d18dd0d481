"""A user's own image files."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nlc.data.base import NoisyData
from nlc.data.decoding import Thumbnails
from nlc.data.files import Files
from nlc.data.labels import class_names, class_numbers, group_numbers
from nlc.data.listing import Entry, from_csv, from_folders
from nlc.data.samples import Samples, Source
from nlc.errors import reading, require

LARGEST_DEFAULT_SIDE = 224
MOST_CHECKED = 100_000  # decoding more before the start would take minutes; they are checked when first used


class Images(NoisyData):
    """Image files in class folders, or listed in a CSV file with their labels. The files are only read.

    Args:
        path: A folder of class folders, a folder with train/ and test/ that hold those, or a CSV file of paths and
            labels. To predict, any folder of images.
        size: The side to which images are resized. By default the backbone's own, or else theirs, up to 224.
    """

    def __init__(self, path: str | Path, size: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.path = Path(path).expanduser()
        self.choose_size(size)

    @property
    def title(self) -> str:
        return str(self.path)

    def read(self) -> Source:
        root, entries = (
            (self.path, from_folders(self.path)) if self.path.is_dir() else (self.path.parent, from_csv(self.path))
        )
        small = Thumbnails(root, self.cache if self.hparams["encoder"] else None)
        bad = small.unreadable([entry.name for entry in entries]) if len(entries) <= MOST_CHECKED else {}
        entries = [entry for entry in entries if entry.name not in bad]
        first_cause = "".join(f"; {name}: {cause}" for name, cause in list(bad.items())[:1])
        require(entries, f"{self.path} has no readable images{first_cause}")
        side = self.size or _usual_side(root, entries)
        labelled = [entry for entry in entries if entry.label]
        # Without test/, val/ is what results are reported on, and so must not choose the checkpoint.
        val_as = ("val" if self.own_val else "train") if any(entry.split == "test" for entry in labelled) else "test"
        splits: dict[str, list[Entry]] = {"train": [], "val": [], "test": [], "trusted": []}
        for entry in labelled:
            splits[val_as if entry.split == "val" else entry.split].append(entry)
        classes = class_names(np.array([entry.label for entry in splits["train"] or labelled]))
        known = set(classes)
        for name, label, *_ in (*splits["val"], *splits["test"], *splits["trusted"]):
            require(label in known, f"{self.path}: no training image has the label {label!r} of {name}")

        def samples(chosen: list[Entry]) -> Samples | None:
            if not chosen:
                return None
            names, labels, _, groups = map(list, zip(*chosen, strict=True))
            numbers = class_numbers(np.array(labels), classes, "the labels", listed=True)
            grouped = group_numbers(np.array(groups), "group") if any(groups) else None
            return Samples(Files(root, names, [3, side, side], small), numbers, names=names, groups=grouped)

        names = [entry.name for entry in entries]
        everything = Samples.without_labels(Files(root, names, [3, side, side], small), names)
        skipped = [*bad.items(), *((entry.name, "no label") for entry in entries if labelled and not entry.label)]
        train, val, test, trusted = map(samples, splits.values())
        return Source(classes, train, test, everything, trusted, skipped, val)


def _usual_side(root: Path, entries: list[Entry]) -> int:
    sides = []
    for entry in entries[:: max(1, len(entries) // 50)]:
        with reading(root / entry.name, "an image"), Image.open(root / entry.name) as image:
            sides.append(min(image.size))
    return min(LARGEST_DEFAULT_SIDE, statistics.median_low(sides))
