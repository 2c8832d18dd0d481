"""Samples, as a data set hands them over, and where their inputs live."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from nlc.backbones.memory import free_bytes, has_float64, sent
from nlc.errors import require
from nlc.similarity import copy_groups

UNKNOWN = -1  # as a label: there is none, or it is not among the chosen classes
NO_LABEL = "no label"  # as the cause for which a sample is not trained on
THUMBNAIL = 32  # the side of the images by whose pixels copies are compared
SKETCH = 256  # the values to which an image is shrunk for the search of its copies
MOST_SKETCHED = 100_000  # among more files or samples of a Dataset only exact copies are found
RESIDENT = 1 / 3  # of a device's free memory. Inputs that need more stay on the host, and are sent batch by batch
WIDE = "some features vary so little beside their size that they need 64 bits"
Ballot = list[tuple[str, str]]  # the annotator and the label of each vote on a sample


class Inputs:
    """Images (N, H, W, C) or feature vectors (N, d), in their stored type, on the training device if they fit."""

    margin = 0  # stored pixels around each image, which only a shift brings into view
    batch_size: int | None = None  # for evaluation, if the user's loader has one
    stretched = False  # whether files of any proportions are resized whole, and not cut to their middle

    def __init__(self, array: Tensor) -> None:
        self.array = array.contiguous()
        self.failed: dict[str, str] = {}  # inputs that turned out to be unreadable, with the cause

    def __len__(self) -> int:
        return len(self.array)

    @property
    def shape(self) -> list[int]:
        """The shape of one sample as the network gets it, channels first."""
        *sides, channels = self.array.shape[1:]
        return [channels, *sides]

    def decode_as(self, shape: list[int]) -> None:
        """Arrays keep their shape."""

    def frame(self, whole: bool) -> None:
        """Arrays are always whole."""

    def select(self, rows: Tensor) -> "Inputs":
        return Inputs(self.array[rows.to(self.array.device)])

    def fetch(self, batches: Sequence[Tensor], device: torch.device, margin: int = 0) -> Iterator[Tensor]:
        """The inputs of each batch of row numbers. Images come with this margin, black where none is stored."""
        for stored in self._stored(batches, device):
            extra = margin - self.margin
            yield F.pad(stored, (0, 0, extra, extra, extra, extra)) if extra else stored

    def inputs(self, batches: Sequence[Tensor], device: torch.device) -> Iterator[Any]:
        """The same as the network gets them."""
        return map(as_input, self.fetch(batches, device))

    def example(self) -> Any:
        return as_input(self.take(torch.tensor([0, len(self) - 1])))

    def take(self, rows: Tensor) -> Tensor:
        """Some inputs, on the CPU."""
        return self.array[rows.to(self.array.device)].cpu()

    def thumbnails(self, rows: Tensor) -> Tensor:
        """Some whole images (n, H, W, C) on the CPU, at a size that is quick to get."""
        return self.take(rows)

    def _stored(self, batches: Sequence[Tensor], device: torch.device) -> Iterator[Tensor]:
        if self.array.dtype == torch.float64:
            require(has_float64(device), f"{WIDE}, which {device.type} lacks: subtract their means, or use the CPU")
        if self.array.is_cpu and device.type != "cpu" and self.array.nbytes > RESIDENT * free_bytes(device):
            return (self._sent(rows, device) for rows in on_host(batches))
        self.array = array = self.array.to(device)
        return (array.index_select(0, rows) for rows in batches)

    def _sent(self, rows: Tensor, device: torch.device) -> Tensor:
        """From pinned memory, a GPU copies in its own time while the host gathers the next rows."""
        gathered = self.array.new_empty(len(rows), *self.array.shape[1:], pin_memory=device.type == "cuda")
        return sent(torch.index_select(self.array, 0, rows, out=gathered), device)

    def pictures(self, rows: Tensor) -> list[Image.Image | None]:
        """Some samples for people to look at. Feature vectors have no picture."""
        if len(self.shape) != 3:
            return [None] * len(rows)
        images = self.take(rows)
        if images.is_floating_point():
            images = images.float() - images.min()
            images = (images * 255 / images.max().clamp_min(1e-12)).byte()
        return [Image.fromarray(image.squeeze(2).numpy()) for image in images]

    def show(self, row: int, side: int | None = None) -> Image.Image | str | dict[str, object] | None:
        """One sample, whole, for a person to judge: an image, a text, a row of a table, or nothing."""
        return self.pictures(torch.tensor([row]))[0]

    def digest(self) -> str:
        return digest(self.array.float() if self.array.dtype == torch.float64 else self.array)

    def keys(self, rows: Tensor) -> list[bytes]:
        """A digest of the content of each of these inputs."""
        inputs = self.take(rows).double() if len(self.shape) == 1 else self.take(rows)
        layout = repr((self.shape, inputs.dtype)).encode()
        return [hashlib.sha256(layout + row.tobytes()).digest() for row in inputs.numpy()]

    def cache_keys(self, rows: Tensor) -> list[bytes]:
        """A digest of all that decides the features of each of these inputs."""
        return self.keys(rows)

    def copies(self, labels: Tensor) -> Tensor:
        """A number from 0 up for each input, which copies share."""
        if len(self.shape) == 1:
            return copy_groups(self.array.cpu(), labels)
        rows = torch.arange(len(self)).split(max(16, 2**20 // math.prod(self.shape)))
        return copy_groups(torch.cat([sketches(as_input(self.thumbnails(part))) for part in rows]), labels)

    def has_failed(self, row: int) -> bool:
        return False


@dataclass
class Samples:
    """One split of a data set."""

    x: Inputs
    y: Tensor
    true: Tensor | None = None
    names: list[int] | list[str] = field(default_factory=list)  # the user's ids; row numbers if empty
    groups: Tensor | None = None  # equal numbers for the samples that the user says belong together
    weights: Tensor | None = None  # how often each is drawn for training, if not equally
    unreviewed: Tensor | None = None  # the labels before a review, if there was one

    @classmethod
    def without_labels(cls, x: Inputs, names: list[int] | list[str] | None = None) -> "Samples":
        return cls(x, torch.full((len(x),), UNKNOWN), names=names or [])

    def name(self, position: int) -> int | str:
        return self.names[position] if self.names else position

    def select(self, rows: Tensor) -> "Samples":
        columns: dict[str, Any] = {name: each[rows] for name, each in vars(self).items() if isinstance(each, Tensor)}
        names: list = [self.name(row) for row in rows.tolist()]
        return replace(self, x=self.x.select(rows), names=names, **columns)

    def renumbered(self, numbers: Tensor) -> "Samples":
        """Map each label through `numbers`."""
        numbers = F.pad(numbers, (0, 1), value=UNKNOWN)  # which, as an index, names the last
        return replace(self, y=numbers[self.y], true=None if self.true is None else numbers[self.true])

    def labelled(self) -> "Samples":
        return self.select((self.y != UNKNOWN).nonzero().squeeze(1))


@dataclass(frozen=True)
class Source:
    """A data set as it was read."""

    classes: list[str]
    train: Samples | None
    test: Samples | None
    unlabelled: Samples | None = None
    trusted: Samples | None = None  # further samples whose labels are known to be true
    skipped: list[tuple[str, str]] = field(default_factory=list)  # what could not be used, and why
    val: Samples | None = None  # its own validation split
    notes: list[str] = field(default_factory=list)  # what was guessed in reading it
    no_labels: str = ""  # why it has none, where it seems to
    ballots: dict[int | str, Ballot] = field(default_factory=dict)  # by id, if it has several annotators

    @property
    def splits(self) -> list[Samples]:
        return [split for split in (self.train, self.val, self.test, self.unlabelled, self.trusted) if split]


def on_host(batches: Sequence[Tensor]) -> Sequence[Tensor]:
    """Batches of row numbers, after one wait for the device."""
    return torch.cat(list(batches)).cpu().split([len(batch) for batch in batches]) if batches else ()


def as_input(stored: Tensor) -> Tensor:
    """A stored batch as the network gets it: floats, and images as (B, C, H, W) in channels-last memory."""
    if stored.ndim == 2:
        return stored if stored.dtype == torch.float64 else stored.float()
    x = stored.float()  # divided in place, since fresh memory costs more than the arithmetic
    return (x.div_(255) if stored.dtype == torch.uint8 else x).permute(0, 3, 1, 2)


def sketches(x: Tensor) -> Tensor:
    """Float images (B, C, H, W) as short vectors, in which copies stay close. Vectors stay as they are."""
    if x.ndim == 2:
        return x
    _, channels, height, width = x.shape
    side = int((SKETCH / channels) ** 0.5) or 1
    return F.adaptive_avg_pool2d(x, (min(side, height), min(side, width))).flatten(1)


def digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.cpu().contiguous().numpy().data).hexdigest()
