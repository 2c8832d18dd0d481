"""A user's Dataset with its transforms, collate_fn, workers and batch hooks: from rows to batches."""

import hashlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities.seed import isolate_rng
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from nlc.backbones.memory import has_float64, sent
from nlc.errors import InputError, require
from nlc.protocol import Fields

LABEL_KEYS = ("label", "labels", "target", "targets", "y")
Transform = Callable[[Any], Any]


class Task(NamedTuple):
    """One batch to load."""

    rows: list[int]
    views: list[str] | None = None  # weak or strong, for each row of a training batch
    seed: int = 0  # of a training batch. In any other, each row is its own seed
    keyed: bool = False  # whether to digest each sample too


class Loaded(NamedTuple):
    x: Any  # on the device
    y: np.ndarray | None
    keys: list[bytes]


@dataclass
class Reader(Dataset):
    """Makes the batch of a `Task`, in a worker or in this process."""

    dataset: Any
    plain: Any  # the same samples, without augmentation if that can be had
    transforms: Mapping[str, Transform]  # by view: plain, weak and strong
    collate: Callable[[list], Any] = default_collate

    def __getitem__(self, task: Task) -> tuple[Any, list[bytes]]:
        with isolate_rng(include_cuda=False):  # loading leaves no trace, with or without workers
            if task.views:
                _seed(task.seed)
                items = [self._item(self.dataset[row], view) for row, view in zip(task.rows, task.views, strict=True)]
            else:
                items = [self.sample(row, seed=row) for row in task.rows]
            keys = [_key(item[0] if _is_pair(item) else item) for item in items] if task.keyed else []
            try:
                return self.collate(items), keys
            except (RuntimeError, TypeError) as error:
                if self.collate is not default_collate:
                    raise
                cause = str(error).partition("\n")[0]
                raise InputError(f"its samples make no batch ({cause}): give a transform or a collate_fn") from error

    def sample(self, row: int, seed: int) -> Any:
        _seed(seed)
        return self._item(self.plain[row], "plain")

    def is_random(self, rows: Sequence[int], seeds: tuple[int, int] = (0, 1)) -> bool:
        """Whether these samples differ between two readings."""
        with isolate_rng(include_cuda=False):
            return any(len({_key(self.sample(row, 2 * row + seed)) for seed in seeds}) > 1 for row in rows)

    def _item(self, item: Any, view: str) -> Any:
        x = item[0] if _is_pair(item) else item
        if transform := self.transforms.get(view):
            x = transform(x)
        if isinstance(x, Image.Image) and self.collate is default_collate:
            from torchvision.transforms.functional import to_tensor  # takes a second to import

            x = to_tensor(x)
        if not _is_pair(item):
            return x
        return item if x is item[0] else (x, *item[1:])


@dataclass
class Pipeline:
    """Runs a `Reader` as the user's loader would, and the batch hooks of their DataModule after it."""

    reader: Reader
    options: dict[str, Any] = field(default_factory=dict)  # of a DataLoader, such as num_workers
    hooks: LightningDataModule | None = None
    labelled: bool = True

    def load(self, tasks: list[Task], device: torch.device) -> Iterator[Loaded]:
        training = bool(tasks and tasks[0].views)
        for batch, keys in self._batches(tasks, training):
            if self.hooks:
                batch = _hooked(self.hooks, batch, device, training)
            x, y = _parts(batch, self.labelled)
            yield Loaded(_on_device(_as_input(x), device), y, keys)

    def _batches(self, tasks: list[Task], training: bool) -> Iterator[tuple[Any, list[bytes]]]:
        if len(tasks) < 2 or not self.options.get("num_workers"):
            return map(self.reader.__getitem__, tasks)
        queue, loader = self._loaders[training]
        queue[:] = tasks
        return iter(loader)

    @cached_property
    def _loaders(self) -> list[tuple[list[Task], DataLoader]]:
        """They outlive an epoch, as persistent workers need. Evaluation has its own, since it can interrupt one."""
        queues: list[list[Task]] = [[], []]
        options = {"batch_size": None, "collate_fn": _unchanged, "generator": torch.Generator(), **self.options}
        return [(queue, DataLoader(self.reader, sampler=queue, **options)) for queue in queues]


