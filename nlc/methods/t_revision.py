"""T-Revision (Xia et al. 2019), and the two forms of it in the T-Revision report."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from nlc.losses import forward_loss, importance_loss, revision_loss
from nlc.methods.transition import TransitionMethod
from nlc.noise.estimate import floor
from nlc.protocol import Info
from nlc.training.stages import Stage

REVISE_SHARE = 0.25  # of the main stage's epochs
REVISE_LR_SHARE = 0.1  # of the main stage's rate
CHANCE = 2.0  # a loss of log-likelihood over all held-out labels, which is that of two standard errors


class TRevision(TransitionMethod):
    """Importance reweighting, then a stage that learns the network and `T = T̂ + ΔT` together.

    Args:
        revise_epochs: The length of the revising stage. By default a quarter of `epochs`.
        revise_lr: The network's rate in that stage. By default a tenth of `lr`.
        revise_batch_size: The batch size in that stage. By default `batch_size`.
        matrix_lr: The rate of ΔT. By default one at which an entry of `T` can move by about 0.001 a step.
        as_reported: Use the report's formula for `T` literally, and let the gradient flow through the
            importance weight. `T` then stops being a transition matrix.
        sharpening: ΔT learns from the predictions raised to this power. At 1 it takes the network's doubt for noise
            that it need not explain, and ends with too little.
    """

    default_matrix_lr = 1e-3
    reweights = True
    set_aside = ("slack",)

    def __init__(
        self,
        revise_epochs: int | None = None,
        revise_lr: float | None = None,
        revise_batch_size: int | None = None,
        matrix_lr: float | None = None,
        as_reported: bool = False,
        sharpening: float = 3.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.require_positive(
            revise_epochs=revise_epochs, revise_lr=revise_lr, revise_batch_size=revise_batch_size, matrix_lr=matrix_lr
        )
        self.require_positive(sharpening=sharpening)
        self.as_reported = as_reported
        self.transition_source += ", then revised"

    def revised(self) -> Tensor:
        """`T` from the first matrix and the slack."""
        return self._kept_stochastic(self.matrix + self.slack)

    def _kept_stochastic(self, matrix: Tensor) -> Tensor:
        if self.as_reported:
            return matrix
        # The gradient passes the floor, so an entry that falls below it can come back.
        floored = matrix + (matrix.clamp_min(floor(len(self.matrix))) - matrix).detach()
        return floored / floored.sum(1, keepdim=True)

    def build(self, info: Info) -> None:
        super().build(info)
        self.slack = nn.Parameter(torch.zeros_like(self.matrix))

    def start_fit(self) -> None:
        super().start_fit()
        nn.init.zeros_(self.slack)

    def stages(self) -> list[Stage]:
        epochs = self.hparams["revise_epochs"] or math.ceil(self.epochs * REVISE_SHARE)
        lr = self.hparams["revise_lr"] or self.lr * REVISE_LR_SHARE
        return [*super().stages(), Stage("revise", epochs, lr, self.hparams["revise_batch_size"])]

    def parameter_groups(self) -> list[dict[str, Any]]:
        slack = {"params": [self.slack], "lr": self.hparams["matrix_lr"] or self.default_matrix_lr, "weight_decay": 0.0}
        return super().parameter_groups() + [slack] * (self.stage_name == "revise")

    def assumed_transition(self) -> Tensor | None:
        return self.revised() if self.stage_name == "revise" else super().assumed_transition()

    def validation_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        training = self.command == "fit" and not self.trainer.sanity_checking
        if training and self.stage_name == "revise" and not self.as_reported:
            self.undo_if_refuted(logits, given)
        return super().validation_loss(logits, given)

    @torch.no_grad()
    def undo_if_refuted(self, logits: Tensor, given: Tensor) -> None:
        """Go back to `T̂` for good once it explains the held-out labels clearly better.

        ΔT takes the labels that the network has learned by heart for right ones, and then leaves too little noise.
        Sharpened predictions show that best, but alone they would also count the network's own mistakes as noise.
        """
        plain, sharpened = (
            len(given) * (forward_loss(z, given, self.revised()) - forward_loss(z, given, self.matrix))
            for z in (logits, self.hparams["sharpening"] * logits)
        )
        if plain > 0 and sharpened > CHANCE:
            self.samples["refuted"] = given.new_ones(1)
        if "refuted" in self.samples:
            self.slack.zero_()
            if self.progress.chosen:  # an earlier epoch may stay the chosen one
                self.progress.chosen["slack"].zero_()

    def choices(self) -> dict[str, Any]:
        return super().choices() | {"revision_undone": "refuted" in self.samples}

    def corrected_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        if self.stage_name != "revise":
            return importance_loss(logits, given, self.matrix)
        if self.as_reported:
            return importance_loss(logits, given, self.revised(), constant_weight=False)
        return revision_loss(logits, given, self.revised(), self.hparams["sharpening"])


class TRevisionAlpha(TRevision):
    """T-Revision with `T = relu(T̂ + α ΔT)`.

    Args:
        alpha: Scales ΔT. At the report's 0.01 the matrix stays close to the estimate, and at 1 this is `TRevision`.
        matrix_lr: The rate of ΔT, by default that of `TRevision`. Null is 0.1, which makes up for an α of 0.01.
    """

    default_matrix_lr = 0.1

    def __init__(
        self, alpha: float = 0.01, matrix_lr: float | None = TRevision.default_matrix_lr, **kwargs: Any
    ) -> None:
        super().__init__(matrix_lr=matrix_lr, **kwargs)
        self.require_positive(alpha=alpha)
        self.alpha = alpha

    def revised(self) -> Tensor:
        matrix = self.matrix + self.alpha * self.slack
        return matrix.relu() if self.as_reported else self._kept_stochastic(matrix)


class TRevisionSoftmax(TRevision):
    """T-Revision with `T = softmax(log T̂ + ΔT)` by rows, which starts at `T̂`."""

    default_matrix_lr = 1e-2

    def revised(self) -> Tensor:
        start = self.matrix if self.as_reported else self.matrix.clamp_min(floor(len(self.matrix))).log()
        return (start + self.slack).softmax(1)
