"""Which training samples train, validate and are trusted, and what a checkpoint keeps of that."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from nlc.data import holding_out
from nlc.data.preparing import trusted_samples
from nlc.data.samples import Samples, digest
from nlc.data.sets import Sets, forget
from nlc.errors import about, require


@dataclass
class Split:
    """An `origin` is what a checkpoint knows of its run, with the `fingerprint` and `record` of that run's split."""

    sets: Sets
    groups: Callable[[], Tensor]
    share: float
    trusted_count: int = 0

    @property
    def _train(self) -> Samples:
        return self.sets.training.samples

    @cached_property
    def val_ids(self) -> Tensor:
        order = self.sets.training.order
        if self.sets.val or not round(self.share * len(order)):
            return order[:0]
        ids = holding_out.whole_groups(order, self.share, self.groups(), self._train.y)
        if not len(ids):
            warnings.warn(f"{self.sets.title()} has no validation split: each group is most of a class.", stacklevel=1)
        return ids

    @cached_property
    def train_ids(self) -> Tensor:
        ids = torch.ones(len(self._train.y), dtype=torch.bool).index_fill(0, self.val_ids, False).nonzero().squeeze(1)
        require(len(ids) >= 2, f"{self.sets.title()} leaves fewer than two samples to train on")
        return ids

    @cached_property
    def trusted(self) -> Samples | None:
        if not self.trusted_count:
            return None
        sets, own = self.sets, self.sets.trusted
        with about(sets.title()):
            return sets.form.add(trusted_samples(sets.training, self.train_ids, own, self.trusted_count))

    @property
    def held_out(self) -> tuple[Samples, Tensor]:
        """The samples that validation draws on, and its rows among them."""
        val = self.sets.val
        return (val, torch.arange(len(val.y))) if val else (self._train, self.val_ids)

    def fingerprint(self) -> dict[str, str]:
        return {
            "classes": "\n".join(self.sets.classes),
            "inputs": self._train.x.digest(),
            "labels": digest(self._train.y),
            "validation split": digest(self.val_ids),
            "trusted samples": self.trusted.x.digest() + digest(self.trusted.y) if self.trusted else "",
        }

    def record(self) -> dict[str, Any]:
        samples, rows = self.held_out
        some = self.train_ids[:: len(self.train_ids) // holding_out.TRAINED + 1]
        return {
            "trained": holding_out.content_keys(self._train.x, some),
            **holding_out.record(samples.x, rows),
            "apart": self.sets.val is not None,
            "options": [self.share, self.sets.seed],
        }

    def resume(self, origin: Mapping[str, Any]) -> None:
        """Hold out what that run did, and refuse other data than its own."""
        forget(self)
        if not (held := origin.get("held_out")):
            self.val_ids = holding_out.at_random(self.sets.training.order, self.share)
        elif not held["apart"] and held["options"] == [self.share, self.sets.seed]:
            self.val_ids = held["rows"][held["rows"] < len(self._train.y)].cpu()
        for part, now in self.fingerprint().items():
            require(
                now == origin["fingerprint"][part],
                f"cannot resume on other data: {self.sets.title()} differs from that of the checkpoint in its {part}",
            )

    def held_out_by(self, origin: Mapping[str, Any]) -> tuple[Samples, Tensor]:
        """The samples that a finished run held out. Any others may have been trained on."""
        title, val = self.sets.title(), self.sets.val
        if held := origin.get("held_out"):
            require(val or not held["apart"], f"{title} lacks the validation split that the run used")
            samples = val or self._train
            with about(title):
                return samples, holding_out.find_again(samples.x, held)
        rows = holding_out.at_random(self.sets.training.order, self.share)
        with about(title):
            return self._train, holding_out.unchanged(self._train.x, rows, origin["fingerprint"])
