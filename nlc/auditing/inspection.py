"""The checks of an audit beyond the training labels."""

from dataclasses import replace

import torch
from lightning import Callback, Trainer
from torch import Tensor

from nlc.auditing.strays import strays
from nlc.data import NoisyData
from nlc.data.review import test_id
from nlc.filters.duplicates import near_duplicates
from nlc.methods import Relabel
from nlc.noise.verdict import Verdict
from nlc.outputs.access import data_of
from nlc.outputs.findings import Card, Finding
from nlc.outputs.labels import LABEL_COLUMNS, label_rows
from nlc.training import ranks

MOST_CARDS = 500


class Inspection(Callback):
    """Once a fit on feature vectors has ended, puts its `findings` on the method."""

    def on_fit_end(self, trainer: Trainer, method: Relabel) -> None:  # type: ignore[override]
        data = data_of(trainer)
        assert data.source
        verdicts = [method.verdict, *([_test_verdict(method, data)] if data.source.test else [])]
        both = _Splits(data, verdicts)
        findings = (both.duplicates(), both.strays(), *([both.test_labels()] if data.source.test else []))
        counts = {f"audit/{finding.name}": finding.count for finding in findings}
        method.driver.result = replace(method.result, findings=findings).with_summary(counts)


def _test_verdict(method: Relabel, data: NoisyData) -> Verdict:
    data.setup("test")
    with method.evaluating():
        batches = [(ids.cpu(), y.cpu(), method(x.to(method.device)).cpu()) for x, y, ids in data.test_dataloader()]
    ids, given, logits = ranks.collect(batches)
    reviewed = torch.tensor([test_id(data.test, row) in data.decisions for row in range(len(ids))])
    return method.judge_unseen(ids, logits, given).trusting(reviewed)


class _Splits:
    """The training samples and then the test samples, under one numbering."""

    def __init__(self, data: NoisyData, verdicts: list[Verdict]) -> None:
        self.data, self.verdicts, self.trained = data, verdicts, len(data.given)
        splits = [data.train, data.test] if len(verdicts) > 1 else [data.train]
        self.x = torch.cat([split.x.array.cpu() for split in splits]) if len(splits) > 1 else data.train.x.array.cpu()
        self.given = torch.cat([verdict.given for verdict in verdicts])
        self.suggested = torch.cat([verdict.suggested for verdict in verdicts])

    def duplicates(self) -> Finding:
        in_test = torch.arange(len(self.x)) >= self.trained
        pairs, distances = near_duplicates(self.x, 2 * self.given + in_test)
        found = [(*pair, d) for pair, d in zip(pairs.tolist(), distances.tolist(), strict=True) if self._open(*pair)]
        rows = [(*self._cells(first), *self._cells(second), round(distance, 3)) for first, second, distance in found]
        cards = [
            self._card(one, f"copy of {self._id(other)}")
            for first, second, _ in found[: MOST_CARDS // 2]
            for one, other in ((first, second), (second, first))
        ]
        header = ["id", "split", "given", "other_id", "other_split", "other_given", "distance"]
        return Finding("duplicates", "Near-duplicates that differ in label or split", len(rows), header, rows, cards)

    def strays(self) -> Finding:
        columns: tuple[Tensor, ...] = strays(self.x, self.suggested)
        found = [
            (row, far) for row, far in zip(*(column.tolist() for column in columns), strict=True) if self._open(row)
        ]
        rows = [(*self._cells(row), round(far, 3)) for row, far in found]
        cards = [self._card(row, f"{far:.1f} times as far as usual") for row, far in found[:MOST_CARDS]]
        return Finding(
            "strays", "Samples that fit no class", len(rows), ["id", "split", "given", "distance"], rows, cards
        )

    def test_labels(self) -> Finding:
        verdict = self.verdicts[1]
        rows = list(label_rows(verdict, self.data.classes, lambda row: self._id(self.trained + row)))
        worst = verdict.flagged_first()[:MOST_CARDS].tolist()
        cards = [self._card(self.trained + row, f"{verdict.p_wrong[row]:.0%} wrong") for row in worst]
        return Finding("test_labels", "Wrong test labels", int(verdict.flagged.sum()), LABEL_COLUMNS, rows, cards)

    def _open(self, *rows: int) -> bool:
        """Whether the reader has yet to decide on one of these."""
        return any(self._id(row) not in self.data.decisions for row in rows)

    def _id(self, row: int) -> str:
        return str(self.data.train.name(row)) if row < self.trained else test_id(self.data.test, row - self.trained)

    def _cells(self, row: int) -> tuple[str, str, str]:
        return self._id(row), "train" if row < self.trained else "test", self.data.classes[self.given[row]]

    def _card(self, row: int, reason: str) -> Card:
        split, within = (self.data.train, row) if row < self.trained else (self.data.test, row - self.trained)
        return Card(self._id(row), split.x, within, int(self.given[row]), int(self.suggested[row]), reason)
