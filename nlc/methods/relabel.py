"""Our own method: one run that needs no noise rate, matrix or trusted label."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.errors import require
from nlc.judging import Judgement, Labels, judge_epoch, judge_features
from nlc.judging.noise_model import sizes_behind
from nlc.judging.settings import SETTINGS
from nlc.losses import forward_loss, log_columns
from nlc.methods.base import Method
from nlc.noise.verdict import Verdict
from nlc.protocol import Batch, Draw, Info
from nlc.training import ranks
from nlc.training.stages import Stage


def ramp(point: float, start: float, stop: float) -> float:
    return min(1, max(0, (point - start) / (stop - start)))


def _log_shares(sizes: Tensor) -> Tensor:
    return ((sizes + 1) / (sizes + 1).mean()).log()


class WithPrior(nn.Module):
    """A network that knows nothing of the classes' sizes, with as much of them as its predictions are to follow."""

    log_prior: Tensor

    def __init__(self, network: nn.Module, log_prior: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("log_prior", log_prior)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x) + self.log_prior


class Relabel(Method):
    """Trains on the posterior of each sample's true class, under a model of how the labels go wrong.

    Feature vectors are judged before training, by evidence that is held out. For other inputs the network is its own
    evidence, `Q ∝ p · T[:, ỹ]^trust`, and the noise model is fitted again after each epoch.

    Args:
        trust: The exponent falls from 1, which is forward correction, to this. Below 1, a label that the network
            finds unlikely pulls less. By default 0.65 from scratch, and 0.2 on a pretrained backbone. If it is set,
            the network is the evidence for feature vectors too.
        harsh_share: The share of images that come to get RandAugment and a cut-out square, so that their labels
            are not memorised. By default it grows with the epochs, and falls with the samples in a class.
        epochs: By default 30 for a network from scratch, and 10 on feature vectors or a pretrained backbone.
        batch_size: Samples in a step on each device. By default 128 images, or up to 512 feature vectors.
        tolerance: The latest epoch is kept whose validation loss is this close to the lowest.
    """

    vector_backbone = "shallow"
    transition_source = "counted from the verdicts"
    log_sizes: Tensor  # of the true classes, as multiples of the mean size
    prior_exponent: Tensor  # how far the network's predictions follow those sizes

    def __init__(
        self,
        trust: float | None = None,
        harsh_share: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        tolerance: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(tolerance=tolerance, **kwargs)
        self.require_positive(epochs=epochs, batch_size=batch_size)
        require(trust is None or 0 < trust <= 1, f"trust is above 0 and at most 1, not {trust}")
        require(0 <= (harsh_share or 0) <= 1, f"harsh_share is a share from 0 to 1, not {harsh_share}")
        self.judgement: Judgement | None = None  # on all samples, once it is known
        self._seen: list[tuple[Tensor, ...]] = []  # the ids, and if they are needed the logits, of this epoch's steps
        self._tables: tuple[Tensor, ...] = ()  # by sample, on the device

    def build(self, info: Info) -> None:
        super().build(info)
        self.register_buffer("log_sizes", torch.zeros(len(info.classes)))
        self.register_buffer("prior_exponent", torch.zeros(()))

    # The recipe.

    @property
    def judges_first(self) -> bool:
        return len(self.info.shape) == 1 and not self.hparams["trust"]

    @property
    def from_scratch(self) -> bool:
        return len(self.info.shape) != 1 and not self.network.starts_with_features

    @property
    def trust(self) -> float:
        return self.hparams["trust"] or SETTINGS.trust[self.from_scratch]

    def stages(self) -> list[Stage]:
        fewest, most = SETTINGS.vector_batch
        size = min(most, max(fewest, len(self.data.train_ids) // fewest)) if len(self.info.shape) == 1 else None
        epochs = self.hparams["epochs"] or SETTINGS.epochs[self.from_scratch]
        return [Stage("train", epochs, batch_size=self.hparams["batch_size"] or self.data.batch_size or size)]

    def draws(self) -> tuple[Draw, ...]:
        """Rare labels come more often, so that their classes are learned before they could be taken for noise."""
        ids = self.data.train_ids
        risk = SETTINGS.memorising * self.stage.epochs / math.sqrt(len(ids) / len(self.matrix))
        share = min(1, risk) if self.hparams["harsh_share"] is None else self.hparams["harsh_share"]
        strength = share * ramp(self.progress.epochs + 1, 0, SETTINGS.harsh_ramp_epochs)
        return (Draw(ids.repeat_interleave(self._repeats()), "harsh", strength=strength),)

    def _repeats(self) -> Tensor:
        """A reviewed label is certain, and comes twice as often."""
        given = self.data.given[self.data.train_ids]
        sizes = given.bincount()
        return ((sizes.max() / sizes[given]) ** SETTINGS.balance).long() * (1 + self.data.reviewed[self.data.train_ids])

    def choices(self) -> dict[str, Any]:
        assert self.judgement
        own = {"prior_exponent": float(self.prior_exponent)} | ({} if self.judges_first else {"trust": self.trust})
        return {f"relabel/{name}": value for name, value in (self.judgement.choices | own).items()}

    # Training.

    def on_train_start(self) -> None:
        labels, ids, self._seen = self._labels(self.data.val_ids), self.data.train_ids, []
        labels.warn_of_small_classes(self.info.classes)
        tables: tuple[Tensor, ...] = (self.data.reviewed | labels.too_small[labels.current],)
        drawn = self.data.given[ids].bincount(self._repeats().float(), len(self.matrix))
        if self.judges_first:
            self.judgement = judged = self._judged_vectors(labels)
            self._adopt(judged, judged.expected_matrix(), judged.sizes(judged.labels.weights))
            tables = judged.candidates.classes.T, judged.posterior.T
            drawn = judged.sizes(torch.zeros(len(judged.labels)).index_put((ids,), self._repeats().float()))
        self._tables = tuple(table.contiguous().to(self.device) for table in tables)
        self.samples.setdefault("log drawn", _log_shares(drawn).to(self.device))

    def loss(self, batch: Batch) -> Tensor:
        """How often each class is drawn is added to the logits here, so that the network does not learn it."""
        logits = self.network(batch.x)
        targets = self._stored(batch.ids, logits) if self.judges_first else self._posterior(batch, logits.detach())
        self._seen.append((batch.ids,) if self.judges_first else (batch.ids, logits.detach()))
        return F.cross_entropy(logits + self.samples["log drawn"], targets)

    def _stored(self, ids: Tensor, logits: Tensor) -> Tensor:
        classes, posterior = self._tables
        return torch.zeros_like(logits).scatter_add_(1, classes[ids], posterior[ids])

    def _posterior(self, batch: Batch, logits: Tensor) -> Tensor:
        """Of the true class, less the chance of junk. An unquestioned label is its own target."""
        labels = self.one_hot(batch.y)
        if "belongs" not in self.samples:  # the warm-up
            return labels
        trust = 1 + (self.trust - 1) * ramp(self.stage_point, *SETTINGS.tempering)
        said = log_columns(self.matrix, batch.y) + self.log_sizes
        # Only the label is tempered. Were the sizes too, a common class would lose a little at every step.
        said = said.lerp(self.samples["log drawn"], 1 - trust)
        posterior = (logits + said).softmax(1) * self.samples["belongs"][batch.ids, None]
        return labels.where(self._tables[0][batch.ids, None], posterior) / trust

    def end_epoch(self) -> None:
        """The logits of the steps cost nothing, and under augmentation and dropout they show less of their labels."""
        seen, self._seen = self._seen, []
        if not seen:
            return
        ids, *logits = (column.cpu() for column in ranks.collect(seen))
        if self.judgement and self.judges_first:
            drawn = self.judgement.sizes(ids.bincount(minlength=len(self.judgement.labels)))
        elif "belongs" in self.samples or self._is_warm(ids, logits[0]):
            drawn = self._refit(ids, logits[0])
        else:
            return
        self.samples["log drawn"].copy_(_log_shares(drawn))

    def _is_warm(self, ids: Tensor, logits: Tensor) -> bool:
        """While the network is still learning fast, its mistakes would be taken for noise, and be kept."""
        guesses = (logits + self.samples["log drawn"].cpu()).argmax(1)
        gain = (guesses == self.data.given[ids]).float().mean() - 1 / len(self.matrix)
        before, self.samples["gain"] = float(self.samples.get("gain", 0)), gain.to(self.device)
        longest, least_gain = SETTINGS.warm_up
        return self.progress.epochs >= longest * self.stage.epochs or 0 < before * least_gain > float(gain)

    def _refit(self, ids: Tensor, logits: Tensor) -> Tensor:
        """Fit the noise model to an epoch's logits, and return how often each true class was drawn.

        The sizes come from the labels. Were they the network's, a class that it finds hard would shrink away.
        """
        labels, oddness = self._labels(self.data.val_ids).drawn(ids), self.data.oddness
        # At first with the sizes, or a rare label that a common class often gets would pass for that class's own.
        prior = 0 if "belongs" in self.samples else _log_shares(labels.witnesses)
        judged = judge_epoch(logits + prior, labels, oddness[ids])
        matrix = judged.expected_matrix()
        self._adopt(judged, matrix, sizes := sizes_behind(labels.witnesses, matrix))
        junk = torch.zeros(len(oddness)).scatter_reduce(0, ids, judged.p_junk, "mean", include_self=False)
        self.samples["belongs"] = (1 - junk).to(self.device)
        repeats = labels.current.bincount(minlength=len(sizes)) / labels.witnesses.clamp_min(1e-9)
        return sizes * (matrix @ repeats)

    def _adopt(self, judgement: Judgement, matrix: Tensor, sizes: Tensor) -> None:
        self.matrix.copy_(matrix)
        self.log_sizes.copy_(_log_shares(sizes))
        self.prior_exponent.fill_(0 if self.data.balanced else judgement.prior_exponent())

    def evaluated(self) -> nn.Module:
        return WithPrior(self.network, self.prior_exponent * self.log_sizes)

    def _free(self, logits: Tensor) -> Tensor:
        """Of the classes' sizes."""
        return logits - (self.prior_exponent * self.log_sizes).to(logits.device)

    # Judging.

    def assumed_transition(self) -> Tensor:
        return self.matrix

    def validation_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        # Under T = I the warm-up could look better than all that follows.
        warming_up = self.command == "fit" and not (self.judges_first or "belongs" in self.samples)
        matrix = self.matrix.lerp(self.matrix.new_tensor(1 / len(self.matrix)), SETTINGS.least_noise)
        # A falling trust makes the network too sure, which is no reason to prefer an earlier epoch.
        losses = [forward_loss(scale * self._free(logits) + self.log_sizes, given, matrix) for scale in (1, 0.5, 0.25)]
        return torch.stack(losses).min() + warming_up

    def judge(self, ids: Tensor, logits: Tensor, given: Tensor) -> Verdict:
        return super().judge(ids, self._free(logits) + self.log_sizes, given)

    def final_verdict(self) -> Verdict:
        if not (self.judges_first and self.judgement):
            labels = self._labels(silent=self.data.val_ids[:0])
            sketch = self.scan(self._sketch)
            self.judgement = judge_features(
                sketch, labels, self.data.oddness, rough=True, votes=self.data.votes, device=self.device
            )
        verdict = self.judgement.verdict(len(self.data.given))
        self.matrix.copy_(verdict.transition)
        return verdict

    def _sketch(self, x: Tensor) -> Tensor:
        """The features show less of a memorised label than the logits do."""
        return self.network.features(x) @ self._directions.to(self.device)

    @cached_property
    def _directions(self) -> Tensor:
        width = self.network.traits.width
        return torch.randn(width, min(width, SETTINGS.sketch), generator=torch.Generator().manual_seed(0))

    def _labels(self, silent: Tensor) -> Labels:
        """The `silent` samples are judged too, but teach nothing."""
        data = self.data
        labels = Labels.after_review(data.unreviewed, data.given, data.reviewed, len(self.matrix), data.groups)
        return replace(labels, weights=labels.weights.index_fill(0, silent, 0))

    def _judged_vectors(self, labels: Labels) -> Judgement:
        """The samples that a review dropped teach what junk looks like."""
        x, oddness = self.scan(lambda x: x).cpu(), self.data.oddness
        if dropped := self.data.dropped_vectors():
            x, labels = torch.cat([x, dropped[0].to(x)]), labels.with_junk(dropped[1])
        return judge_features(
            x, labels, F.pad(oddness, (0, len(x) - len(oddness))), votes=self.data.votes, device=self.device
        )
