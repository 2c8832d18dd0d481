"""Hugging Face data sets by name and in memory. Both become a folder in the cache, and are read like any on disk."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from nlc.data.base import CACHE
from nlc.errors import FileError, InputError, reading, require, writing
from nlc.extras import needed

HUB = "hf://datasets/"
NAME = re.compile(rf"(?P<path>{HUB}\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w.-]+))?(/(?P<name>\w[\w.-]*))?/?")
SAVED = "datasets"  # the folder in the cache


def is_dataset(given: Any) -> bool:
    """Whoever holds one has imported the library."""
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return isinstance(given, tuple(getattr(sys.modules.get("datasets"), kind, ()) for kind in kinds))


class Location:
    """What a user gave as a path: a file or a folder, a name on the hub, or a Hugging Face data set in memory."""

    def __init__(self, given: Any, cache: str | Path) -> None:
        self.cache = Path(cache).expanduser().absolute() / SAVED
        self.dataset: Any = given if is_dataset(given) else None
        self.given = given
        self.named = isinstance(given, str) and given.startswith("hf:")
        if self.dataset is not None:
            streamed = "Iterable" in type(given).__name__
            require(not streamed, "a streamed data set has no fixed rows: load it without streaming=True")
        elif self.named:
            require(NAME.fullmatch(given), f"{given}: write {HUB}OWNER/NAME, then any @REVISION, then any /SUBSET")
        else:
            require(isinstance(given, str | os.PathLike), f"a {type(given).__name__} is no path and no data set")

    @property
    def title(self) -> str:
        return type(self.dataset).__name__ if self.dataset is not None else self.given if self.named else str(self.path)

    @property
    def stored(self) -> str | Path:
        """By which a run finds the data again."""
        return self.given if self.named else self.path.absolute()

    @cached_property
    def path(self) -> Path:
        """On this machine. Only a name with the hub's prefix is looked for there."""
        if self.dataset is not None:
            return self.keep(self.dataset.with_format(None).save_to_disk)
        if not self.named:
            return Path(self.given).expanduser()
        splits = _downloaded(self.given)
        version = repr([(name, split._fingerprint) for name, split in splits.items()])
        return self.keep(splits.save_to_disk, hashlib.sha256(version.encode()).hexdigest()[:16])

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Errors name the data as the user did, and not its folder in the cache."""
        try:
            with reading(self.path, "a table"):
                yield
        except FileError as error:
            raise FileError(self.title, error.cause) from error.__cause__

    def keep(self, write: Callable[[Path], object], name: str = "") -> Path:
        """A folder of the cache that holds what is written, by default under a digest of its rows."""
        if name and (self.cache / name).exists():
            return self.cache / name
        with writing(self.cache):
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=self.cache) as scratch:
                write(draft := Path(scratch, "set"))
                folder = self.cache / (name or _digest(draft))
                with FileLock(self.cache / ".lock"):
                    return folder if folder.exists() else draft.rename(folder)

    def loaded(self, folder: Path) -> Any:
        """The data set in this folder, with the format or the transform of the one that was in memory."""
        found, old = needed("datasets", "datasets").load_from_disk(folder), self.dataset
        pairs = [(found[name], old[name]) for name in old] if isinstance(old, Mapping) else [(found, old)]
        for split, before in pairs:
            form = dict(before.format)
            split.set_format(**form.pop("format_kwargs"), **form)
        return found


def _downloaded(name: str) -> Any:
    datasets, parts = needed("datasets", "datasets"), NAME.fullmatch(name)
    assert parts
    try:
        return datasets.load_dataset(**parts.groupdict())
    except Exception as error:  # of the network, the hub, or the reader of any format
        cause = " ".join(str(error).partition("Example of usage")[0].split()) or type(error).__name__
        advice = f" Name it as in {parts['path']}/SUBSET" * ("config" in cause.lower())
        raise InputError(f"{name} cannot be loaded: {cause}{advice}") from error


def _digest(folder: Path) -> str:
    """The library's own fingerprint would miss a change in the files that a data set or its `map` reads."""
    whole = hashlib.sha256()
    for path in sorted(folder.rglob("*.arrow")):
        with path.open("rb") as file:
            whole.update(os.fsencode(path.relative_to(folder)) + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:16]


def located(given: Any, options: Mapping[str, Any]) -> Location:
    """With the cache that these options of a DataModule name."""
    return given if isinstance(given, Location) else Location(given, options.get("cache", CACHE))
