import torch
from torch import Tensor

CLEAN, COMPLEX, NOISY = 0, 1, 2


class Filter:
    """Call it once an epoch with the outputs for the same samples. It returns their scores so far.

    All that it remembers is in `state`, which a method replaces with its own, so that checkpoints hold it.
    """

    needs_features = False

    def __init__(self) -> None:
        self.state: dict[str, Tensor] = {}

    def __call__(self, logits: Tensor, given: Tensor, features: Tensor | None = None) -> Tensor:
        raise NotImplementedError

    def running_mean(self, name: str, values: Tensor) -> Tensor:
        """The mean of all values that were passed under this name."""
        total = self.state[f"{name} sum"] = self.state.get(f"{name} sum", 0) + values
        count = self.state[f"{name} count"] = self.state.get(f"{name} count", 0) + values.new_ones(())
        return total / count


def min_max(values: Tensor) -> Tensor:
    return (values - values.min()) / (values.max() - values.min()).clamp_min(1e-12)


def rank_in_class(scores: Tensor, given: Tensor) -> Tensor:
    """How many samples of the same given class come before each, from the lowest score up."""
    order = scores.argsort(stable=True)
    order = order[given[order].argsort(stable=True)]
    sizes = torch.bincount(given)
    rank = torch.empty_like(given)
    rank[order] = torch.arange(len(given), device=given.device)
    return rank - (sizes.cumsum(0) - sizes)[given]


def split_by_score(scores: Tensor, given: Tensor, share: float) -> Tensor:
    """In each given class, the lowest `share` is `CLEAN`, the highest `NOISY`, and the rest `COMPLEX`.

    Shares by class keep every class in the clean set. Thresholds on the value can leave a set almost empty.
    """
    rank, sizes = rank_in_class(scores, given), torch.bincount(given)
    taken = (sizes * share).round().clamp_min(1)[given]
    subset = torch.where(rank >= sizes[given] - taken, NOISY, COMPLEX)
    return torch.where(rank < taken, CLEAN, subset)
