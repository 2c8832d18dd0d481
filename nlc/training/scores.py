"""Scores of logits against labels. None needs more memory than the logits."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from nlc.losses import forward_loss
from nlc.noise.verdict import explain

TOP = 5


def accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(1) == labels).float().mean()


def counted_loss(logits: Tensor, given: Tensor) -> Tensor:
    """`−log (p T)[ỹ]` for labels whose noise is not known.

    A counted matrix explains the labels just as well if the network has swapped classes, so the share of labels that
    it disagrees with is added.
    """
    factor, counted = explain(logits, given)
    return forward_loss(logits * factor, given, counted) + 1 - accuracy(logits, given)


def held_out_scores(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Top-5 accuracy only where it can be below 1."""
    scores = {"test/acc": accuracy(logits, labels), "test/loss": F.cross_entropy(logits, labels)}
    if logits.shape[1] > TOP:
        scores["test/acc_top5"] = (logits.topk(TOP).indices == labels[:, None]).any(1).float().mean()
    return {name: float(value) for name, value in scores.items()}


def class_accuracies(logits: Tensor, labels: Tensor, classes: Sequence[str]) -> dict[str, Any]:
    """For each class that has samples."""
    sizes = labels.bincount(minlength=len(classes))
    shares = labels[logits.argmax(1) == labels].bincount(minlength=len(classes)) / sizes
    return {name: share for name, share, size in zip(classes, shares.tolist(), sizes.tolist(), strict=True) if size}


def renumbered(labels: Tensor, theirs: list[str], ours: list[str]) -> Tensor:
    """Classes are matched by name."""
    numbers = {name: number for number, name in enumerate(ours)}
    return labels.new_tensor([numbers[name] for name in theirs])[labels]
