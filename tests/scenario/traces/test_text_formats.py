"""CSV, JSON Lines and gzip as tools write them, and stray quotes."""

import csv
import gzip
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_logs import RECORDS, REFERENCE_CSV, assert_matches_records, format_json_lines

from sliceward.errors import InputError

CSV_VARIANTS = {
    "reference": REFERENCE_CSV,
    "tabs": REFERENCE_CSV.replace(",", "\t"),
    "semicolons": REFERENCE_CSV.replace(",", ";"),
    "decimal commas": REFERENCE_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', REFERENCE_CSV),
    "thousands": REFERENCE_CSV.replace("1250.25", '"1,250.25"'),
    "german thousands": REFERENCE_CSV.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "windows": "\ufeff" + REFERENCE_CSV.replace("\n", "\r\n"),
    "mixed line endings": REFERENCE_CSV.replace("\n", "\r\n", 2),
    "case and spaces": REFERENCE_CSV.replace("arrival", "ARRIVAL\xa0")
    .replace("embb", "eMBB")
    .replace(",", " , "),
    "empty rows": "\n" + REFERENCE_CSV.replace("\n", "\n\n,,,,\n  \n,\n"),
    "title": 'Requests by arrival, class and "site\n\n' + REFERENCE_CSV,
    "comma in a header": REFERENCE_CSV.replace(",", ";").replace("\n", ";notes, if any\n"),
    "line break in a header": REFERENCE_CSV.replace("\n", ',"two\nlines"\n'),
    "sql in a header": REFERENCE_CSV.replace("\n", ",x'); DROP TABLE cells; --\n"),
    "unsorted": "".join(np.array(REFERENCE_CSV.splitlines(keepends=True))[[0, 3, 1, 2]]),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_parse_identically(read_trace, variant):
    assert_matches_records(read_trace(CSV_VARIANTS[variant]))


def test_json_lines_accept_bom_crlf_and_varying_keys(read_trace):
    text = "\ufeff" + format_json_lines(RECORDS).replace("arrival", " Arrival", 1).replace("\n", "\r\n\r\n")
    assert_matches_records(read_trace(text, "log.jsonl"))


def test_gzipped_text_is_decompressed(read_trace):
    assert_matches_records(read_trace(gzip.compress(REFERENCE_CSV.encode()), "log.csv.gz"))
    assert_matches_records(read_trace(gzip.compress(format_json_lines(RECORDS).encode()), "log.jsonl.gz"))


@pytest.mark.parametrize("name", ["it's.csv", "log[1].csv", "log*.csv", "class=urllc/log.csv"])
def test_file_name_is_not_parsed_as_glob_sql_or_partition(read_trace, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / "log1.csv").write_text(REFERENCE_CSV + "9,9,9,embb,9\n")
    assert_matches_records(read_trace(REFERENCE_CSV, name))


@pytest.mark.parametrize(
    ("column", "opening", "closing", "last_row"),
    [(3, '"', '"', 30), (3, '"', '"', 6), (0, '"', '"', 9), (1, '"rack', '19"', 9)],
)
def test_stray_quote_error_names_line(load_log, column, opening, closing, last_row):
    rows = [["a", "b", str(index), "c", "1"] for index in range(40)]
    rows[5][column], rows[last_row][column] = opening, closing
    with pytest.raises(InputError, match=rf"line 7, column 'note{column}': a quote .* line {last_row + 2};"):
        load_log(["note0,note1,arrival,note3,duration", *map(",".join, rows)])


@pytest.mark.parametrize("second_mark", ['"', ""])
def test_ditto_mark_in_last_column_error_names_line(load_log, second_mark):
    with pytest.raises(InputError, match="line 3, column 'note': a quote"):
        load_log(["arrival,duration,note", "0,1,", '1,1,"', f"2,1,{second_mark}", "3,1,"])


@settings(max_examples=5)
@given(st.lists(st.text('ab ,"\n', max_size=20), min_size=10, max_size=30))
def test_multiline_quoted_text_is_accepted(load_log, notes):
    text = io.StringIO()
    csv.writer(text).writerows([index, 1, note] for index, note in enumerate(notes))
    assert len(load_log(["arrival,duration,note", text.getvalue()]).trace) == len(notes)
