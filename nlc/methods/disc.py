from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.errors import require
from nlc.losses import gce_losses, mixup
from nlc.methods.warmed_up import WarmedUp
from nlc.protocol import Batch, Draw, View

VIEWS: tuple[View, ...] = ("weak", "strong")
Q = 0.7
HIGHEST_THRESHOLD = 0.99
UNUSED = -1


class DISC(WarmedUp):
    """Li et al. (2023): each sample has its own threshold in each view, the running mean of its confidence.

    A label that passes in both views is clean, and in one hard. Any other gives way to a sure prediction.

    Args:
        momentum: Of the thresholds, at each epoch. By default `1 − 2 / epochs`: the paper's 0.99 at its 200 epochs.
        hard_weight: λh, of the generalised cross-entropy on the hard samples.
        offset: σ, by which a prediction must exceed the thresholds to replace a label.
        mixup: Both parameters of the beta distribution that mixes two samples.
    """

    warmup_share = 0.2

    def __init__(
        self,
        momentum: float | None = None,
        hard_weight: float = 1.0,
        offset: float = 0.5,
        mixup: float = 5.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(momentum is None or 0 < momentum < 1, f"momentum is above 0 and below 1, not {momentum}")
        self.require_positive(mixup=mixup)
        self.momentum, self.hard_weight, self.offset, self.mixup = momentum, hard_weight, offset, mixup

    def start_fit(self) -> None:
        self.samples["seen"] = torch.zeros(len(self.data.given), len(VIEWS), len(self.matrix), device=self.device)
        self.samples["thresholds"] = torch.zeros(len(self.data.given), len(VIEWS), device=self.device)

    def draws(self) -> tuple[Draw, ...]:
        if self.warming_up:
            return (Draw(view=VIEWS),)
        used = (self.samples["labels"] != UNUSED).nonzero().squeeze(1)
        return Draw(view=VIEWS), Draw(used if len(used) else None, VIEWS)

    def watched(self, batch: Batch) -> Tensor:
        """The logits of both views, whose probabilities are kept for the end of the epoch."""
        logits = self(batch.x)
        self.samples.write("seen", batch.ids, torch.stack(logits.softmax(1).chunk(2), dim=1))
        return logits

    def warmup_loss(self, batch: Batch) -> Tensor:
        return len(VIEWS) * F.cross_entropy(self.watched(batch), batch.y.repeat(2))

    def corrected_loss(self, batches: tuple[Batch, Batch]) -> Tensor:
        batch, used = batches
        logits, given, passed = self.watched(batch), batch.y.repeat(2), self.samples["passed"][batch.ids].repeat(2)
        clean = (passed == 2) * F.cross_entropy(logits, given, reduction="none")
        hard = (passed == 1) * gce_losses(logits, given, Q)
        x, network = self.network.mixable(used.x)
        labels = self.one_hot(self.samples["labels"][used.ids].repeat(2))
        x, targets = mixup(self.shared_random.beta(self.mixup, self.mixup), x, labels)
        return len(VIEWS) * ((clean + self.hard_weight * hard).mean() + F.cross_entropy(network(x), targets))

    def end_epoch(self) -> None:
        seen, thresholds, given = self.samples["seen"], self.samples["thresholds"], self.data.given.to(self.device)
        passed = self.samples["passed"] = (seen[torch.arange(len(given)), :, given] > thresholds).sum(1)
        confidence, predicted = seen.mean(1).max(1)
        sure = confidence > (thresholds.mean(1) + self.offset).clamp_max(HIGHEST_THRESHOLD)
        self.samples["labels"] = given.where(passed > 0, predicted.where(sure, UNUSED))
        thresholds.lerp_(seen.amax(2), 1 - self.momentum if self.momentum else 2 / self.fit_state.total_epochs)
