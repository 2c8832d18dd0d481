"""Which image files a folder holds, with their labels and splits."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nlc.data.columns import SPLITS
from nlc.data.layouts import other_layout
from nlc.errors import require

IMAGE_TYPES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".ppm",
    ".pgm",
)
UNREADABLE_TYPES = (".heic", ".heif")  # listed all the same, so that they are reported and not passed over
LABEL_IN_NAME = re.compile(r"(?:.*/)?(\d+)_img_\d+\.\w+")  # as Animal-10N has it


class Entry(NamedTuple):
    name: str  # the path below the root
    label: str  # empty if there is none
    split: str = "train"
    group: str = ""


class Body(NamedTuple):
    """Where a table holds its entries: in its last rows."""

    names: list[str]  # the file of each row
    label_columns: list[int]
    searched: bool  # whether the rows give only a part of each path


class Listing(NamedTuple):
    root: Path
    entries: list[Entry]
    notes: list[str]  # what was guessed
    no_labels: str = ""  # why the entries have none, where they seem to
    body: Body | None = None


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_TYPES + UNREADABLE_TYPES)


def image_names(folder: Path) -> Iterator[str]:
    return filter(is_image, file_names(folder))


def file_names(folder: Path) -> Iterator[str]:
    """The files below a folder, in a fixed order. Hidden files and folders are passed over."""
    for parts, files in sorted(_folders(folder)):
        prefix = "".join(f"{part}/" for part in parts)
        yield from (prefix + name for name in sorted(files) if not name.startswith("."))


def _folders(root: Path) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder once, with its files, under the path that has the fewest links. A link upwards is not followed."""
    seen: set[Path] = set()
    starts = deque([root])
    while starts:
        start = starts.popleft()
        if start != root and any(above.resolve().is_relative_to(start.resolve()) for above in start.absolute().parents):
            continue
        for name, folders, files in os.walk(start):
            parent = Path(name)
            if (real := parent.resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
            starts.extend(parent / name for name in folders if (parent / name).is_symlink())
            yield parent.relative_to(root).parts, files


def from_file(path: Path) -> Listing:
    require(path.exists(), f"{path}: no such file")
    return Listing(path.parent, [Entry(path.name, "")], [], "it is one image: name class folders or a table")


def from_folders(root: Path) -> Listing:
    """The first folder of a path is its class, or the second if all first ones are splits."""
    paths = [(name, name.split("/")[:-1]) for name in image_names(root)]
    tops = sorted({folders[0] for _, folders in paths if folders})
    if cause := other_layout(root, tops, {folders[0] for _, folders in paths if len(folders) > 1}):
        return Listing(root, [Entry(name, "") for name, _ in paths], [], cause)
    if not all(top.lower() in SPLITS for top in tops):
        return Listing(root, [Entry(name, "".join(folders[:1])) for name, folders in paths], [])
    entries = [Entry(name, "".join(folders[1:2]), SPLITS["".join(folders[:1]).lower()]) for name, folders in paths]
    if entries and all(not entry.label and LABEL_IN_NAME.fullmatch(entry.name) for entry in entries):
        named = [entry._replace(label=LABEL_IN_NAME.sub(r"\1", entry.name)) for entry in entries]
        return Listing(root, named, ["the class is the number that starts each file's name"])
    return Listing(root, entries, [], "" if any(entry.label for entry in entries) else _without_classes(root))


def _without_classes(root: Path) -> str:
    table = next((root / name for name in file_names(root) if name.lower().endswith((".csv", ".jsonl"))), None)
    advice = "put the images into class folders, or name a table of their labels" + f", such as {table}" * bool(table)
    return f"it has no labelled training samples: {advice}"
