"""Loaders that make a batch with one indexed gather. Under DDP, each yields its rank's share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nlc.data.augment import crop_and_flip, cut_out
from nlc.data.rand_augment import rand_augment
from nlc.data.samples import Samples, as_input
from nlc.protocol import Batch, Plan, View, derive_seed

MIN_BATCH = 2  # BatchNorm cannot train on one sample


class Place(NamedTuple):
    """Where this process trains."""

    device: torch.device
    rank: int
    ranks: int


class Pick(NamedTuple):
    """The samples of one draw in an epoch."""

    samples: Samples
    ids: Tensor  # (steps, batch size) on the CPU


@dataclass
class TrainLoader:
    """Epochs of full batches: the last is filled up from a new shuffle, and a subset is cycled.

    All ranks shuffle alike and then split each batch, so the ranks together see what one rank would.
    """

    samples: Samples
    ids: Tensor
    plan: Callable[[], Plan]
    place: Place
    shift: int = 0
    flip: bool = False
    trusted: Samples | None = None
    balanced: bool = False
    epoch_size: int | None = None

    def __len__(self) -> int:
        return self.shape(self.plan().batch_size)[0]

    def shape(self, batch_size: int) -> tuple[int, int]:
        """The steps of an epoch, and the samples of one step on one rank."""
        samples, ranks = self.epoch_size or len(self.ids), self.place.ranks
        batch_size = max(MIN_BATCH, min(batch_size, math.ceil(samples / ranks)))
        return math.ceil(samples / (batch_size * ranks)), batch_size

    def __iter__(self) -> Iterator[Batch | tuple[Batch, ...]]:
        plan = self.plan()
        picks, device = [self._pick(plan, number) for number in range(len(plan.draws))], self.place.device
        columns = [zip(samples.y[ids].to(device), ids.to(device), strict=True) for samples, ids in picks]
        for inputs, *rest in zip(self._inputs(plan, picks), *columns, strict=True):
            batches = tuple(Batch(x, y, ids) for x, (y, ids) in zip(inputs, rest, strict=True))
            yield batches if len(batches) > 1 else batches[0]

    def _pick(self, plan: Plan, number: int) -> Pick:
        draw, (_, rank, ranks) = plan.draws[number], self.place
        samples, pool = self.samples, self.ids if draw.subset is None else draw.subset.cpu()
        if draw.trusted and self.trusted:
            samples, pool = self.trusted, torch.arange(len(self.trusted.y))
        steps, size = self.shape(plan.batch_size)
        count = steps * ranks * max(MIN_BATCH, round(size * draw.share))
        shuffler = torch.Generator().manual_seed(derive_seed(plan.seed, number))
        if self.balanced:
            order = _balanced(pool, samples.y, count, shuffler)
        elif samples.weights is not None:
            order = pool[torch.multinomial(samples.weights[pool] + 1e-300, count, True, generator=shuffler)]
        else:
            order = _cycled(pool, count, shuffler)
        return Pick(samples, order.view(steps, ranks, -1)[:, rank])

    def _inputs(self, plan: Plan, picks: list[Pick]) -> Iterator[Sequence[Any]]:
        """For each step, the `x` of each draw."""
        return zip(*(self._stream(plan, number, pick) for number, pick in enumerate(picks)), strict=True)

    def _stream(self, plan: Plan, number: int, pick: Pick) -> Iterator[Tensor]:
        draw, (device, rank, _), stored = plan.draws[number], self.place, pick.samples.x
        generator = torch.Generator(device).manual_seed(derive_seed(plan.seed, number, rank))
        for x in stored.fetch(pick.ids.to(device).unbind(), device, self.shift * (len(stored.shape) == 3)):
            views = [self._view(x, view, draw.strength, generator) for view in draw.views]
            yield torch.cat(views) if len(views) > 1 else views[0]

    def _view(self, stored: Tensor, view: View, strength: float, generator: torch.Generator) -> Tensor:
        if stored.ndim == 2:
            return as_input(stored)
        x = as_input(crop_and_flip(stored, self.shift, self.flip, generator))
        if view == "weak" or not (count := round(strength * len(x))):
            return x
        part = x[:count]
        if stored.dtype == torch.uint8:  # the colour changes need values in [0, 1]
            part = rand_augment(part, generator)
        return torch.cat([cut_out(part, generator) if view == "harsh" else part, x[count:]])


def _cycled(pool: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` ids, from as many shuffles of the pool as it takes."""
    keys = torch.rand(math.ceil(count / len(pool)), len(pool), dtype=torch.float64, generator=generator)
    return pool[keys.argsort(1).flatten()[:count]]


def _balanced(pool: Tensor, labels: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` ids that take the given classes in turn."""
    classes = [pool[labels[pool] == label] for label in labels[pool].unique()]
    columns = torch.stack([_cycled(members, math.ceil(count / len(classes)), generator) for members in classes], dim=1)
    return columns.gather(1, torch.rand(columns.shape, generator=generator).argsort(1)).flatten()[:count]
