"""How the options of a stock Trainer apply to a method with stages. What cannot apply is refused by name."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from lightning import Trainer
from lightning.pytorch.strategies import SingleDeviceStrategy

from nlc.errors import require
from nlc.training import internals
from nlc.training.stages import Stage


def check_trainer(trainer: Trainer) -> None:
    """Refuse what would give wrong results in any command."""
    strategy = trainer.strategy
    require(
        isinstance(strategy, SingleDeviceStrategy) or internals.is_plain_ddp(strategy),
        "this strategy is not supported: for several devices use strategy 'ddp', from a script or `nlc`",
    )
    require(
        trainer.precision in ("32-true", "bf16-mixed", "16-mixed"),
        f"precision {trainer.precision} is not supported: use 32-true, bf16-mixed or 16-mixed",
    )


def check_fit(trainer: Trainer) -> None:
    """Refuse what a fit would have to ignore."""
    require(not trainer.min_steps, "min_steps is not supported: a stage ends by its length or by `patience`")
    require(not trainer.min_epochs, "min_epochs is not supported: a stage ends by its length or by `patience`")
    require(not vars(trainer)["overfit_batches"], "overfit_batches is not supported: use train_size of the data")
    require(trainer.accumulate_grad_batches > 0, "accumulate_grad_batches must be positive")
    require(trainer.limit_train_batches, "limit_train_batches is 0, which leaves nothing to train on")


class Limits(NamedTuple):
    """The user's `max_epochs` and `max_steps`. -1 is no limit."""

    epochs: int = -1
    steps: int = -1


def given_limits(trainer: Trainer, stages: int) -> Limits:
    if vars(trainer)["fast_dev_run"]:  # one short epoch of every stage
        return Limits(stages)
    return Limits(-1 if trainer.max_epochs is None else trainer.max_epochs, trainer.max_steps)


def fit_into(stages: list[Stage], given: Limits, trainer: Trainer, batches: Callable[[Stage], int]) -> list[Stage]:
    """Scale the stages to the user's limits, keeping their shares."""
    names = ", ".join(stage.name for stage in stages)
    interval, fewest = trainer.val_check_interval, min(map(batches, stages))
    too_long = isinstance(interval, int) and trainer.check_val_every_n_epoch and interval > fewest
    require(not too_long, f"val_check_interval is {interval}, but an epoch has only {fewest} batches")
    limits = []
    if (epochs := given.epochs) != -1:
        require(epochs >= len(stages), f"max_epochs is {epochs}, but each stage needs an epoch: {names}")
        limits.append(epochs)
    if given.steps != -1:
        steps = [optimizer_steps(batches(stage), trainer) for stage in stages]
        needed = sum(steps[:-1]) + 1
        require(
            given.steps >= needed,
            f"max_steps is {given.steps}, but it takes {needed} to reach the last stage of: {names}",
        )
        epochs = max(len(stages), given.steps // max(steps))
        while sum(s.epochs * n for s, n in zip(_scaled(stages, epochs), steps, strict=True)) < given.steps:
            epochs += 1
        limits.append(epochs)
    return _scaled(stages, min(limits)) if limits else stages


def _scaled(stages: list[Stage], total: int) -> list[Stage]:
    """Give each stage one epoch, and each further one to the stage furthest below its share."""
    lengths = [1] * len(stages)
    for _ in range(total - len(stages)):
        neediest = min(reversed(range(len(stages))), key=lambda n: (lengths[n] + 0.5) / stages[n].epochs)
        lengths[neediest] += 1
    return [replace(stage, epochs=length) for stage, length in zip(stages, lengths, strict=True)]


def optimizer_steps(batches: int, trainer: Trainer) -> int:
    limit = trainer.limit_train_batches
    batches = min(batches, limit) if isinstance(limit, int) else max(1, int(batches * limit))
    return math.ceil(batches / trainer.accumulate_grad_batches)
