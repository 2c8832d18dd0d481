"""review.csv: its rows, and which sample each of them is about."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch

from nlc.data.retyped import Names
from nlc.data.samples import Samples
from nlc.errors import require
from nlc.tables import read_rows, write_rows

DROP = ""  # as a label
CLASS = "class:"  # starts the id of a decision on a whole class
COLUMNS = ("id", "label", "drop", "given", "content")
DROPS = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("", "no", "n", "false", "0"), False)
CHUNK = 2048  # samples whose content is read together


class Decision(NamedTuple):
    """The right label of a sample, or the class that another is merged into."""

    id: str
    label: str
    given: str = ""  # the label that it had
    content: str = ""  # tells the sample from another of that id, and finds it under a new id


def read_decisions(path: str | Path) -> list[Decision]:
    rows = read_rows(path)
    headers = [n for n, row in enumerate(rows) if {"id", "label"} <= {cell.lower() for cell in row}]
    require(headers, "it has no header with the columns id and label")
    header = [cell.lower() for cell in rows[headers[0]]]
    require(all(header.count(column) <= 1 for column in COLUMNS), f"its header has a column twice: {', '.join(header)}")
    spellings, decisions = Names(DROPS), []
    for row in rows[headers[0] + 1 :]:
        name, label, drop, given, content = (row[header.index(key)] if key in header else "" for key in COLUMNS)
        if (name.lower(), label.lower()) == ("id", "label"):  # two files were joined
            continue
        spelling = spellings.find(drop)
        require(spelling is not None, f"drop is {drop!r} for {name}, not yes or empty")
        dropped = DROPS[spelling or ""]
        require(label or dropped, f"{name} has no label, and is not dropped")
        decisions.append(Decision(name, DROP if dropped else label, given, content.lower()))
    return list(dict.fromkeys(decisions))


def write_decisions(path: Path, decisions: Iterable[Decision]) -> None:
    write_rows(path, COLUMNS, ((name, label, "" if label else "yes", *rest) for name, label, *rest in decisions))


def sample_id(samples: Samples, row: int, split: str) -> str:
    """A file's path, or a row's number with a mark that tells a test row from the training row of that number."""
    if isinstance(name := samples.name(row), str):
        return name.encode(errors="backslashreplace").decode()  # as CSV files hold a name that is not UTF-8
    return str(name) if split == "train" else f"{split}:{name}"


class Catalogue:
    """The labelled samples of a data set, by id."""

    def __init__(
        self, classes: list[str], train: Samples | None, test: Samples | None, val: Samples | None = None
    ) -> None:
        self.classes = classes
        splits = {"train": train, "test": test, "val": val}
        self.splits = {split: samples for split, samples in splits.items() if samples}
        self.places = {
            sample_id(samples, row, split): (split, row)
            for split, samples in self.splits.items()
            for row in range(len(samples.y))
        }
        self.ids = Names(self.places)
        self._contents: dict[str, str] = {}

    def given(self, name: str) -> str:
        split, row = self.places[name]
        return self.classes[self.splits[split].y[row]]

    def contents(self, names: Iterable[str]) -> dict[str, str]:
        """A short digest of each of these samples. It starts with a letter, so that spreadsheets leave it alone."""
        names = list(names)
        for split, samples in self.splits.items():
            new = [name for name in names if name not in self._contents and self.places[name][0] == split]
            for start in range(0, len(new), CHUNK):
                part = new[start : start + CHUNK]
                keys = samples.x.keys(torch.tensor([self.places[name][1] for name in part]))
                self._contents |= {name: f"h{key[:8].hex()}" for name, key in zip(part, keys, strict=True)}
        return {name: self._contents[name] for name in names}

    def locate(self, decisions: list[Decision]) -> dict[Decision, str]:
        """The id that each decision's sample has now. Those that are gone are left out."""
        named = {decision: name for decision in decisions if (name := self.ids.find(decision.id))}
        now = self.contents(name for decision, name in named.items() if decision.content)
        found = {each: name for each, name in named.items() if not each.content or each.content == now[name]}
        missing = [decision for decision in decisions if decision not in found]
        if missing:
            taken = set(found.values())
            free = [name for name in self.places if name not in taken]
            found |= self._by_content([decision for decision in missing if decision.content], free)
            found |= self._by_file_name([decision for decision in missing if not decision.content], free)
        return found

    def _by_content(self, decisions: list[Decision], free: list[str]) -> dict[Decision, str]:
        """Among equal samples, the one with the same label as before is meant."""
        holders, found, classes = defaultdict(list), {}, Names(self.classes)
        for name, content in self.contents(free if decisions else ()).items():
            holders[content].append(name)
        for decision in sorted(decisions, key=lambda decision: decision.label == DROP):
            equal, given = holders[decision.content], classes.find(decision.given)
            meant = [name for name in equal if self.given(name) == given]
            # A dropped copy may have been deleted, and must not take its twin in another class with it.
            if meant := meant or (equal if decision.label != DROP else []):
                found[decision] = meant[0]
                equal.remove(meant[0])
        return found

    def _by_file_name(self, decisions: list[Decision], free: list[str]) -> dict[Decision, str]:
        """Without its content, a file is known again only in the class that it was given."""
        holders, classes = defaultdict(list), Names(self.classes)
        for name in free if decisions else ():
            holders[Path(name).name].append(name)
        moved = {
            each: [name for name in holders[Path(each.id).name] if self.given(name) == classes.find(each.label)]
            for each in decisions
        }
        return {decision: names[0] for decision, names in moved.items() if len(names) == 1}
