"""Our own method: one run that needs no noise rate, matrix or trusted label."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nlc.errors import require
from nlc.judging import Judgement, Labels, judge_features
from nlc.judging.settings import SETTINGS
from nlc.losses import forward_loss
from nlc.methods.base import MOST_LOGITS, Method
from nlc.methods.relabel_targets import Judged, Predicted, is_warm, log_shares, ramp
from nlc.noise.verdict import Verdict
from nlc.protocol import Batch, Draw, Info, View
from nlc.similarity.scaling import stitched
from nlc.training.stages import Stage

SCANNED = 2**15  # feature vectors that are fetched at a time


class WithPrior(nn.Module):
    """A network that knows nothing of the classes' sizes, with as much of them as its predictions are to follow."""

    log_prior: Tensor

    def __init__(self, network: nn.Module, log_prior: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("log_prior", log_prior)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x) + self.log_prior


def usual_harsh_share(epochs: int, class_size: float, from_scratch: bool = True) -> float:
    """It follows the risk that labels are learned by heart, which a new network does not do in its first epochs."""
    grown = ramp(epochs, SETTINGS.harsh_ramp_epochs, SETTINGS.youth[0]) if from_scratch else 1
    return min(1, grown * SETTINGS.memorising * epochs / math.sqrt(class_size))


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
        consistency: The weight of a second target: the posterior under a weakly augmented view where half the images
            or more are augmented harshly, and else under the mean of a sample's earlier predictions. By default 1 for
            images from scratch, and else 0.
    """

    vector_backbone = "shallow"
    transition_source = "counted from the verdicts"
    targets: Judged | Predicted
    log_sizes: Tensor  # of the true classes, as multiples of the mean size
    prior_exponent: Tensor  # how far the network's predictions follow those sizes

    def __init__(
        self,
        trust: float | None = None,
        harsh_share: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        tolerance: float = 0.1,
        consistency: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(tolerance=tolerance, **kwargs)
        self.require_positive(epochs=epochs, batch_size=batch_size)
        require((consistency or 0) >= 0, f"consistency cannot be negative, but is {consistency}")
        require(trust is None or 0 < trust <= 1, f"trust is above 0 and at most 1, not {trust}")
        require(0 <= (harsh_share or 0) <= 1, f"harsh_share is a share from 0 to 1, not {harsh_share}")
        self.judgement: Judgement | None = None  # on all samples, once it is known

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

    @property
    def harsh_share(self) -> float:
        usual = usual_harsh_share(self.stage.epochs, len(self.data.train_ids) / len(self.matrix), self.from_scratch)
        return usual if self.hparams["harsh_share"] is None else self.hparams["harsh_share"]

    @property
    def consistency(self) -> float:
        usual, chosen = len(self.info.shape) == 3 and self.from_scratch, self.hparams["consistency"]
        return 0 if self.judges_first else float(usual) if chosen is None else chosen

    @property
    def takes_weak_view(self) -> bool:
        """Earlier predictions cost no pass. But they are poor if most saw a harsh view, and may be too many to keep."""
        too_many = len(self.data.given) * len(self.matrix) > MOST_LOGITS
        return bool(self.consistency) and (too_many or self.harsh_share >= SETTINGS.consistent_share)

    def draws(self) -> tuple[Draw, ...]:
        """Rare labels come more often, so that their classes are learned before they could be taken for noise."""
        strength = self.harsh_share * ramp(self.progress.epochs + 1, 0, SETTINGS.harsh_ramp_epochs)
        views: tuple[View, ...] = ("weak", "harsh") if self.takes_weak_view and is_warm(self) else ("harsh",)
        return (Draw(self.data.train_ids.repeat_interleave(self._repeats()), views, strength=strength),)

    def _repeats(self) -> Tensor:
        """A reviewed label is certain, and comes twice as often."""
        given = self.data.given[self.data.train_ids]
        sizes = given.bincount()
        return ((sizes.max() / sizes[given]) ** SETTINGS.balance).long() * (1 + self.data.reviewed[self.data.train_ids])

    def choices(self) -> dict[str, Any]:
        assert self.judgement
        own = {"prior_exponent": float(self.prior_exponent)}
        own |= {} if self.judges_first else {"trust": self.trust, "consistency": self.consistency}
        return {f"relabel/{name}": value for name, value in (self.judgement.choices | own).items()}

    # Training.

    def on_train_start(self) -> None:
        labels = self._labels(silent=self.data.val_ids)
        labels.warn_of_small_classes(self.info.classes)
        if self.judges_first:
            self.judgement = self._judged_vectors(labels)
            self.targets = Judged(self, self.judgement, self._repeats())
        else:
            self.targets = Predicted(self, labels, self._repeats())

    def loss(self, batch: Batch) -> Tensor:
        """How often each class is drawn is added to the logits here, so that the network does not learn it."""
        logits = self.network(batch.x[-len(batch.y) :] if self.targets.weak_view else batch.x)
        return F.cross_entropy(logits + self.samples["log drawn"], self.targets(batch, logits.detach()))

    def end_epoch(self) -> None:
        if self.targets.seen:  # not if a checkpoint of the epoch's last step was resumed
            self.targets.end_epoch()

    def adopt(self, judgement: Judgement, matrix: Tensor, sizes: Tensor) -> None:
        """Take over a noise model, and the sizes of the true classes."""
        self.matrix.copy_(matrix)
        self.log_sizes.copy_(log_shares(sizes))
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
        warming_up = self.command == "fit" and not (self.judges_first or is_warm(self))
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
        ids = torch.arange(len(labels)).tensor_split(math.ceil(len(labels) / SCANNED))
        lots: Iterable[Tensor] = (self.scan(lambda x: x, part).cpu() for part in ids)
        if dropped := self.data.dropped_vectors():
            lots, labels = chain(lots, dropped[:1]), labels.with_junk(dropped[1])
        oddness = F.pad(self.data.oddness, (0, len(labels) - len(self.data.oddness)))
        # The vectors get no name here, so that the judging can free them: a million take gigabytes.
        return judge_features(stitched(lots, len(labels)), labels, oddness, votes=self.data.votes, device=self.device)
