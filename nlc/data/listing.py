"""Which image files there are, with their labels and splits: from class folders, or from a CSV file."""

import os
import posixpath
import re
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nlc.errors import InputError, reading, require
from nlc.tables import read_rows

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
SPLITS = {
    **dict.fromkeys(("train", "training", ""), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trusted": "trusted",
}
COLUMNS = {
    "label": ("label", "labels", "class", "classname", "category", "given", "target"),
    "split": ("split", "set", "subset", "isvalid"),
    "group": ("group", "groups", "groupid"),
}
IS_VALID = {"true": "val", "false": "train"}  # the column of fastai's data sets
MISSING = re.compile(r"NA|N/A|n/a|[Nn]a[Nn]|NULL|null|None|<NA>|-1([.,]0+)?|#[A-Z/0]+[!?]?")


class Entry(NamedTuple):
    name: str  # the path below the root
    label: str  # empty if there is none
    split: str = "train"
    group: str = ""


def _is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_TYPES + UNREADABLE_TYPES)


def image_names(folder: Path) -> Iterator[str]:
    """The image files below a folder, in a fixed order. Hidden files and folders are passed over."""
    for parts, files in sorted(_folders(folder)):
        prefix = "".join(f"{part}/" for part in parts)
        yield from (prefix + name for name in sorted(files) if _is_image(name) and not name.startswith("."))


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


def from_folders(root: Path) -> list[Entry]:
    """The first folder of a path is its class, or the second if all first ones are splits."""
    paths = [(name, name.split("/")[:-1]) for name in image_names(root)]
    tops = sorted({folders[0] for _, folders in paths if folders})
    nested = {folders[0] for _, folders in paths if len(folders) > 1}
    if all(top.lower() in SPLITS for top in tops):
        return [Entry(name, "".join(folders[1:2]), SPLITS["".join(folders[:1]).lower()]) for name, folders in paths]
    # A class can be called "train" too, but then it holds no further folders.
    odd = [top for top in tops if top in nested and re.search(r"(?<![a-z])(train|test|val)", top.lower())]
    require(
        not odd,
        f"{root} seems to hold splits, but has the folders {', '.join(tops)}: name splits train, val, test or "
        "trusted, and put the class folders inside them",
    )
    return [Entry(name, "".join(folders[:1])) for name, folders in paths]


def from_csv(path: Path) -> list[Entry]:
    """Rows of a path, a label and perhaps a split. Paths start at the folder of the file."""
    with reading(path, "a UTF-8 CSV file"):
        columns, rows = _columns(read_rows(path))
        entries: dict[str, Entry] = {}
        for row in rows:
            name, label, split, group = (row[columns[key]] if key in columns else "" for key in Entry._fields)
            require(name, f"the row {row} has no path")
            split = IS_VALID.get(split.lower(), split.lower())
            require(split in SPLITS, f"the split of {name} is {split!r}, not train, val, test or trusted")
            entry = Entry(
                posixpath.normpath(name.replace("\\", "/")),
                _label(label),
                SPLITS[split],
                "" if MISSING.fullmatch(group) else group,
            )
            require(entries.setdefault(entry.name, entry) == entry, f"{name} is listed twice, with different values")
    return _one_spelling(list(entries.values()))


def _label(cell: str) -> str:
    if MISSING.fullmatch(cell):
        return ""
    if (
        re.fullmatch(r"\d+([.,]\d+([eE]\+\d+)?|[eE]\+\d+)", cell)
        and (number := float(cell.replace(",", "."))).is_integer()
    ):
        return str(int(number))  # as pandas and NumPy write whole numbers
    return cell


def _columns(rows: list[list[str]]) -> tuple[dict[str, int], list[list[str]]]:
    """Which column is which, and the rows below the header."""
    files = ((start, n) for start, row in enumerate(rows) for n, cell in enumerate(row) if _is_image(cell))
    first, name_column = next(files, (None, 0))
    if first is None:
        raise InputError("no row names an image file, with an ending such as .jpg or .png")
    above = [[re.sub(r"[\W_]", "", cell).lower() for cell in row] for row in rows[:first]]
    headed = [n for n, row in enumerate(above) if set(row) & {*COLUMNS["label"], *COLUMNS["split"]}]
    start = headed[-1] + 1 if headed else first
    header, body, columns = above[start - 1] if start else [], rows[start:], {"name": name_column}
    for key in COLUMNS:
        if named := [n for n, cell in enumerate(header) if cell in COLUMNS[key]]:
            require(len(named) == 1, f"several columns could be the {key}: {rows[start - 1]}")
            columns[key] = named[0]
    others = {n: [row[n].lower() for row in body] for n in range(len(body[0])) if n not in columns.values()}
    for n, cells in list(others.items()):
        if "split" not in columns and {"train", "training"} & set(cells) and set(cells) <= SPLITS.keys():
            columns["split"] = n
            del others[n]
        elif header and not header[n] and (headed or cells == list(map(str, range(len(cells))))):
            cut_off = n > columns.get("label", n) and not any(header[n:])
            require(not cut_off, "a row has more cells than the header: put quotes around a label that holds a comma")
            del others[n]  # such as the index that pandas writes
    if "label" not in columns and "group" in columns and not others:  # the only column that can hold them
        columns["label"] = columns.pop("group")
    if "label" not in columns and others:
        require(len(others) == 1, "it does not say which column holds the labels: head it 'label'")
        (columns["label"],) = others
    return columns, body


def _one_spelling(entries: list[Entry]) -> list[Entry]:
    """Give Cat and cat the commoner spelling. Single letters keep their case, as classes of characters do."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(entry.label for entry in entries).most_common():
        spellings.setdefault(label.casefold(), label)
    return [e._replace(label=spellings[e.label.casefold()]) if len(e.label) > 1 else e for e in entries]
