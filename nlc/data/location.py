"""Where a user's table or folder is. A Hugging Face data set by name or in memory becomes a folder in the cache."""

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

from nlc.data.arrow import ROWS, shards, table_rows
from nlc.data.base import CACHE
from nlc.data.listing import is_image
from nlc.errors import FileError, InputError, reading, require, writing
from nlc.extras import needed
from nlc.tables import frame_rows

HUB = "hf://datasets/"
NAME = re.compile(rf"(?P<path>{HUB}\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w.-]+))?(/(?P<name>\w[\w.-]*))?/?")
SAVED = "datasets"  # the folder in the cache


def is_dataset(given: Any) -> bool:
    """Whoever holds one has imported the library."""
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return isinstance(given, tuple(getattr(sys.modules.get("datasets"), kind, ()) for kind in kinds))


def is_frame(given: Any) -> bool:
    return callable(getattr(given, "itertuples", None))


class Location:
    """What a user gave as a path: a file or a folder, a name on the hub, a Hugging Face data set or a DataFrame."""

    def __init__(self, given: Any, cache: str | Path) -> None:
        self.given, self.cache = given, Path(cache).expanduser()
        self.frame: Any = given if is_frame(given) else None
        self.dataset: Any = given if is_dataset(given) else None
        self._probed: tuple[list[list[str]], Path] | None = None  # a file that was read whole, for the next reader
        self.named = isinstance(given, str) and given.startswith("hf:")
        if self.dataset is not None:
            streamed = "Iterable" in type(given).__name__
            require(not streamed, "a streamed data set has no fixed rows: load it without streaming=True")
        elif self.named:
            require(NAME.fullmatch(given), f"{given}: write {HUB}OWNER/NAME, then any @REVISION, then any /SUBSET")
        elif self.frame is None:
            require(isinstance(given, str | os.PathLike), f"a {type(given).__name__} is no path and no data set")

    @property
    def title(self) -> str:
        if self.dataset is not None or self.frame is not None:
            return type(self.given).__name__
        return self.given if self.named else str(self.path)

    @property
    def stored(self) -> str | Path | None:
        """By which a run finds the data again."""
        return None if self.frame is not None else self.given if self.named else self.path.absolute()

    @property
    def is_table(self) -> bool:
        return self.frame is not None or bool(shards(self.path)) or not (self.path.is_dir() or is_image(self.path.name))

    def rows(self, probing: bool = False) -> tuple[list[list[str]], Path]:
        """Of the table, and the folder at which its paths start. `probing` needs only the first."""
        if self.frame is not None:
            return frame_rows(self.frame[:ROWS] if probing else self.frame), self.path
        found = self._probed or table_rows(self.path, self.cache, probing)
        self._probed = found if probing and not shards(self.path) else None
        return found

    @cached_property
    def path(self) -> Path:
        """On this machine. Only a name with the hub's prefix is looked for there."""
        if self.frame is not None:
            return Path.cwd()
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
        saved = self.cache.absolute() / SAVED
        if name and (saved / name).exists():
            return saved / name
        with writing(saved):
            saved.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=saved) as scratch:
                write(draft := Path(scratch, "set"))
                folder = saved / (name or _digest(draft))
                with FileLock(saved / ".lock"):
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
