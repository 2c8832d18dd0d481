"""A table that lists image files with their labels: which column is which, and where the files are."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from nlc.data import columns
from nlc.data.listing import Body, Entry, Listing, image_names, is_image
from nlc.errors import InputError, require

PROBES = 200  # rows by which a column, or the place of the files, is judged
FEWEST_ROWS = 10  # among more, some share a class
BESIDE_IMAGES = ("meta", "metadata", "info", "annotations", "labels", "lists", "splits")  # folders of tables
CLASS_AND_KEY = "classnamekey"  # heads the paths of Food-101N, whose other column says if a label was verified
FILE_HEADS = ("path", "filepath", "file", "filename", "image", "img")
Rows = list[list[str]]


class NoImagesError(InputError):
    """No column of a table names image files."""


def from_table(
    rows: Rows, folder: Path, images: Path | None = None, chosen: dict[str, str | None] | None = None
) -> Listing:
    """Paths start at `images`, or else at the table's `folder`. `chosen` are the heads of the id, label and group."""
    chosen, rows, finder = chosen or {}, _split_at_spaces(rows), Finder(folder, images)
    first, name_column = _first_file(rows, finder, chosen.get("id"))
    known = {*columns.HEADS["label"], *columns.HEADS["split"], *(columns.bare(c) for c in chosen.values() if c)}
    headers = [n for n, row in enumerate(rows[:first]) if known & set(map(columns.bare, row))]
    start = headers[-1] + 1 if headers else first
    header, body = rows[start - 1] if start else [], rows[start:]
    require(body, "it has no rows below its header")
    try:
        (cells, label_columns, notes), no_labels = _cells(header, body, name_column, chosen, bool(headers)), ""
    except InputError as error:  # a table to predict needs none
        cells, label_columns, notes, no_labels = [[""] * len(body)] * len(columns.HEADS), [], [], str(error)
    for row in body:
        require(row[name_column], f"the row {row} has no path")
    paths = [posixpath.normpath(row[name_column].replace("\\", "/")) for row in body]
    root, names = finder.locate(paths)
    if moved := next(((path, name) for path, name in zip(paths, names, strict=True) if _key(path) != _key(name)), None):
        notes.append(f"{moved[0]} is the file {root / moved[1]}")
    entries: dict[str, Entry] = {}
    for name, label, split, group in zip(names, *cells, strict=True):
        group = "" if columns.MISSING.fullmatch(group) else group
        entry = Entry(name, columns.label_of(label), columns.split_of(split), group)
        require(entries.setdefault(name, entry) == entry, f"{name} is listed twice, with different values")
    return Listing(root, list(entries.values()), notes, no_labels, Body(names, label_columns, bool(moved)))


