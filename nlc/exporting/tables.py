"""Tables, whose rows are the samples or name their image files."""

import os
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from nlc.data import Images, Table
from nlc.data.arrow import UNPACKED, shards, table_rows
from nlc.data.columns import label_of
from nlc.data.decisions import Catalogue, sample_id
from nlc.data.listing import Listing
from nlc.data.table import Rows, frame_rows
from nlc.data.votes import Tally
from nlc.errors import about, require
from nlc.exporting.corrections import Corrections
from nlc.exporting.draft import Draft
from nlc.exporting.edits import Edits
from nlc.exporting.form import Form, catalogue_of
from nlc.exporting.shards import write_shards
from nlc.exporting.text_tables import write_text_table
from nlc.exporting.workbooks import WRITABLE, write_workbook
from nlc.tables import SHEETS, cell_text, write_rows


class SampleTable(Form):
    def __init__(self, data: Table) -> None:
        self.data, self.source = data, data.read()
        require(self.source.train, f"{data.title}: {self.source.no_labels or 'it has no labelled rows'}")
        self.catalogue = Catalogue(self.source.classes, self.source.train, self.source.test, self.source.val)
        self.named, self.folders = "id" in data.sheet.roles, [data.location.path] if data.location else []

    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, None]:
        path = self.folders[0]
        edits = self._edits(_rows(self.data, path), corrections)
        return _write(self.data, path, draft, _alone(path), edits), None

    def corrected(self, corrections: Corrections) -> Any:
        frame = self.data.frame_given
        frame = _tallied(frame, self.data.tally) if self.data.tally else frame
        edits = self._edits(self.data.tally.rows if self.data.tally else frame_rows(frame), corrections)
        places = {row: row - 1 for row in range(1, len(edits.rows))}
        if len(places) != len(frame):
            places = edits.places(frame.astype(object).where(frame.notna(), None).itertuples(index=False), first=1)
        heads, frame = edits.heads(frame.columns), frame.copy()
        stored = {column: frame[head].tolist() for column, head in heads.items()}
        cells = {places[row]: edits.cells(row, lambda r, c: stored[c][places[r]]) for row in edits.relabelled}
        for column, head in heads.items():
            values = [cells[place][column] if place in cells else old for place, old in enumerate(stored[column])]
            frame[head] = _like(frame[head], values, corrections)
        return frame.iloc[sorted(set(range(len(frame))) - {places[row] for row in edits.dropped})]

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
        self.named = not self.root.is_relative_to(data.cache / UNPACKED)
        self.folders = [data.path, *([self.root] if self.body.searched or self.root == data.images else [])]

    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, Path | None]:
        require(self.named or not self.data.tally, f"{self.data.path}: votes on packed images cannot be exported")
        rows = _rows(self.data, self.data.path)
        files = dict(enumerate(self.body.names, len(rows) - len(self.body.names)))
        labelled = [(row, self.ids[name], self.given[name]) for row, name in files.items() if self.given[name]]
        edits = _edits(rows, self.body.label_columns, labelled, corrections)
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


def _edits(
    rows: list[list[str]], columns: list[int], labelled: Iterable[tuple[int, str, str]], corrections: Corrections
) -> Edits:
    """From the number, id and label of each labelled row."""
    found = [(row, given, corrections.label(name, given)) for row, name, given in labelled]
    changed = {row: label for row, given, label in found if label != given}
    return Edits(rows, columns, {row: given for row, given, _ in found}, changed, corrections)


def _rows(data: Images | Table, path: Path) -> list[list[str]]:
    return data.tally.rows if data.tally else table_rows(path, data.cache)[0]


def _tallied(frame: Any, tally: Tally) -> Any:
    """A DataFrame of votes with a row for each sample, and the majority's label."""
    filled = [
        n
        for n, cells in enumerate(frame.astype(object).where(frame.notna(), None).itertuples(index=False))
        if any(map(cell_text, cells))
    ]
    kept = [head for head in frame.columns if cell_text(head) in tally.rows[0][:-1]]
    voted = [head for head in frame.columns if cell_text(head) in tally.vote_heads]
    typed = {label_of(cell_text(cell)): cell for head in voted for cell in frame[head].dropna().unique().tolist()}
    labels = [typed.get(row[-1], row[-1]) if row[-1] else None for row in tally.rows[1:]]
    return frame.iloc[[filled[row] for row in tally.firsts]][kept].assign(**{tally.label_head: labels})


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


def _like(old: Any, values: list[Any], corrections: Corrections) -> Any:
    """A pandas column of the old one's type, if that can hold the values, and else of text."""
    new = type(old)(values, index=old.index, dtype=object)
    if old.dtype == "category":
        kept = [name for name in old.cat.categories if corrections.review.merged(cell_text(name)) == cell_text(name)]
        return new.astype(type(old.dtype)(list(dict.fromkeys([*kept, *new.dropna()])), old.cat.ordered))
    if old.dtype.kind in "biuf" and any(isinstance(value, str) for value in values):
        return new.map(cell_text, na_action="ignore")
    return new.astype(old.dtype)
