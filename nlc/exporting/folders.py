"""Class folders: a file goes to the folder of its new class."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from pathlib import Path

from nlc.data.columns import SPLITS
from nlc.data.decisions import DROP
from nlc.data.listing import LABEL_IN_NAME, Listing, file_names, is_image
from nlc.errors import require
from nlc.exporting.corrections import Corrections
from nlc.exporting.draft import Draft
from nlc.exporting.form import Form, catalogue_of

FOLDER_NAME = re.compile(r"[^./\\\0][^/\\\0]*")


class ClassFolders(Form):
    named = True

    def __init__(self, listing: Listing) -> None:
        self.root, self.folders = listing.root, [listing.root]
        self.catalogue, self.ids = catalogue_of(listing)
        self.given = {entry.name: entry.label for entry in listing.entries if entry.label}
        self.depth = int(all(name.partition("/")[0].lower() in SPLITS for name in self.given))  # of the class folder
        self.in_name = all(name.count("/") <= self.depth for name in self.given)  # as Animal-10N has its labels
        # Cat/ and cat/ are one class, and a folder's accents may be stored in another form than its label's.
        self.spellings: dict[tuple[str, str], str] = {}
        for name, label in () if self.in_name else self.given.items():
            parts = name.split("/")
            if (key := ("".join(parts[: self.depth]), label)) not in self.spellings or parts[self.depth] == label:
                self.spellings[key] = parts[self.depth]

    def write(self, corrections: Corrections, draft: Draft) -> tuple[Path, None]:
        names = [name for name in file_names(self.root) if (self.root / name).is_file()]
        labels = {name: corrections.label(self.ids[name], given) for name, given in self.given.items()}
        changed = {name: label for name, label in labels.items() if label != self.given[name]}
        sidecars = _sidecars(names, self.given)
        leaving = {*changed, *(file for name in changed for file in sidecars[name])}
        units = [([name, *sidecars[name]], label) for name, label in changed.items() if label != DROP]
        units += self._merged_away([name for name in names if name not in leaving], corrections.review.merged)
        leaving |= {file for files, _ in units for file in files}
        targets = {name: name for name in names if name not in leaving}
        taken = set(map(_plain, targets))
        for files, label in units:
            targets |= zip(files, self._free([self._in_class(file, label) for file in files], taken), strict=True)
            if files[0] in changed:
                corrections.moved(self.ids[files[0]], targets[files[0]])
        for name, target in targets.items():
            draft.carry(self.root / name, target)
        return Path(), None

    def _merged_away(self, names: list[str], merged: Callable[[str], str]) -> list[tuple[list[str], str]]:
        """The other files of a merged class follow it, or its folder would stay behind as a class without images."""
        paths = () if self.in_name else self.given.items()
        classes = {self._class_folder(name): label for name, label in paths if merged(label) != label}
        return [([name], merged(label)) for name in names if (label := classes.get(self._class_folder(name)))]

    def _class_folder(self, name: str) -> str:
        return "/".join(name.split("/")[: self.depth + 1])

    def _in_class(self, name: str, label: str) -> str:
        parts = name.split("/")
        if self.in_name:
            require(label.isdecimal(), f"the files of {self.root} start with the number of their class, not {label!r}")
            parts[-1] = re.sub(r"^\d+", label, parts[-1])
        else:
            require(FOLDER_NAME.fullmatch(label), f"the class {label!r} cannot be the name of a folder: rename it")
            parts[self.depth] = self.spellings.get(("".join(parts[: self.depth]), label), label)
        return "/".join(parts)

    def _free(self, paths: list[str], taken: set[str]) -> list[str]:
        """The paths of a file and its sidecars, with one number after their stem if any of them is taken."""
        stem = posixpath.splitext(paths[0])[0]
        mark = "0" if self.in_name and LABEL_IN_NAME.fullmatch(paths[0]) else "-"
        options = ([f"{stem}{mark}{n}{path[len(stem) :]}" for path in paths] if n > 1 else paths for n in count(1))
        free = next(option for option in options if taken.isdisjoint(map(_plain, option)))
        taken.update(map(_plain, free))
        return free


def _sidecars(names: list[str], images: dict[str, str]) -> dict[str, list[str]]:
    """For a.jpg, files such as a.txt and a.jpg.xmp, unless there is an a.png too."""
    owners, found = defaultdict(list), defaultdict(list)
    for name in images:
        owners[name].append(name)
        owners[posixpath.splitext(name)[0]].append(name)
    for name in names:
        if not is_image(name) and len(owner := owners.get(posixpath.splitext(name)[0], [])) == 1:
            found[owner[0]].append(name)
    return found


def _plain(path: str) -> str:
    """Paths that macOS or Windows take for one."""
    return unicodedata.normalize("NFC", path).casefold()
