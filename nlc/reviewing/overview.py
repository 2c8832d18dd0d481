"""What is wrong with the set, counted from the same verdicts that the gallery shows."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from nlc.data.decisions import DROP

MOST_CLASSES = 12


class Judged(NamedTuple):
    """A sample, and what the run makes of its label."""

    id: str
    given: str
    suggested: str  # or `DROP`
    p_wrong: float
    flagged: bool


@dataclass(frozen=True)
class Overview:
    sizes: Counter[str]  # samples by given label
    pairs: Counter[tuple[str, str]]  # flagged samples by given and suggested label
    expected_wrong: float

    @classmethod
    def of(cls, labels: list[Judged]) -> "Overview":
        pairs = Counter((row.given, row.suggested) for row in labels if row.flagged)
        return cls(Counter(row.given for row in labels), pairs, sum(row.p_wrong for row in labels))

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The commonest first."""
        return [(*pair, count) for pair, count in self.pairs.most_common() if pair[1] != DROP]

    @property
    def worst(self) -> list[tuple[str, int]]:
        """The given labels with most flags, and how many."""
        flags = Counter(dict.fromkeys(sorted(self.sizes), 0))
        for (given, _), count in self.pairs.items():
            flags[given] += count
        return flags.most_common(MOST_CLASSES)

    @property
    def confused(self) -> list[str]:
        """The classes of the commonest confusions, which head the matrix."""
        names = dict.fromkeys(name for *pair, _ in self.confusions for name in pair)
        return sorted(map(str, list(names)[:MOST_CLASSES]))
