"""What a checkpoint supplies to a command. Whatever the user gives wins.

The parser imports any class that an option names, so stored options go past it, straight to their constructor.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

from lightning import LightningDataModule

from nlc.commands.peeking import Component, Named
from nlc.errors import InputError, require
from nlc.methods import Method
from nlc.methods.parts.saving import stored_options
from nlc.training import optimizers
from nlc.training.checkpoints import TRAINER_OPTIONS, class_name, find_class
from nlc.training.options import check_stored

OPTIMIZATION = {"optimizer": "optimizer", "lr_scheduler": "schedule"}  # the method's option for each of LightningCLI's


class Stored(NamedTuple):
    cls: type
    options: dict[str, Any]


def components(command: str, checkpoint: dict[str, Any], named: Named) -> dict[str, Stored]:
    """The model, and the data unless the user names other data."""
    saved, (model, data) = checkpoint["nlc"], (named.components[name] for name in ("model", "data"))
    options = stored_options(checkpoint, resuming=command == "fit")
    replaced = {option for name, option in OPTIMIZATION.items() if named.components[name].class_path}
    known = optimizers.recalled(saved.get("optimization", {})) if command == "fit" else {}
    options = {name: value for name, value in options.items() if name not in {*replaced, *known}}
    found = {"model": _stored(saved["model"]["class_path"], options, Method, model, "model")}
    found["model"].options.update({name: known[name] for name in known.keys() - replaced - model.options})
    path, options = saved["origin"]["data"]["class_path"], saved["origin"]["data"]["init_args"]
    # A class of the user's has to be named for it to be imported, so naming it does not mean other data.
    if not data.class_path or (not path.startswith("nlc.") and _same(path, data.class_path)):
        if command == "predict" and "review" in options:  # labels play no part
            options = options | {"review": None}
        if command in ("test", "predict") and data.path:
            options = _for_other_data(options, data.path)
        found["data"] = _stored(path, options, LightningDataModule, data, "data")
    return found


def _for_other_data(options: dict[str, Any], path: str) -> dict[str, Any]:
    """The old table's folder may hold other images with the same names. Decisions follow only data that has moved."""
    old = Path(str(options.get("path")))
    if old.resolve() == Path(path).expanduser().resolve():
        return options
    return {
        name: value for name, value in options.items() if name != "images" and (name != "review" or not old.exists())
    }


def _same(stored: str, given: str) -> bool:
    return given == stored or given.rpartition(".")[2] == stored.removeprefix("__main__.")


def _stored(path: str, options: dict[str, Any], base: type, given: Component, flag: str) -> Stored:
    given.load()
    try:
        cls: type = find_class(path, base)
    except InputError as error:
        raise InputError(f"{error}. If you trust that code, name it with --{flag}") from None
    kept = {name: value for name, value in options.items() if name not in given.options}
    check_stored(cls, kept)
    return Stored(cls, kept)


def implied_args(command: str, checkpoint: dict[str, Any], stored: dict[str, Stored]) -> list[str]:
    """The names of imported classes, and for a fit the seed and the Trainer's numbers and single words."""
    args = [f"--{flag}={class_name(component.cls)}" for flag, component in stored.items()]
    if command == "fit":
        origin = checkpoint["nlc"]["origin"]
        args.append(f"--seed_everything={int(origin['seed_everything'])}")
        for name in (*TRAINER_OPTIONS, "accelerator", "devices"):
            value = origin["trainer"][name]
            word = isinstance(value, str) and re.fullmatch(r"[a-z\d-]+", value)
            require(word or isinstance(value, int | float | None), f"the checkpoint has a bad value for {name}")
            args.append(f"--trainer.{name}={'null' if value is None else value}")
    return args
