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
AT_ONCE = 2**19, 2**25  # the values that are augmented together: on a CPU, whose cache holds few, and elsewhere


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
        """Many steps are augmented at once, since each operation costs about as much to start as to do."""
        draw, (device, rank, _), stored = plan.draws[number], self.place, pick.samples.x
        generator = torch.Generator(device).manual_seed(derive_seed(plan.seed, number, rank))
        size, images = pick.ids.shape[1], len(stored.shape) == 3
        steps = max(1, AT_ONCE[device.type != "cpu"] // (size * math.prod(stored.shape)))
        for x in stored.fetch(pick.ids.to(device).flatten().split(steps * size), device, self.shift * images):
            if images:
                views = [self._view(x, size, view, draw.strength, generator) for view in draw.views]
            else:
                views = [as_input(x).unflatten(0, (-1, size))] * len(draw.views)
            x = torch.cat(views, 1) if len(views) > 1 else views[0]
            yield from x.movedim(4, 2) if images else x

    def _view(self, stored: Tensor, size: int, view: View, strength: float, generator: torch.Generator) -> Tensor:
        """As floats (steps, size, H, W, C)."""

        def by_step(images: Tensor, count: int) -> Tensor:
            return images.movedim(1, 3).unflatten(0, (-1, count))

        x = by_step(as_input(crop_and_flip(stored, self.shift, self.flip, generator)), size)
        if view == "weak" or not (count := round(strength * size)):
            return x
        part = x[:, :count].flatten(0, 1).movedim(3, 1)
        if stored.dtype == torch.uint8:  # the colour changes need values in [0, 1]
            part = rand_augment(part, generator)
        part = by_step(cut_out(part, generator) if view == "harsh" else part, count)
        return torch.cat([part, x[:, count:]], 1) if count < size else part


def _cycled(pool: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` ids, from as many shuffles of the pool as it takes."""
    keys = torch.rand(math.ceil(count / len(pool)), len(pool), dtype=torch.float64, generator=generator)
    return pool[keys.argsort(1).flatten()[:count]]


def _balanced(pool: Tensor, labels: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` ids that take the given classes in turn."""
    classes = [pool[labels[pool] == label] for label in labels[pool].unique()]
    columns = torch.stack([_cycled(members, math.ceil(count / len(classes)), generator) for members in classes], dim=1)
    return columns.gather(1, torch.rand(columns.shape, generator=generator).argsort(1)).flatten()[:count]
