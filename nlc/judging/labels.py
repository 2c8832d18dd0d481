"""What is known of each sample before its input is looked at."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from nlc.judging.settings import SETTINGS

JUNK, OPEN = -1, -2  # as a known class: it fits none; nobody has checked


@dataclass(frozen=True)
class Labels:
    given: Tensor  # as they were before any review
    classes: int
    groups: Tensor  # copies share a number
    known: Tensor  # the class that a person has confirmed, or `JUNK` or `OPEN`
    weights: Tensor  # copies with one label are one witness, so theirs sum to 1. With 0, a sample is only judged

    @classmethod
    def of(cls, given: Tensor, classes: int, groups: Tensor | None = None, known: Tensor | None = None) -> "Labels":
        groups = torch.arange(len(given)) if groups is None else groups.unique(return_inverse=True)[1]
        _, witness, copies = (groups * classes + given).unique(return_inverse=True, return_counts=True)
        return cls(
            given, classes, groups, torch.full_like(given, OPEN) if known is None else known, 1 / copies[witness]
        )

    @classmethod
    def after_review(cls, before: Tensor, after: Tensor, reviewed: Tensor, classes: int, groups: Tensor) -> "Labels":
        return cls.of(before, classes, groups, after.where(reviewed, OPEN))

    def __len__(self) -> int:
        return len(self.given)

    def drawn(self, rows: Tensor) -> "Labels":
        """A draw of these samples, in which each label weighs as much as in all of them, however often it came."""
        some = Labels.of(self.given[rows], self.classes, self.groups[rows], self.known[rows])
        some = replace(some, weights=self.weights[rows])
        return replace(some, weights=some.weights * (self.witnesses / some.witnesses.clamp_min(1e-9))[some.current])

    def with_junk(self, given: Tensor) -> "Labels":
        """With further samples, which had these labels and are known to fit no class."""
        more = Labels.of(given, self.classes, known=torch.full_like(given, JUNK))
        more = replace(more, groups=more.groups + self.groups.max() + 1)
        columns = ("given", "groups", "known", "weights")
        joined: dict[str, Any] = {name: torch.cat([getattr(self, name), getattr(more, name)]) for name in columns}
        return replace(self, **joined)

    def renamed(self, names: Tensor) -> "Labels":
        return replace(self, given=names[self.given], known=names[self.current].where(self.known >= 0, self.known))

    @cached_property
    def reviewed(self) -> Tensor:
        return self.known != OPEN

    @cached_property
    def current(self) -> Tensor:
        """The labels after the review."""
        return self.given.where(self.known < 0, self.known)

    @cached_property
    def witnesses(self) -> Tensor:
        """Of each class."""
        return torch.zeros(self.classes).index_add_(0, self.current, self.weights)

    @cached_property
    def too_small(self) -> Tensor:
        """Whether each class is too small to be recognised, so that all its labels would look wrong."""
        return (self.current.bincount(minlength=self.classes) > 0) & (self.witnesses < SETTINGS.fewest_witnesses - 0.5)

    def warn_of_small_classes(self, names: list[str]) -> None:
        if small := [names[label] for label in self.too_small.nonzero()]:
            warnings.warn(
                f"{len(small)} of the classes, such as {small[0]!r}, have fewer than {SETTINGS.fewest_witnesses} "
                "samples that are no copies or of one group: their labels are taken as they are.",
                stacklevel=1,
            )

    @cached_property
    def folds(self) -> list[Tensor]:
        """Rows in parts that keep each group whole and share out each class evenly."""
        count = int(self.groups.max()) + 1
        label = torch.zeros(count, dtype=torch.long).scatter_reduce_(0, self.groups, self.given, "amax")
        shuffled = torch.randperm(count, generator=torch.Generator().manual_seed(0))
        places = shuffled[label[shuffled].argsort(stable=True)].argsort()
        fewest, most = SETTINGS.folds
        fold = places[self.groups] % min(count, most, max(fewest, most * SETTINGS.kernel_trial // len(self)))
        return list(fold.argsort(stable=True).split(fold.bincount().tolist()))
