"""Samples that are one witness: those of one of the user's groups, and copies of each other."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.data.files import Files
from nlc.data.holding_out import content_keys
from nlc.data.samples import Inputs, Samples, as_input
from nlc.similarity import copy_groups

THUMBNAIL_VALUES = 256
MOST_DECODED = 100_000  # among more files only exact copies are found, which takes no decoding
TAIL = 1024  # bytes at the end of a file, which tell nearly all files apart


def find_groups(samples: Samples) -> Tensor:
    """A number from 0 up for each sample."""
    copies = _copies(samples.x, samples.y)
    return copies if samples.groups is None else joined(copies, samples.groups)


def joined(first: Tensor, second: Tensor) -> Tensor:
    """The groups that result if rows belong together that either numbering puts together."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    left, right = (numbers.unique(return_inverse=True)[1].numpy() for numbers in (first, second))
    links = coo_array((np.ones(len(left), dtype=bool), (left, right + len(left))), shape=(2 * len(left),) * 2)
    components = csgraph.connected_components(links, directed=False)[1]
    return torch.from_numpy(components[left]).unique(return_inverse=True)[1]


def thumbnails(batches: Iterable[Tensor]) -> Tensor:
    """Float images (B, C, H, W) as short vectors, in which copies stay close."""
    parts = []
    for images in batches:
        _, channels, height, width = images.shape
        side = int((THUMBNAIL_VALUES / channels) ** 0.5) or 1
        parts.append(F.adaptive_avg_pool2d(images, (min(side, height), min(side, width))).flatten(1))
    return torch.cat(parts)


def _copies(x: Inputs, labels: Tensor) -> Tensor:
    if isinstance(x, Files) and len(x) > MOST_DECODED:
        return _equal_files(x)
    if len(x.shape) == 1:
        return copy_groups(x.array.cpu(), labels)
    rows = torch.arange(len(x)).split(max(16, 2**20 // int(np.prod(x.shape))))
    return copy_groups(thumbnails(as_input(x.thumbnails(part)) for part in rows), labels)


def _equal_files(files: Files) -> Tensor:
    """Only files that end alike are read whole."""
    ends = torch.from_numpy(np.fromiter((_ending(files.root / name) for name in files.names), np.int64, len(files)))
    _, kinds, counts = ends.unique(return_inverse=True, return_counts=True)
    alike = ((counts[kinds] > 1) & (ends >= 0)).nonzero().squeeze(1)
    numbers = torch.arange(len(files))
    numbers[alike] = len(files) + content_keys(files, alike).unique(return_inverse=True)[1]
    return numbers.unique(return_inverse=True)[1]


def _ending(path: Path) -> int:
    try:
        with path.open("rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - TAIL))
            return size % 2**31 << 32 | zlib.crc32(file.read())
    except OSError:  # decoding will fail too, and list it
        return -1
