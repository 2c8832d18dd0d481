"""Our own method: one run that needs no noise rate, matrix or trusted label."""

import math
import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nlc.errors import require
from nlc.filters.duplicates import copy_groups
from nlc.losses import forward_loss, log_columns
from nlc.methods.base import Method
from nlc.noise.leave_one_out import left_out_logits
from nlc.noise.likelihood import calibrate, em_steps, first_matrix, follows_the_input
from nlc.noise.verdict import Verdict, judge, true_label_posterior
from nlc.protocol import Batch, Draw, Info
from nlc.training import ranks
from nlc.training.stages import Stage

WARM_UP_EPOCHS = 2
TEMPERING = (0.2, 0.4)  # the part of the fit over which trust in the labels falls
MEMORISING = 0.3  # the share of harsh images, for each epoch over the root of the samples in a class
HARSH_RAMP_EPOCHS = 4
FEW, MOST_FEW = 4, 10_000  # feature vectors for each of their dimensions, and in all
SMALLEST_CLASS = 5

# People err most where the network is unsure, and the likelihood takes those errors for doubt. Sharper logits do not.
SHARPENING, SHARPENING_FOR_HUMAN_ERRORS = 1.25, 2.4  # in the final pass
LITTLE_NOISE, MOST_BOOST = 0.1, 0.12  # in training, by the noise beyond this, and at most by that
UNSEEN_ROUNDS, UNSEEN_SHARPENING = 4, 1.5


class Regime(NamedTuple):
    epochs: int
    trust: float
    on_features: bool


# From scratch, a label that the network disagrees with may be a hard sample that it can still learn.
FROM_SCRATCH = Regime(epochs=30, trust=0.65, on_features=False)
FROM_FEATURES = Regime(epochs=10, trust=0.2, on_features=True)


def ramp(point: float, start: float, stop: float) -> float:
    return min(1, max(0, (point - start) / (stop - start)))


