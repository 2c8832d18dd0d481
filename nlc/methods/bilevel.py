"""What the methods share whose soft labels come from a corrector that is trained by a meta-gradient."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.errors import require_one_of
from nlc.methods.warmed_up import WarmedUp
from nlc.protocol import Info
from nlc.training import meta, ranks


class BiLevel(WarmedUp):
    """Lightning takes the network's step as for any method. The corrector's is taken inside the loss.

    Args:
        lookahead: What takes the virtual step: the "head" alone, or the "full" network as in the papers, at
            three times the cost.
        meta_lr: Adam's rate for the corrector. By default 3e-4 for MLC, 1e-3 for MSLC, and for MLCGR one that falls
            with the number of its steps, or 1e-5 for its corrector of features.
    """

    corrector: nn.Module
    centred = False  # whether the meta-gradient loses its mean over the batch, which only shifts the classes' sizes
    set_aside = ("corrector",)

    def __init__(self, lookahead: meta.Lookahead = "head", meta_lr: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_one_of(meta.Lookahead, lookahead=lookahead)
        self.require_positive(meta_lr=meta_lr)
        self.lookahead = lookahead
        self._meta_optimizer: torch.optim.Optimizer | None = None
        self._meta_state: dict[str, Any] | None = None  # of a checkpoint

    @abstractmethod
    def make_corrector(self, width: int, classes: int) -> nn.Module: ...

    def default_meta_lr(self) -> float:
        return 1e-3

    def meta_step(
        self,
        step: meta.Pass,
        target: Tensor,
        meta_x: Tensor,
        meta_loss: meta.MetaLoss,
        penalty: Tensor | float = 0.0,
        meta_features: Tensor | None = None,
    ) -> None:
        """Update the corrector, so that a step on `CE(p, target) + penalty` would lower `meta_loss`.

        `meta_features` saves a pass over `meta_x`, if the real pass has already seen it.
        """
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        if self.lookahead == "full":
            loss = F.cross_entropy(step.logits, target.detach()) + penalty
            gradient = meta.full_meta_gradient(self.network, step, loss, meta_x, meta_loss, rate)
        else:
            if meta_features is None:
                with torch.no_grad():
                    meta_features, _ = meta.virtual_pass(self.network, meta_x)
            gradient = meta.head_meta_gradient(self.network.head, step, target, meta_features, meta_loss, rate)
        if self.centred:
            gradient = gradient - ranks.mean(gradient.mean(0))
        weights = list(self.corrector.parameters())
        for weight, grad in zip(weights, ranks.means(torch.autograd.grad(target, weights, gradient)), strict=True):
            weight.grad = grad
        self.meta_optimizer.step()
        self.meta_optimizer.zero_grad()

    def build(self, info: Info) -> None:
        super().build(info)
        self.corrector = self.make_corrector(self.network.head.in_features, len(info.classes))

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self._meta_optimizer = self._meta_state = None

    @property
    def meta_optimizer(self) -> torch.optim.Optimizer:
        """Made on first use, when the corrector is on its device."""
        if self._meta_optimizer is None:
            # The meta-gradient scales with the network's rate, and can be far below Adam's usual epsilon.
            rate = self.hparams["meta_lr"] or self.default_meta_lr()
            self._meta_optimizer = torch.optim.Adam(self.corrector.parameters(), rate, eps=1e-12, fused=True)
            if self._meta_state:
                self._meta_optimizer.load_state_dict(self._meta_state)
        return self._meta_optimizer

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if "progress" in checkpoint["nlc"]:
            checkpoint["nlc"]["meta_optimizer"] = self.meta_optimizer.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self.command == "fit":
            self._meta_optimizer, self._meta_state = None, checkpoint["nlc"]["meta_optimizer"]
