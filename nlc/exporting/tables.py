"""Tables, whose rows are the samples or name their image files."""

import os
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from nlc.data import Images, Table
from nlc.data.arrow import UNPACKED, shards
from nlc.data.decisions import Catalogue, sample_id
from nlc.data.listing import Listing
from nlc.data.table import Rows
from nlc.errors import about, require
from nlc.exporting.corrections import Corrections
from nlc.exporting.draft import Draft
from nlc.exporting.edits import Edits
from nlc.exporting.form import Form, catalogue_of
from nlc.exporting.frames import corrected_frame
from nlc.exporting.shards import write_shards
from nlc.exporting.text_tables import write_text_table
from nlc.exporting.workbooks import WRITABLE, write_workbook
from nlc.tables import SHEETS, write_rows


class SampleTable(Form):
    def __init__(self, data: Table) -> None:
        self.data, self.source = data, data.read()
        require(self.source.train, f"{data.title}: {self.source.no_labels or 'it has no labelled rows'}")
        self.catalogue = Catalogue(self.source.classes, self.source.train, self.source.test, self.source.val)
        self.named, self.folders = "id" in data.sheet.roles, [data.location.path]

    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, None]:
        path = self.folders[0]
        edits = self._edits(_rows(self.data), corrections)
        return _write(self.data, path, draft, _alone(path), edits), None

    def corrected(self, corrections: Corrections) -> Any:
        return corrected_frame(self.data, self._edits(_rows(self.data), corrections))

    def _edits(self, rows: list[list[str]], corrections: Corrections) -> Edits:
        start = len(rows) - len(self.data.sheet.column("label"))
        splits = {split: getattr(self.source, split) for split in ("train", "val", "test", "trusted")}
        labelled = [
            (start + row, sample_id(samples, n, split), self.source.classes[label])
            for split, samples in splits.items()
            if samples and isinstance(samples.x, Rows)
            for n, (row, label) in enumerate(zip(samples.x.rows, samples.y.tolist(), strict=True))
        ]
        return _edits(rows, [rows[start - 1].index(self.data.sheet.roles["label"])], sorted(labelled), corrections)


class ImageTable(Form):
    """The images go with the table, unless it holds them itself or names them by absolute paths."""

    def __init__(self, data: Images, listing: Listing) -> None:
        assert listing.body
        self.data, self.root, self.body = data, listing.root, listing.body
        self.catalogue, self.ids = catalogue_of(listing)
        self.given = {entry.name: entry.label for entry in listing.entries}
        self.named = not _normal(self.root).is_relative_to(_normal(data.cache / UNPACKED))
        self.folders = [data.path, *([self.root] if self.body.searched or self.root == data.images else [])]

    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, Path | None]:
        require(self.named or not self.data.tally, f"{self.data.path}: votes on packed images cannot be exported")
        edits, files = self._edits(corrections)
        names = {name for row, name in files.items() if row not in edits.dropped and not Path(name).is_absolute()}
        if not (self.named and names):
            return _write(self.data, self.data.path, draft, _alone(self.data.path), edits), None
        # The export mirrors the lowest folder that holds all, so that paths such as ../images/a.jpg stay right.
        table, root = _normal(self.data.path), _normal(self.root)
        paths = sorted({os.path.normpath(f"{root}/{name}") for name in names})
        top = Path(os.path.commonpath([root, paths[0], paths[-1]]))
        together = table.is_relative_to(top)
        home = Path() if together else Path(top.name)
        written = _write(self.data, table, draft, table.relative_to(top) if together else Path(table.name), edits)
        for path in filter(Path.is_file, map(Path, paths)):
            draft.carry(path, home / path.relative_to(top))
        return written, home / root.relative_to(top) if self.root == self.data.images else None

    def corrected(self, corrections: Corrections) -> Any:
        return corrected_frame(self.data, self._edits(corrections)[0])

    def _edits(self, corrections: Corrections) -> tuple[Edits, dict[int, str]]:
        """And the file of each row."""
        rows = _rows(self.data)
        files = dict(enumerate(self.body.names, len(rows) - len(self.body.names)))
        labelled = [(row, self.ids[name], self.given[name]) for row, name in files.items() if self.given[name]]
        return _edits(rows, self.body.label_columns, labelled, corrections), files


def _edits(
    rows: list[list[str]], columns: list[int], labelled: Iterable[tuple[int, str, str]], corrections: Corrections
) -> Edits:
    """From the number, id and label of each labelled row."""
    found = [(row, given, corrections.label(name, given)) for row, name, given in labelled]
    changed = {row: label for row, given, label in found if label != given}
    return Edits(rows, columns, {row: given for row, given, _ in found}, changed, corrections)


def _rows(data: Images | Table) -> list[list[str]]:
    return data.tally.rows if data.tally else data.location.rows()[0]


def _write(data: Images | Table, source: Path, draft: Draft, name: Path, edits: Edits) -> Path:
    """Votes become a CSV file with one label for each sample."""
    with about(str(source)):
        if data.tally:
            name = name.with_suffix(".csv") if name.name else Path("labels.csv")
            header, *rows = (
                [*row[:-1], edits.labels.get(n, row[-1])] for n, row in enumerate(edits.rows) if n not in edits.dropped
            )
            write_rows(draft.new(name), header, (list(map(_number_or_text, row)) for row in rows))
        elif files := shards(source):
            write_shards(source, files, draft, name, edits)
        elif source.suffix.lower() in SHEETS:
            name = name if source.suffix.lower() in WRITABLE else name.with_suffix(".xlsx")
            write_workbook(source, draft.new(name), edits)
        else:
            write_text_table(source, draft.new(name), edits)
    return name


def _number_or_text(cell: str) -> Decimal | str:
    """As text, a negative number would be escaped like a formula."""
    return Decimal(cell) if re.fullmatch(r"-\d+(\.\d+)?([eE][-+]?\d{1,3})?", cell) else cell


def _alone(table: Path) -> Path:
    """The name in the export of a table that brings no files along. A data set's folder becomes the export itself."""
    return Path() if table.is_dir() else Path(table.name)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))
