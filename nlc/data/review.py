"""The decisions that a reader made on the review page, applied to the samples."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from nlc.data.decisions import CLASS, DROP, Catalogue, Decision, read_decisions, sample_id
from nlc.data.retyped import Names
from nlc.data.samples import UNKNOWN, Samples, Source
from nlc.errors import InputError, reading, require


@dataclass(frozen=True)
class Review:
    """Decisions, with ids and classes spelt as the data has them now."""

    decisions: dict[str, Decision] = field(default_factory=dict)  # on samples, by id
    merges: dict[str, str] = field(default_factory=dict)  # a class that stands for itself is a new one
    gone: list[Decision] = field(default_factory=list)  # on samples that the data no longer has

    def rows(self) -> list[Decision]:
        """As review.csv holds them."""
        return [*(Decision(CLASS + name, into) for name, into in self.merges.items()), *self.decisions.values()]

    def merged(self, name: str) -> str:
        """The class that this one ends up in."""
        passed = []
        while (into := self.merges.get(name, name)) != name:
            passed.append(name)
            require(into not in passed, f"it merges in a circle: {' into '.join([*passed, into])}")
            name = into
        return name

    def classes(self, before: list[str]) -> list[str]:
        """Those that are not merged away, and then the new ones that have samples."""
        new = [self.merged(label) for _, label, *_ in self.decisions.values() if label in self.merges]
        after = dict.fromkeys([*map(self.merged, before), *new])
        return list(dict.fromkeys([*(name for name in before if name in after), *sorted(after)]))

    def apply(self, samples: Samples, classes: list[str], split: str = "train") -> tuple[Samples, Tensor]:
        """The samples after the decisions, and which of them were reviewed. `classes` are those before."""
        reviewed = torch.zeros(len(samples.y), dtype=torch.bool)
        if not (self.decisions or self.merges):
            return samples, reviewed
        position = {name: number for number, name in enumerate(self.classes(classes))}
        numbers = torch.tensor([*(position[self.merged(name)] for name in classes), UNKNOWN])  # UNKNOWN is the last
        labels, true = numbers[samples.y], None if samples.true is None else numbers[samples.true]
        decided = {
            row: position.get(self.merged(decision.label), UNKNOWN)
            for row in range(len(labels))
            if (decision := self.decisions.get(sample_id(samples, row, split)))
        }
        labels[list(decided)], reviewed[list(decided)] = torch.tensor(list(decided.values()), dtype=torch.long), True
        kept = (labels != UNKNOWN).nonzero().squeeze(1)
        return replace(samples, y=labels, true=true, unreviewed=numbers[samples.y]).select(kept), reviewed[kept]


def read_review(path: str | Path, source: Source | Catalogue) -> Review:
    """The review in this file, of a data set as it was read."""
    catalogue = (
        source if isinstance(source, Catalogue) else Catalogue(source.classes, source.train, source.test, source.val)
    )
    with reading(path, "a CSV file of decisions"):
        review = review_of(read_decisions(path), catalogue)
    if gone := review.gone:
        warnings.warn(f"{path} reviews {len(gone):,} that the data no longer has, such as {gone[0].id}.", stacklevel=1)
    return review


def review_of(rows: list[Decision], catalogue: Catalogue) -> Review:
    on_classes = {row: None for row in rows if row.id.startswith(CLASS) and row.id not in catalogue.places}
    on_samples = [row for row in rows if row not in on_classes]
    found = catalogue.locate(on_samples)
    review = Review(gone=[row for row in on_samples if row not in found])
    _check_belongs(review.gone, len(found), catalogue)
    known = Names(catalogue.classes)
    names = [known.spelt(name := row.id.removeprefix(CLASS).strip()) or name for row in on_classes]
    classes = Names([*catalogue.classes, *names])

    def label(row: Decision) -> str:
        name = row.label and classes.find(row.label)
        require(
            name is not None,
            f"it gives {row.id} the label {row.label!r}, which is not a class; a new one needs the row "
            f"{f'{CLASS}{row.label},{row.label}'!r}",
        )
        return name or DROP

    for row, name in zip(on_classes, names, strict=True):
        require(row.label != DROP, f"it drops {row.id}: leave a class out with the option classes")
        require(review.merges.setdefault(name, label(row)) == label(row), f"{row.id} has two different decisions")
    for name in names:
        review.merged(name)  # refuses a circle
    for row in filter(found.__contains__, on_samples):
        decision = row._replace(id=found[row], label=label(row))
        same = review.decisions.setdefault(decision.id, decision).label == decision.label
        require(same, f"{decision.id} has two different decisions")
    return review


def _check_belongs(gone: list[Decision], found: int, catalogue: Catalogue) -> None:
    """Samples get deleted, and dropped ones above all. But a typing mistake or another set's file must not pass."""
    missed = [row for row in gone if row.label != DROP]
    for row in missed:
        require(row.content, f"it reviews {row.id}, which is not among the samples")
    replaced = [row for row in gone if row.id in catalogue.places]
    if len(missed) > found or (replaced and not found):
        raise InputError(
            f"it is the review of other data: {len(gone):,} of its {len(gone) + found:,} samples are not here, such as "
            f"{(missed or replaced)[0].id}. If they were only resized or embedded anew, delete its column 'content'"
        )
