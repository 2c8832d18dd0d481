"""What an audit finds beside wrong training labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from nlc.auditing.unlabelled import unlabelled
from nlc.auditing.votes import of_votes
from nlc.data import NoisyData
from nlc.data.decisions import sample_id
from nlc.data.embedding import Embedded
from nlc.data.groups import find_groups
from nlc.data.oddness import oddness
from nlc.data.samples import Samples
from nlc.judging import Judgement, Labels, judge_logits
from nlc.methods import Relabel
from nlc.noise.verdict import Verdict
from nlc.outputs.findings import Finding
from nlc.outputs.labels import LABEL_COLUMNS, label_rows
from nlc.similarity import near_duplicates
from nlc.similarity.scaling import parts, together


@dataclass(frozen=True)
class Split:
    """Samples with what was concluded about them."""

    name: str
    samples: Samples
    judgement: Judgement
    classes: list[str]

    @cached_property
    def verdict(self) -> Verdict:
        return self.judgement.verdict(len(self.samples.y))

    def id(self, row: int) -> str:
        return sample_id(self.samples, row, self.name)

    def cells(self, row: int) -> tuple[str, str, str]:
        return self.id(row), self.name, self.classes[self.samples.y[row]]

    def is_open(self, row: int) -> bool:
        """Whether the reader has yet to decide on it."""
        return not self.judgement.labels.reviewed[row]


def inspect(method: Relabel, data: NoisyData) -> tuple[Finding, ...]:
    assert method.judgement
    splits = [Split("train", data.train, method.judgement, data.classes)]
    if data.has_test:
        splits.append(Split("test", data.test, _judged_test_split(method, data), data.classes))
    always = duplicates(splits), strays(splits), merges(splits[0]), groups(splits)
    return *always, *map(test_labels, splits[1:]), *unlabelled(method, data), *of_votes(method.judgement, data)


@torch.no_grad()
def _judged_test_split(method: Relabel, data: NoisyData) -> Judgement:
    """The model never saw these samples. Their labels may be cleaner, so they get a noise model of their own."""
    test, assumed = data.test, method.judgement
    assert assumed
    x = test.x.array.cpu()
    logits = torch.cat([method(part.to(method.device)).cpu() for part in parts(x, len(data.classes) + x.shape[1])])
    reviewed = torch.tensor([sample_id(test, row, "test") in data.decisions for row in range(len(x))])
    before = test.y if test.unreviewed is None else test.unreviewed
    labels = Labels.after_review(before, test.y, reviewed, len(data.classes), find_groups(test))
    return judge_logits(logits, labels, x, oddness(test.x), assumed.names)


def duplicates(splits: list[Split]) -> Finding:
    """Near-duplicates that differ in label or split."""
    x, given = together([split.samples.x.array for split in splits]), together([split.samples.y for split in splits])
    trained = len(splits[0].samples.y)

    def images(rows: Tensor) -> Tensor:
        lots = zip(splits, (rows[rows < trained], rows[rows >= trained] - trained), strict=False)
        return torch.cat([split.samples.x.thumbnails(lot) for split, lot in lots if len(lot)])

    inputs = splits[0].samples.x
    pictured = isinstance(inputs, Embedded) and len(inputs.images.shape) == 3
    kinds = 2 * splits[0].judgement.names[given] + (torch.arange(len(x)) >= trained)
    pairs, distances = near_duplicates(x, kinds, labels=given, images=images if pictured else None)
    rows = []
    for pair, distance in zip(pairs.tolist(), distances.tolist(), strict=True):
        (one, row), (other, other_row) = ((splits[0], n) if n < trained else (splits[1], n - trained) for n in pair)
        if one.is_open(row) or other.is_open(other_row):
            rows.append((*one.cells(row), *other.cells(other_row), round(distance, 3)))
    header = ["id", "split", "given", "other_id", "other_split", "other_given", "distance"]
    return Finding("duplicates", len(rows), header, rows)


def strays(splits: list[Split]) -> Finding:
    """Samples that fit no class, the likeliest first."""
    rows = [
        (
            *split.cells(row),
            round(float(split.judgement.distance[row]), 3),
            round(float(split.verdict.p_junk[row]), 6),
        )
        for split in splits
        for row in split.judgement.strays(split.verdict).tolist()
    ]
    rows.sort(key=lambda row: -row[-1])
    return Finding("strays", len(rows), ["id", "split", "given", "distance", "p_junk"], rows)


def merges(split: Split) -> Finding:
    """Each class that is another name of a larger one."""
    sizes, classes = split.samples.y.bincount(minlength=len(split.classes)).tolist(), split.classes
    rows = [(classes[one], classes[other], sizes[one], sizes[other]) for one, other in split.judgement.merges()]
    return Finding("merges", len(rows), ["class", "other_class", "samples", "other_samples"], rows)


def groups(splits: list[Split]) -> Finding:
    """The members of each group of copies, starting with the groups whose labels are most suspect."""
    found = sorted((group for split in splits for group in _groups(split)), key=lambda group: -group[0])
    rows = [
        (number, *split.cells(row), bool(split.verdict.p_wrong[row] > 0.5))
        for number, (_, split, members) in enumerate(found, start=1)
        for row in members
    ]
    return Finding("groups", len(found), ["group", "id", "split", "given", "flagged"], rows)


def _groups(split: Split) -> Iterator[tuple[float, Split, list[int]]]:
    numbers = split.judgement.labels.groups[: len(split.samples.y)]
    sizes = numbers.bincount()
    rows = (sizes[numbers] > 1).nonzero().squeeze(1)
    for members in rows[numbers[rows].argsort(stable=True)].split(sizes[sizes > 1].tolist()):
        yield float(split.verdict.p_wrong[members].max()), split, members.tolist()


def test_labels(split: Split) -> Finding:
    rows = list(label_rows(split.verdict, split.classes, split.id))
    return Finding("test_labels", int(split.verdict.flagged.sum()), LABEL_COLUMNS, rows)
