"""A user's own image files."""

import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nlc.data.base import NoisyData
from nlc.data.columns import one_spelling, refuse_several_labels, split_rows
from nlc.data.decoding import Thumbnails
from nlc.data.files import Files
from nlc.data.image_table import from_table
from nlc.data.labels import class_names, class_numbers, group_numbers
from nlc.data.listing import Entry, Listing, from_file, from_folders
from nlc.data.location import located
from nlc.data.samples import NO_LABEL, Samples, Source
from nlc.data.votes import Tally, present, tally
from nlc.errors import reading, require

LARGEST_DEFAULT_SIDE = 224
MOST_CHECKED = 100_000  # decoding more before the start would take minutes; they are checked when first used


class Images(NoisyData):
    """Image files in class folders, or listed in a table with their labels. The files are only read.

    Args:
        path: A folder of class folders, a folder with train/ and test/ that hold those, or a table of paths or ids
            with labels: CSV, Excel, Parquet or JSON lines. Or a Hugging Face data set: on disk, in memory, or
            as hf://datasets/OWNER/NAME. Or a DataFrame. To predict, any folder, or one image.
        size: The side to which images are resized. By default the backbone's own, or else theirs, up to 224.
        images: The folder that holds the files of a table. By default they are looked for from the table's own.
        id_column: The head of the column that names the files, if several could.
        label_column: Likewise of the labels.
        group_column: Likewise of the groups, such as patients or clips. By default `group`.
        exact_labels: Keep Cat and cat apart, and take a cell such as "cat dog" for one class.
        annotators: The head of the column that names the annotator of each row, or the heads of their columns of
            labels. By default `annotator`, or `annotator_1` and the like.
    """

    tests_all = True
    tally: Tally | None = None  # of the last listing, if it has several annotators

    def __init__(
        self,
        path: str | Path,
        size: int | None = None,
        images: str | Path | None = None,
        id_column: str | None = None,
        label_column: str | None = None,
        group_column: str | None = None,
        exact_labels: bool = False,
        annotators: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        location = located(path, kwargs)
        path = location.stored or ""  # Lightning records the arguments as they are now
        super().__init__(**kwargs)
        self.location, self.hparams["path"] = location, location.stored
        self.images = Path(images).expanduser() if images else None
        self.heads, self.exact_labels = {"id": id_column, "label": label_column, "group": group_column}, exact_labels
        self.annotators = annotators or []
        self.choose_size(size)

    @property
    def title(self) -> str:
        return self.location.title

    @property
    def path(self) -> Path:
        return self.location.path

    def _from_table(self) -> Listing:
        rows, folder = self.location.rows()
        annotators = self.annotators if self._stage == "fit" else present(self.annotators, rows)
        self.tally = votes = tally(rows, self.heads, annotators, self.exact_labels)
        if not votes:
            return from_table(rows, folder, self.images, self.heads)
        listing = from_table(votes.rows, folder, self.images, self.heads | {"label": votes.label_head})
        return listing._replace(notes=[votes.note, *listing.notes])

    def listing(self) -> Listing:
        """The files with their labels. None is opened."""
        if not self.location.is_table:
            # A checkpoint brings the options of the table that it was trained on.
            for_table = self._stage == "fit" and (self.images or self.annotators or any(self.heads.values()))
            require(not for_table, f"{self.path}: images and columns need a table")
            listing = from_folders(self.path) if self.path.is_dir() else from_file(self.path)
        else:
            with self.location.reading():
                listing = self._from_table()
                if not self.exact_labels:
                    refuse_several_labels(entry.label for entry in listing.entries)
        if self.exact_labels:
            return listing
        spelt = zip(listing.entries, one_spelling([entry.label for entry in listing.entries]), strict=True)
        return listing._replace(entries=[entry._replace(label=label) for entry, label in spelt])

    def _recall(self, origin: Mapping[str, Any]) -> None:
        """A run that has Cat and cat as two classes keeps them so."""
        classes = origin["fingerprint"]["classes"].split("\n")
        if one_spelling(classes) != classes and classes != self.classes and not self.exact_labels:
            self.exact_labels = self.hparams["exact_labels"] = True
            self._read_again()
        super()._recall(origin)

    def read(self) -> Source:
        root, entries, notes, no_labels, body = self.listing()
        small = Thumbnails(root, self.cache if self.hparams["encoder"] else None)
        _, rank, ranks = self._place()
        bad = small.unreadable([entry.name for entry in entries], rank, ranks) if len(entries) <= MOST_CHECKED else {}
        entries = [entry for entry in entries if entry.name not in bad]
        first_cause = "".join(f"; {name}: {cause}" for name, cause in list(bad.items())[:1])
        require(entries, f"{self.title} has no readable images{first_cause}")
        side = self.size or _usual_side(root, entries)
        labelled = [entry for entry in entries if entry.label]
        rows = split_rows([entry.split for entry in labelled], self.own_val)
        splits = {split: [labelled[row] for row in members] for split, members in rows.items()}
        classes = class_names(np.array([entry.label for entry in splits["train"] or labelled]))
        known = set(classes)
        for name, label, *_ in (*splits["val"], *splits["test"], *splits["trusted"]):
            require(label in known, f"{self.title}: no training image has the label {label!r} of {name}")

        def samples(chosen: list[Entry]) -> Samples | None:
            if not chosen:
                return None
            names, labels, _, groups = map(list, zip(*chosen, strict=True))
            numbers = class_numbers(np.array(labels), classes, "the labels", listed=True)
            grouped = group_numbers(np.array(groups), "group") if any(groups) else None
            return Samples(Files(root, names, [3, side, side], small), numbers, names=names, groups=grouped)

        names = [entry.name for entry in entries]
        everything = Samples.without_labels(Files(root, names, [3, side, side], small), names)
        skipped = [*bad.items(), *((entry.name, NO_LABEL) for entry in entries if labelled and not entry.label)]
        train, val, test, trusted = map(samples, splits.values())
        ballots = self.tally.by_id(body.names) if self.tally and body else {}
        return Source(classes, train, test, everything, trusted, skipped, val, notes, no_labels, ballots)


def _usual_side(root: Path, entries: list[Entry]) -> int:
    sides = []
    for entry in entries[:: max(1, len(entries) // 50)]:
        with reading(root / entry.name, "an image"), Image.open(root / entry.name) as image:
            sides.append(min(image.size))
    return min(LARGEST_DEFAULT_SIDE, statistics.median_low(sides))
