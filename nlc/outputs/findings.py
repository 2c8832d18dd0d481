"""What an audit finds beside wrong training labels, in the form of a CSV file."""

from collections.abc import Sequence
from dataclasses import dataclass

KINDS = (
    *("test_labels", "duplicates", "strays", "merges", "groups", "faults", "unlabelled"),
    *("consensus", "annotators", "confusions"),  # only with the votes of several annotators
)


@dataclass(frozen=True)
class Finding:
    """One kind of fault."""

    name: str  # of its CSV file, and in the summary
    count: int
    header: list[str]
    rows: Sequence[tuple[object, ...]]

    def records(self) -> list[dict[str, object]]:
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]
