"""Sheet selection, typed cells and formulas in Excel workbooks."""

from datetime import datetime
from zipfile import ZipFile

import openpyxl
import pytest
from trace_logs import HEADER, RECORDS, assert_matches_records, convert_to_hours, get_epoch_microseconds

from sliceward.errors import InputError


@pytest.fixture
def load_workbook(load_log, tmp_path):
    """Return a function that loads a sheet whose formulas have `stored_value`, as XML, for their results."""

    def load_workbook(rows, stored_value="", formula_type="n", number_format="General"):
        workbook = openpyxl.Workbook()
        for row in [[], [None, "arrival", "duration", "fee", "note"], *([None, *row] for row in rows)]:
            workbook.active.append(row)
        workbook.active["C4"].number_format = number_format
        workbook.save(tmp_path / "template.xlsx")
        with ZipFile(tmp_path / "template.xlsx") as source, ZipFile(tmp_path / "log.xlsx", "w") as target:
            for name in source.namelist():
                text = source.read(name).decode().replace("><f>", f' t="{formula_type}"><f>')
                target.writestr(name, text.replace("<v />", f"<v>{stored_value}</v>"))
        return load_log(name="log.xlsx")

    return load_workbook


def test_sheet_and_header_are_detected(read_trace, get_load_error, write_workbook):
    rows = [["Requests"], [], list(RECORDS[0]), [], *(list(record.values()) for record in RECORDS)]
    assert_matches_records(read_trace(name=write_workbook(about=[["Nothing here"]], log=rows)))
    assert "set trace.sheet" in get_load_error(name=write_workbook(may=rows, june=rows[:5]))
    assert len(read_trace(name="log.xlsx", sheet="june")) == 1
    invalid = write_workbook(log=[*rows, [1, 1, 1, "embb", "#N/A"]])
    assert "sheet 'log', row 8, column 'cpu': '#N/A' is not a number" in get_load_error(name=invalid)


def test_typed_cells_parse_beside_text_cells(read_trace, write_workbook):
    timestamp = datetime(2026, 1, 2, 3, 4, 5)
    trace = read_trace(
        name=write_workbook(log=[HEADER.split(","), [timestamp, 1.125, "embb"], [timestamp, "0,5", "embb"]])
    )
    assert trace.arrival[0] == get_epoch_microseconds(2026, 1, 2, 3, 4, 5)
    assert convert_to_hours(trace, trace.duration) == [1.125, 0.5]


@pytest.mark.parametrize("stored_value", ["", "0"], ids=["openpyxl", "XlsxWriter"])
def test_uncalculated_formula_names_its_cell(load_workbook, stored_value):
    with pytest.raises(InputError, match="row 4, column 'fee': is a formula with no calculated value"):
        load_workbook([[0, 1, 5], [1, 2, "=C4*10"]], stored_value)


def test_calculated_and_unused_formulas_load(load_workbook):
    assert load_workbook([[1, 2, "=C3*10"]], "20").trace.fee.tolist() == [20]
    assert len(load_workbook([[1, 2, '=""']], formula_type="str").trace) == 1
    assert len(load_workbook([[1, 2, 3, "=C3*10"]]).trace) == 1


def test_formula_error_names_its_cell(load_workbook):
    with pytest.raises(InputError, match="row 3, column 'fee': '#DIV/0!' is not a number"):
        load_workbook([[1, 2, "=1/0"]], "#DIV/0!", formula_type="e")


def test_overflowing_duration_names_its_row(load_workbook):
    with pytest.raises(InputError, match="sheet 'Sheet', row 4: a cell formatted as a duration"):
        load_workbook([[0, 1], [1, 1e10]], number_format="[h]:mm:ss")
