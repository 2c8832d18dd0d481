"""Losses as pure functions of tensors. Each returns the mean over the batch."""

from nlc.losses.correction import (
    balance_loss,
    bootstrap_loss,
    fmix_mask,
    generalization_loss,
    mixup,
    negative_loss,
    one_hot,
    weighted_loss,
)
from nlc.losses.robust import divergences, early_learning_loss, gce_loss, gce_losses, sce_loss, sparse_noise_loss
from nlc.losses.transition import backward_loss, forward_loss, importance_loss, log_columns, revision_loss

__all__ = [
    "backward_loss",
    "balance_loss",
    "bootstrap_loss",
    "divergences",
    "early_learning_loss",
    "fmix_mask",
    "forward_loss",
    "gce_loss",
    "gce_losses",
    "generalization_loss",
    "importance_loss",
    "log_columns",
    "mixup",
    "negative_loss",
    "one_hot",
    "revision_loss",
    "sce_loss",
    "sparse_noise_loss",
    "weighted_loss",
]
