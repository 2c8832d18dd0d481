"""Downloads of public data sets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from nlc.errors import InputError

ROOT = "~/.cache/nlc"


@contextmanager
def downloading(path: Path) -> Iterator[None]:
    """Name the file if its download fails. torchvision checks its sum, and fetches a bad copy again.

    A second run waits, and then finds the file whole. In a folder that can only be read, nobody downloads.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")) if os.access(path.parent, os.W_OK) else nullcontext():
            yield
    except (OSError, RuntimeError, HTTPException) as error:
        raise InputError(
            f"{path}: missing or cut off, and the download failed ({error}). Run again, or put the file there"
        ) from error
