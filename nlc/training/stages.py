"""The stages of one fit: which is running, its best weights, and when it ends. Nothing here needs a Trainer."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from nlc.training.samples import SampleState

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Stage:
    """A run of epochs with its own optimiser."""

    name: str
    epochs: int
    lr: float | None = None  # None for the method's
    batch_size: int | None = None
    fresh: bool = False  # start again from the network's initial weights


def snapshot(module: nn.Module) -> Weights:
    return {name: value.clone() for name, value in module.state_dict().items()}


@contextmanager
def holding(module: nn.Module, weights: Weights | None) -> Iterator[None]:
    """Give the module these weights for a moment."""
    current = weights and snapshot(module)
    try:
        if weights:
            module.load_state_dict(weights)
        yield
    finally:
        if current:
            module.load_state_dict(current)


@dataclass
class Progress:
    """How far a fit has come. Epochs count from 1.

    Random state is not here: each epoch seeds itself from `seed` and its number.
    """

    seed: int = 0
    initial: Weights | None = None  # kept while a fresh stage is still to come
    history: list[dict[str, Any]] = field(default_factory=list)  # the metrics of each finished epoch
    stage: int = 0
    stage_start: int = 0  # the epochs before this stage
    lowest_loss: float = math.inf
    lowest_epoch: int = 0
    chosen: Weights | None = None
    chosen_epoch: int = 0
    reserve: tuple[Weights, int] | None = None  # the previous stage's weights and their epoch, while they are better

    @property
    def epochs(self) -> int:
        """The finished epochs of the whole fit."""
        return len(self.history)

    @property
    def stage_epochs(self) -> int:
        """The finished epochs of this stage."""
        return self.epochs - self.stage_start

    @property
    def delivered_epoch(self) -> int:
        """The epoch whose weights the stage would end on now."""
        return self.chosen_epoch if self.chosen else self.epochs

    def observe(self, loss: float, module: nn.Module | None, tolerance: float) -> None:
        """Choose the module's latest weights whose validation loss is within `tolerance` of the stage's lowest."""
        if loss < self.lowest_loss:
            self.lowest_loss, self.lowest_epoch = loss, self.epochs + 1
        if module is not None and loss <= self.lowest_loss + tolerance:
            self.chosen, self.chosen_epoch = snapshot(module), self.epochs + 1

    def is_over(self, stage: Stage, patience: int | None) -> bool:
        stalled = patience is not None and self.lowest_loss < math.inf and self.epochs - self.lowest_epoch >= patience
        return self.stage_epochs >= stage.epochs or stalled


@dataclass
class FitState:
    """All that a fit knows beside the weights and the optimiser."""

    stages: list[Stage] = field(default_factory=list)
    progress: Progress = field(default_factory=Progress)
    samples: SampleState = field(default_factory=SampleState)
    origin: dict[str, Any] = field(default_factory=dict)  # the data and the Trainer that it was started with
    stage_name: str = ""  # of the stage that the weights come from
    point: float = 0.0  # how far the running stage has come, from 0 to 1
    finished: bool = False

    @property
    def stage(self) -> Stage:
        return self.stages[self.progress.stage]

    @property
    def in_last_stage(self) -> bool:
        return self.progress.stage == len(self.stages) - 1

    @property
    def total_epochs(self) -> int:
        """If no further stage ends early."""
        running, *later = self.stages[self.progress.stage :]
        return max(self.progress.epochs, self.progress.stage_start + running.epochs) + sum(s.epochs for s in later)

    def start(self, network: nn.Module) -> None:
        if any(stage.fresh for stage in self.stages):
            self.progress.initial = snapshot(network)

    def end_epoch(self, row: dict[str, Any]) -> None:
        progress = self.progress
        progress.history.append(row)
        earlier = self.stages[progress.stage - 1].name
        if progress.stage_epochs >= sum(row["stage"] == earlier for row in progress.history):
            progress.reserve = None

    def advance(self, module: nn.Module, network: nn.Module) -> None:
        """Go on to the next stage. A fresh one resets the network, so what it had learned is kept in reserve."""
        progress, epoch = self.progress, self.progress.delivered_epoch
        progress.stage, progress.stage_start = progress.stage + 1, progress.epochs
        progress.lowest_loss, progress.chosen, progress.reserve = math.inf, None, None
        self.stage_name = self.stage.name
        if self.stage.fresh and progress.initial:
            progress.reserve = snapshot(module), epoch
            network.load_state_dict(progress.initial)
        if not any(stage.fresh for stage in self.stages[progress.stage + 1 :]):
            progress.initial = None

    def deliver(self, module: nn.Module) -> int:
        """Give the module the weights that the fit ends on, and return their epoch.

        A fit that is stopped before a fresh stage has trained as long as the one before ends on that one's.
        """
        progress = self.progress
        weights, epoch = progress.chosen, progress.delivered_epoch
        if progress.reserve and not self.finished:
            (weights, epoch), self.stage_name = progress.reserve, self.stages[progress.stage - 1].name
        if weights:
            module.load_state_dict(weights)
        return epoch
