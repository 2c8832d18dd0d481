"""The samples of a user's Dataset as inputs. One pass learns their labels and content; none are kept."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nlc.data.augment import crop_and_flip, cut_out
from nlc.data.loaders import Pick, Place, TrainLoader
from nlc.data.pipeline import Pipeline, Task
from nlc.data.rand_augment import rand_augment
from nlc.data.samples import MOST_SKETCHED, Inputs, digest, sketches
from nlc.errors import require
from nlc.protocol import Plan, derive_seed
from nlc.similarity import copy_groups

BATCH = 64  # where the user's loader names no size
PROBES = 16  # samples that are read twice, to see whether they are random
WIDEST = 2048  # among longer vectors only exact copies are found


@dataclass(frozen=True)
class Survey:
    """What one pass has learned of some rows of a Dataset."""

    rows: Tensor
    labels: np.ndarray | None  # as the Dataset gives them
    keys: Tensor  # (N, 32) bytes, a digest of each sample
    sketches: Tensor | None  # short vectors in which copies are close
    shape: list[int]

    def select(self, chosen: Tensor) -> "Survey":
        labels = None if self.labels is None else self.labels[chosen.numpy()]
        near = None if self.sketches is None else self.sketches[chosen]
        return Survey(self.rows[chosen], labels, self.keys[chosen], near, self.shape)


def survey(pipeline: Pipeline, rows: Tensor, batch_size: int, place: Place) -> Survey:
    """Each rank reads a part, and learns the rest from the others."""
    first = next(pipeline.load([Task(rows[:2].tolist())], place.device)).x
    shape = _shape(first)
    sketched = len(rows) <= MOST_SKETCHED and (len(shape) == 3 or (len(shape) == 1 and shape[0] <= WIDEST))
    own = rows.tensor_split(place.ranks)[place.rank]
    tasks = [Task(part.tolist(), keyed=True) for part in own.split(batch_size) if len(part)]
    found = []
    for task, (x, y, keys) in zip(tasks, pipeline.load(tasks, place.device), strict=True):
        count = len(x if isinstance(x, Tensor) else next(iter(x.values())))
        require(count == len(task.rows), f"{len(task.rows)} samples made a batch of {count}: each must be one row")
        shape = shape if _shape(x) == shape else []
        found.append((y, b"".join(keys), sketches(x).cpu() if sketched and shape else None))
    shares = [(digest(rows), shape, found)] * place.ranks
    if place.ranks > 1:
        torch.distributed.all_gather_object(shares, shares[0])
    require(len({share[0] for share in shares}) == 1, "it has other samples on each rank: seed its random split")
    shape = shape if all(share[1] == shape for share in shares) else []
    labels, contents, near = zip(*(batch for share in shares for batch in share[2]), strict=True)
    joined = np.concatenate(labels) if pipeline.labelled else None
    content = b"".join(contents)
    if pipeline.reader.is_random(probes(rows), seeds=(0, 0)):  # no seed repeats it, so only its place names a sample
        layout = hashlib.sha256(repr((rows.tolist(), None if joined is None else joined.tolist())).encode()).digest()
        content = b"".join(hashlib.sha256(layout + b"%d" % row).digest() for row in rows.tolist())
    keyed = torch.frombuffer(bytearray(content), dtype=torch.uint8).view(len(rows), -1)
    return Survey(rows, joined, keyed, torch.cat(near) if sketched and shape else None, shape)


def probes(rows: Tensor) -> list[int]:
    return rows[:: math.ceil(len(rows) / PROBES)].tolist()


def _shape(x: Any) -> list[int]:
    """Of float vectors, and of float images with their channels first."""
    if not (isinstance(x, Tensor) and x.is_floating_point()):
        return []
    return list(x.shape[1:]) if x.ndim == 2 or (x.ndim == 4 and not x.shape[3] <= 4 < x.shape[1]) else []


class Examples(Inputs):
    """Some rows of a Dataset, which are loaded whenever they are needed."""

    batch_size: int

    def __init__(
        self, pipeline: Pipeline, surveyed: Survey, batch_size: int, place: Callable[[], Place], title: str
    ) -> None:
        self.pipeline, self.survey, self.batch_size = pipeline, surveyed, batch_size
        self.place, self.title = place, title
        self.failed = {}

    def __len__(self) -> int:
        return len(self.survey.rows)

    @property
    def shape(self) -> list[int]:
        return self.survey.shape

    @cached_property
    def array(self) -> Tensor:  # type: ignore[override]
        return self.take(torch.arange(len(self)))

    def select(self, rows: Tensor) -> "Examples":
        return Examples(self.pipeline, self.survey.select(rows), self.batch_size, self.place, self.title)

    def load(self, tasks: list[Task], expected: Sequence[np.ndarray | None], device: torch.device) -> Iterator[Any]:
        """A sample's label and state go by its place in the batch, so that must be the place that was asked for."""
        for labels, (x, y, _) in zip(expected, self.pipeline.load(tasks, device), strict=True):
            require(
                y is None or labels is None or np.array_equal(y, labels),
                f"{self.title}: the labels of a batch are not those of its samples. The Dataset, its collate_fn and "
                "the batch hooks must not reorder, mix or redraw them",
            )
            yield x

    def inputs(self, batches: Sequence[Tensor], device: torch.device) -> Iterator[Any]:
        # A rank may have nothing left for its last batch, and no collate_fn takes that.
        parts = [self.survey.select(rows.cpu() if len(rows) else torch.tensor([0])) for rows in batches]
        loaded = self.load([Task(part.rows.tolist()) for part in parts], [part.labels for part in parts], device)
        return (x[: len(rows)] for x, rows in zip(loaded, batches, strict=True))

    def _stored(self, batches: Sequence[Tensor], device: torch.device) -> Iterator[Tensor]:
        require(self.shape, "this needs images of one size or feature vectors, but the Dataset has other inputs")
        return (x.permute(0, 2, 3, 1) if x.ndim == 4 else x for x in self.inputs(batches, device))

    def take(self, rows: Tensor) -> Tensor:
        return torch.cat([x.cpu() for x in self._stored(rows.split(self.batch_size), self.place().device)])

    def example(self) -> Any:
        return next(self.inputs([torch.tensor([0, len(self) - 1])], self.place().device)).to("cpu")

    def copies(self, labels: Tensor) -> Tensor:
        if self.survey.sketches is None:
            return self.survey.keys.view(torch.int64)[:, 0].unique(return_inverse=True)[1]
        return copy_groups(self.survey.sketches, labels)

    def digest(self) -> str:
        return digest(self.survey.keys)

    def keys(self, rows: Tensor) -> list[bytes]:
        return [key.tobytes() for key in self.survey.keys[rows.cpu()].numpy()]

    def cache_keys(self, rows: Tensor) -> list[bytes]:
        return [key for part in rows.split(8 * self.batch_size) for key in super(Examples, self).keys(part)]

    def show(self, row: int, side: int | None = None) -> Image.Image | str | dict[str, object] | None:
        item = self.pipeline.reader.plain[int(self.survey.rows[row])]
        x = item[0] if isinstance(item, tuple | list) else item
        return x if isinstance(x, str | Image.Image) else super().show(row, side)


