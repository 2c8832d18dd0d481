"""What `nlc.audit` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nlc.auditing.display import html
from nlc.data import NoisyData
from nlc.data.contents import Content
from nlc.errors import require
from nlc.exporting.run import Export, apply, reopened, review_of_run
from nlc.extras import needed
from nlc.methods import Relabel
from nlc.outputs import Result
from nlc.outputs.console import result_text
from nlc.outputs.findings import KINDS
from nlc.outputs.labels import LABEL_COLUMNS, label_rows

Records = list[dict[str, Any]]
LISTS = ("labels", *KINDS, "skipped")


@dataclass(frozen=True)
class Audit:
    """Each list holds the rows of the CSV file of that name, as dicts, worst first. A row of an array is an int."""

    method: Relabel
    data: NoisyData
    result: Result
    folder: Path | None
    contents: list[Content]  # of the samples when they were audited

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
    def faults(self) -> Records:
        return self._records("faults")

    @property
    def unlabelled(self) -> Records:
        return self._records("unlabelled")

    @property
    def consensus(self) -> Records:
        return self._records("consensus")

    @property
    def annotators(self) -> Records:
        return self._records("annotators")

    @property
    def confusions(self) -> Records:
        return self._records("confusions")

    @property
    def skipped(self) -> Records:
        return [{"id": name, "cause": cause} for name, cause in self.data.skipped().items()]

    def frame(self, name: str = "labels") -> Any:
        """One of the lists as a pandas DataFrame."""
        require(name in LISTS, f"an audit has the lists {', '.join(LISTS)}, not {name!r}")
        headers = {"skipped": ["id", "cause"], **{finding.name: finding.header for finding in self.result.findings}}
        return needed("pandas", "pandas").DataFrame(getattr(self, name), columns=headers.get(name))

    def apply(
        self,
        dest: str | Path | None = None,
        *,
        above: float | None = None,
        review: str | Path | None = None,
        link: bool = False,
    ) -> Export:
        """The corrected data set, as from `nlc.export`. Data in memory comes back as a new object, without `dest`."""
        review = review or review_of_run(self.folder, self.data.hparams.get("review"))
        labels = [] if above is None else self.labels
        return apply(
            reopened(self.data), dest, review=review, above=above, link=link, labels=labels, then=self.contents
        )

    def __repr__(self) -> str:
        return result_text(self.summary)

    def _repr_html_(self) -> str:
        return html(self.result, self.data)

    def _records(self, name: str) -> Records:
        records = [record for finding in self.result.findings if finding.name == name for record in finding.records()]
        if isinstance(self.data.train.name(0), str):
            return records
        return [
            record | {key: int(str(record[key]).rpartition(":")[2]) for key in record.keys() & {"id", "other_id"}}
            for record in records
        ]
