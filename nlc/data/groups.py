"""Samples that are one witness: those of one of the user's groups, and copies of each other."""

import numpy as np
import torch
from torch import Tensor

from nlc.data.samples import Samples


def find_groups(samples: Samples) -> Tensor:
    """A number from 0 up for each sample."""
    copies = samples.x.copies(samples.y)
    return copies if samples.groups is None else joined(copies, samples.groups)


def joined(first: Tensor, second: Tensor) -> Tensor:
    """The groups that result if rows belong together that either numbering puts together."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    left, right = (numbers.unique(return_inverse=True)[1].numpy() for numbers in (first, second))
    links = coo_array((np.ones(len(left), dtype=bool), (left, right + len(left))), shape=(2 * len(left),) * 2)
    components = csgraph.connected_components(links, directed=False)[1]
    return torch.from_numpy(components[left]).unique(return_inverse=True)[1]
