"""The meta-gradient of a soft target, without a double backward.

The training loss is linear in the target `t`. After a virtual step `ŵ = w − α ∇L_tr(w, t)`, let `v = ∇L_me(ŵ)`, and
let `ż` be the derivative of the training logits along `v`. Then exactly

    ∂L_me / ∂t[i, c] = (α / n) · (ż[i, c] − Σ_k p[i, k] ż[i, k]).

Gradients are averaged over ranks, so that all ranks take the virtual step that one rank would.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from nlc.backbones import Network
from nlc.training import ranks

Lookahead = Literal["head", "full"]  # what takes the virtual step
MetaLoss = Callable[[Tensor, Tensor], Tensor]  # of the meta batch's features and logits


class Pass(NamedTuple):
    """The one real forward pass of a step, with the random state that repeats its dropout."""

    x: Tensor
    features: Tensor
    logits: Tensor
    random_state: Tensor


def real_pass(network: Network, x: Tensor) -> Pass:
    random_state = _generator(x.device).get_state()
    return Pass(x, *network.outputs(x), random_state)


def trained_weights(network: Network) -> list[Tensor]:
    return [weight for weight in network.parameters() if weight.requires_grad]


def virtual_pass(network: Network, x: Tensor, weights: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
    """Features and logits, under other `trained_weights` if given. BatchNorm's running statistics do not move."""
    both = _Both(network)
    names = [name for name, weight in both.named_parameters() if weight.requires_grad]
    buffers = {name: buffer.clone() for name, buffer in both.named_buffers()}
    return torch.func.functional_call(both, dict(zip(names, weights, strict=False)) | buffers, x)


def virtual_step(network: Network, loss: Tensor, rate: float) -> list[Tensor]:
    """`ŵ`, as new leaves. The graph of the loss is kept for the real step."""
    weights = trained_weights(network)
    gradients = ranks.means(torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True))
    with torch.no_grad():
        return [weight.requires_grad_() for weight in torch._foreach_add(weights, gradients, alpha=-rate)]


def full_meta_gradient(
    network: Network, step: Pass, loss: Tensor, meta_x: Tensor, meta_loss: MetaLoss, rate: float
) -> Tensor:
    """The whole network takes the virtual step on `loss`, and `ż` is one Jacobian-vector product."""
    ahead = virtual_step(network, loss, rate)
    outcome = meta_loss(*virtual_pass(network, meta_x, ahead))
    direction = ranks.means(torch.autograd.grad(outcome, ahead, materialize_grads=True))
    generator = _generator(step.x.device)
    onward = generator.get_state()
    generator.set_state(step.random_state)
    with torch.no_grad(), forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH):  # fused attention has no JVP
        duals = [forward_ad.make_dual(w.detach(), v) for w, v in zip(trained_weights(network), direction, strict=True)]
        tangent = forward_ad.unpack_dual(virtual_pass(network, step.x, duals)[1]).tangent
    generator.set_state(onward)
    assert tangent is not None
    return _of_target(step.logits, tangent, rate)


def head_meta_gradient(
    head: nn.Linear, step: Pass, target: Tensor, meta_features: Tensor, meta_loss: MetaLoss, rate: float
) -> Tensor:
    """Only the head takes the virtual step, so each part is a matrix product."""
    features, meta_features = step.features.detach(), meta_features.detach()
    with torch.no_grad():
        weight, bias = head_gradient((step.logits.softmax(1) - target) / len(target), features)
        meta_logits = head(meta_features) - rate * F.linear(meta_features, weight, bias)
    (residuals,) = torch.autograd.grad(meta_loss(meta_features, meta_logits.requires_grad_()), meta_logits)
    return _of_target(step.logits, F.linear(features, *head_gradient(residuals, meta_features)), rate)


def head_gradient(residuals: Tensor, features: Tensor) -> list[Tensor]:
    """The gradients of the head's weight and bias, from those of its logits (..., B, C)."""
    return ranks.means([residuals.mT @ features, residuals.sum(-2)])


def _of_target(logits: Tensor, tangent: Tensor, rate: float) -> Tensor:
    return rate / len(logits) * (tangent - (logits.detach().softmax(1) * tangent).sum(1, keepdim=True))


def _generator(device: torch.device) -> torch.Generator:
    return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator


class _Both(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.outputs(x)
