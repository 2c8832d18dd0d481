"""Losses corrected by a transition matrix. `p` is the softmax of the logits, and ỹ the given label."""

import torch
from torch import Tensor


def log_columns(transition: Tensor, given: Tensor) -> Tensor:
    """`log T[:, ỹ]` for each sample, (B, C). An exact zero keeps values and gradients finite."""
    return transition.index_select(1, given).T.clamp_min(torch.finfo(transition.dtype).tiny).log()


def forward_loss(logits: Tensor, given: Tensor, transition: Tensor) -> Tensor:
    """`−log (p T)[ỹ]`, the likelihood of the given labels."""
    return -(logits.log_softmax(1) + log_columns(transition, given)).logsumexp(1).mean()


def backward_loss(logits: Tensor, given: Tensor, inverse: Tensor) -> Tensor:
    """`Σ_j T⁻¹[ỹ, j] · (−log p[j])`, whose expectation is the clean loss. It can be negative."""
    return -(inverse[given] * logits.log_softmax(1)).sum(1).mean()


def importance_loss(logits: Tensor, given: Tensor, transition: Tensor, constant_weight: bool = True) -> Tensor:
    """`β · (−log p[ỹ])` with `β = p[ỹ] / (p T)[ỹ]`.

    With `constant_weight=False` the gradient also flows through β, to the logits and to `T`.
    """
    log_p = logits.log_softmax(1)
    log_given = log_p.gather(1, given[:, None]).squeeze(1)
    with torch.set_grad_enabled(torch.is_grad_enabled() and not constant_weight):
        if constant_weight:
            weight = (log_given - (log_p + log_columns(transition, given)).logsumexp(1)).exp()
        else:  # outside log space, because this T may have negative entries
            noisy = (log_p.exp() * transition.T[given]).sum(1)
            weight = log_given.exp() / torch.where(noisy.abs() < 1e-12, 1e-12, noisy)
    return -(weight * log_given).mean()


def revision_loss(logits: Tensor, given: Tensor, transition: Tensor, sharpening: float = 1.0) -> Tensor:
    """The importance loss in value and for the logits, while `T` gets the gradient of the likelihood.

    The importance loss itself would teach `T` only to make `(p T)[ỹ]` large. In the likelihood, `p` is raised
    to the power `sharpening`.
    """
    likelihood = forward_loss(sharpening * logits.detach(), given, transition)
    return importance_loss(logits, given, transition) + (likelihood - likelihood.detach())
