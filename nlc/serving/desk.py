"""A run that is under review: its data, its newest list, and its decisions."""

import shutil
import threading
import traceback
import warnings
from pathlib import Path
from typing import Any

from PIL import Image

from nlc.data.contents import why_no_export
from nlc.data.decisions import Catalogue
from nlc.errors import NlcError
from nlc.reviewing.commands import export_command, next_command
from nlc.reviewing.exhibits import Exhibits
from nlc.reviewing.lists import Lists
from nlc.reviewing.page import page_content, render
from nlc.reviewing.run import Run
from nlc.serving.ledger import Change, Ledger, labels_of
from nlc.serving.refit import refit

MOST = {"others": 20_000, "": 200_000}


class Desk:
    """Updates go to updates/1, updates/2 and so on, so the run itself stays as it was.

    Args:
        folder: The run folder.
        data_path: Where its data is, if it has moved or was in memory.
    """

    def __init__(self, folder: str | Path, data_path: str | Path | None = None) -> None:
        moved = Path(data_path).expanduser().absolute() if data_path else None
        self.first = Run.finished(Path(folder).expanduser().absolute(), moved)
        self.problem = ""  # of the last update
        self._updating = threading.Lock()
        self._open()

    def _open(self) -> None:
        data = self.first.data("open report.html")
        self.exportable = not why_no_export(data)
        catalogue = Catalogue(data.classes, data.train, data.source.test, data.source.val)
        inherited = self.first.data_options.get("review")
        if inherited and not Path(inherited).exists():
            warnings.warn(f"The run's earlier decisions are missing: {inherited} is gone.", stacklevel=1)
            inherited = None
        ledger = Ledger(self.first.folder / "review.csv", catalogue, inherited and Path(inherited))
        run = self.first.newest()
        lists = Lists.of(run, catalogue, ledger.read()[1])
        self.title, self.exhibits = data.title, Exhibits(catalogue)
        self.ledger, self.lists, self.run = ledger, lists, run

    def page(self) -> str:
        version, review = self.ledger.read()
        catalogue = self.ledger.catalogue
        content = page_content(self.run, self.lists, catalogue, MOST) | {
            "served": True,
            "pictures": any(
                isinstance(self.exhibits.show(name, 1), Image.Image) for name in list(self.lists.samples)[:3]
            ),
            "decisions": list(labels_of(review).items()),
            "version": version,
            "edition": self.run.folder.name,
            "command": next_command(self.first, str(self.ledger.path)),
            "export": self.exportable and export_command(self.first),
            "audit": self.first.is_audit,
        }
        return render(self.run, self.lists, self.title, content)

    def exchange(self, known: str, changes: list[Change]) -> dict[str, Any]:
        """Take a tab's changes, and tell it all decisions if they are no longer those of the version that it knows."""
        before, after, refused = self.ledger.change(changes) if changes else (known, known, [])
        version, review = self.ledger.read()
        stale = refused or before != known or version != after
        return {
            "version": version,
            "decisions": list(labels_of(review).items()) if stale else None,
            "refused": refused,
            "updating": self._updating.locked(),
            "edition": self.run.folder.name,
            "problem": self.problem,
        }

    def start_update(self) -> None:
        if self._updating.acquire(blocking=False):
            self.problem = ""
            threading.Thread(target=self._update, daemon=True).start()

    def _update(self) -> None:
        try:
            self.ledger.change([])  # so that the file exists
            (updates := self.first.folder / "updates").mkdir(exist_ok=True)
            number = 1 + max((int(path.stem) for path in updates.iterdir() if path.stem.isdecimal()), default=0)
            decisions = updates / f"{number}.csv"  # a copy, since the reader goes on
            shutil.copy(self.ledger.path, decisions)
            refit(self.first, decisions, updates / str(number))
            self._open()
        except Exception as error:  # the reader must learn of any failure, and go on with the old list
            self.problem = str(error) or type(error).__name__
            if not isinstance(error, NlcError | OSError):
                traceback.print_exc()
        finally:
            self._updating.release()
