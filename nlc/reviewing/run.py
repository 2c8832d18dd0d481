"""What the page takes from a run folder."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from nlc.data import NoisyData
from nlc.errors import reading, require
from nlc.tables import read_rows
from nlc.training.checkpoints import OWN, find_class


@dataclass(frozen=True)
class Run:
    """A fit or an audit."""

    folder: Path
    summary: dict[str, Any]
    data_path: Path | None = None  # if the data is not where the config says

    @classmethod
    def finished(cls, folder: Path, data_path: Path | None = None) -> "Run":
        whole = all((folder / name).exists() for name in ("labels.csv", "summary.json"))
        require(whole, f"{folder} is not the folder of a finished fit or audit")
        with reading(path := folder / "summary.json", "a run's summary"):
            return cls(folder, dict(json.loads(path.read_text(encoding="utf-8"))), data_path)

    def newest(self) -> "Run":
        """The last update that `nlc review` made of this run, or else the run."""
        finished = [path.parent for path in self.folder.glob("updates/*/summary.json")]
        return Run.finished(max(finished, key=lambda path: (len(path.name), path.name), default=self.folder))

    def data(self, instead: str, **changed: Any) -> NoisyData:
        """The run's data without any review. `instead` says what to do if it was in memory."""
        with reading(self.folder / "config.yaml", "a run's config"):
            advice = ", or save the arrays as an .npz file and name that with --data" * (self.data_name == "nlc.Arrays")
            require(not self.in_memory, f"its data was in memory: {instead}{advice}")
            options: dict[str, Any] = {"review": None, **({"own_val": False} if self.is_audit else {})}
            return self.data_class(**self.data_options | options | changed)

    def table(self, name: str) -> list[dict[str, str]]:
        """The rows of a CSV file. A run need not have every one."""
        if not (path := self.folder / f"{name}.csv").exists():
            return []
        with reading(path, "a CSV file"):
            header, *rows = read_rows(path)
        return [dict(zip(header, row, strict=True)) for row in rows]

    @cached_property
    def config(self) -> dict[str, Any]:
        """Empty if the results were written by a plain call."""
        if not (path := self.folder / "config.yaml").exists():
            return {}
        with reading(path, "a run's config"):
            return dict(yaml.safe_load(path.read_text(encoding="utf-8")))

    @property
    def is_audit(self) -> bool:
        return any(key.startswith("audit/") for key in self.summary)

    @property
    def data_name(self) -> str:
        name = self._part("data").get("class_path", "")
        return f"nlc.{name.rpartition('.')[2]}" if name.startswith("nlc.") else name

    @property
    def data_class(self) -> type[NoisyData]:
        """Only one that is already imported, so that opening a run folder runs no code from it."""
        return find_class(self.data_name, NoisyData)  # type: ignore[type-abstract]

    @property
    def data_options(self) -> dict[str, Any]:
        return self._part("data").get("init_args", {}) | ({"path": str(self.data_path)} if self.data_path else {})

    @property
    def in_memory(self) -> bool:
        return self.data_name in ("", "nlc.FromDataset") or not self.data_options.get("path", True)

    @property
    def needs_python(self) -> bool:
        """Whether the config lacks something that was only in memory."""
        values = [value for part in ("model", "data") for value in self._part(part).get("init_args", {}).values()]
        return self.in_memory or OWN in values or not self.data_name.startswith("nlc.")

    def _part(self, name: str) -> dict[str, Any]:
        part = self.config.get(name)
        return part if isinstance(part, dict) else {}
