"""Which labels an export changes, whatever the form of the data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nlc.data.contents import Content
from nlc.data.decisions import DROP, Catalogue, Decision
from nlc.data.retyped import Names
from nlc.data.review import Review, review_of


class Change(NamedTuple):
    """A row of changes.csv."""

    id: str
    given: str
    label: str  # empty if the sample is dropped
    reason: str  # review, merge or suggestion
    probability: float | None = None  # of a suggestion
    moved_to: str = ""  # the path of a file in its new class


@dataclass
class Corrections:
    """By the ids that the data has now. It lists each change that it is asked for."""

    review: Review
    suggestions: dict[str, tuple[str, float]]
    unapplied: list[Decision]  # their samples are gone, or can no longer be told from others
    changes: dict[str, Change] = field(default_factory=dict)

    def label(self, name: str, given: str) -> str:
        """The label that a sample is to have, or `DROP`."""
        merged = self.review.merged
        if name in self.review.decisions:
            change = Change(name, given, merged(self.review.decisions[name].label), "review")
        elif name in self.suggestions:
            label, probability = self.suggestions[name]
            change = Change(name, given, merged(label), "suggestion", probability)
        else:
            change = Change(name, given, merged(given), "merge")
        if change.label != given:
            self.changes[name] = change
        return change.label

    def moved(self, name: str, path: str) -> None:
        self.changes[name] = self.changes[name]._replace(moved_to=path)

    def class_list(self, before: Sequence[str]) -> list[str]:
        """A data set's own list of classes: without those that are merged away, and with the new ones at its end."""
        new = sorted({change.label for change in self.changes.values()} - {DROP, *before})
        return [*(name for name in before if self.review.merged(name) == name), *new]


class Matcher:
    """Finds the samples of a run in the data as it is now.

    Args:
        then: The samples as the run recorded them.
        now: The data.
        named: Whether an id stays with its sample, as a path does and a row number does not.
    """

    def __init__(self, then: Sequence[Content], now: Catalogue, named: bool) -> None:
        self.then, self.now, self.named = {sample.id: sample for sample in then}, now, named
        self.ids = Names(self.then)
        self.equal: dict[str, list[Content]] = defaultdict(list)
        for sample in then:
            self.equal[sample.content].append(sample)
        self._settled: dict[str, bool] = {}

    def corrections(self, decisions: Iterable[Decision], suggested: Mapping[Decision, float]) -> Corrections:
        """`suggested` has the probability of each suggestion."""
        rows = [self._with_content(decision) for decision in decisions]
        found = self.now.locate([row for row in rows if row.content])
        unsure = dict.fromkeys(row for row, name in found.items() if not self._is_sure(row, name))
        review = review_of([row._replace(id=found.get(row, row.id)) for row in rows if row not in unsure], self.now)
        classes = {DROP, *self.now.classes, *review.merges}
        offered = {self._with_content(row): p for row, p in suggested.items() if row.id in self.then}
        decided = {row.id for row in rows}
        suggestions = {
            name: (row.label, offered[row])
            for row, name in self.now.locate(list(offered)).items()
            if self.now.given(name) == row.given and row.label in classes and row.id not in decided
            if self._is_sure(row, name)
        }
        # A dropped sample that is gone needs no more dropping, unless another has taken its id.
        lost = [row for row in review.gone if row.label != DROP or (self.named and row.id in self.now.places)]
        return Corrections(review, suggestions, [*lost, *unsure])

    def _with_content(self, row: Decision) -> Decision:
        """A row that was written by hand means the sample that had its id in the run."""
        name = None if row.content else self.ids.find(row.id)
        return Decision(name, row.label, self.then[name].given, self.then[name].content) if name else row

    def _is_sure(self, row: Decision, name: str) -> bool:
        """Content cannot tell equal samples apart. Once one of them has moved or gone, only its label or path can."""
        equal = self.equal.get(row.content, [])
        if len(equal) < 2 or self._are_in_place(row.content):
            return True
        alone = sum(sample.given == row.given for sample in equal) == 1
        return self.now.given(name) == row.given and (alone or (self.named and name == row.id))

    def _are_in_place(self, content: str) -> bool:
        if content not in self._settled:
            now = self.now.contents(sample.id for sample in self.equal[content] if sample.id in self.now.places)
            self._settled[content] = all(
                now.get(name) == content and self.now.given(name) == given for name, given, _ in self.equal[content]
            )
        return self._settled[content]


def suggestions_above(labels: Iterable[Mapping[str, Any]], above: float) -> dict[Decision, float]:
    """From the rows of labels.csv. A drop counts with the probability of junk, not with that of any wrong label."""
    flagged = (row for row in labels if str(row["flagged"]).lower() == "true")
    found = {
        Decision(str(row["id"]), row.get("suggested") or DROP): float(
            row["p_wrong" if row.get("suggested") else "p_junk"]
        )
        for row in flagged
    }
    return {decision: probability for decision, probability in found.items() if probability > above}
