"""The changes to a table, by the row and column numbers of `read_rows`."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

from nlc.data.columns import bare, label_of, mirrors
from nlc.data.decisions import DROP
from nlc.errors import require
from nlc.exporting.corrections import Corrections
from nlc.tables import as_no_formula, cell_text

LABEL_WORDS = re.compile("label|class|categor|target")


@dataclass(frozen=True)
class Edits:
    rows: list[list[str]]  # the whole table as it was read, with its header
    columns: list[int]  # that hold the label: one, or one for each class
    given: dict[int, str]  # of each labelled row
    labels: dict[int, str]  # of each row that changes
    corrections: Corrections

    @cached_property
    def dropped(self) -> set[int]:
        return {row for row, label in self.labels.items() if label == DROP}

    @cached_property
    def relabelled(self) -> list[int]:
        return [row for row, label in self.labels.items() if label != DROP]

    @cached_property
    def _examples(self) -> dict[str, int]:
        """A row of each class, with the usual spelling if any has it."""
        exact = {label: row for row, label in self.given.items() if label in self.rows[row]}
        return {label: row for row, label in self.given.items()} | exact

    @cached_property
    def twins(self) -> list[int]:
        """Further columns that spell the label, and say so in their head. One such as `source` may only follow it."""
        first = min(self.given)
        if not first or len(self.columns) != 1 or self.columns[0] == len(self.rows[first]):
            return []
        header = next((row for row in reversed(self.rows[:first]) if label_of(row[self.columns[0]])), self.rows[0])
        own = re.sub("(id|idx|name|text)$", "", bare(header[self.columns[0]]))
        named = [n for n, head in enumerate(header) if LABEL_WORDS.search(bare(head)) or (own and own in bare(head))]
        labels = list(self.given.values())
        return [n for n in named if n not in self.columns and mirrors([self.rows[r][n] for r in self.given], labels)]

    def cells(self, row: int, stored: Callable[[int, int], Any], escape: bool = False) -> dict[int, Any]:
        """The new cells of a relabelled row, by column. A class is written as the table has it elsewhere.

        Args:
            row: Its number.
            stored: Gives the cell of a row and column as the file has it, with its type.
            escape: Keep a spreadsheet from taking the name of a new class for a formula.
        """
        label = self.labels[row]
        require(self.columns, "its labels are a part of the paths: give it a column 'label', and audit it again")
        if self.columns[0] == len(self.rows[row]):  # a path, a space and the label in one cell
            require(len(label.split()) == 1, f"its labels follow a space, so it cannot hold the class {label!r}")
            return {0: f"{stored(row, 0).rsplit(maxsplit=1)[0]} {label}"}
        if label in self._examples:
            return {column: stored(self._examples[label], column) for column in (*self.columns, *self.twins)}
        require(len(self.columns) == 1, f"it has a column for each class, but none for {label!r}: add one")
        number, text = label.isdecimal() and label == str(int(label)), as_no_formula(label) if escape else label
        columns = (*self.columns, *self.twins)
        return {n: int(label) if number and isinstance(stored(row, n), Number) else text for n in columns}

    def places(self, raw: Iterable[Iterable[Any]], first: int = 0) -> dict[int, int]:
        """The position among a file's own rows of each row from `first` on. Reading passes over the empty ones."""
        filled = [place for place, cells in enumerate(raw) if any(map(cell_text, cells))]
        require(len(filled) == len(self.rows) - first, "its rows cannot be told apart: delete the empty ones")
        return dict(enumerate(filled, first))

    def heads(self, names: Sequence[Any]) -> dict[int, Any]:
        """The name that a table with named columns has for each column of the label."""
        own = {cell_text(name): name for name in names}
        return {column: own[self.rows[0][column]] for column in (*self.columns, *self.twins)}


def filled_columns(raw: Sequence[Sequence[Any]]) -> list[int]:
    """The position among a file's own columns of each that is read."""
    width = max(map(len, raw))
    return [column for column in range(width) if any(column < len(row) and cell_text(row[column]) for row in raw)]
