"""What `nlc` adds to a Lightning checkpoint, under the key "nlc", and how it is read safely."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from lightning import Trainer

from nlc.errors import InputError, reading
from nlc.training.migrations import upgrade

OWN = "own"  # stands for a user's module or callable, which a checkpoint cannot rebuild

# The options that decide the result of a fit. `nlc fit --ckpt_path` takes them over.
TRAINER_OPTIONS = (
    "max_epochs",
    "max_steps",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "limit_train_batches",
    "limit_val_batches",
    "limit_test_batches",
    "check_val_every_n_epoch",
    "val_check_interval",
    "num_nodes",
)

T = TypeVar("T")


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load tensors and plain values only: no code in the file can run."""
    with reading(path, "a checkpoint of plain values and tensors"):
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        upgrade(checkpoint)
    return checkpoint


def class_name(cls: type) -> str:
    """A name that survives a move of our class to another file."""
    return f"{'nlc' if cls.__module__.startswith('nlc.') else cls.__module__}.{cls.__qualname__}"


def subclasses(base: type[T]) -> Iterator[type[T]]:
    yield base
    for child in base.__subclasses__():
        yield from subclasses(child)


def is_named(cls: type, name: str) -> bool:
    """A class of a script is in `__main__` when the script runs, and in a module of its own when it is imported."""
    ours, script = class_name(cls), f"__main__.{cls.__qualname__}"
    return name in (ours, script) or (ours == script and name.endswith(f".{cls.__qualname__}"))


def find_class(name: str, base: type[T]) -> type[T]:
    """Look among the subclasses that are already imported. A checkpoint can make nothing be imported."""
    named = [cls for cls in subclasses(base) if is_named(cls, name)]
    if named:
        return max(reversed(named), key=lambda cls: class_name(cls) == name)
    raise InputError(f"the checkpoint holds a {name}, which is not an imported subclass of {base.__name__}")


def describe(component: Any) -> dict[str, Any]:
    """A method or a DataModule, as in a config file."""
    options = {name: plain(value) for name, value in component.hparams.items()}
    return {"class_path": class_name(type(component)), "init_args": options}


def describe_trainer(trainer: Trainer) -> dict[str, Any]:
    options = {name: plain(getattr(trainer, name)) for name in TRAINER_OPTIONS}
    return options | {"devices": trainer.num_devices, "accelerator": trainer.strategy.root_device.type}


def plain(value: Any) -> Any:
    """A value in the types that `weights_only=True` loads. A path becomes absolute."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return str(Path(value).expanduser().absolute())
    if isinstance(value, str):
        return str(getattr(value, "value", value))  # also for an enum of strings
    return value if value is None or isinstance(value, int | float) else repr(value)
