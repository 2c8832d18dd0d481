"""The lists of a run that the reader works through."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nlc.data.decisions import DROP, Catalogue
from nlc.data.retyped import Names
from nlc.data.review import Review
from nlc.errors import require
from nlc.reviewing.overview import Judged, Overview
from nlc.reviewing.run import Run

EXAMPLES = 3  # of each class


class Listing(NamedTuple):
    name: str  # which the page knows it by
    title: str
    file: str  # that has all of it
    items: list[list[str]]  # the ids that are decided together


@dataclass(frozen=True)
class Lists:
    """Samples that the data no longer has are left out, and counted as `missing`."""

    samples: dict[str, Judged]
    listings: list[Listing]
    overview: Overview
    examples: dict[str, list[str]]
    merges: list[tuple[str, str]]  # classes that seem to be one
    missing: int
    faults: dict[str, str]  # of images, by id

    @classmethod
    def of(cls, run: Run, catalogue: Catalogue, review: Review) -> "Lists":
        table = run.table("labels")
        labels, tests = (list(_judged(rows, catalogue)) for rows in (table, run.table("test_labels")))
        samples = {row.id: row for row in (*labels, *tests)}
        _check_same_data(run, labels, catalogue, review)
        earlier = [name for name in review.decisions if name in catalogue.places]
        for name in earlier:  # a run that was fitted with the decision has it as the label, or lacks the sample
            given = review.decisions[name].given or catalogue.given(name)
            samples[name] = samples.get(name, Judged(name, given, given, 0, False))._replace(given=given)
        groups = defaultdict(list)
        for row in run.table("groups"):
            groups[row["group"]].append(row["id"])

        def listing(name: str, title: str, file: str, items: Iterable[Iterable[str]]) -> Listing:
            found = ([catalogue.ids.spelt(member) or "" for member in item] for item in items)
            return Listing(name, title, file, [item for item in found if all(member in samples for member in item)])

        pairs = ([row["id"], row["other_id"]] for row in run.table("duplicates"))
        faults = {catalogue.ids.spelt(row["id"]) or "": row["fault"] for row in run.table("faults")}
        doubts = ([row.id] for row in labels if not row.flagged and row.id not in review.decisions)
        listings = [
            listing("labels", "Wrong labels", "labels.csv", ([row.id] for row in labels if row.flagged)),
            listing("groups", "Groups", "groups.csv", groups.values()),
            listing("duplicates", "Duplicates", "duplicates.csv", pairs),
            listing("strays", "Fit no class", "strays.csv", ([row["id"]] for row in run.table("strays"))),
            listing("faults", "Faulty images", "faults.csv", ([name] for name in faults)),
            listing("tests", "Wrong test labels", "test_labels.csv", ([row.id] for row in tests if row.flagged)),
            listing("others", "Not flagged", "labels.csv", doubts),
            listing("earlier", "Decided earlier", "review.csv", ([name] for name in earlier)),
        ]
        merges = [(row["class"], row["other_class"]) for row in run.table("merges")]
        listings = [each for each in listings if each.items or each.name == "labels"]
        missing = len(table) - len(labels)
        return cls(samples, listings, Overview.of(labels), _examples(labels, review), merges, missing, faults)


def _judged(rows: list[dict[str, str]], catalogue: Catalogue) -> Iterator[Judged]:
    classes = Names([DROP, *catalogue.classes])
    for row in rows:
        if name := catalogue.ids.spelt(row["id"]):
            given, suggested = (classes.spelt(row[key]) or row[key] for key in ("given", "suggested"))
            yield Judged(name, given, suggested, float(row["p_wrong"]), row["flagged"].lower() == "true")


def _check_same_data(run: Run, labels: list[Judged], catalogue: Catalogue, review: Review) -> None:
    """Row numbers fit any array, so the labels tell whether these are still the samples of the run."""
    classes = {row.given for row in labels}
    some = [row for row in labels[:: len(labels) // 1000 + 1] if row.id not in review.decisions]
    same = [now == row.given for row in some if (now := catalogue.given(row.id)) in classes]
    require(labels and 2 * sum(same) >= len(same), f"{run.folder} is a run on other data than this: run it again")


def _examples(labels: list[Judged], review: Review) -> dict[str, list[str]]:
    """The samples of each class whose labels are least in doubt. Reviewed ones are sure, but seldom typical."""
    examples: dict[str, list[str]] = defaultdict(list)
    for row in reversed(labels):
        if not row.flagged and len(examples[row.given]) < EXAMPLES and row.id not in review.decisions:
            examples[row.given].append(row.id)
    return examples
