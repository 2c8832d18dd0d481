"""Single linkage: the clusters that form as ever longer links join the rows."""

import operator
from collections.abc import Callable

import torch
from torch import Tensor

from nlc.similarity.cells import Subset
from nlc.similarity.neighbours import nearest

LARGEST_SHARE = 1 / 16  # of all rows: a larger cluster is a kind of sample, and needs no way out
PROBES = 6


def spanning_links(x: Subset, distances: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs of rows (L, 2) of a shortest spanning forest, and their rising lengths.

    The links are chosen among these near neighbours. Islands, such as long clips, also get their shortest way out.
    """
    from scipy.sparse import coo_array, csgraph  # slow to import

    def graph(starts: Tensor, ends: Tensor, lengths: Tensor) -> coo_array:
        weights = lengths.double() + 1e-300  # 0 would mean no link
        return coo_array((weights.numpy(), (starts.int().numpy(), ends.int().numpy())), shape=(len(x), len(x)))

    near = graph(torch.arange(len(x)).repeat_interleave(rows.shape[1]), rows.flatten(), distances.flatten())
    count, numbers = csgraph.connected_components(near, directed=False)
    if count > 1:
        islands = torch.from_numpy(numbers).long()
        cut_off = (islands.bincount()[islands] <= LARGEST_SHARE * len(x)).nonzero().squeeze(1)
        ways, shores = nearest(x, 1, islands, of=cut_off, probes=PROBES)
        near += graph(cut_off, shores[:, 0], ways[:, 0])
    forest = csgraph.minimum_spanning_tree(near).tocoo()
    lengths, order = torch.from_numpy(forest.data).float().sort(stable=True)
    return torch.stack([torch.from_numpy(ends) for ends in forest.coords], 1).long()[order], lengths


class Tree:
    """The rows, and after them one cluster for each link, which joins two earlier ones."""

    def __init__(self, leaves: int, links: Tensor, lengths: Tensor) -> None:
        self.leaves, self.children = leaves, []
        above = list(range(leaves + len(links)))

        def top(node: int) -> int:
            while above[node] != node:
                above[node] = above[above[node]]
                node = above[node]
            return node

        for cluster, (first, second) in enumerate(links.tolist(), leaves):
            self.children.append((left := top(first), right := top(second)))
            above[left] = above[right] = cluster
        self.sizes = self.total(torch.ones(leaves))
        self.longest = torch.cat([torch.zeros(leaves), lengths])  # of the links in each cluster
        self.gap = self.longest.clone()  # its distance to the rest; with no way out, it does not stand apart
        self.gap[torch.tensor(self.children)] = lengths[:, None]

    def total(self, of_rows: Tensor) -> Tensor:
        """For each cluster, the sum of a value of its rows."""
        return self._fold(torch.cat([of_rows, torch.zeros(len(self.children))]), operator.add)

    def greatest(self, of_links: Tensor) -> Tensor:
        """For each cluster, the greatest value of its links."""
        return self._fold(torch.cat([torch.zeros(self.leaves), of_links]), max)

    def mean(self, of_links: Tensor) -> Tensor:
        """For each cluster, the mean value of its links."""
        sums = self._fold(torch.cat([torch.zeros(self.leaves), of_links]), operator.add)
        return sums / (self.sizes - 1).clamp_min(1)

    def tops(self, chosen: Tensor) -> Tensor:
        """For each row, the largest chosen cluster that holds it, or else the row itself."""
        tops, inside = list(range(len(chosen))), chosen.tolist()
        for cluster, (left, right) in reversed(list(enumerate(self.children, self.leaves))):
            if inside[cluster]:
                tops[left] = tops[right] = tops[cluster]
                inside[left] = inside[right] = True
        return torch.tensor(tops[: self.leaves])

    def _fold(self, own: Tensor, join: Callable[[float, float], float]) -> Tensor:
        values = own.tolist()
        for cluster, (left, right) in enumerate(self.children, self.leaves):
            values[cluster] = join(values[cluster], join(values[left], values[right]))
        return torch.tensor(values)
