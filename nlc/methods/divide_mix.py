from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.backbones import Network
from nlc.errors import require
from nlc.filters import GaussianMixture
from nlc.losses import balance_loss, mixup
from nlc.methods.paired import Ensemble, Paired
from nlc.protocol import Batch, Draw
from nlc.training import ranks

MOST_RAMP_EPOCHS = 16


class DivideMix(Paired):
    """Li et al. (2020): each network tells the other which labels to keep, and MixMatch trains on all samples.

    A step gives each network half a batch of each kind, in two views. Their mean logits are evaluated.

    Args:
        unlabelled_weight: λu, of the squared error on the samples whose labels are dropped.
        threshold: A label is kept if its chance of being clean is above this.
        temperature: Sharpens the targets.
        mixup: Both parameters of the beta distribution that mixes two samples.
        confidence_penalty: Add the negative entropy during the warm-up, as the paper does for asymmetric noise.
    """

    def __init__(
        self,
        unlabelled_weight: float = 25.0,
        threshold: float = 0.5,
        temperature: float = 0.5,
        mixup: float = 4.0,
        confidence_penalty: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.require_positive(temperature=temperature, mixup=mixup)
        require(0 < threshold < 1, f"threshold is above 0 and below 1, not {threshold}")
        self.unlabelled_weight, self.threshold, self.temperature = unlabelled_weight, threshold, temperature
        self.mixup, self.confidence_penalty = mixup, confidence_penalty

    def evaluated(self) -> nn.Module:
        return Ensemble([self.network, self.peer])

    def warmup_loss(self, batch: Batch) -> Tensor:
        if not self.confidence_penalty:
            return super().warmup_loss(batch)
        log_p = self.both(batch.x).log_softmax(2)
        return (self.losses(log_p, batch.y) + (log_p.exp() * log_p).sum(2)).mean(0).sum()

    def end_epoch(self) -> None:
        if not self.warming_up:
            self.end_stage()

    def end_stage(self) -> None:
        """Co-divide: column n holds the chance that a label is clean, as the other network sees it."""
        ids = self.data.train_ids
        logits, given = self.scan(self.both, ids), self.data.given[ids].to(self.device)
        self.samples["clean"] = logits.new_zeros(len(self.data.given), 2)
        self.samples["clean"][ids] = torch.stack([1 - GaussianMixture()(logits[:, n], given) for n in (1, 0)], dim=1)

    def draws(self) -> tuple[Draw, ...]:
        if self.warming_up:
            return super().draws()
        ids = self.data.train_ids
        kept = self.threshold < self.samples["clean"].cpu()[ids].T
        parts = (ids[members] for labelled in kept for members in (labelled, ~labelled))
        return tuple(Draw(part if len(part) else None, ("weak", "weak"), share=0.5) for part in parts)

    def corrected_loss(self, batches: tuple[Batch, ...]) -> Tensor:
        """MixMatch, summed over the networks."""
        networks, labelled, unlabelled = (self.network, self.peer), batches[::2], batches[1::2]
        targets = self.targets(labelled, unlabelled)
        mixed = map(self.mixed, networks, labelled, unlabelled, targets)
        logits, targets = (torch.stack(both) for both in zip(*mixed, strict=True))
        (known, unknown), (labels, guesses) = (part.unflatten(1, (-1, 2, 2)).unbind(2) for part in (logits, targets))
        ramp = min(1, self.stage_point * self.stage.epochs / min(MOST_RAMP_EPOCHS, self.stage.epochs))
        return 2 * (
            F.cross_entropy(known.flatten(0, 2), labels.flatten(0, 2))
            + self.unlabelled_weight * ramp * F.mse_loss(unknown.softmax(-1), guesses)
            + balance_loss(logits, ranks.total)
        )

    @torch.no_grad()
    def targets(self, labelled: Sequence[Batch], unlabelled: Sequence[Batch]) -> Tensor:
        """Refined labels, and the guesses of both networks: (network, sample, 4, C), for two views of each kind.

        The networks stay in training mode: only here does BatchNorm see unmixed samples, as it will in evaluation.
        """
        inputs = (torch.cat([labelled[n].x, unlabelled[n].x, unlabelled[1 - n].x]) for n in (0, 1))
        p = torch.stack([network(x) for network, x in zip((self.network, self.peer), inputs, strict=True)]).softmax(2)
        on_labelled, on_own, on_others = p.unflatten(1, (3, 2, -1)).mean(2).unbind(1)
        given, ids = torch.stack([part.y for part in labelled]), torch.stack([part.ids for part in labelled])
        refined = on_labelled.lerp(self.one_hot(given), self.samples["clean"].T.gather(1, ids)[..., None])
        guessed = on_own.lerp(on_others.flip(0), 0.5)
        return (torch.stack([refined, refined, guessed, guessed], dim=2).log() / self.temperature).softmax(3)

    def mixed(self, network: Network, labelled: Batch, unlabelled: Batch, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the targets after mixup, with each sample's views one after another."""
        x, rest = network.mixable(torch.cat([labelled.x, unlabelled.x]))
        x = x.unflatten(0, (4, -1)).transpose(0, 1).flatten(0, 1)
        # A row's partner is any of the four rows of the sample beside its own.
        pairing = ((labelled.ids + int(self.shared_random.integers(4))) % 4 + 4).repeat_interleave(4)
        share = self.shared_random.beta(self.mixup, self.mixup)
        x, targets = mixup(min(share, 1 - share), x, targets.flatten(0, 1), pairing=pairing)
        return rest(x), targets
