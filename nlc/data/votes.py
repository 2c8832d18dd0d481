"""A table with the labels of several annotators, as one that has a row for each sample and the majority's label."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from nlc.data import columns
from nlc.data.listing import is_image
from nlc.data.samples import Ballot
from nlc.data.sheet import ID
from nlc.errors import require
from nlc.protocol import Votes

PERSON = "(annotator|rater|labell?er|worker|coder)"
LONG, WIDE = re.compile(f"{PERSON}(id|name)?"), re.compile(rf"{PERSON}(\d+|[a-z])")  # as bare heads
SAMPLE = ("task", "item", "sample", "image", "file", "filename", "path")  # heads that name one, beside those of ids
TITLE_ROWS = 10  # that may stand above the header
REPEATED = 0.05  # the share of the rows of a long table in which an annotator may see a sample again
Rows = list[list[str]]


class Tally(NamedTuple):
    rows: Rows  # a header, and the samples with their labels in the last column
    ballots: list[Ballot]  # of each sample
    firsts: list[int]  # the row below the header in which each sample first appears
    vote_heads: list[str]  # of the columns that held the labels
    left_out: list[str]  # the heads of all columns that it no longer has
    id_head: str | None
    note: str  # what was guessed

    @property
    def label_head(self) -> str:
        return self.rows[0][-1]

    def by_id(self, ids: Sequence[int | str]) -> dict[int | str, Ballot]:
        """Rows that spell the name of one file differently have one id."""
        ballots: dict[int | str, Ballot] = defaultdict(list)
        for name, ballot in zip(ids, self.ballots, strict=True):
            ballots[name] += ballot
        return {name: sorted(set(ballot)) for name, ballot in ballots.items()}


def tally(
    rows: Rows, chosen: Mapping[str, str | None], annotators: Sequence[str], exact: bool, ignore: Sequence[str] = ()
) -> Tally | None:
    """None for a table with one label for each sample.

    Args:
        rows: The whole table.
        chosen: The heads of the id, label and group, where the user named them.
        annotators: The head of the column that names them, or that of each one's labels. Empty to look for either.
        exact: Keep Cat and cat apart.
        ignore: The heads of columns that say nothing of the samples.
    """
    start, people = _annotator_columns(rows, annotators, chosen.get("label"))
    header, body = rows[start], rows[start + 1 :]
    ignored = [n for n, head in enumerate(header) if columns.bare(head) in map(columns.bare, ignore)]
    if not (people and body) or (not annotators and people[0] in ignored):
        return None
    if len(people) > 1:
        key, label, used, members = None, None, people, [[n] for n in range(len(body))]
        cast = [[(header[n], columns.label_of(row[n])) for n in people] for row in body]
        note = f"the labels of the annotators are in {columns.listed(header[n] for n in people)}"
    else:
        label = _label_column(header, chosen.get("label"), needed=bool(annotators))
        if label is None:
            return None
        used = [*people, label]
        key, members = _samples(header, body, people[0], [*used, *ignored], chosen.get("id"))
        if len(members) == len(body) and not annotators:
            return None
        cast = [[(body[n][people[0]], columns.label_of(body[n][label])) for n in each] for each in members]
        note = f"each row is a vote of the annotator in {header[people[0]]!r}"
    ballots = _ballots(cast, exact)
    others = [n for n in range(len(header)) if n not in used]
    varying = [n for n in others if any(len({body[row][n] for row in each} - {""}) > 1 for each in members)]
    for n in varying:
        splits = columns.holds_splits(row[n] for row in body) or columns.bare(header[n]) in columns.HEADS["split"]
        require(not splits, f"the rows of one sample differ in their {header[n]!r}")
    note += f"; left out, as they differ among a sample's votes: {columns.listed(header[n] for n in varying)}" * bool(
        varying
    )
    kept = [n for n in others if n not in varying]
    head = header[label] if label is not None else "majority" if "label" in map(columns.bare, header) else "label"
    samples = [
        [*(max(body[row][n] for row in each) for n in kept), _majority(ballot)]
        for each, ballot in zip(members, ballots, strict=True)
    ]
    firsts = [each[0] for each in members]
    voted = [header[n] for n in (people if label is None else [label])]
    left_out = [header[n] for n in (*used, *varying)]
    return Tally([[*(header[n] for n in kept), head], *samples], ballots, firsts, voted, left_out, key, note)


def present(heads: Sequence[str], rows: Rows) -> list[str]:
    """Those that this table has. One to test or predict need not have the annotators of the training."""
    own = {columns.bare(head) for row in rows[:TITLE_ROWS] for head in row}
    found = [head for head in heads if columns.bare(head) in own]
    return found if len(found) == len(heads) or len(found) > 1 else []


def _annotator_columns(rows: Rows, named: Sequence[str], label: str | None) -> tuple[int, list[int]]:
    """The row of the header, and the column that names the annotators or the columns of their labels."""
    require(rows, "it is empty")
    heads = [list(map(columns.bare, row)) for row in rows[:TITLE_ROWS]]
    if named:
        start = next((n for n, row in enumerate(heads) if columns.bare(named[0]) in row), 0)
        return start, list(dict.fromkeys(columns.headed(rows[start], "annotator", head) or 0 for head in named))
    for start, row in enumerate(heads):
        wide, long = ([n for n, head in enumerate(row) if kind.fullmatch(head)] for kind in (WIDE, LONG))
        if (columns.bare(label) in row) if label else not set(row).isdisjoint(columns.HEADS["label"]):
            return start, long[:1]
        if len(wide) > 1:
            return start, wide
    return 0, []


def _label_column(header: list[str], chosen: str | None, needed: bool) -> int | None:
    found = columns.headed(header, "label", chosen or next((h for h in header if columns.bare(h) == "label"), None))
    require(found is not None or not needed, "it does not say which column holds the votes: set label_column")
    return found


def _samples(
    header: list[str], body: Rows, by: int, unused: list[int], chosen: str | None
) -> tuple[str | None, list[list[int]]]:
    """The head of the ids, and the rows of each sample. Without ids, those are the rows with equal inputs."""
    others = [n for n, head in enumerate(header) if head and n not in unused]
    require(others, "it has annotators and labels, but no column that tells the samples apart")
    sizes = {n: len({row[n] for row in body}) for n in others}
    named = [n for n in others if ID.fullmatch(header[n]) or columns.bare(header[n]) in SAMPLE]
    # The id of a patient or a batch repeats too, but then within the rows of one annotator.
    ids = [n for n in named if sizes[n] < len(body) <= len({(row[n], row[by]) for row in body}) / (1 - REPEATED)]
    ids = [n for n in others if is_image(body[0][n])] or ids
    key = columns.headed(header, "id", chosen) if chosen else max(ids, key=sizes.__getitem__, default=None)
    telling = [key] if key is not None else [n for n in others if n not in named or sizes[n] < len(body)] or others
    members = defaultdict(list)
    for number, row in enumerate(body):
        require(key is None or row[key], f"the row {row} has no id")
        members[tuple(row[n] for n in telling)].append(number)
    return None if key is None else header[key], list(members.values())


def _ballots(cast: list[Ballot], exact: bool) -> list[Ballot]:
    """Without the empty votes, and with each of the others once."""
    labels = [label for ballot in cast for _, label in ballot if label]
    if not exact:
        columns.refuse_several_labels(labels)
    spelt = dict(zip(labels, labels if exact else columns.one_spelling(labels), strict=True))
    return [sorted({(annotator, spelt[label]) for annotator, label in ballot if label}) for ballot in cast]


def _majority(ballot: Ballot) -> str:
    """A tie is broken by a hash, which favours no class and no annotator, whatever the order of the rows."""
    counts = Counter(label for _, label in ballot)
    return max(counts, key=lambda label: (counts[label], zlib.crc32(ascii((label, ballot)).encode())), default="")


def numbered(ballots: Sequence[Ballot], classes: Mapping[str, int]) -> Votes:
    """A vote for a label that is not among the classes is passed over."""
    names = sorted({annotator for ballot in ballots for annotator, label in ballot if label in classes})
    numbers = {name: number for number, name in enumerate(names)}
    cast = [
        (n, numbers[by], classes[label]) for n, ballot in enumerate(ballots) for by, label in ballot if label in classes
    ]
    samples, by, labels = torch.tensor(cast).T.contiguous()
    return Votes(samples, by, labels, names)
