"""Tables: read as people and spreadsheets save them, written so that text stays text."""

import csv
import io
import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import chardet
import numpy as np
from PIL.Image import Image

from nlc.errors import require
from nlc.extras import needed
from nlc.files import replacing

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")  # all that Excel writes for western languages
JSON = (".jsonl", ".ndjson", ".json")
EXCEL_HINT = re.compile(r"\A\"?sep=.\"?\r?\n")
PACKED = (".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".zst", ".7z", ".rar")
UNREAD = (".feather", ".arrow", ".pkl", ".pickle", ".pt", ".h5", ".hdf5", ".mat", ".db", ".sqlite", ".tfrecord")
PARQUET = (".parquet", ".pq")
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = "\t;|,"  # the comma last: beside another separator it is a decimal mark or punctuation
FORMULA = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")


def read_rows(path: str | Path) -> list[list[str]]:
    """The rows of a CSV, Excel, Parquet or JSON lines file as text, trimmed and without empty rows or columns."""
    path = Path(path)
    suffix = path.suffix.lower()
    require(suffix not in PACKED, "it is compressed: unpack it first")
    require(suffix not in UNREAD, f"{suffix} files are not read: save the table as Parquet or CSV")
    if suffix in SHEETS:
        return as_text(_sheet(path))
    if suffix in PARQUET:
        table = needed("pyarrow.parquet", "parquet").read_table(path)
        return as_text([table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)])
    text, _ = decoded(path)
    return as_text(_records(text)) if suffix in JSON else _compact(_separated(text))


def decoded(path: Path) -> tuple[str, str]:
    """The text of a file, and its encoding."""
    content = path.read_bytes()
    encoding = str(chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)["encoding"])
    return content.decode(encoding), encoding


def as_text(rows: Iterable[Iterable[Any]]) -> list[list[str]]:
    """Typed cells as a CSV file would have them."""
    return _compact([cell_text(cell) for cell in row] for row in rows)


def frame_rows(frame: Any) -> list[list[str]]:
    """A DataFrame as `read_rows` gives a file. An index that is more than the row numbers becomes the ids."""
    cells = (cell for row in frame[:1].itertuples(index=False) for cell in row)
    packed = any(isinstance(cell, Image | bytes) or (isinstance(cell, dict) and "bytes" in cell) for cell in cells)
    require(not packed, "it holds images: give their paths, or a Hugging Face data set of them")
    if list(frame.index) != list(range(len(frame))) and frame.index.is_unique and "index" not in frame.columns:
        frame = frame.rename_axis("index").reset_index()
    return as_text([frame.columns, *frame.astype(object).where(frame.notna(), None).itertuples(index=False)])


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else str(cell)
    if isinstance(cell, np.ndarray):  # whose own text is rounded and cut short
        cell = cell.tolist()
    return "" if cell is None else _unquoted(str(cell).strip())


def _sheet(path: Path) -> list[list[Any]]:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: rows
            for name in book.sheet_names
            if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python())
        }
    if len(sheets) > 1:
        warnings.warn(f"{path} has the sheets {', '.join(sheets)}. Only the first is read.", stacklevel=1)
    return next(iter(sheets.values()), [])


def _records(text: str) -> list[list[Any]]:
    """Of JSON objects, in a list or one to a line."""
    coco = all(re.search(rf'"{key}"\s*:\s*\[', text) for key in ("images", "annotations", "categories"))
    require(not coco, "it is a COCO file, which labels objects, not whole images")
    records = (
        json.loads(text) if text.lstrip()[:1] == "[" else [json.loads(row) for row in text.split("\n") if row.strip()]
    )
    header = list(dict.fromkeys(name for record in records for name in record))
    return [header, *([record.get(name) for name in header] for record in records)]


def separator_of(text: str) -> str:
    sample = [line for line in text[:100_000].splitlines() if line.strip()]

    def fit(separator: str) -> int:
        return sum(len(row) > 1 for row in csv.reader(sample, delimiter=separator))

    return max(SEPARATORS, key=fit)


def _separated(text: str) -> list[list[str]]:
    text = EXCEL_HINT.sub("", text)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator_of(text), skipinitialspace=True)
    rows = [cells for row in reader if any(cells := [_unquoted(cell.strip()) for cell in row])]
    require(not (rows and "\n" in rows[-1][-1] and text.count('"') % 2), "a quote is opened and never closed")
    return rows


def _compact(all_rows: Iterable[list[str]]) -> list[list[str]]:
    rows = [row for row in all_rows if any(row)]
    width = max(map(len, rows), default=0)
    used = [column for column in range(width) if any(column < len(row) and row[column] for row in rows)]
    return [row if len(row) == width == len(used) else [row[n] if n < len(row) else "" for n in used] for row in rows]


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_no_formula, header))
        writer.writerows(map(as_no_formula, row) for row in rows)


def write_records(path: Path, records: Sequence[Mapping[str, object]], first: Sequence[str] = ()) -> None:
    """Write a CSV file with a column for each key that any record has."""
    columns = list(dict.fromkeys([*first, *(name for record in records for name in record)]))
    write_rows(path, columns, ([record.get(name) for name in columns] for record in records))


def as_no_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
