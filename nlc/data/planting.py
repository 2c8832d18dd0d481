"""The noise options of a data set, and what they do to its training samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from nlc.data.samples import UNKNOWN, Samples
from nlc.errors import require
from nlc.noise.corrupt import corrupt, corrupt_by_instance, long_tail
from nlc.noise.matrices import KINDS, named_matrix
from nlc.noise.read import read_matrix
from nlc.protocol import derive_seed

NAMES = (*KINDS, "instance")


@dataclass(frozen=True)
class Noise:
    """A named noise with its rate, or a user's matrix. A long tail and samples of no class go with either."""

    kind: str | Path | list[list[float]] | None
    rate: float | None
    seed: int
    imbalance: float = 1.0
    open_rate: float = 0.0

    def __post_init__(self) -> None:
        require(self.imbalance >= 1, f"imbalance is the largest class over the smallest, so not {self.imbalance}")
        require(0 <= self.open_rate < 1, f"open_rate is a share from 0 to below 1, not {self.open_rate}")
        names = ", ".join(NAMES)
        if self._named:
            require(self.rate is not None, f"{self.kind} noise needs a noise_rate")
            require(0 <= (self.rate or 0) <= 1, f"noise_rate is a share from 0 to 1, not {self.rate}")
            return
        if isinstance(self.kind, str) and not Path(self.kind).suffix:
            require(Path(self.kind).is_file(), f"unknown noise {self.kind!r}: choose from {names}, or a CSV file")
        require(self.rate is None, f"noise_rate needs noise to be one of {names}")

    @property
    def _named(self) -> bool:
        return isinstance(self.kind, str) and self.kind in NAMES

    def thin_out(self, samples: Samples, count: int) -> Samples:
        """The samples that leave the long tail, and of those without a class as many as `open_rate` asks for."""
        if self.imbalance == 1 and not self.open_rate:
            return samples
        generator = torch.Generator().manual_seed(derive_seed(self.seed, 1))
        kept = (samples.y != UNKNOWN).nonzero().squeeze(1)
        if self.imbalance > 1:
            kept = kept[long_tail(samples.y[kept], count, self.imbalance, generator)]
        outside = (samples.y == UNKNOWN).nonzero().squeeze(1)
        needed = round(len(kept) * self.open_rate / (1 - self.open_rate))
        require(
            needed <= len(outside),
            f"open_rate {self.open_rate} takes {needed} samples of other classes, but the option classes leaves out "
            f"{len(outside)}",
        )
        outside = outside[torch.randperm(len(outside), generator=generator)[:needed]]
        return samples.select(torch.cat([kept, outside]).sort().values)

    def plant(self, samples: Samples, classes: Sequence[str]) -> tuple[Samples, Tensor | None]:
        """The samples with noisy labels, and the matrix from their true labels if it is an exact one."""
        samples, matrix = self._among_classes(samples, classes)
        if not self.open_rate:
            return samples, matrix
        generator = torch.Generator().manual_seed(derive_seed(self.seed, 2))
        # Drawn from the other labels, so that those of a rare class are wrong no more often than any.
        known = samples.y[samples.y != UNKNOWN]
        drawn = known[torch.randint(len(known), samples.y.shape, generator=generator)]
        true = samples.y if samples.true is None else samples.true
        return replace(samples, y=torch.where(samples.y == UNKNOWN, drawn, samples.y), true=true), matrix

    def _among_classes(self, samples: Samples, classes: Sequence[str]) -> tuple[Samples, Tensor | None]:
        if self.kind is None:
            return samples, None
        generator = torch.Generator().manual_seed(self.seed)
        true = samples.y if samples.true is None else samples.true
        if self._named and self.kind == "instance":
            noisy = corrupt_by_instance(
                samples.x.take(torch.arange(len(samples.y))), samples.y, len(classes), self.rate or 0, generator
            )
            return replace(samples, y=noisy, true=true), None
        if self._named:
            matrix = named_matrix(str(self.kind), self.rate or 0, classes, generator)
        else:
            matrix = read_matrix(self.kind, classes)
        planted = replace(samples, y=corrupt(samples.y, matrix, generator), true=true)
        return planted, matrix.float() if true.equal(samples.y) else None
