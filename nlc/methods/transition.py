"""What the methods with a transition matrix share: where the matrix comes from."""

import math
from abc import abstractmethod
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from nlc.errors import require
from nlc.methods.base import Method
from nlc.methods.parts.sharing import shared_options
from nlc.noise.estimate import ESTIMATORS
from nlc.noise.read import read_matrix
from nlc.protocol import Batch
from nlc.training.stages import Stage

ESTIMATE_SHARE = 0.5  # of the main stage's epochs


class TransitionMethod(Method):
    """Estimates `T` with a network trained by cross-entropy, unless it is given. Then trains a fresh one.

    Args:
        transition: An estimator (anchors, anchor or dual_t), "known" for the true matrix of the data, a list
            of rows, or a CSV file. Row i holds the share of each given label in the true class i.
        estimate_epochs: The length of the estimating stage. By default half of `epochs`.
    """

    reweights = False  # whether its correcting stage is plain importance reweighting

    def __init__(
        self, transition: str | Path | list[list[float]] = "anchors", estimate_epochs: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.require_positive(estimate_epochs=estimate_epochs)
        self.estimator = ESTIMATORS.get(transition) if isinstance(transition, str) else None
        if not isinstance(transition, str | Path):
            self.transition_source = "given as a list"
        elif self.estimator:
            self.transition_source = f"estimated ({transition})"
        else:
            require(
                transition == "known" or Path(transition).suffix or Path(transition).is_file(),
                f"unknown transition {transition!r}: choose from {', '.join(ESTIMATORS)}, known, or a CSV file",
            )
            self.transition_source = "known" if transition == "known" else f"read from {transition}"

    @abstractmethod
    def corrected_loss(self, logits: Tensor, given: Tensor) -> Tensor: ...

    def use_matrix(self, matrix: Tensor) -> None:
        self.matrix.copy_(matrix)

    def stages(self) -> list[Stage]:
        if not self.estimator:
            return [Stage("correct", self.epochs)]
        epochs = self.hparams["estimate_epochs"] or math.ceil(self.epochs * ESTIMATE_SHARE)
        return [Stage("estimate", epochs), Stage("correct", self.epochs, fresh=True)]

    def stage_identity(self, stage: Stage) -> object:
        if stage.name == "estimate":
            return shared_options(self)
        alike = self.reweights and self.estimator and stage.name == "correct"
        return [shared_options(self), self.hparams["transition"]] if alike else None

    def start_fit(self) -> None:
        if self.estimator:
            return
        source, classes = self.hparams["transition"], self.info.classes
        known = isinstance(source, str) and source == "known"
        matrix = self.data.known_transition() if known else read_matrix(source, classes)
        for label in self.data.given.unique().tolist():
            require(
                matrix[:, label].any(),
                f"the transition matrix says that no sample is labelled {classes[label]}, but some are",
            )
        self.use_matrix(matrix)

    def end_stage(self) -> None:
        if self.estimator and self.stage_name == "estimate":
            ids = self.data.train_ids
            self.use_matrix(self.estimator(self.scan(ids=ids).softmax(1), self.data.given[ids].to(self.device)))

    def assumed_transition(self) -> Tensor | None:
        return None if self.stage_name == "estimate" else self.matrix

    def validation_loss(self, logits: Tensor, given: Tensor) -> Tensor:
        estimating = self.stage_name == "estimate"
        return F.cross_entropy(logits, given) if estimating else super().validation_loss(logits, given)

    def loss(self, batch: Batch) -> Tensor:
        logits = self(batch.x)
        if self.stage_name == "estimate":
            return F.cross_entropy(logits, batch.y)
        return self.corrected_loss(logits, batch.y)
