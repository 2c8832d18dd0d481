"""What a user's Dataset or DataLoader says of itself: its rows, names, classes and options."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from nlc.errors import InputError, require

WORKER_OPTIONS = (
    "num_workers",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
    "pin_memory",
    "timeout",
)
WHOLE_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.DistributedSampler)


@dataclass(frozen=True)
class Unwrapped:
    """Some rows of a Dataset that is no `Subset`."""

    dataset: Any
    rows: Tensor
    batch_size: int | None = None
    collate: Any = data.default_collate
    options: dict[str, Any] = field(default_factory=dict)
    weights: Tensor | None = None  # how often each row is drawn

    @property
    def classes(self) -> list[str] | None:
        """The names of the label numbers, as torchvision's sets have them."""
        names = getattr(self.dataset, "classes", None)
        if not isinstance(names, Sequence | np.ndarray) or getattr(self.dataset, "target_transform", None):
            return None
        return list(map(str, names)) if len(set(map(str, names))) == len(names) else None

    @property
    def names(self) -> list[int] | list[str]:
        """The paths of an ImageFolder, or else the rows."""
        files, root = getattr(self.dataset, "samples", None), getattr(self.dataset, "root", None)
        if root and isinstance(files, list) and isinstance(files[0], tuple) and isinstance(files[0][0], str):
            return [os.path.relpath(files[row][0], root).replace(os.sep, "/") for row in self.rows.tolist()]
        return self.rows.tolist()

    def transformed_as(self, other: "Unwrapped") -> Any:
        """The Dataset with the `transform` of another of its kind, or None."""
        if type(other.dataset) is not type(self.dataset) or not getattr(other.dataset, "transform", None):
            return None
        twin = copy.copy(self.dataset)
        for name in vars(twin).keys() & vars(other.dataset).keys() & {"transform", "transforms"}:
            setattr(twin, name, getattr(other.dataset, name))
        return twin


def unwrap(given: Any) -> Unwrapped | None:
    """None if there is no loader, as Lightning's hooks may say with an empty list."""
    several = list(given.values()) if isinstance(given, Mapping) else given
    if several is None or (isinstance(several, list | tuple) and not several):
        return None
    if isinstance(several, list | tuple) and isinstance(several[0], data.DataLoader):
        require(len(several) == 1, f"it has {len(several)} loaders, but one is needed: join them in a ConcatDataset")
        given = several[0]
    if isinstance(given, data.DataLoader):
        return _of_loader(given)
    require(
        isinstance(given, data.Dataset | Sequence) or _is_map_style(given),
        f"a {type(given).__name__} is neither a map-style Dataset nor a DataLoader of one",
    )
    require(
        not isinstance(given, data.IterableDataset) and _is_map_style(given),
        f"{type(given).__name__} is an iterable Dataset, or has no length. A method keeps state for each sample and "
        "returns to it, so it needs __len__ and __getitem__",
    )
    require(len(given), "it is empty")
    rows = torch.arange(len(given))
    while type(given) is data.Subset:
        rows, given = torch.as_tensor(given.indices)[rows] % len(given.dataset), given.dataset  # type: ignore[arg-type]
    return Unwrapped(given, rows)


def _is_map_style(given: Any) -> bool:
    methods = all(callable(getattr(given, name, None)) for name in ("__len__", "__getitem__"))
    return methods and not isinstance(given, str | Mapping)


def _of_loader(loader: data.DataLoader) -> Unwrapped:
    whole, batches = unwrap(loader.dataset), loader.batch_sampler
    require(whole, "it is empty")
    assert whole
    if type(batches) is not data.BatchSampler:
        own = f"the batch_sampler {type(batches).__name__}" if batches else "batch_size=None"
        raise InputError(f"a method chooses the samples of each batch, so {own} cannot work: give a batch_size")
    sampler, rows, weights = batches.sampler, whole.rows, None
    if type(sampler) is data.WeightedRandomSampler:
        weights = sampler.weights
    elif type(sampler) not in WHOLE_SAMPLERS:
        chosen = sampler.indices if type(sampler) is data.SubsetRandomSampler else sampler
        require(
            isinstance(chosen, Sequence | np.ndarray | Tensor),
            f"a method chooses the samples of each batch, so the sampler {type(sampler).__name__} cannot work: "
            "use a Subset, a WeightedRandomSampler or the option balanced",
        )
        rows = rows[torch.as_tensor(chosen, dtype=torch.long)]
        require(len(rows), "it is empty")
    options = {name: getattr(loader, name) for name in WORKER_OPTIONS}
    size = batches.batch_size if batches.batch_size > 1 else None  # 1 is what a DataLoader has if nobody chose
    return replace(whole, rows=rows, batch_size=size, collate=loader.collate_fn, options=options, weights=weights)
