from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.losses import balance_loss, log_columns
from nlc.methods.base import Method
from nlc.protocol import Batch, Draw, Info
from nlc.training import ranks


class ILL(Method):
    """Imprecise Label Learning (Chen et al. 2024): EM over the true label, from a weak view to a strong one.

    Its matrix is a softmax of numbers no larger than `scale`, so it is no estimate of the noise. The verdicts get a
    counted one.

    Args:
        scale: The length of the matrix's rows before the softmax. A larger one trusts the given labels more.
        balance: The weight of `KL(uniform ‖ mean p)`.
    """

    def __init__(self, scale: float = 1.0, balance: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.require_positive(scale=scale)
        self.scale, self.balance = scale, balance

    def build(self, info: Info) -> None:
        super().build(info)
        self.noise = nn.Parameter(torch.eye(len(info.classes)))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [*super().parameter_groups(), {"params": [self.noise], "weight_decay": 0.0}]

    def draws(self) -> tuple[Draw, ...]:
        return (Draw(view=("weak", "harsh")),)

    def loss(self, batch: Batch) -> Tensor:
        weak, strong = self(batch.x).chunk(2)
        noise = self.scale * F.normalize(F.normalize(self.noise, dim=0), dim=1)
        likelihood = F.cross_entropy((weak.softmax(1) @ noise.softmax(0)).log(), batch.y)
        evidence = log_columns(noise.detach().softmax(1), batch.y)
        expectation = F.cross_entropy(strong + evidence, (weak.detach() + evidence).softmax(1))
        consistency = F.cross_entropy(strong, weak.detach().softmax(1))
        return likelihood + expectation + consistency + self.balance * balance_loss(weak, ranks.total)
