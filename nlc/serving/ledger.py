"""A run folder's review.csv, which several tabs and servers may change at once."""

import threading
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from nlc.data.decisions import CLASS, DROP, Catalogue, Decision, write_decisions
from nlc.data.review import Review, read_review, review_of

Change = tuple[str, str | None, str | None]  # an id, and its decision before and after. None is no decision


class Ledger:
    """Until the first change, its decisions are the `inherited` ones, with which the run was fitted."""

    def __init__(self, path: Path, catalogue: Catalogue, inherited: Path | None) -> None:
        self.path, self.catalogue = path, catalogue
        self._lock, self._file_lock = threading.RLock(), FileLock(path.with_name(f".{path.name}.lock"))
        self._version = ""
        self._review = read_review(inherited, catalogue) if inherited and not path.exists() else Review()

    def read(self) -> tuple[str, Review]:
        """The decisions, and a version that changes with them."""
        with self._lock:
            if self.path.exists() and (version := self._stamp()) != self._version:
                self._review, self._version = read_review(self.path, self.catalogue), version
            return self._version, self._review

    def change(self, changes: Iterable[Change]) -> tuple[str, str, list[str]]:
        """The versions before and after, and the ids that were left alone: gone, or decided by somebody else."""
        with self._lock, self._file_lock:
            version, review = self.read()
            labels, refused = labels_of(review), []
            for name, before, after in changes:
                known = name in self.catalogue.places or name.startswith(CLASS)
                if not known or labels.get(name) not in (before, after):
                    refused.append(name)
                elif after is None:
                    labels.pop(name, None)
                else:
                    labels[name] = after
            changed = review_of(self._rows(labels) + review.gone, self.catalogue)
            write_decisions(self.path, changed.rows() + changed.gone)
            self._review, self._version = changed, self._stamp()
            return version, self._version, refused

    def _rows(self, labels: dict[str, str]) -> list[Decision]:
        catalogue = self.catalogue
        contents = catalogue.contents(name for name in labels if name in catalogue.places)
        new = sorted(set(labels.values()) - {DROP, *catalogue.classes})
        return [
            Decision(name, label, catalogue.given(name), contents[name]) if name in contents else Decision(name, label)
            for name, label in ({CLASS + name: name for name in new} | labels).items()
        ]

    def _stamp(self) -> str:
        status = self.path.stat()
        return f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"


def labels_of(review: Review) -> dict[str, str]:
    """As the page holds decisions. It knows a new class from its use, so the row that declares one is left out."""
    return {row.id: row.label for row in review.rows() if row.id != CLASS + row.label}