class Relabel(Method):
    """Trains on the posterior of the true class, `Q ∝ p · T[:, ỹ]^trust`, and fits `T` by EM after each epoch.

    Args:
        trust: The exponent falls from 1, which is forward correction, to this. Below 1, a label that the network
            finds unlikely pulls less. By default 0.65 from scratch, and 0.2 on feature vectors or a pretrained
            backbone.
        harsh_share: The share of images that come to get RandAugment and a cut-out square, so that their labels
            are not memorised. By default it grows with the epochs, and falls with the samples in a class.
        epochs: By default 30 for a network from scratch, and 10 on feature vectors or a pretrained backbone.
        batch_size: Samples in a step on each device. By default 128 images, or up to 512 feature vectors.
        tolerance: The latest epoch is kept whose validation loss is this close to the lowest.
    """

    vector_backbone = "shallow"
    transition_source = "estimated (EM)"
    scale: Tensor  # the factor on the logits under which the matrix explains the given labels best
    boost: Tensor  # the factor on the logits in the posterior
    estimated: Tensor  # whether the warm-up is over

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
        self.harsh_share = harsh_share
        self._seen: list[tuple[Tensor, ...]] = []  # the ids, labels and logits of this epoch's steps

    def build(self, info: Info) -> None:
        super().build(info)
        self.regime = FROM_FEATURES if self.network.starts_with_features else FROM_SCRATCH
        self.trust = self.hparams["trust"] or self.regime.trust
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("boost", torch.ones(()))
        self.register_buffer("estimated", torch.tensor(0))

    def stages(self) -> list[Stage]:
        # Few large steps hold a network on feature vectors back from memorising them.
        size = 128 if len(self.info.shape) == 3 else min(512, math.ceil(len(self.data.train_ids) / 4))
        epochs = self.hparams["epochs"] or self.regime.epochs
        return [Stage("train", epochs, batch_size=self.hparams["batch_size"] or self.data.batch_size or size)]

    @property
    def few_vectors(self) -> bool:
        """Whether a network would memorise them within its first steps, so that regression has to judge them."""
        vectors = len(self.info.shape) == 1 and self.regime.on_features
        return vectors and len(self.data.given) < min(FEW * self.info.shape[0], MOST_FEW)

    def unquestioned(self) -> Tensor:
        """Also the labels of a class too small to learn, which would all be flagged."""
        return super().unquestioned() | self._too_small()[self.data.given]

    def _too_small(self) -> Tensor:
        sizes = self.data.given.bincount(minlength=len(self.matrix))
        return (sizes > 0) & (sizes < SMALLEST_CLASS)

    def start_fit(self) -> None:
        if small := [self.info.classes[label] for label in self._too_small().nonzero()]:
            warnings.warn(
                f"{len(small)} of the classes, such as {small[0]!r}, have fewer than {SMALLEST_CLASS} samples: "
                "their labels are taken as they are.",
                stacklevel=1,
            )
        if self.few_vectors:
            ids, given = self.data.train_ids, self.data.given.to(self.device)
            self.samples["targets"] = self.one_hot(given)
            self.samples["targets"][ids] = true_label_posterior(self._left_out(ids), given[ids], self.matrix)
            self.estimated.fill_(1)

    def _left_out(self, ids: Tensor) -> Tensor:
        x = self.scan(self.network.standardized, ids)
        groups = copy_groups(x.cpu()).to(self.device)
        logits, matrix = left_out_logits(x, self.data.given[ids].to(self.device), len(self.matrix), groups)
        self.matrix.copy_(matrix)
        return logits

    def draws(self) -> tuple[Draw, ...]:
        risk = MEMORISING * self.stage.epochs / math.sqrt(len(self.data.train_ids) / len(self.matrix))
        share = min(1, risk) if self.harsh_share is None else self.harsh_share
        return (Draw(view="harsh", strength=share * ramp(self.progress.epochs + 1, 0, HARSH_RAMP_EPOCHS)),)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._seen = []
        self._warming_up, self._unquestioned = not self.estimated, self.unquestioned().to(self.device)

    def loss(self, batch: Batch) -> Tensor:
        logits = self(batch.x)
        if "targets" in self.samples:
            return self._cross_entropy(logits, self.samples["targets"][batch.ids], batch)
        self._seen.append((batch.ids, batch.y, logits.detach()))
        if self._warming_up:
            return F.cross_entropy(logits, batch.y)
        trust = 1 + (self.trust - 1) * ramp(self.stage_point, *TEMPERING)
        posterior = (self.boost * logits.detach() + trust * log_columns(self.matrix, batch.y)).softmax(1)
        return self._cross_entropy(logits, posterior, batch) / trust

    def _cross_entropy(self, logits: Tensor, posterior: Tensor, batch: Batch) -> Tensor:
        """An unquestioned label is its own target."""
        return F.cross_entropy(logits, self.one_hot(batch.y).where(self._unquestioned[batch.ids, None], posterior))

    def end_epoch(self) -> None:
        """The logits of the steps cost nothing, and under augmentation and dropout they show less of their labels."""
        seen, self._seen = self._seen, []
        if not seen or self.progress.epochs < min(WARM_UP_EPOCHS, self.stage.epochs / 4):
            return
        _, given, logits = ranks.collect(seen)
        if self.estimated:
            matrix, scale = calibrate(logits, given, self.matrix, float(self.scale))
            self.scale.fill_(scale)
            if self.regime.on_features and follows_the_input(logits * scale, given, matrix):
                noise = 1 - matrix.diagonal().mean()
                self.boost.copy_(1 + (noise - LITTLE_NOISE).clamp(0, MOST_BOOST))
        else:
            matrix = first_matrix(logits, given)
        self.matrix.copy_(matrix)
        self.estimated.fill_(1)
        self._warming_up = False  # a step that read the buffer would wait for the device

    def assumed_transition(self) -> Tensor:
        return self.matrix

    def validation_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        if not self.estimated:  # under T = I the warm-up could look better than all that follows
            return F.cross_entropy(logits, given) + 1
        return forward_loss(logits * self.scale, given, self.matrix)

    def final_logits(self) -> Tensor:
        given = self.data.given.to(self.device)
        logits = self._left_out(torch.arange(len(given))) if self.few_vectors else self.scan() * self.scale
        start = self.matrix if self.estimated else first_matrix(logits, given)
        human = self.regime.on_features and not self.few_vectors and follows_the_input(logits, given, start)
        logits = logits * (SHARPENING_FOR_HUMAN_ERRORS if human else SHARPENING)
        self.matrix.copy_(em_steps(logits.softmax(1), given, start, steps=10)[0])
        return logits

    def judge_unseen(self, ids: Tensor, logits: Tensor, given: Tensor) -> Verdict:
        """On samples that were not trained on. Their labels may be cleaner, so they get a matrix of their own."""
        matrix, scale = self.matrix.to(logits.device), float(self.scale)
        for _ in range(UNSEEN_ROUNDS):
            matrix, scale = calibrate(logits, given, matrix, scale)
        return judge(ids, logits * scale * UNSEEN_SHARPENING, given, matrix)
