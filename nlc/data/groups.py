"""Samples that are one witness: those of one of the user's groups, and copies of each other."""

import numpy as np
import torch
from torch import Tensor

from nlc.data.samples import Samples
from nlc.similarity import copy_groups


def find_groups(samples: Samples) -> Tensor:
    """A number from 0 up for each sample."""
    copies = samples.x.copies(samples.y)
    return copies if samples.groups is None else joined(copies, samples.groups)


def no_copies(samples: Samples, of: Samples) -> tuple[Tensor, Tensor] | None:
    """The feature vectors and labels of the samples that are no copies of the others, if there are any."""
    x = samples.x.array.cpu()
    own, others = copy_groups(torch.cat([x, of.x.array.cpu()]), torch.cat([samples.y, of.y])).tensor_split([len(x)])
    apart = torch.isin(own, others, invert=True)
    return (x[apart], samples.y[apart]) if apart.any() else None


def joined(first: Tensor, second: Tensor) -> Tensor:
    """The groups that result if rows belong together that either numbering puts together."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    left, right = (numbers.unique(return_inverse=True)[1].numpy() for numbers in (first, second))
    links = coo_array((np.ones(len(left), dtype=bool), (left, right + len(left))), shape=(2 * len(left),) * 2)
    components = csgraph.connected_components(links, directed=False)[1]
    return torch.from_numpy(components[left]).unique(return_inverse=True)[1]
