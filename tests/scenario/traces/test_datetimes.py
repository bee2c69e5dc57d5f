"""Date-time formats, the order of their fields, and numbers that represent dates."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from trace_logs import HEADER, SLICES, get_epoch_microseconds

from sliceward.errors import InputError

START = datetime(2026, 1, 1, tzinfo=UTC)


def get_first_times(scenario):
    """The first request's arrival and duration."""
    trace = scenario.trace
    return [float(int(ticks[0]) / trace.ticks_per_unit) for ticks in (trace.arrival, trace.duration)]


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-13T14:05:00Z",
        "2026-01-13 14:05",
        "2026-01-13T15:05:00.000+01:00",
        "2026-01-13 09:05:00 -0500",
        "2026-01-13 19:35 GMT+5:30",
        "2026-01-13 14:05:00 UTC",
        "2026-01-13 15:05:00 Europe/Berlin",
        "20260113T140500Z",
        "20260113T1505+0100",
        "2026/1/13 14:05:00",
        "13.01.2026 14:05",
        "13/01/2026 14:05",
        "1/13/26 2:05 PM",
        "13-Jan-2026 14:05",
        "January 13, 2026, 2:05 pm",
        "Tue, 13 Jan 2026 14:05:00 GMT",
    ],
)
def test_datetime_formats_parse_to_same_timestamp(read_trace, text):
    trace = read_trace(f"arrival;end;class\n{text};2026-01-14;embb\n")
    assert trace.arrival[0] == get_epoch_microseconds(2026, 1, 13, 14, 5)
    assert trace.duration[0] == (9 * 60 + 55) * 60e6
    assert trace.ticks_per_unit == 3600 * 10**6


def test_missing_time_zone_is_utc_regardless_of_local_zone(tmp_path):
    (tmp_path / "log.csv").write_text(HEADER + "2026-01-13 14:05:00,1,embb\n13 Jan 2026 14:05,1,embb\n")
    document = {"pool": {"cpu": 9}, "slices": SLICES, "trace": {"file": str(tmp_path / "log.csv")}}
    code = f"from sliceward.scenario.loading import load; print(load({document}).trace.arrival.tolist())"
    output = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "TZ": "Asia/Tokyo"})
    assert json.loads(output) == [get_epoch_microseconds(2026, 1, 13, 14, 5)] * 2


def test_ambiguous_date_requires_date_order_or_unambiguous_row(read_trace, get_load_error):
    text = HEADER + "01/01/2026,1,embb\n01/02/2026,1,embb\n"
    assert "line 3, column 'arrival': '01/02/2026' is ambiguous; set trace.date_order" in get_load_error(text)
    assert read_trace(text, date_order="dmy").arrival[1] == get_epoch_microseconds(2026, 2, 1)
    assert read_trace(text + "12/25/2026,1,embb\n").arrival[1] == get_epoch_microseconds(2026, 1, 2)
    assert read_trace(text.replace("/", ".")).arrival[1] == get_epoch_microseconds(2026, 2, 1)


@pytest.mark.parametrize(
    "layout",
    [
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M:%S",
        "%d/%m/%Y, %H:%M",
        "%d.%m.%Y %H:%M",
        "%d-%m-%Y %I:%M:%S%p",
        "%Y/%m/%d %H:%M",
    ],
)
def test_date_order_is_inferred_from_rows_beyond_head(load_with_overrides, layout):
    timestamps = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=17 * step) for step in range(3000)]
    cells = [timestamp.strftime(layout) for timestamp in timestamps]
    cells[-2] = timestamps[-2].strftime("%d %b %Y %H:%M")
    cells[-1] = timestamps[-1].strftime(layout.replace("/%Y", "/%y"))
    trace = load_with_overrides(["arrival;duration;class", *(f"{cell};1;a" for cell in cells)]).trace
    assert trace.arrival.tolist() == [timestamp.timestamp() * 1e6 for timestamp in timestamps]


@pytest.mark.parametrize(("year_first", "day_first"), [("%y.%m.%d", "%d.%m.%y"), ("%y-%b-%d", "%d-%b-%y")])
def test_two_digit_year_is_not_read_as_day(load_log, year_first, day_first):
    timestamps = [START + timedelta(days=days) for days in (0, 1, 20, 400)]
    expected = [timestamp.timestamp() * 1e6 for timestamp in timestamps]

    def load_arrivals(layout, **trace):
        lines = [f"{timestamp.strftime(layout)} 00:00,1" for timestamp in timestamps]
        return load_log(["arrival,duration", *lines], **trace).trace.arrival.tolist()

    with pytest.raises(InputError, match=r"line 2, column 'arrival': .* is ambiguous; set trace.date_order"):
        load_arrivals(year_first)
    assert load_arrivals(year_first, date_order="ymd") == load_arrivals(day_first) == expected


@pytest.mark.parametrize(
    "text", ["2026-02-30", "2026-01-13 13:00 PM", "2026-01-13 10:00 BST", "infinity", "7"]
)
def test_invalid_date_error_names_line(get_load_error, text):
    message = get_load_error(f"{HEADER}2026-01-01,1,embb\n2026-01-02,1,embb\n{text},1,embb\n")
    assert f"line 4, column 'arrival': {text!r} is not a date-time" in message


def test_invalid_date_beyond_head_error_names_line(load_with_overrides):
    lines = ["arrival,duration,class", *["1/31/2026 14:05,1,a"] * 300, "2/30/2026 14:05,1,a"]
    with pytest.raises(InputError, match="line 302, column 'arrival': '2/30/2026 14:05' is not a date-time"):
        load_with_overrides(lines)


@pytest.mark.parametrize(
    "row",
    [
        "20260131,20260201.0",
        "31012026,01022026",
        "202601310000,20260201000000",
        "1769817600,1769904000",
        "1769817600000,1769904000000",
        "1769817600000000,1769904000000000",
    ],
)
def test_compact_dates_and_unix_timestamps_are_detected(load_with_overrides, row):
    assert get_first_times(load_with_overrides(["arrival,end,class", f"{row},a"])) == [1769817600 / 3600, 24]


@pytest.mark.parametrize(
    ("arrival", "key", "value", "expected"),
    [
        ("46035.5", "time_unit", "day", [46035.5 * 24, 48]),
        ("1769817600", "time_unit", "second", [1769817600 / 3600, 2 / 3600]),
        ("1769817600000", "time_unit", "millisecond", [1769817600 / 3600, 2 / 3600_000]),
        ("2.02601E13", "time_unit", "hour", [2.02601e13, 2]),
        ("2026013100", "date_order", "ymd", [1769817600 / 3600, 2]),
    ],
)
def test_ambiguous_numeric_arrival_requires_setting(load_with_overrides, arrival, key, value, expected):
    lines = ["arrival,duration,class", f"{arrival},2,a"]
    with pytest.raises(InputError, match=f"line 2, column 'arrival': '{arrival}' .*{key} to \"{value}\""):
        load_with_overrides(lines)
    assert get_first_times(load_with_overrides(lines, **{f"trace.{key}": value})) == expected


@pytest.mark.parametrize(
    ("arrival", "settings"),
    [
        (12902960, {}),
        (20261399, {}),
        (1769817600, {"time_unit": "second"}),
        (20260131, {"trace.time_unit": "hour"}),
    ],
)
def test_other_large_arrivals_parse_as_numbers(load_with_overrides, arrival, settings):
    assert get_first_times(load_with_overrides(["arrival,duration,class", f"{arrival},2,a"], **settings)) == [
        arrival,
        2,
    ]
