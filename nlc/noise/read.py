"""A user's transition matrix, from a list or a CSV file."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from nlc.errors import InputError, reading, require
from nlc.tables import read_rows

LISTED_COLUMNS = ["true", "given", "share"]
ROW_SUM_TOLERANCE = 0.011  # lets a row typed as 0.33, 0.33, 0.33 through


def read_matrix(source: str | Path | Sequence[Sequence[float]] | Tensor, classes: Sequence[str]) -> Tensor:
    """Check a matrix against the classes of the data, and return it with rows that sum to exactly 1."""
    if isinstance(source, Tensor):
        source = source.tolist()
    if not isinstance(source, str | Path):
        return _checked(source, classes)
    with reading(source, "a UTF-8 CSV file"):
        rows = read_rows(source)
        if rows[:1] == [LISTED_COLUMNS]:
            return _stochastic(_listed(rows[1:], classes), classes)
        return _checked(_parsed(rows, classes), classes)


def _listed(rows: list[list[str]], classes: Sequence[str]) -> Tensor:
    """A line for each confusion. What a true class's lines lack of 1 is spread evenly over its other cells."""
    numbers = {name: number for number, name in enumerate(classes)}
    unknown = sorted({name for row in rows for name in row[:2]} - numbers.keys())
    require(not unknown, f"it names the classes {unknown[:5]}, which the data does not have")
    cells = {(numbers[true], numbers[given]): _required_number(share) for true, given, share in rows}
    (true, given), shares = torch.tensor(list(cells)).T, torch.tensor(list(cells.values()), dtype=torch.float64)
    count = len(classes)
    rest = (1 - true.bincount(shares, count)).clamp_min(0) / (count - true.bincount(minlength=count)).clamp_min(1)
    return rest[:, None].repeat(1, count).index_put_((true, given), shares)


def _checked(rows: Sequence[Sequence[float]], classes: Sequence[str]) -> Tensor:
    count = len(classes)
    widths = sorted({len(row) for row in rows}) or [0]
    require(
        len(rows) == count and widths == [count],
        f"the transition matrix has {len(rows)} rows of {' or '.join(map(str, widths))} numbers, "
        f"but the data has {count} classes",
    )
    return _stochastic(torch.tensor([list(row) for row in rows], dtype=torch.float64), classes)


def _stochastic(matrix: Tensor, classes: Sequence[str]) -> Tensor:
    require((matrix >= 0).all(), "the transition matrix has an entry that is negative or not a number")
    sums = matrix.sum(1)
    worst = int((sums - 1).abs().argmax())
    transposed = ((matrix.sum(0) - 1).abs() <= ROW_SUM_TOLERANCE).all()
    require(
        abs(sums[worst] - 1) <= ROW_SUM_TOLERANCE,
        f"row {worst + 1} of the transition matrix (class {classes[worst]}) sums to {sums[worst]:.4g}, not 1"
        + ("; its columns do, so transpose it: each row is a true class" if transposed else ""),
    )
    return matrix / sums[:, None]


def _parsed(rows: list[list[str]], classes: Sequence[str]) -> list[list[float]]:
    """The block of numbers in a sheet, put into the order of `classes` if its axes are named."""
    numeric = [n for n, row in enumerate(rows) if any(_number(cell) is not None for cell in row[1:])]
    require(numeric, "it holds no rows of numbers; separate them with commas, semicolons or tabs")
    body, above = rows[numeric[0] : numeric[-1] + 1], rows[: numeric[0]]
    count = len(classes)
    if len(body) == count + 1 and _order(body[0][-count:], classes):  # a header of numbered classes
        above, body = body[:1], body[1:]
    first = [row[0] for row in body]
    named = all(_number(cell) is None for cell in first) or (len(body[0]) == count + 1 and _order(first, classes))
    numbers = [[_required_number(cell) for cell in row[1 if named else 0 :]] for row in body]
    if len(numbers) != count or len(numbers[0]) != count:
        return numbers
    header = above[-1][-count:] if above and all(above[-1][-count:]) else None
    columns = _axis(header or (first if named else None), classes)
    return [[numbers[i][j] for j in columns] for i in (_axis(first, classes) if named else columns)]


def _axis(names: list[str] | None, classes: Sequence[str]) -> list[int]:
    """Where each class stands on an axis."""
    if names and (order := _order(names, classes)):
        return order
    require(
        not names or (all(name.isdigit() for name in classes) and not any(map(_digits, names))),
        f"it names the classes {names}, but the data has {list(classes)}",
    )
    return list(range(len(classes)))


def _order(names: list[str], classes: Sequence[str]) -> list[int] | None:
    """The position of each class among `names`, which may also count the classes from 0 or 1."""
    counted = [[str(start + n) for n in range(len(classes))] for start in (0, 1)]
    for spell in (str, str.casefold, _digits):
        found = [spell(name) for name in names]
        for wanted in ([spell(name) for name in classes], *counted):
            if sorted(found) == sorted(wanted) and len(set(found)) == len(found):
                return [found.index(name) for name in wanted]
    return None


def _digits(name: str) -> str:
    """The number in a name such as "class 2"."""
    match = re.fullmatch(r"\D*(\d+)", name)
    return match[1] if match else ""


def _number(cell: str) -> float | None:
    try:
        return float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return None


def _required_number(cell: str) -> float:
    if (number := _number(cell)) is None:
        raise InputError(f"the cell {cell!r} is not a number" if cell else "a cell is empty; write 0 there")
    return number
