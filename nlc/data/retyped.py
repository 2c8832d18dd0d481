"""Finding a name again after a person or a spreadsheet has typed it anew."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from nlc.errors import require

MONTHS = "january february march april may june july august september october november december"
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
THOUSANDS = re.compile(r"\d{1,3}([,.' ]\d{3})+")
WHOLE_DATE = re.compile(r"(?:\d{4}[-/.](\d\d?[-/.]\d\d?)|(\d\d?[-/.]\d\d?)[-/.](?:\d\d){1,2})(?:[ t][0:]+)?")
DAY_AND_MONTH = re.compile(r"(\d+|[a-z]{3,})[-/. ]*(?<!\d(?=\d))(\d+|[a-z]{3,})")


class Names:
    """Classes or ids. A cell means one of them if it is that name, or else if it can mean no other."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)

    def spelt(self, cell: str) -> str | None:
        """The name, apart from letter case, the form of its accents, and the direction of its slashes."""
        return cell if cell in self.names else _only(cell, self._by_text[_plain(cell)])

    def find(self, cell: str) -> str | None:
        """Also a name that a spreadsheet took for a number or a date: 2 for 002, or 04-Mar for 3-4."""
        if (name := self.spelt(cell)) is not None:
            return name
        return _only(cell, [name for value in _shown(_plain(cell)) for name in self._by_value[value]])

    @cached_property
    def _by_text(self) -> dict[Hashable, list[str]]:
        return self._index(_plain)

    @cached_property
    def _by_value(self) -> dict[Hashable, list[str]]:
        return self._index(lambda name: _taken_for(_plain(name)))

    def _index(self, key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
        index = defaultdict(list)
        for name in self.names:
            index[key(name)].append(name)
        return index


def _only(cell: str, names: list[str]) -> str | None:
    require(len(names) <= 1, f"{cell!r} could mean {' or '.join(map(repr, names))}: write it as the data does")
    return names[0] if names else None


def _plain(text: str) -> str:
    written = text.encode(errors="backslashreplace").decode()  # as our own CSV files hold it
    return posixpath.normpath(unicodedata.normalize("NFKC", written).strip().casefold().replace("\\", "/"))


def _taken_for(text: str) -> Hashable:
    """The number or date that a spreadsheet may see in a name."""
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else _date(text)


def _shown(text: str) -> set[Hashable]:
    """The numbers and dates that a spreadsheet may have written this way."""
    values: set[Hashable] = set()
    if THOUSANDS.fullmatch(text):
        values.add(float(re.sub(r"\D", "", text)))
    if whole := WHOLE_DATE.fullmatch(text):
        values.add(_date(whole[1] or whole[2]))
    elif NUMBER.fullmatch(text) or re.search("[a-z]", text):  # it writes no date as a bare 4-3
        values.add(_taken_for(text))
    return values - {None}


def _date(text: str) -> frozenset[int | None] | None:
    """A day and a month in either order, since that depends on the country."""
    if not (match := DAY_AND_MONTH.fullmatch(text)):
        return None
    parts = frozenset(int(part) if part.isdecimal() else _month(part) for part in match.groups())
    return None if None in parts else parts


def _month(word: str) -> int | None:
    return next((number for number, month in enumerate(MONTHS.split(), 1) if month.startswith(word)), None)
