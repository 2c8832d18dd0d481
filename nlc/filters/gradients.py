"""Scores from the gradient of each sample's loss with respect to its logits, `p − y`."""

from torch import Tensor
from torch.nn import functional as F

from nlc.filters.base import Filter, min_max


def residuals(logits: Tensor, given: Tensor) -> Tensor:
    return logits.softmax(1) - F.one_hot(given, logits.shape[1])


class GradientNorm(Filter):
    """The mean of `‖p − y‖` over the epochs. It keeps one number for each sample."""

    def __call__(self, logits: Tensor, given: Tensor, features: Tensor | None = None) -> Tensor:
        return self.running_mean("norm", residuals(logits, given).norm(dim=1))


class GradientScore(GradientNorm):
    """MLCGR's score: `minmax(mean ‖G − G_last‖) + λs · mean(1 − cos(G, G_last))` over successive epochs.

    `G` is the sum of a sample's `p − y` so far.

    Args:
        cosine_weight: λs.
    """

    def __init__(self, cosine_weight: float = 0.3) -> None:
        super().__init__()
        self.cosine_weight = cosine_weight

    def __call__(self, logits: Tensor, given: Tensor, features: Tensor | None = None) -> Tensor:
        change, last = min_max(super().__call__(logits, given)), self.state.get("gradient sum")
        total = self.state["gradient sum"] = residuals(logits, given) + (0 if last is None else last)
        if last is None:
            return change
        return change + self.cosine_weight * self.running_mean("angle", 1 - F.cosine_similarity(total, last))
