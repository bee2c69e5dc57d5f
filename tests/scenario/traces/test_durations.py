"""Durations with explicit units."""

from datetime import time, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trace_logs import HEADER, convert_to_hours, get_duration_hours

from sliceward.errors import InputError

DURATION_FORMATS = [
    "{d}-{h:02}:{m:02}:{s:02}",
    "{d}.{h:02}:{m:02}:{s:02}",
    "+{d:02} {h:02}:{m:02}:{s:02}.000000",
    "{d}:{h:02}:{m:02}:{s:02}",
    "{d} days, {h}:{m:02}:{s:02}",
    "{d}d {h:02}:{m:02}:{s:02}",
    "P{d}DT{h}H{m}M{s}S",
    "{d}d{h}h{m}m{s}s",
    "{d} days, {h} hours {m} min {s} sec",
]


def test_durations_with_units_override_time_unit(read_trace, get_load_error, write_workbook):
    cells = ["01:30:00", "36:00:00", "0 days 00:00:04.5", "2 days", "30"]
    trace = read_trace(HEADER + "".join(f"1000,{cell},embb\n" for cell in cells), time_unit="minute")
    assert convert_to_hours(trace, trace.duration) == [1.5, 36, 4.5 / 3600, 48, 0.5]
    durations = [timedelta(hours=2), timedelta(hours=30), time(1, 30)]
    trace = read_trace(
        name=write_workbook(log=[HEADER.split(","), *([1000, duration, "embb"] for duration in durations)])
    )
    assert convert_to_hours(trace, trace.duration) == [2, 30, 1.5]
    assert "'1:30' is not a number, nor hours, minutes and seconds" in get_load_error(
        HEADER + "1,1:30,embb\n"
    )


@settings(max_examples=3)
@given(st.lists(st.integers(0, 10**8), min_size=10, max_size=20))
def test_duration_formats_round_trip(load_log, durations):
    cells = [
        layout.format(d=duration // 86400, h=duration // 3600 % 24, m=duration // 60 % 60, s=duration % 60)
        for duration in durations
        for layout in DURATION_FORMATS
    ]
    trace = load_log(["arrival,duration", *(f'2026-01-01,"{cell}"' for cell in cells)]).trace
    assert trace.duration.tolist() == [duration * 1e6 for duration in durations for _ in DURATION_FORMATS]


def test_durations_may_omit_fields(load_log):
    expected = {
        "3-04:10:00": 76 + 1 / 6,
        "3-04:30": 76.5,
        "PT1.5H": 1.5,
        "P1W": 168,
        "90 min": 1.5,
        "2 days": 48,
    }
    scenario = load_log(["arrival,duration", *(f"1000,{cell}" for cell in expected)])
    assert get_duration_hours(scenario) == pytest.approx(list(expected.values()))


@pytest.mark.parametrize("cell", ["3-25:00:00", "P1M", "P", "1-2", "1_0:00:00"])
def test_malformed_duration_is_rejected(load_log, cell):
    with pytest.raises(InputError, match=f"'{cell}' is not a number"):
        load_log(["arrival,duration", f"0,{cell}"])
