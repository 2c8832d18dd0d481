"""The optimiser of a stage, and its learning rate over time."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import optim
from torch.optim import lr_scheduler

from nlc.errors import require
from nlc.training.options import is_plain

OptimizerCallable = Callable[[Iterable], optim.Optimizer]
SchedulerCallable = Callable[[optim.Optimizer], lr_scheduler.LRScheduler]
Groups = list[dict[str, Any]]

WARM_UP = 0.1
COSINE_END = 1e-3
PLATEAU = 0.4

# The share of the peak rate, at each point of a stage from 0 to 1.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "triangle": lambda t: min(t / WARM_UP, (1 - t) / (1 - WARM_UP)),
    "cosine": lambda t: COSINE_END + (1 - COSINE_END) * (1 + math.cos(math.pi * t)) / 2,
    "plateau": lambda t: min(1, (1 - t) / (1 - PLATEAU)),
    "constant": lambda t: 1.0,
}
OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adamw": optim.AdamW,
    "adam": optim.Adam,
    "sgd": lambda groups, **options: optim.SGD(groups, momentum=0.9, **options),
}
WEIGHT_DECAY = {"adamw": 0.3, "adam": 0.0, "sgd": 5e-4}
TORCH_CLASSES = {
    name: member
    for module, base in ((optim, optim.Optimizer), (lr_scheduler, lr_scheduler.LRScheduler))
    for name, member in vars(module).items()
    if isinstance(member, type) and issubclass(member, base)
}
BY_STEP = (lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)  # torch's docs have these stepped after each batch


def check_choices(optimizer: object, schedule: Any, weight_decay: float | None) -> None:
    known = callable(optimizer) or optimizer in tuple(OPTIMIZERS)
    require(known, f"unknown optimizer {optimizer!r}: choose from {', '.join(OPTIMIZERS)}, or pass a callable")
    require(weight_decay is None or not callable(optimizer), "your own optimizer takes its own weight_decay")
    require(
        callable(schedule)
        or (schedule in SCHEDULES if isinstance(schedule, str) else all(0 < p < 1 for p in schedule)),
        f"unknown schedule {schedule!r}: choose from {', '.join(SCHEDULES)}, or a list of shares between 0 and 1",
    )


def own_rate(optimizer: OptimizerCallable) -> float:
    """The rate that a user's callable gives its optimiser."""
    return float(optimizer([torch.zeros(1, 1, requires_grad=True)]).defaults["lr"])


def described(given: dict[str, Any]) -> dict[str, Any]:
    """The callables that are a class of torch.optim with plain options, in the form that a checkpoint keeps."""
    found = {}
    for option, value in given.items():
        if isinstance(value, partial) and not value.args and value.func in TORCH_CLASSES.values():
            options = {name: list(item) if isinstance(item, tuple) else item for name, item in value.keywords.items()}
            if is_plain(options, dict):
                found[option] = {"name": value.func.__name__, "options": options}
    return found


def recalled(descriptions: dict[str, Any]) -> dict[str, Callable]:
    for option, stored in descriptions.items():
        known = option in ("optimizer", "schedule") and stored["name"] in TORCH_CLASSES
        require(known and is_plain(stored["options"], dict), f"the checkpoint has a bad value for {option}")
    return {option: partial(TORCH_CLASSES[kept["name"]], **kept["options"]) for option, kept in descriptions.items()}


def distinct(groups: Groups, frozen: bool = True) -> Groups:
    """Each parameter in the last group that names it, and no empty group. Frozen ones stay only if `frozen`."""
    listed = [group | {"params": list(group["params"])} for group in groups]
    last = {weight: group for group in listed for weight in group["params"] if frozen or weight.requires_grad}
    kept = (group | {"params": [w for w in group["params"] if last.get(w) is group]} for group in listed)
    return [group for group in kept if group["params"]]


def make_optimizer(
    choice: str | OptimizerCallable, groups: Groups, lr: float, weight_decay: float | None, fused: bool
) -> optim.Optimizer:
    groups = [{"lr": lr} | group for group in groups]
    if isinstance(choice, str):
        weight_decay = WEIGHT_DECAY[choice] if weight_decay is None else weight_decay
        optimizer = OPTIMIZERS[choice](groups, lr=lr, weight_decay=weight_decay, fused=fused)
    else:
        optimizer = choice(groups)
    for group in optimizer.param_groups:
        group["peak_lr"] = group["lr"]
    return optimizer


def can_fuse(choice: object, precision: str, clips: bool) -> bool:
    """Under mixed precision, Lightning refuses to clip the gradients of a fused optimiser.

    Fused SGD leaves its momentum unset if the loss scaler skips the first step.
    """
    return precision == "32-true" or not (clips or (precision, choice) == ("16-mixed", "sgd"))


def with_scheduler(optimizer: optim.Optimizer, schedule: object) -> OptimizerLRScheduler:
    """What `configure_optimizers` returns. A user's callable gives a scheduler, or Lightning's dict around one."""
    if not callable(schedule):
        return optimizer
    config = schedule(optimizer)
    if not isinstance(config, dict):
        interval = "step" if isinstance(config, BY_STEP) else "epoch"
        config = {"scheduler": config, "interval": interval, "monitor": getattr(config, "monitor", "val/loss")}
    return {"optimizer": optimizer, "lr_scheduler": cast(Any, config)}


def set_rate(optimizer: optim.Optimizer, schedule: str | list[float], point: float) -> None:
    """The rate depends only on the point in the stage, so there is no scheduler to save or resume.

    Groups that `make_optimizer` did not make are the user's, and keep their rate.
    """
    named = isinstance(schedule, str) and SCHEDULES[schedule]
    share = named(min(point, 1.0)) if named else 0.1 ** sum(point >= float(drop) for drop in schedule)
    for group in optimizer.param_groups:
        if "peak_lr" in group:
            group["lr"] = group["peak_lr"] * share
