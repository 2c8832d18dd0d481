import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.methods.bilevel import BiLevel
from nlc.protocol import Batch, Draw
from nlc.training import meta

HIDDEN = 128


class LabelCorrector(nn.Module):
    """A soft label from a sample's features and the embedding of its given label.

    It starts by repeating that label. A random start hides the given labels until the meta step has found their use.
    """

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, HIDDEN)
        hidden = (nn.Linear(width + HIDDEN, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, HIDDEN), nn.Tanh())
        last = nn.Linear(HIDDEN, classes)
        self.layers = nn.Sequential(*hidden, last)
        for weight in self.layers.parameters():
            (nn.init.xavier_normal_ if weight.ndim == 2 else nn.init.zeros_)(weight)
        with torch.no_grad():
            hidden[0].weight[:, :width] = 0
            codes = self.layers[:-1](F.pad(self.embedding.weight, (width, 0)))  # of each label, nearly orthogonal
            last.weight.copy_((1 + math.log(classes)) * codes / codes.square().sum(1, keepdim=True))

    def forward(self, features: Tensor, given: Tensor) -> Tensor:
        return self.layers(torch.cat([features.detach(), self.embedding(given)], dim=1)).softmax(1)


class MLC(BiLevel):
    """Meta Label Correction (Zheng et al. 2021). Half of each trusted batch trains, and half is the meta batch.

    Args:
        trusted_share: The size of the trusted batch, as a share of `batch_size`.
    """

    needs_trusted = True
    warmup_share = 0
    centred = True

    def __init__(self, trusted_share: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.require_positive(trusted_share=trusted_share)
        self.trusted_share = trusted_share

    def make_corrector(self, width: int, classes: int) -> nn.Module:
        return LabelCorrector(width, classes)

    def default_meta_lr(self) -> float:
        return 3e-4

    def draws(self) -> tuple[Draw, ...]:
        half = Draw(share=self.trusted_share / 2, trusted=True)
        return super().draws() if self.warming_up else (Draw(), half, half)

    def corrected_loss(self, batches: tuple[Batch, Batch, Batch]) -> Tensor:
        noisy, trusted, held = batches
        step = meta.real_pass(self.network, torch.cat([noisy.x, trusted.x]))
        corrected = self.corrector(step.features[: len(noisy.y)], noisy.y)
        target = torch.cat([corrected, self.one_hot(trusted.y)])
        self.meta_step(step, target, held.x, lambda _, logits: F.cross_entropy(logits, held.y))
        return F.cross_entropy(step.logits, target.detach())
