"""CSV and JSON files. A line that does not change stays as it is, byte for byte."""

import csv
import io
import json
from pathlib import Path

from nlc.errors import InputError
from nlc.exporting.edits import Edits, filled_columns
from nlc.tables import EXCEL_HINT, JSON, decoded, separator_of


def write_text_table(source: Path, target: Path, edits: Edits) -> None:
    text, encoding = decoded(source)
    text = _json(text, edits) if source.suffix.lower() in JSON else _separated(text, edits)
    try:
        target.write_bytes(text.encode(encoding))
    except UnicodeEncodeError as error:
        raise InputError(f"its encoding has no {error.object[error.start]!r}: save it as UTF-8") from None


def _separated(text: str, edits: Edits) -> str:
    body = EXCEL_HINT.sub("", text)
    lines, separator = list(io.StringIO(body, newline="")), separator_of(body)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    raw, ends = zip(*((cells, reader.line_num) for cells in reader), strict=True)
    records = ["".join(lines[start:end]) for start, end in zip((0, *ends), ends, strict=False)]
    places, columns = edits.places(raw), filled_columns(raw)

    def stored(row: int, column: int) -> str:
        return "".join(raw[places[row]][columns[column] : columns[column] + 1])

    for row in edits.relabelled:
        cells, old, line = list(raw[places[row]]), records[places[row]], io.StringIO()
        for column, cell in edits.cells(row, stored, escape=True).items():
            cells[columns[column]] = cell
        csv.writer(line, delimiter=separator).writerow(cells)
        records[places[row]] = line.getvalue().removesuffix("\r\n") + old[len(old.rstrip("\r\n")) :]
    for row in edits.dropped:
        records[places[row]] = ""
    return text.removesuffix(body) + "".join(records)


def _json(text: str, edits: Edits) -> str:
    listed, lines = text.lstrip()[:1] == "[", text.split("\n")
    records = json.loads(text) if listed else [json.loads(line) if line.strip() else {} for line in lines]
    places = edits.places((record.values() for record in records), first=1)
    heads = edits.heads(list({head: None for record in records for head in record}))
    new = dict(enumerate(records))
    for row in edits.relabelled:
        cells = edits.cells(row, lambda row, column: records[places[row]].get(heads[column]))
        new[places[row]] = records[places[row]] | {heads[column]: cell for column, cell in cells.items()}
    for row in edits.dropped:
        del new[places[row]]
    escaped = text.isascii()
    if listed:
        return json.dumps(list(new.values()), ensure_ascii=escaped, indent=2 if len(lines) > 2 else None) + "\n"
    return "\n".join(
        lines[n] if record is records[n] else json.dumps(record, ensure_ascii=escaped) + "\r" * lines[n].endswith("\r")
        for n, record in new.items()
    )
