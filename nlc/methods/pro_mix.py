from collections.abc import Iterator
from itertools import starmap
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.backbones import Network
from nlc.backbones.memory import sent
from nlc.errors import require
from nlc.filters import rank_in_class
from nlc.losses import fmix_mask, mixup, weighted_loss
from nlc.methods.paired import Ensemble, Paired
from nlc.protocol import Batch, Draw, Info
from nlc.training import ranks

RAMP, GUESS_FROM = 1 / 12, 7 / 12  # shares of the stage: 50 and 350 of the paper's 600 epochs
MOST_CHOSEN = 0.9  # guessed labels fill a batch up to this share
UNRELIABLE_WEIGHT = 0.1
TEMPERATURE = 0.5
MIXUP = 4.0
PRIOR_MOMENTUM = 0.9999


class ProMix(Paired):
    """Xiao et al. (2023): two networks each train on a growing set of reliable labels, with the classes' bias removed.

    The other samples train only a second head, on pseudo-labels. The networks' mean logits are evaluated.

    Args:
        share: ρ. Each class gives its smallest losses, as many as this share of the mean class.
        threshold: τ. A label with a higher probability is reliable too, as is late in the fit a class that both
            networks give more.
        debias: The weight of the log of the classes' prior, in the losses and in the pseudo-labels.
    """

    set_aside = ("pseudo_heads",)

    def __init__(self, share: float = 0.5, threshold: float = 0.99, debias: float = 0.8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(0 < share <= 1 and 0 < threshold <= 1, "share and threshold are above 0 and at most 1")
        self.share, self.threshold, self.debias = share, threshold, debias

    def build(self, info: Info) -> None:
        super().build(info)
        self.pseudo_heads = nn.ModuleList(nn.Linear(self.network.head.in_features, len(self.matrix)) for _ in range(2))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return super().parameter_groups() + [{"params": list(self.pseudo_heads.parameters())}] * (not self.warming_up)

    def evaluated(self) -> nn.Module:
        return Ensemble([self.network, self.peer])

    def start_fit(self) -> None:
        """For each network, its mean prediction on the reliable samples and on the others."""
        self.samples["priors"] = torch.full((2, 2, len(self.matrix)), 1 / len(self.matrix), device=self.device)

    def end_epoch(self) -> None:
        if not self.warming_up:
            self.end_stage()

    def end_stage(self) -> None:
        ids = self.data.train_ids
        given = self.data.given[ids].to(self.device)
        losses = self.losses(self.scan(self.both, ids), given)
        places = torch.stack([rank_in_class(column, given) for column in losses.T], dim=1)
        self.samples["small loss"] = given.new_zeros(len(self.data.given), 2)
        self.samples["small loss"][ids] = (places < self.share * len(ids) / len(self.matrix)).long()

    def draws(self) -> tuple[Draw, ...]:
        return super().draws() if self.warming_up else (Draw(view=("weak", "harsh")),)

    def corrected_loss(self, batch: Batch) -> Tensor:
        outputs = [network.outputs(batch.x) for network in (self.network, self.peer)]
        p = torch.stack([logits.detach().chunk(2)[0].softmax(1) for _, logits in outputs], dim=1)
        return self.loss_of(0, batch, p, *outputs[0]) + self.loss_of(1, batch, p, *outputs[1])

    def reliable(self, number: int, batch: Batch, p: Tensor) -> tuple[Tensor, Tensor]:
        """Whose given label a network keeps, and whose label it guesses. `p` is of both networks, (B, 2, C)."""
        matched = (p[:, number] * self.one_hot(batch.y)).sum(1) > self.threshold
        kept, (confidence, predicted) = self.samples["small loss"][batch.ids, number].bool() | matched, p.max(2)
        agreed = (confidence.amin(1) > self.threshold) & (predicted[:, 0] == predicted[:, 1])
        merit = ranks.whole_batch(2 * kept + agreed * confidence.mean(1))
        room = merit.argsort(descending=True, stable=True).argsort() < int(MOST_CHOSEN * len(merit))
        return kept, agreed & ranks.own_share(room) & (self.stage_point > GUESS_FROM)

    def loss_of(self, number: int, batch: Batch, p: Tensor, features: Tensor, logits: Tensor) -> Tensor:
        network, pseudo_head = (self.network, self.peer)[number], self.pseudo_heads[number]
        priors, own, ramp = self.samples["priors"][number], p[:, number], min(1, self.stage_point / RAMP)
        bias, other_bias = self.debias * priors.log()
        kept, guessed = self.reliable(number, batch, p)
        chosen, labels = (kept | guessed).float(), self.one_hot(batch.y.where(kept, (own.log() - bias).argmax(1)))

        def on_both_heads(features: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
            heads = network.head(features), pseudo_head(features)
            return torch.stack([weighted_loss(z + bias, targets, weights, ranks.total) for z in heads]).sum()

        weak, strong = features.chunk(2)
        loss = on_both_heads(weak, labels, chosen) + ramp * on_both_heads(strong, labels, chosen)
        loss = loss + ramp * sum(starmap(on_both_heads, self.mixed(network, batch.x[: len(batch.y)], labels, chosen)))
        if self.stage_point < 2 * RAMP:
            guesses = ((logits.detach().chunk(2)[0] - other_bias) / TEMPERATURE).softmax(1)
            unreliable = (pseudo_head(features) + other_bias).chunk(2)
            views = [weighted_loss(z, guesses, 1 - chosen, ranks.total) for z in unreliable]
            loss = loss + UNRELIABLE_WEIGHT * self.stage_point / (2 * RAMP) * (views[0] + ramp * views[1])
        sums = ranks.total(torch.stack([chosen, 1 - chosen]) @ own)
        priors.copy_(F.normalize(priors.lerp(F.normalize(sums, p=1), 1 - PRIOR_MOMENTUM), p=1))
        return loss

    def mixed(self, network: Network, x: Tensor, labels: Tensor, chosen: Tensor) -> Iterator[list[Tensor]]:
        """The features, targets and weights after mixup, and for images after FMix. The chosen pair with each other."""
        x, rest = network.mixable(x)
        order = ranks.whole_batch(chosen).argsort(descending=True, stable=True)
        x, labels, chosen = (ranks.joined(part)[order] for part in (x, labels, chosen))
        shares: list[Any] = [self.shared_random.beta(MIXUP, MIXUP)]
        if x.ndim == 4:
            shares.append(sent(fmix_mask(x.shape[2:], self.shared_random).to(x.dtype), x.device))
        pairs = chosen * mixup(1.0, chosen)[0]
        for share in shares:
            parts = [*mixup(share, x), *mixup(share.mean() if torch.is_tensor(share) else share, labels), pairs]
            if rest is network:
                inputs, *others = map(ranks.own_share, parts)
                parts = [network.features(inputs), *others]
            yield parts