@dataclass
class ExampleLoader(TrainLoader):
    """All draws and views of a step are loaded as one batch, so that a collate_fn pads them alike."""

    def _inputs(self, plan: Plan, picks: list[Pick]) -> Iterator[Sequence[Any]]:
        examples, (device, rank, _) = self.samples.x, self.place
        assert isinstance(examples, Examples)
        own_strong = "strong" in examples.pipeline.reader.transforms
        layout, rows, labels = [], [], []  # one entry for each view of each draw
        for draw, (samples, ids) in zip(plan.draws, picks, strict=True):
            assert isinstance(samples.x, Examples) and samples.x.survey.labels is not None
            for view in draw.views:
                layout.append((view, ids.shape[1], 0 if view == "weak" else round(draw.strength * ids.shape[1])))
                rows.append(samples.x.survey.rows[ids])
                labels.append(samples.x.survey.labels[ids.numpy()])
        views = ["strong" if own_strong and n < strong else "weak" for _, size, strong in layout for n in range(size)]
        tasks = [
            Task(batch, views, derive_seed(plan.seed, rank, step))
            for step, batch in enumerate(torch.cat(rows, 1).tolist())
        ]
        generator = torch.Generator(device).manual_seed(derive_seed(plan.seed, 0, rank))
        ends = np.cumsum([ids.shape[1] * len(draw.views) for draw, (_, ids) in zip(plan.draws, picks, strict=True)])
        for x in examples.load(tasks, list(np.concatenate(labels, 1)), device):
            if len(examples.shape) == 3:
                parts = zip(self._moved(x, generator).split([size for _, size, _ in layout]), layout, strict=True)
                x = torch.cat([_harder(part, view, count, own_strong, generator) for part, (view, _, count) in parts])
            yield [x[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _moved(self, images: Tensor, generator: torch.Generator) -> Tensor:
        if not (self.shift or self.flip):
            return images
        padded = torch.nn.functional.pad(images, (self.shift,) * 4).permute(0, 2, 3, 1)
        return crop_and_flip(padded, self.shift, self.flip, generator).permute(0, 3, 1, 2)


def _harder(images: Tensor, view: str, count: int, own_strong: bool, generator: torch.Generator) -> Tensor:
    """Give the first `count` images what the user's transforms have not."""
    if not count:
        return images
    part = images[:count]
    if not own_strong:  # the colour changes need values in [0, 1], which a normalisation has moved
        low = images.amin((0, 2, 3), keepdim=True)
        span = (images.amax((0, 2, 3), keepdim=True) - low).clamp_min(1e-12)
        part = rand_augment((part - low) / span, generator) * span + low
    return torch.cat([cut_out(part, generator) if view == "harsh" else part, images[count:]])
