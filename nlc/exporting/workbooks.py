"""Spreadsheets. Formulas become their values, since rows that move up would leave them pointing at other cells."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from nlc.exporting.edits import Edits, filled_columns
from nlc.extras import needed

WRITABLE = (".xlsx", ".xlsm")


def write_workbook(source: Path, target: Path, edits: Edits) -> None:
    openpyxl = needed("openpyxl", "excel")
    with CalamineWorkbook.from_path(source) as read:
        found = (read.get_sheet_by_name(name, load_merged_cells=False) for name in read.sheet_names)
        sheets = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in found}
    if source.suffix.lower() in WRITABLE:
        book = openpyxl.load_workbook(source, data_only=True, keep_vba=source.suffix.lower() == ".xlsm")
    else:
        book = _of_values(openpyxl.Workbook(), sheets)
    name, raw = next((name, raw) for name, raw in sheets.items() if raw)
    sheet, places, columns = book[name], edits.places(raw), filled_columns(raw)
    for row in edits.relabelled:
        for column, value in edits.cells(row, lambda row, column: raw[places[row]][columns[column]]).items():
            _put(sheet.cell(places[row] + 1, columns[column] + 1), value)
    _delete(sheet, sorted(places[row] + 1 for row in edits.dropped))
    book.save(target)


def _of_values(book: Any, sheets: dict[str, list[list[Any]]]) -> Any:
    book.remove(book.active)
    for name, raw in sheets.items():
        sheet = book.create_sheet(name)
        for row, values in enumerate(raw, 1):
            for column, value in enumerate(values, 1):
                _put(sheet.cell(row, column), value)
    return book


def _put(cell: Any, value: Any) -> None:
    cell.value = None if value == "" else value
    if isinstance(cell.value, str):
        cell.data_type = "s"  # or text that starts with = would become a formula


def _delete(sheet: Any, rows: list[int]) -> None:
    """Each row moves once. Deleting them one by one would move all below each time."""
    last, column = sheet.max_row, sheet.cell(1, sheet.max_column).column_letter
    for gone, (row, following) in enumerate(zip(rows, [*rows[1:], last + 1], strict=False), 1):
        if following > row + 1:
            sheet.move_range(f"A{row + 1}:{column}{following - 1}", rows=-gone)
    if rows:
        sheet.delete_rows(last - len(rows) + 1, len(rows))
        for cell in (cell for cells in sheet.iter_rows(min_row=rows[0]) for cell in cells if cell.hyperlink):
            cell.hyperlink.ref = cell.coordinate
