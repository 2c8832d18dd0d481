from typing import Any

import torch
from torch import Tensor

from nlc.losses import balance_loss, divergences, sparse_noise_loss
from nlc.methods.base import Method
from nlc.protocol import Batch, Draw
from nlc.training import ranks

PAPERS_RATE = 10 / 128  # on the loss of one sample
LOWEST_START, HIGHEST_START = 1e-8, 0.1
TENFOLD_EPOCHS = 4, 15  # for each of which the start is a tenth: from scratch, and on features, which learn at once


class SOP(Method):
    """Sparse over-parameterisation (Liu et al. 2022): each sample learns its own noise term `u² − v²`.

    Args:
        plus: SOP+, which adds consistency between a weak and a strong view, and a balance of the classes.
        u_lr: The rate of plain SGD for `u`, on the batch's mean loss. By default a sample steps as far as with the
            paper's 10 in its batch of 128.
        v_lr: The same for `v`.
        initial_std: Of `u` and `v`, which grow by a factor each epoch. By default it falls with the length of the
            fit to the paper's 1e-8, so that they act in a short fit too, but not before the network has learned.
        consistency: The weight of `KL(weak ‖ strong)` in SOP+.
        balance: The weight of `KL(uniform ‖ mean p)` in SOP+.
    """

    def __init__(
        self,
        plus: bool = False,
        u_lr: float | None = None,
        v_lr: float | None = None,
        initial_std: float | None = None,
        consistency: float = 0.9,
        balance: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.require_positive(u_lr=u_lr, v_lr=v_lr, initial_std=initial_std)
        self.plus, self.rates, self.initial_std = plus, (u_lr, v_lr), initial_std
        self.consistency, self.balance = consistency, balance

    def start_fit(self) -> None:
        decades = self.fit_state.total_epochs / TENFOLD_EPOCHS[self.network.starts_with_features]
        std = self.initial_std or min(max(0.1**decades, LOWEST_START), HIGHEST_START)
        generator = torch.Generator().manual_seed(self.progress.seed)
        for name, width in (("u", 1), ("v", len(self.matrix))):
            start = torch.randn(len(self.data.given), width, generator=generator) * std
            self.samples[name] = start.to(self.device)

    def draws(self) -> tuple[Draw, ...]:
        return (Draw(view=("weak", "harsh")),) if self.plus else super().draws()

    def loss(self, batch: Batch) -> Tensor:
        """One backward pass gives the gradients of `u`, `v` and the logits. The network's starts from the last."""
        logits = self(batch.x)
        weak, *strong = (leaf := logits.detach().requires_grad_()).split(len(batch.y))
        label = batch.y[:, None]
        terms = self.samples["v"][batch.ids].scatter_(1, label, self.samples["u"][batch.ids]).requires_grad_()
        loss, log_noisy = sparse_noise_loss(weak, batch.y, terms)
        if self.plus:
            loss = loss.add(balance_loss(log_noisy, ranks.total), alpha=self.balance)
            loss = loss.add(divergences(weak.detach().log_softmax(1), strong[0]).mean(), alpha=self.consistency)
        of_logits, of_terms = torch.autograd.grad(loss, [leaf, terms])
        rates = (rate / self.trainer.world_size if rate else PAPERS_RATE * len(weak) for rate in self.rates)
        u, v = (terms.sub(of_terms, alpha=rate) for rate in rates)
        self.samples.write("u", batch.ids, u.gather(1, label))
        self.samples.write("v", batch.ids, v)
        return loss.detach() + (logits - leaf.detach()).flatten().dot(of_logits.flatten())
