"""Estimating a transition matrix from the predictions of a network trained on the given labels.

Each estimator takes probabilities (N, C) and the given labels (N,).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from nlc.noise.matrices import confusion, row_stochastic

ANCHOR_DEPTH = 0.12  # of one class's share: the 97th percentile with four equal classes
ANCHOR_BAND = (0.1, 0.6)


def floor(classes: int) -> float:
    """An entry that is exactly 0 could never grow again. A row's floors add up to 1% at most."""
    return min(1e-4, 0.01 / classes)


def anchor(p: Tensor, given: Tensor) -> Tensor:
    """Row i is the prediction for one sample near the top of `p[:, i]` (Patrini et al. 2017)."""
    return _mean_between(p, ANCHOR_DEPTH, ANCHOR_DEPTH)


def averaged_anchors(p: Tensor, given: Tensor) -> Tensor:
    """Row i is the mean prediction over a band of such samples. The very top is overconfident, and left out."""
    return _mean_between(p, *ANCHOR_BAND)


def dual_t(p: Tensor, given: Tensor) -> Tensor:
    """The anchor matrix times the confusion of predicted and given labels (Yao et al. 2020).

    It suits only an overconfident network: for a calibrated one, both factors approach T.
    """
    return row_stochastic(anchor(p, given) @ confusion(p.argmax(1), given, p.shape[1]), floor(p.shape[1]))


def confident_confusion(p: Tensor, given: Tensor) -> Tensor:
    """Row i counts the given labels in the surer half of the samples predicted as i."""
    return surer_confusion(*p.max(1), given, p.shape[1])


def surer_confusion(confidence: Tensor, predicted: Tensor, given: Tensor, classes: int) -> Tensor:
    """`confident_confusion` from each sample's highest probability and its class."""
    order = confidence.argsort()
    order = order[predicted[order].argsort(stable=True)]
    sizes = predicted.bincount(minlength=classes)
    middles = sizes.cumsum(0) - sizes + (sizes - 1) // 2
    surer = confidence >= confidence[order[middles[predicted]]]
    return confusion(predicted[surer], given[surer], classes, floor(classes))


def _mean_between(p: Tensor, start: float, stop: float) -> Tensor:
    """Average the predictions between two depths from the top of each column.

    A depth is a share of the samples predicted as that class, so that an anchor belongs to its class
    however many classes there are, and however rare it is.
    """
    sizes = torch.bincount(p.argmax(1), minlength=p.shape[1]).tolist()
    rows = []
    for label, size in enumerate(sizes):
        ranked = p[:, label].topk(int(stop * size) + 1).indices
        # A class that is never predicted has no anchor: its row is left empty, which means no noise.
        rows.append(p[ranked[int(start * size) :]].mean(0) * (size > 0))
    return row_stochastic(torch.stack(rows), floor(p.shape[1]))


ESTIMATORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "anchors": averaged_anchors,
    "anchor": anchor,
    "dual_t": dual_t,
}
