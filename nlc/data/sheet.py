"""A table whose rows are the samples: which of its columns are labels, ids, splits, groups and inputs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nlc.data import columns
from nlc.errors import InputError, require

ID = re.compile(r"(?i:(.*[\W_])?(id|uu?id|index)|unnamed: 0|__index_level_0__)|.*[a-z]I[dD]")
FEWEST_COUNTED = 10  # rows of a first split that show a column to count them
FEWEST_GROUPS = 10  # a column headed "group" with fewer values is a category, such as a treatment


@dataclass(frozen=True)
class Sheet:
    cells: dict[str, list[str]]  # by head
    roles: dict[str, str]  # the head of the id, label, split and group, where there is one
    inputs: list[str]
    no_labels: str  # why there is no label column

    def column(self, role: str) -> list[str]:
        """Empty cells if there is none."""
        return self.cells.get(self.roles.get(role, "")) or [""] * len(next(iter(self.cells.values())))


def sheet_of(rows: list[list[str]], chosen: Mapping[str, str | None], ignore: Sequence[str] = ()) -> Sheet:
    require(len(rows) > 1, "it needs a header, and rows below it")
    usual = Counter(sum(map(bool, row)) for row in rows[:100]).most_common(1)[0][0]
    start = next(n for n, row in enumerate(rows) if sum(map(bool, row)) >= min(usual, max(2, usual / 2)))  # no title
    header, body = rows[start], rows[start + 1 :]
    require(body, "it needs a header, and rows below it")
    last = max(n for n, head in enumerate(header) if head)
    spilt = next((row for row in body if any(row[last + 1 :])), None)
    require(not spilt, f"the row {spilt} has more cells than the header: put quotes around a cell that holds a comma")
    twice = [head for head, count in Counter(filter(None, header)).items() if count > 1]
    require(not twice, f"its header has {columns.listed(twice)} twice: the first row must name the columns")
    cells = {head: list(column) for head, column in zip(header, zip(*body, strict=True), strict=True) if head}
    unknown = [head for head in ignore if columns.bare(head) not in map(columns.bare, cells)]
    free = [head for head in cells if columns.bare(head) not in map(columns.bare, ignore)]
    roles = _roles(cells, free, chosen)
    splits = cells.get(roles.get("split", ""), [])
    free = [head for head in free if head not in roles.values() and not _counts_rows(cells[head], splits)]
    try:
        require(not unknown, f"it has no column {columns.listed(unknown)} to ignore")
        roles["label"], cause = _label(cells, free, chosen.get("label")), ""
    except InputError as error:  # a table to predict needs none
        cause = str(error)
    inputs = [head for head in free if head != roles.get("label")]
    if "label" in roles:
        labels = list(map(columns.label_of, cells[roles["label"]]))
        inputs = [head for head in inputs if not columns.mirrors(cells[head], labels)] or inputs
    return Sheet(cells, roles, inputs, cause)


def _roles(cells: dict[str, list[str]], free: list[str], chosen: Mapping[str, str | None]) -> dict[str, str]:
    free = [head for head in free if columns.bare(head) != columns.bare(chosen.get("label") or "")]
    fitting = {
        "id": [head for head in free if _holds_ids(head, cells[head])],
        "split": [head for head in free if _names_splits(head, cells[head])],
        "group": [h for h in free if columns.bare(h) in columns.HEADS["group"] and len(set(cells[h])) >= FEWEST_GROUPS],
    }
    roles = {role: heads[0] for role, heads in fitting.items() if heads}
    roles |= {role: free[columns.headed(free, role, head) or 0] for role in fitting if (head := chosen.get(role))}
    if "id" in roles:
        name, count = Counter(cells[roles["id"]]).most_common(1)[0]
        require(count == 1, f"{count} rows have the id {name!r}")
    return roles


def _holds_ids(head: str, cells: list[str]) -> bool:
    """A head such as `paid` only ends like one, so there the cells must be no numbers."""
    named = ID.fullmatch(head) or (head.lower().endswith("id") and re.search("[a-df-zA-DF-Z]", cells[0]))
    return bool(named) and len(set(cells)) == len(cells)


def _names_splits(head: str, cells: list[str]) -> bool:
    named = columns.bare(head) in columns.HEADS["split"]
    return columns.holds_splits(cells) or (named and set(map(str.lower, cells)) <= {*columns.SPLITS, *columns.IS_VALID})


def _counts_rows(cells: list[str], splits: list[str]) -> bool:
    """Row numbers would give away the labels of a table that is sorted by them. Each split may have its own."""
    cells = cells[: next((n for n, split in enumerate(splits) if n >= FEWEST_COUNTED and split != splits[n - 1]), None)]
    return len(cells) > 2 and any(all(cell == str(n) for n, cell in enumerate(cells, start)) for start in (0, 1))


def _label(cells: dict[str, list[str]], free: list[str], chosen: str | None) -> str:
    chosen = chosen or next((head for head in free if columns.bare(head) == "label"), None)
    if (found := columns.headed(free, "label", chosen)) is not None:
        return free[found]
    few = [head for head in free if len(set(cells[head])) <= len(cells[head]) / 2]
    require(
        len(few) == 1 < len(free),
        f"it does not say which column holds the labels: name one of {columns.listed((few or free)[:30])} with the "
        "option label_column, or head it 'label'",
    )
    return few[0]
