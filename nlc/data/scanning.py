"""The loader of evaluation, which makes one pass over some samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from nlc.backbones.memory import MOST_SAMPLES
from nlc.data.loaders import Place
from nlc.data.samples import Samples
from nlc.protocol import Batch

CACHED_VALUES = 2**18  # a CPU is fastest on batches that stay in its cache
MOST_VALUES = 2**25


def scan_size(shape: list[int], device: torch.device) -> int:
    """How many inputs are fetched at once, alike on all ranks. A network cuts them into the pieces that it can take."""
    usual = (CACHED_VALUES if device.type == "cpu" else MOST_VALUES) // math.prod(shape)
    return min(MOST_SAMPLES, max(usual, min(16, MOST_VALUES // math.prod(shape)), 1))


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