def lists_images(rows: Rows, folder: Path) -> bool:
    """Whether a column names image files. Among other inputs, bare ids do so only under a head such as image_id."""
    require(rows, "it is empty")
    probed = _split_at_spaces(rows)[:: len(rows) // PROBES + 1]
    if any(sum(map(is_image, cells)) >= len(cells) / 3 for cells in zip(*probed, strict=True)):
        return True
    inputs = [
        head for head in rows[0] if head and not any(columns.bare(head) in each for each in columns.HEADS.values())
    ]
    try:
        hinted = len(inputs) <= 2 or any(re.match("image|img|photo|picture|file", head.lower()) for head in inputs)
        return hinted and bool(_first_file(rows, Finder(folder, None), None))
    except NoImagesError:
        return False


def _split_at_spaces(rows: Rows) -> Rows:
    """Lines of a path, a space and a label, as WebVision and Caffe have them."""
    pairs = [row[0].rsplit(maxsplit=1) for row in rows if len(row) == 1]
    return pairs if len(pairs) == len(rows) and all(len(pair) == 2 and is_image(pair[0]) for pair in pairs) else rows


def _first_file(rows: Rows, finder: "Finder", chosen: str | None) -> tuple[int, int]:
    """The row and column of the first cell that names an image."""
    require(rows, "it is empty")
    if chosen:
        start = next((n for n, row in enumerate(rows) if columns.bare(chosen) in map(columns.bare, row)), 0)
        return start + 1, columns.headed(rows[start], "id", chosen) or 0
    if cell := next(((r, c) for r, row in enumerate(rows) for c, cell in enumerate(row) if is_image(cell)), None):
        return cell[0], _file_column(rows, cell[0], finder)
    # Bare ids. A label or a row number can be the name of a file too, so a column must differ from row to row.
    probed = rows[:: len(rows) // PROBES + 1]
    ids = [n for n in range(len(rows[0])) if sum(row[n].count(" ") < 3 for row in probed) > len(probed) / 2]  # no text
    distinct = [n for n in ids if len({row[n] for row in probed}) > (len(probed) - 1) / 2]
    cells = {row[n] for row in (*probed, *rows[:PROBES]) for n in distinct}
    found = finder.search(cells) if cells else {}
    fitting = [n for n in distinct if len({row[n] for row in probed} & found.keys()) > (len(probed) - 1) / 2]
    fitting = [n for n in fitting if rows[0][n]] or fitting
    if not fitting:
        raise NoImagesError(f"no row names an image file under {finder.base}: name their folder with the option images")
    heads = columns.listed(rows[0][n] for n in fitting)
    require(len(fitting) == 1, f"several columns could name the images, {heads}: name one with the option id_column")
    return next((r for r, row in enumerate(rows) if row[fitting[0]] in found)), fitting[0]


def _file_column(rows: Rows, first: int, finder: "Finder") -> int:
    """Of several that name files, the one with a usual head, or else the one whose files are there."""
    named = [n for n, cell in enumerate(rows[first]) if is_image(cell)]
    if len(named) == 1 or not first:
        return named[0]
    header = rows[first - 1]
    fitting = [n for n in named if columns.bare(header[n]) in FILE_HEADS] or named
    there = [n for n in named if finder.has([row[n] for row in rows[first : first + PROBES]])]
    fitting = [n for n in fitting if n in there] or there or fitting
    heads, same = columns.listed(header[n] for n in fitting), len({Path(rows[first][n]).name for n in fitting}) == 1
    require(same, f"several columns could name the images, {heads}: name one with the option id_column")
    return max(fitting, key=lambda n: len(rows[first][n]))


def _cells(
    header: list[str], body: Rows, name_column: int, chosen: dict[str, str | None], known_header: bool
) -> tuple[list[list[str]], list[int], list[str]]:
    """The label, split and group of each row, the columns of the label, and what was guessed."""
    found = {key: n for key in columns.HEADS if (n := columns.headed(header, key, chosen.get(key))) is not None}
    found = {key: n for key, n in found.items() if key == "label" or n != found.get("label")}
    cells = {key: [row[n] for row in body] for key, n in found.items()}
    others = {n: [row[n] for row in body] for n in range(len(body[0])) if n not in (name_column, *found.values())}
    for n, values in list(others.items()):
        if "split" not in cells and columns.holds_splits(values):
            cells["split"] = others.pop(n)
        elif header and not header[n] and (known_header or values == list(map(str, range(len(values))))):
            cut_off = n > found.get("label", n) and not any(header[n:])
            require(not cut_off, "a row has more cells than the header: put quotes around a label that holds a comma")
            del others[n]  # such as the index that pandas writes
    if len(body) > FEWEST_ROWS:  # then a column that never repeats a value, such as an index, holds no labels
        others = {n: values for n, values in others.items() if len(set(values)) < len(values)} or others
    notes, holders = [], []
    if "label" in cells:
        holders = [found["label"]]
    elif header and columns.bare(header[name_column]) == CLASS_AND_KEY:
        cells["label"] = [row[name_column].partition("/")[0] for row in body]
        notes.append("the class is the folder of each key")
    elif others:
        heads = [header[n] if header else f"column {n + 1}" for n in others]
        cells["label"] = _only_label(heads, list(others.values()), [row[name_column] for row in body])
        notes += [f"the labels are in {columns.listed(heads)}"] if header else []
        holders = list(others)
    elif "group" in cells:  # the only column that can hold them
        cells["label"], holders = cells.pop("group"), [found["group"]]
    return [cells.get(key, [""] * len(body)) for key in columns.HEADS], holders, notes


def _only_label(heads: list[str], others: Rows, paths: list[str]) -> list[str]:
    """The labels of a table that heads no column as such: its only other column, or one column for each class."""
    if len(others) > 1:
        marks = [[columns.label_of(cell) for cell in row] for row in zip(*others, strict=True)]
        binary = all(set(row) <= {"0", "1"} for row in marks)
        require(
            binary,
            f"it does not say which column holds the labels: name one of {columns.listed(heads)} with the option "
            "label_column, or head it 'label'",
        )
        several = next((path for path, row in zip(paths, marks, strict=True) if row.count("1") > 1), None)
        require(not several, f"it gives {several} several labels, but a sample has one class here")
        return [heads[row.index("1")] if "1" in row else "" for row in marks]
    require(
        not re.search("verif|correct|clean|nois", heads[0].lower()) or len(set(others[0])) > 2,
        f"its column {heads[0]!r} seems to judge labels, not to hold them: if it does hold them, set label_column",
    )
    return others[0]


class Finder:
    """Finds the file that a cell names, also without its folder or its ending, or in another form of Unicode."""

    def __init__(self, folder: Path, images: Path | None) -> None:
        require(images is None or images.is_dir(), f"the folder of the images, {images}, does not exist")
        beside = folder.absolute().name.lower() in BESIDE_IMAGES and not any(image_names(folder))
        self.roots = [images, folder] if images else [folder, folder.absolute().parent] if beside else [folder]
        self.base = images or self.roots[-1]

    def locate(self, paths: Sequence[str]) -> tuple[Path, list[str]]:
        """The folder at which the names start, and each file's name. A path whose file is not there stays as it is."""
        probed = paths[:: len(paths) // PROBES + 1]
        for root in self.roots:
            if any((root / path).is_file() for path in probed if is_image(path)):
                return root, [path if path.isascii() else _as_stored(root, path) for path in paths]
        found = self.search(set(paths))
        for path, names in found.items():
            require(
                len(names) == 1,
                f"{path} could be {' or '.join(names[:3])} under {self.base}: name their folder with the option images",
            )
        return self.base, [found.get(path, [path])[0] for path in paths]

    def has(self, paths: Sequence[str]) -> bool:
        """Whether any of these files is there."""
        return any((root / path).is_file() for root in self.roots for path in paths) or bool(self.search(paths))

    def search(self, cells: Collection[str]) -> dict[str, list[str]]:
        """The files whose path ends as a cell says."""
        wanted, found = {_key(cell) for cell in cells}, defaultdict(list)
        for name in image_names(self.base):
            parts = name.split("/")
            for ending in ("/".join(parts[start:]) for start in range(len(parts))):
                for key in {_key(ending), _key(posixpath.splitext(ending)[0])} & wanted:
                    found[key].append(name)
        matches = {cell: found[_key(cell)] for cell in cells if _key(cell) in found}
        return {cell: [n for n in names if Path(n).stem == cell] or names for cell, names in matches.items()}


def _key(path: str) -> str:
    """A spreadsheet makes 12 of the id 00012."""
    return path.lstrip("0") if path.isdecimal() else unicodedata.normalize("NFC", path)


def _as_stored(root: Path, path: str) -> str:
    """macOS stores é as two characters, and a table has it as one."""
    forms = (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD")))
    return next((form for form in forms if (root / form).exists()), path)
