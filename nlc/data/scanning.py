"""The loader of evaluation, which makes one pass over some samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from nlc.data.loaders import Place
from nlc.data.samples import Samples
from nlc.protocol import Batch


def scan_size(shape: list[int], device: torch.device) -> int:
    """A CPU is fastest on batches that stay in its cache, a GPU on large ones."""
    values = 2**18 if device.type == "cpu" else 2**23
    return min(4096, max(16, values // math.prod(shape)))


@dataclass
class ScanLoader:
    """Each sample exactly once over all ranks, in the same number of batches on each."""

    samples: Samples
    ids: Tensor
    batch_size: int
    place: Place

    def __len__(self) -> int:
        return math.ceil(len(self.ids) / (self.batch_size * self.place.ranks))

    def __iter__(self) -> Iterator[Batch]:
        if not len(self.ids):
            return
        device, rank, ranks = self.place
        ids, labels = (
            column.to(device).tensor_split(len(self) * ranks)[rank::ranks]
            for column in (self.ids, self.samples.y[self.ids])
        )
        for x, y, rows in zip(self.samples.x.inputs(ids, device), labels, ids, strict=True):
            yield Batch(x, y, rows)