def _unchanged(batch: Any) -> Any:
    return batch


def _hooked(hooks: LightningDataModule, batch: Any, device: torch.device, training: bool) -> Any:
    """A hook asks the Trainer whether to augment, so only a training batch may find it training."""
    trainer = hooks.trainer
    interrupted = trainer if trainer and trainer.training and not training else None
    if interrupted:
        interrupted.validating = True
    try:
        batch = hooks.transfer_batch_to_device(hooks.on_before_batch_transfer(batch, 0), device, 0)
        return hooks.on_after_batch_transfer(batch, 0)
    finally:
        if interrupted:
            interrupted.training = True


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) in (1, 2)


def _parts(batch: Any, labelled: bool) -> tuple[Any, np.ndarray | None]:
    """The inputs and the labels of a batch."""
    x, y = batch, None
    if isinstance(batch, Mapping):
        key = next((key for key in LABEL_KEYS if key in batch), None)
        x, y = {name: value for name, value in batch.items() if name != key}, key and batch[key]
        x = next(iter(x.values())) if len(x) == 1 else x
    elif isinstance(batch, tuple | list):
        require(_is_pair(batch), f"a batch has {len(batch)} parts, not (x, y): put several inputs into a dict")
        x, y = (*batch, None)[:2]
    if not labelled:
        return x, None
    require(y is not None, f"its samples have no labels: return (x, y), or a dict with the key {LABEL_KEYS[0]!r}")
    return x, y.numpy(force=True) if isinstance(y, Tensor) else np.asarray(y)


def _as_input(x: Any) -> Any:
    if isinstance(x, Tensor):
        x = x.as_subclass(Tensor)
        return x.float() if x.ndim == 4 and x.dtype in (torch.uint8, torch.float64) else x
    if isinstance(x, tuple | list) and all(isinstance(part, Tensor) for part in x):
        x = dict(enumerate(x))
    require(
        isinstance(x, Mapping) and all(isinstance(part, Tensor) for part in x.values()),
        f"the inputs of a batch must be a tensor, or a dict or tuple of tensors, not {_described(x)}",
    )
    require(len({part.shape[:1] for part in x.values()}) == 1, "each input of a batch must have one row a sample")
    return Fields(x)


def _on_device(x: Any, device: torch.device) -> Any:
    """Apple's GPUs have no 64 bits, which are NumPy's default."""
    if isinstance(x, Fields):
        return Fields({name: _on_device(part, device) for name, part in x.items()})
    return sent(x.float() if x.dtype == torch.float64 and not has_float64(device) else x, device)


def _described(x: Any) -> str:
    parts = x.values() if isinstance(x, Mapping) else x if isinstance(x, tuple | list) else ()
    inside = " and ".join(sorted({type(part).__name__ for part in parts}))
    return f"a {type(x).__name__}{inside and f' of {inside}'}"


def _key(value: Any) -> bytes:
    """A digest of a sample's content."""
    if isinstance(value, Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if isinstance(value, np.ndarray | Image.Image):
        content = value.tobytes()
    elif isinstance(value, Mapping):
        content = b"".join(_key(part) for name, part in value.items() if name not in LABEL_KEYS)
    elif isinstance(value, tuple | list) and not all(isinstance(part, int | float | str) for part in value):
        content = b"".join(map(_key, value))
    elif isinstance(value, tuple | list | str | bytes | int | float | np.generic | None):
        content = repr(value).encode(errors="backslashreplace")
    else:  # nothing is known of its content, so it equals no other
        content = random.SystemRandom().randbytes(16)
    return hashlib.sha256(content).digest()


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
