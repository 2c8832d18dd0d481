"""What the methods with two networks share."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.methods.warmed_up import WarmedUp
from nlc.protocol import Batch, Info


class Ensemble(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        """The mean of the members' logits."""
        return torch.stack([network(x) for network in self]).mean(0)


class Paired(WarmedUp):
    """A second network, `peer`, starts from other weights and warms up beside the first."""

    warmup_share = 0.2

    def build(self, info: Info) -> None:
        super().build(info)
        self.peer = self.network.twin()

    def parameter_groups(self) -> list[dict[str, Any]]:
        return super().parameter_groups() + self.groups_of(self.peer)

    def both(self, x: Tensor) -> Tensor:
        """The logits of each network, (B, 2, C)."""
        return torch.stack([self.network(x), self.peer(x)], dim=1)

    @staticmethod
    def losses(logits: Tensor, given: Tensor) -> Tensor:
        """The cross-entropy of each sample under each network, (B, 2)."""
        return F.cross_entropy(logits.mT, given[:, None].expand(-1, 2), reduction="none")

    def warmup_loss(self, batch: Batch) -> Tensor:
        return self.losses(self.both(batch.x), batch.y).mean(0).sum()
