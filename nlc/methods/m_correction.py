from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.filters import BetaMixture
from nlc.losses import balance_loss, mixup
from nlc.methods.warmed_up import WarmedUp
from nlc.protocol import Batch
from nlc.training import ranks


class MCorrection(WarmedUp):
    """Arazo et al. (2019): mixup, with each label replaced by the prediction as far as its loss looks noisy.

    Args:
        mixup: Both parameters of the beta distribution that mixes two samples.
        balance: The weight of `KL(uniform ‖ mean p)`. Lower it for classes of very different sizes.
    """

    warmup_share = 0.35

    def __init__(self, mixup: float = 32.0, balance: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.require_positive(mixup=mixup)
        self.mixup, self.balance = mixup, balance

    def warmup_loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(*self._mixed(batch.x, self.one_hot(batch.y)))

    def corrected_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():  # in training mode, so that BatchNorm also learns the statistics of unmixed samples
            predicted = self.one_hot(self(batch.x).argmax(1))
        target = self.one_hot(batch.y).lerp(predicted, self.samples["noisiness"][batch.ids, None])
        logits, target = self._mixed(batch.x, target)
        return F.cross_entropy(logits, target) + self.balance * balance_loss(logits, ranks.total)

    def _mixed(self, x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the targets of mixed samples."""
        x, network = self.network.mixable(x)
        x, target = mixup(self.shared_random.beta(self.mixup, self.mixup), x, target)
        return network(x), target

    def end_epoch(self) -> None:
        if not self.warming_up:
            self.end_stage()

    def end_stage(self) -> None:
        ids = self.data.train_ids
        self.samples["noisiness"] = torch.zeros(len(self.data.given), device=self.device)
        self.samples["noisiness"][ids] = BetaMixture()(self.scan(ids=ids), self.data.given[ids].to(self.device))
