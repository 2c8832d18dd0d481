"""From the cells of a table to feature vectors. A `Code` is plain values, so a checkpoint can keep it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from nlc.errors import require

Code = dict[str, Any]  # name and kind; a number's centre and gaps, a category's values, a width or an encoder
Columns = Mapping[str, Sequence[str]]

GAPS = {"", "na", "n/a", "nan", "null", "none", "<na>", "nat", "?", "-", "#n/a"}
MOST_STRAYS = 0.1  # the share of a column of numbers that may be other words, which count as gaps
MOST_VALUES = 100  # of a category; rarer ones share the vector of zeros
TEXT_LENGTH = 40  # bytes, from which free text is more than a name
SPACED = re.compile(r"(?<=\d)[ '’](?=\d{3}\b)")  # as in 12 500
VECTOR = re.compile(r"\[[-+\d.eE,\s]+\]")
THOUSANDS = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?")


def learn(columns: Columns, text_encoder: str, texts: Sequence[str] = ()) -> list[Code]:
    """How to turn these columns into features. Those that say nothing, such as names and constants, get no code."""
    codes, worded = [], []
    for name, cells in columns.items():
        if name not in texts and VECTOR.fullmatch(first := next(filter(None, cells), "")):
            # Whole numbers in a list are tokens, which are no measure of anything.
            if any("." in cell for cell in cells[:100]):
                codes.append({"name": name, "kind": "vector", "width": len(_vector(first))})
            continue
        counts = Counter(map(_plain, cells))
        for gap in GAPS:
            del counts[gap]
        if name in texts or not counts:
            continue
        values = numbers(cells)
        if np.isfinite(values).sum() >= max(1, counts.total() - _strays(counts.total())):
            if len(np.unique(values)) > 1:
                gaps = bool(np.isnan(values).any())
                codes.append({"name": name, "kind": "number", "centre": float(np.nanmedian(values)), "gaps": gaps})
        elif len(counts) > max(2, counts.total() / 2) or (len(counts) > MOST_VALUES and _length(counts) > TEXT_LENGTH):
            worded += [name] if sum(" " in cell or not cell.isascii() for cell in counts) > len(counts) / 2 else []
        else:
            if kept := sorted(value for value, count in counts.most_common(MOST_VALUES) if 1 < count < len(cells)):
                codes.append({"name": name, "kind": "category", "values": kept})
    if not texts and (not codes or any(_length(columns[name]) > TEXT_LENGTH for name in worded)):
        texts = worded
    return [*codes, *({"name": name, "kind": "text", "encoder": text_encoder} for name in texts)]


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold()


def _strays(count: int) -> int:
    return math.ceil(MOST_STRAYS * count)


def _length(cells: Any) -> float:
    return sum(len(cell.encode(errors="replace")) for cell in cells) / len(cells)


def encode(cells: Sequence[str], code: Code) -> np.ndarray:
    """The features (N, d) of a column of numbers, vectors or categories."""
    if code["kind"] == "vector":
        vectors = [_vector(cell) if VECTOR.fullmatch(cell) else np.empty(0) for cell in cells]
        odd = next((cell for cell, each in zip(cells, vectors, strict=True) if len(each) != code["width"]), None)
        advice = "put it into the option ignore if it is no input"
        require(
            odd is None,
            f"its column {code['name']!r} should hold {code['width']} numbers a row, but has {odd!r:.40}: {advice}",
        )
        return np.stack(vectors)
    if code["kind"] == "category":
        position = {value: number for number, value in enumerate(code["values"])}
        found = np.array([position.get(_plain(cell), -1) for cell in cells])
        return (found[:, None] == np.arange(len(position))).astype(np.float32)
    values = numbers(cells) - code["centre"]
    gaps = np.isnan(values)
    words = [cells[row] for row in np.flatnonzero(gaps).tolist() if cells[row].lower() not in GAPS]
    require(
        len(words) <= 2 * _strays(len(cells)),
        f"its column {code['name']!r} should hold numbers, but has {''.join(words[:1])!r}",
    )
    return np.stack([np.where(gaps, 0, values), gaps][: 1 + code["gaps"]], 1).astype(np.float32)


def _vector(cell: str) -> np.ndarray:
    return numbers(cell[1:-1].replace(",", " ").split()).astype(np.float32)


def numbers(cells: Sequence[str]) -> np.ndarray:
    """NaN for a cell that is none."""
    try:
        found = np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        found = _as_people_write(cells)
    return np.where(np.isfinite(found), found, np.nan)


def _as_people_write(cells: Sequence[str]) -> np.ndarray:
    """A comma separates thousands if it can in the whole column, and else decimals."""
    bare = {cell: SPACED.sub("", _plain(cell).strip("%$€£¥ ").replace("−", "-")) for cell in set(cells)}
    thousands = all(THOUSANDS.fullmatch(text) for text in bare.values() if "," in text)
    decimal_comma = not thousands and any(re.fullmatch(r"[-+]?[\d.]+,\d+([eE].*)?", text) for text in bare.values())
    marks = str.maketrans({".": "", ",": "."} if decimal_comma else {",": ""})
    value = {cell: _number(text.translate(marks), cell) for cell, text in bare.items()}
    return np.array([value[cell] for cell in cells])


def _number(text: str, cell: str) -> float:
    try:
        return float(text)
    except ValueError:
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            return np.nan
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
