"""Invalid rows and files raise an InputError with their location."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_logs import HEADER, RECORDS, REFERENCE_CSV, SLICES, TWO_FUNCTIONS, format_json_lines

from sliceward.errors import InputError
from sliceward.scenario import limits

VALID_FILES = [
    ("log.csv", REFERENCE_CSV),
    (
        "log.csv",
        "arrival;end;class;status\n13.01.2026 10:00;2026-02-01;embb;ended\n1/2/2026;;embb;rejected\n",
    ),
    ("log.jsonl", format_json_lines([RECORDS[1], {**RECORDS[0], "functions": TWO_FUNCTIONS}])),
]
SPLICES = st.sampled_from([bytes([byte]) for byte in b"\0\xff\"',;\t\r\n -.e9{[\\"] + [b"", b"nan", b"1e999"])
EDITS = st.lists(st.tuples(st.integers(0, 300), st.integers(0, 4), SPLICES), min_size=1, max_size=3)


@pytest.mark.parametrize(
    ("row", "column", "expected_message"),
    [
        ("1,2,embbb,,,", "class", "unknown class 'embbb'; did you mean 'embb'?"),
        ("1,2,,,,", "class", "is empty"),
        (",,,,,only a note", "class", "is empty"),
        ("1,2,bare,,,", "class", "'bare' states no demand or functions"),
        (",2,embb,,,", "arrival", "is empty"),
        ("1,2,embb,,-1,", "cpu", "'-1' is negative"),
        ("-2e18,2,embb,,,", "arrival", "'-2e18' is below the limit"),
        ("soon,2,embb,,,", "arrival", "'soon' is not a number"),
        ("2026-01-01,2,embb,,,", "arrival", "'2026-01-01' is not a number"),
        ("1,NaN,embb,,,", "End", "'NaN' is not a number"),
        ("1,inf,embb,,,", "End", "'inf' is above the limit"),
        ("1,2,embb,,2e18,", "cpu", "'2e18' is above the limit"),
        ("3,2,embb,,,", "End", "'2' is before the arrival"),
        ("1,,embb,ended,,", "End", "is empty, but the status is 'ended'"),
        ("1,2,embb,endet,,", "status", "unknown status 'endet'; under [trace.statuses], say whether"),
        ("1,2,pair,,4,", "cpu", "'4' cannot override the demand of several functions"),
        ("1,2,embb", "status", "the header has 6 fields, but this row has 3"),
        ("1,2,embb,,,a,b", "note", "the header has 6 fields, but this row has 7"),
        ('1,2,"embb,,,', "status", "the header has 6 fields, but this row has 3"),
    ],
)
def test_invalid_csv_row_error_names_line_and_column(get_load_error, row, column, expected_message):
    preamble = 'Title\narrival,End,class,status,cpu,note\n\n5,6,bare,,1,"two\nlines"\n,,,,,\n'
    slices = {**SLICES, "bare": {}, "pair": {"functions": TWO_FUNCTIONS}}
    message = get_load_error(f"{preamble}{row}\n0,1,embb,,,\n", slices=slices)
    assert f"log.csv: line 7, column {column!r}: {expected_message}" in message


@pytest.mark.parametrize(
    ("line_end", "expected_message"),
    [
        (', "functions": [{"name": "a", "demand": {"cpu": -1}}]}', "'functions': functions[0].demand.cpu"),
        (', "functions": [{"name": "a", "demand": {"cpus": 1}}]}', "'functions': demands the unknown"),
        (', "functions": []}', "'functions': functions: must not be empty"),
        (', "fee": true}', "'fee': 'true' is not a number"),
        (', "fee": NaN}', "'fee': 'NaN' is not a number"),
        ("", "46: Expecting ',' delimiter"),
    ],
)
def test_invalid_json_row_error_names_line_and_column(get_load_error, line_end, expected_message):
    start = '{"arrival": 1, "duration": 1, "class": "embb"'
    assert f"log.jsonl: line 3, column {expected_message}" in get_load_error(
        f"{start}}}\n\n{start}{line_end}\n", "log.jsonl"
    )


@pytest.mark.parametrize(
    ("content", "name", "expected_message"),
    [
        (None, "log.csv", "no such file"),
        ("", "log.parquet", "is empty"),
        (" \n\n", "log.csv", "is empty"),
        (HEADER + ",,\n", "log.csv", "has a header but no requests"),
        ("<!DOCTYPE html>\n<html>", "log.csv", "is an HTML"),
        ("arrival,class\n1,embb\n", "log.csv", "has no column 'duration' or 'end'"),
        ("Class," + HEADER + "a,1,1,embb\n", "log.csv", "has two columns named 'class'"),
        (REFERENCE_CSV.encode("utf-16"), "log.csv", "is not UTF-8"),
        (
            (REFERENCE_CSV + "1,1,1,embb,1\n" * 999 + "é,1,1,embb,1\n").encode("latin-1"),
            "log.csv",
            "is not UTF-8",
        ),
        (gzip.compress(REFERENCE_CSV.encode())[:-9], "log.csv.gz", "is not a complete gzip file"),
        ("[1]\n", "log.jsonl", "line 1: write one JSON object on each line"),
        ("{}\n", "log.jsonl", "has no column 'arrival'"),
        (REFERENCE_CSV, "log.xlsx", "is not a readable .xlsx"),
        (REFERENCE_CSV, "log.parquet", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_file(get_load_error, content, name, expected_message):
    assert f"{name}: {expected_message}" in get_load_error(content, name)


@pytest.mark.parametrize("row_count", [4, 400])
def test_row_count_above_limit_is_rejected(get_load_error, monkeypatch, row_count):
    monkeypatch.setattr(limits, "MAX_TRACE_ROWS", 3)
    assert "more than the limit of 3 rows" in get_load_error(HEADER + "1,1,embb\n" * row_count)


@settings(max_examples=40)
@given(st.sampled_from(VALID_FILES), EDITS)
def test_corrupted_file_loads_or_raises_input_error(read_trace, valid_file, edits):
    name, content = valid_file[0], bytearray(valid_file[1].encode())
    for offset, length, splice in edits:
        start = offset % len(content)
        content[start : start + length] = splice
    try:
        trace = read_trace(content, name)
    except InputError:
        return
    assert np.isfinite(trace.arrival + trace.duration).all()
    assert (np.diff(trace.arrival) >= 0).all()
    assert (trace.duration >= 0).all()
    assert len(trace.list_request_ids(0, len(trace))) == len(trace)
