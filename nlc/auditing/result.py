"""What `nlc.audit` returns."""

from dataclasses import dataclass
from typing import Any

from nlc.data import NoisyData
from nlc.methods import Relabel
from nlc.outputs import Result
from nlc.outputs.labels import LABEL_COLUMNS, label_rows

Records = list[dict[str, Any]]


@dataclass(frozen=True)
class Audit:
    """Each list holds the rows of the CSV file of that name, as dicts, worst first. A row of an array is an int."""

    method: Relabel
    data: NoisyData
    result: Result

    @property
    def summary(self) -> dict[str, Any]:
        return self.result.summary

    @property
    def labels(self) -> Records:
        rows = label_rows(self.result.verdict, self.data.classes, self.data.train.name)
        return [dict(zip(LABEL_COLUMNS, row, strict=True)) for row in rows]

    @property
    def test_labels(self) -> Records:
        return self._records("test_labels")

    @property
    def duplicates(self) -> Records:
        return self._records("duplicates")

    @property
    def strays(self) -> Records:
        return self._records("strays")

    @property
    def merges(self) -> Records:
        return self._records("merges")

    @property
    def groups(self) -> Records:
        return self._records("groups")

    @property
    def skipped(self) -> Records:
        return [{"id": name, "cause": cause} for name, cause in self.data.skipped().items()]

    def _records(self, name: str) -> Records:
        records = [record for finding in self.result.findings if finding.name == name for record in finding.records()]
        if isinstance(self.data.train.name(0), str):
            return records
        return [
            record | {key: int(str(record[key]).rpartition(":")[2]) for key in record.keys() & {"id", "other_id"}}
            for record in records
        ]
