"""Lets a fit take over the stages that another has trained. Each epoch seeds itself, so the result is the same.

It is opted into by giving a method a `stage_store`, as a study does.
"""

from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from nlc import __version__
from nlc.training import checkpoints
from nlc.training.stages import Progress

if TYPE_CHECKING:
    from nlc.methods.base import Method

SHARED_OPTIONS = (
    *("backbone", "image_size", "normalize", "pretrained", "batch_size", "patience", "tolerance"),
    *("optimizer", "lr", "head_lr_factor", "weight_decay", "schedule"),
)


def shared_options(method: "Method") -> dict[str, Any]:
    """The options of all methods that decide what a stage of a given length does."""
    return {name: method.hparams[name] for name in SHARED_OPTIONS}


def offer(method: "Method") -> None:
    """Store the stage that has just ended."""
    if method.stage_store and (identity := _identity(method)):
        weights = {"initial": None, "reserve": None, "chosen": method.progress.chosen or method.state_dict()}
        progress = vars(method.progress) | weights | {"chosen_epoch": method.progress.delivered_epoch}
        method.stage_store.save(identity, {"progress": progress, "samples": dict(method.samples)})


def take_over(method: "Method") -> bool:
    """Jump to the end of the running stage, if the store holds it."""
    identity = method.stage_store and not method.in_last_stage and _identity(method)
    if not (method.stage_store and identity and (stored := method.stage_store.load(identity, method.device))):
        return False
    chosen = {name: stored["progress"]["chosen"].get(name, own) for name, own in method.state_dict().items()}
    method.fit_state.progress = Progress(**stored["progress"] | {"initial": method.progress.initial, "chosen": chosen})
    method.samples.update(stored["samples"])
    return True


def _identity(method: "Method") -> object:
    """All that decides the fit up to the end of the running stage, or None if that cannot be told."""
    cls, state, driver = type(method), method.fit_state, method.driver
    stages = state.stages[: state.progress.stage + 1]
    identities = [method.stage_identity(stage) for stage in stages]
    # A user's subclass inherits an identity, but may train in any way. So may a user's object or callback.
    inherited = not cls.__module__.startswith("nlc.") and "stage_identity" not in vars(cls)
    foreign = inherited or any(map(callable, method.given.values())) or not driver.guests.only_watch
    if None in identities or foreign or method.trainer.world_size > 1 or driver.limits.steps != -1:
        return None
    origin = state.origin | {"trainer": state.origin["trainer"] | {"max_epochs": None}}
    return checkpoints.plain([__version__, origin, state.progress.seed, [*map(astuple, stages)], identities])
