"""The folder of an export, which gets its name only once it is whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from nlc.errors import FileError, reading, require, writing


@dataclass(frozen=True)
class Draft:
    folder: Path
    link: bool  # whether files are linked, and not copied

    def new(self, name: str | Path) -> Path:
        """Where to write a file. A file system that ignores case may find it taken."""
        path = self.folder / name
        require(not os.path.lexists(path), f"two files would be written to {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def unused(self, name: str) -> Path:
        """The name, with a number if the data has a file of that name."""
        path = self.folder / name
        options = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
        return next(option for option in options if not os.path.lexists(option))

    def carry(self, source: Path, name: str | Path) -> None:
        """Take a file over as it is."""
        target = self.new(name)
        if self.link:
            target.symlink_to(source.absolute())
            return
        with reading(source, "readable"):
            source.open("rb").close()  # or the failure would be blamed on the destination
        shutil.copy2(source, target)


def check_free(dest: Path) -> None:
    empty = dest.is_dir() and not any(dest.iterdir()) and not dest.samefile(".")
    require(empty or not os.path.lexists(dest), f"{dest} exists, and an export overwrites nothing: name a new folder")


@contextmanager
def drafting(dest: Path, link: bool) -> Iterator[Draft]:
    """Work in a hidden folder beside the destination. What a killed export left there is cleared."""
    place = dest.resolve()
    work = place.with_name(f".{place.name}.nlc-part")
    with writing(dest):
        work.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(work / "lock").acquire(blocking=False)
        except Timeout:
            raise FileError(dest, "another export is writing it") from None
        folder = work / "set"
        try:
            with held:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                yield Draft(folder, link)
                if place.is_dir():
                    place.rmdir()  # which fails unless it is still empty
                folder.rename(place)
        finally:
            shutil.rmtree(work, ignore_errors=True)
