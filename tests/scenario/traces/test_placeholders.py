"""Ends far in the future that stand for a missing end."""

from datetime import datetime, timedelta

import pytest
from trace_logs import get_duration_hours

from sliceward.errors import InputError
from sliceward.scenario.trace import RequestStatus


def build_log(first_end, second_end=""):
    return [
        "arrival,end,class",
        f"2026-03-01 00:00,{first_end},vm",
        f"2026-03-01 04:00,{second_end},vm",
        "2026-03-01 10:00,2026-03-01 11:00,vm",
    ]


@pytest.mark.parametrize("end", ["2026-03-01 12:00", "2027-03-01", "2041-03-01"])
def test_late_end_is_kept_and_extends_no_other_row(load_log, end):
    logged = (datetime.fromisoformat(end) - datetime(2026, 3, 1)) / timedelta(hours=1)
    assert get_duration_hours(load_log(build_log(end))) == pytest.approx([logged, 6, 1])


@pytest.mark.parametrize(
    "ends", [("2099-12-31", ""), ("2050-01-01", "9999-12-31"), ("2038-01-19 03:14:07",) * 2]
)
def test_placeholder_end_counts_as_missing(load_log, ends):
    scenario = load_log(build_log(*ends))
    assert get_duration_hours(scenario) == pytest.approx([10, 6, 1])
    assert scenario.trace.status.tolist() == [RequestStatus.ACTIVE, RequestStatus.ACTIVE, RequestStatus.ENDED]


@pytest.mark.parametrize("max_date", ["9999-12-31 00:00:00", "9999-12-31 23:59:59", "2999-01-01 00:00:00"])
def test_maximum_database_date_counts_as_missing_end(read_trace, max_date):
    text = "arrival,end,class\n2026-01-01 00:00:00,{},embb\n2026-01-01 01:00:00,2026-01-01 02:00:00,embb\n"
    trace, reference = read_trace(text.format(max_date)), read_trace(text.format(""))
    assert trace.status.tolist() == [RequestStatus.ACTIVE, RequestStatus.ENDED]
    assert trace.duration.tolist() == reference.duration.tolist()


def test_placeholder_unix_timestamp_counts_as_missing_end(load_log):
    scenario = load_log(["arrival,end,class", "1772323200,4102444800,vm", "1772330400,1772334000,vm"])
    assert get_duration_hours(scenario) == pytest.approx([2, 1])


def test_duration_computed_from_placeholder_end_is_ignored(load_log):
    lines = ["2026-01-01,2099-12-31,648648", "2026-01-01,2099-12-31,30", "2026-01-02,,1"]
    assert get_duration_hours(load_log(["arrival,end,duration", *lines])) == pytest.approx([24, 30, 1])


def test_placeholder_end_contradicts_ended_status(load_log):
    with pytest.raises(InputError, match="line 2, column 'end': '2099-12-31' is a placeholder"):
        load_log(["arrival,end,status", "2026-01-01,2099-12-31,ended"])
