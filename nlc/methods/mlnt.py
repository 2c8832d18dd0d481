import copy
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.backbones.memory import sent
from nlc.errors import require, require_one_of
from nlc.losses import divergences
from nlc.methods.base import Method
from nlc.protocol import Batch, Info
from nlc.training import meta, ranks

NEIGHBOURS = 10
RAMP_SHARE = 1 / 6  # of the fit, over which the weight of the consistency rises


class MLNT(Method):
    """Li et al. (2019): after a step on made-up wrong labels, the network should still agree with its own average.

    The meta-gradient is of first order, as in the authors' code.

    Args:
        relabellings: Sets of made-up labels for each batch.
        relabelled_share: The share of a batch that takes the label of one of its 10 nearest neighbours.
        inner_lr: The size of the step on those labels.
        consistency: The weight of `KL(teacher ‖ network after that step)`.
        teacher_decay: Of the teacher's moving average, at each step.
        lookahead: What takes that step: the "head" alone, or the "full" network as in the paper, once for each set.
    """

    def __init__(
        self,
        relabellings: int = 10,
        relabelled_share: float = 0.5,
        inner_lr: float = 0.02,
        consistency: float = 1.0,
        teacher_decay: float = 0.99,
        lookahead: meta.Lookahead = "head",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.require_positive(relabellings=relabellings, inner_lr=inner_lr)
        require(0 <= relabelled_share <= 1 and 0 <= teacher_decay < 1, "relabelled_share and teacher_decay are shares")
        require_one_of(meta.Lookahead, lookahead=lookahead)
        self.relabellings, self.relabelled_share, self.inner_lr = relabellings, relabelled_share, inner_lr
        self.consistency, self.teacher_decay, self.lookahead = consistency, teacher_decay, lookahead

    def build(self, info: Info) -> None:
        super().build(info)
        self.teacher = copy.deepcopy(self.network).requires_grad_(False)

    def loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            torch._foreach_lerp_(
                list(self.teacher.parameters()), list(self.network.parameters()), 1 - self.teacher_decay
            )
            features, logits = meta.virtual_pass(self.teacher, batch.x)
        step = meta.real_pass(self.network, batch.x)
        disagreement = self.full_disagreement if self.lookahead == "full" else self.head_disagreement
        ramp = math.exp(-5 * (1 - min(1, self.stage_point / RAMP_SHARE)) ** 2)
        penalty = disagreement(step, self.made_up_labels(features, batch.y), logits.log_softmax(1))
        return F.cross_entropy(step.logits, batch.y) + self.consistency * ramp * penalty

    def made_up_labels(self, features: Tensor, given: Tensor) -> Tensor:
        """(B, relabellings). Neighbours come from the batch of all ranks."""
        features, given = ranks.whole_batch(features), ranks.whole_batch(given)
        size, count = len(given), min(NEIGHBOURS, len(given) - 1)
        squares = features.square().sum(1)
        distances = (squares - 2 * features @ features.T).fill_diagonal_(-torch.inf)
        nearest = distances.topk(count + 1, largest=False).indices  # column 0 is the sample itself
        shape = size, self.relabellings
        changed = self.shared_random.random(shape).argsort(0) < int(size * self.relabelled_share)
        columns = torch.from_numpy(changed * self.shared_random.integers(1, count + 1, shape))
        return ranks.own_share(given[nearest.gather(1, sent(columns, given.device))])

    def head_disagreement(self, step: meta.Pass, labels: Tensor, teacher: Tensor) -> Tensor:
        with torch.no_grad():
            residuals = (step.logits.softmax(1) - self.one_hot(labels.T)) / len(labels)
            weights, biases = meta.head_gradient(residuals, step.features)
        ahead = step.logits - self.inner_lr * (step.features @ weights.mT + biases[:, None])
        return divergences(teacher, ahead).mean()

    def full_disagreement(self, step: meta.Pass, labels: Tensor, teacher: Tensor) -> Tensor:
        """Each graph is freed as soon as its gradient is known. The result has the mean value and gradient."""
        total = step.logits.new_zeros(())
        for column in labels.T:
            ahead = meta.virtual_step(self.network, F.cross_entropy(step.logits, column), self.inner_lr)
            divergence = divergences(teacher, meta.virtual_pass(self.network, step.x, ahead)[1]).mean()
            gradients = torch.autograd.grad(divergence, ahead, materialize_grads=True)
            for weight, gradient in zip(meta.trained_weights(self.network), gradients, strict=True):
                total = total + ((weight - weight.detach()) * gradient).sum()
            total = total + divergence.detach()
        return total / self.relabellings
