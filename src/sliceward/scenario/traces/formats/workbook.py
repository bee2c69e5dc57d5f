"""Excel workbooks, read through a JSON Lines copy of one sheet."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from sliceward.errors import InputError, suggest_name
from sliceward.scenario.traces.columns import REQUIRED_COLUMNS, ColumnMapping
from sliceward.scenario.traces.database import Database
from sliceward.scenario.traces.formats.formulas import find_uncalculated_formulas
from sliceward.scenario.traces.formats.jsonlines import create_json_column, read_json
from sliceward.scenario.traces.formats.table import HEAD_ROW_COUNT, FileTable

type SheetRow = list[str | float]

_FORMULA_ERROR = "is a formula with no calculated value; recalculate and save the file in a spreadsheet"


class WorkbookTable(FileTable):
    def __init__(self, database: Database, path: Path, mapping: ColumnMapping, sheet: str | None) -> None:
        self.database = database
        try:
            with CalamineWorkbook.from_path(path) as workbook:
                self._sheet = _choose_sheet(workbook, mapping, sheet)
                rows = _read_rows(workbook, self._sheet)
            formulas = find_uncalculated_formulas(path, self._sheet)
        except InputError:
            raise
        except (CalamineError, BadZipFile, ParseError, KeyError, ValueError) as error:
            raise InputError(f"is not a readable .xlsx workbook ({error})") from None
        if not rows:
            raise InputError("is empty")
        header_row = max(list(rows)[:HEAD_ROW_COUNT], key=lambda row: _score_header(mapping, rows[row]))
        self._row_numbers = [number for number in rows if number > header_row]
        copy_path = database.temporary_directory / "sheet"
        with copy_path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(rows[number]) + "\n" for number in self._row_numbers)
        self.columns = [create_json_column(str(name), index) for index, name in enumerate(rows[header_row])]
        self._mark_uncalculated_columns(formulas, header_row)
        values = ", ".join(f"json -> {index} AS c{index}" for index in range(len(self.columns)))
        self.relation = f"(SELECT {values} FROM {read_json(database.quote_path(copy_path))})"

    def locate_row(self, row: int) -> str:
        return f"sheet {self._sheet!r}, row {self._row_numbers[row]}"

    def _mark_uncalculated_columns(self, formulas: list[tuple[int, int]], header_row: int) -> None:
        columns = list(self.columns)
        for row, index in formulas:
            if row == header_row:
                raise InputError(
                    f"sheet {self._sheet!r}, row {row}: header cell {index + 1} {_FORMULA_ERROR}"
                )
            if row > header_row and index < len(columns) and not columns[index].error:
                cell = f"sheet {self._sheet!r}, row {row}, column {columns[index].name.strip()!r}"
                columns[index] = replace(columns[index], error=f"{cell}: {_FORMULA_ERROR}")
        self.columns = columns


def _choose_sheet(workbook: CalamineWorkbook, mapping: ColumnMapping, sheet: str | None) -> str:
    names = workbook.sheet_names
    if sheet is not None and sheet not in names:
        raise InputError(f"has no sheet {sheet!r} for trace.sheet; {suggest_name(sheet, names)}")
    if not names:
        raise InputError("is empty")
    if sheet is not None or len(names) == 1:
        return sheet or names[0]
    heads = [_read_rows(workbook, name, HEAD_ROW_COUNT).values() for name in names]
    scores = [max((_score_header(mapping, row) for row in head), default=-1) for head in heads]
    best = [name for name, score in zip(names, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores) >= len(REQUIRED_COLUMNS) - 1:  # `class` may be absent
        raise InputError(f"the sheets {best} each hold requests; set trace.sheet to one of them")
    return best[0]


def _score_header(mapping: ColumnMapping, row: SheetRow) -> int:
    return mapping.score_header(map(str, row))


def _read_rows(workbook: CalamineWorkbook, name: str, max_rows: int | None = None) -> dict[int, SheetRow]:
    """Return the non-blank rows of the sheet `name`, by their row number from 1."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    try:
        cells = sheet.to_python(skip_empty_area=False, nrows=max_rows, preserve_errors=True)
    except OverflowError:
        raise InputError(
            f"sheet {name!r}, row {_count_readable_rows(sheet) + 1}: a cell formatted as a duration "
            "is above the limit of 999,999,999 days; correct it, or format it as a number"
        ) from None
    rows = ([_convert_cell(cell) for cell in row] for row in cells)
    return {number: row for number, row in enumerate(rows, 1) if any(str(cell).strip() for cell in row)}


def _count_readable_rows(sheet: CalamineSheet) -> int:
    row_count = 0
    with suppress(OverflowError):
        for _ in sheet.iter_rows():
            row_count += 1
    return row_count


def _convert_cell(cell: object) -> str | float:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell  # the id 7 is stored as 7.0
    return cell.value if isinstance(cell, CellError) else str(cell)
