"""A verdict and a matrix as CSV files hold them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from torch import Tensor

from nlc.noise.matrices import MANY_CLASSES
from nlc.noise.read import LISTED_COLUMNS
from nlc.noise.verdict import Verdict
from nlc.tables import write_rows

LEAST_LISTED = 1e-3
LABEL_COLUMNS = ["id", "given", "suggested", "p_wrong", "flagged", "p_junk"]


def label_rows(verdict: Verdict, classes: list[str], name: Callable[[int], object]) -> Iterator[tuple[object, ...]]:
    """Most suspect first."""
    order, names = verdict.most_suspect_first(), [*classes, ""]  # `DROP` names the last
    chances = (column.double().round(decimals=6) for column in (verdict.p_wrong, verdict.p_junk))
    columns = (verdict.ids, verdict.given, verdict.suggested, *chances)
    for row, given, suggested, p_wrong, p_junk in zip(*(column[order].tolist() for column in columns), strict=True):
        yield name(row), names[given], names[suggested], p_wrong, given != suggested, p_junk


def write_matrix(path: Path, transition: Tensor, classes: list[str]) -> None:
    """With many classes, a line for each confusion takes the place of the table."""
    if len(classes) > MANY_CLASSES:
        pairs = (transition >= LEAST_LISTED).nonzero()
        listed = zip(pairs.tolist(), transition[*pairs.T].double().round(decimals=6).tolist(), strict=True)
        return write_rows(path, LISTED_COLUMNS, ((classes[i], classes[j], share) for (i, j), share in listed))
    shares = transition.double().round(decimals=6).tolist()
    write_rows(path, ["true \\ given", *classes], ([name, *row] for name, row in zip(classes, shares, strict=True)))
