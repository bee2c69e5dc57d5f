"""The durations of active and rejected rows."""

import re

import pytest
from trace_logs import SLICES, convert_to_hours

from sliceward.scenario.trace import RequestStatus


def build_log_with_rejections(*durations):
    ended_rows = "".join(f"{n},{n + 2 + n % 3},embb,ended\n" for n in range(9))
    ends = ("" if duration is None else n + duration for n, duration in enumerate(durations))
    return (
        "arrival,end,class,status\n"
        + ended_rows
        + "".join(f"{n},{end},embb,rejected\n" for n, end in enumerate(ends))
    )


def test_active_rows_end_after_latest_arrival(load_content):
    rows = (
        "1,,embb, Active\n2,5,embb,ENDED\n3,1,embb,active\n4,50,embb,active\n5,90,embb,rejected\n6,,embb,\n"
    )
    loaded = load_content("arrival,duration,class,status\n" + rows)
    assert (loaded.trace.arrival + loaded.trace.duration).tolist() == [
        *(6e14 + 1, 7e14, 6e14 + 1),
        *(54e14, 95e14, 6e14 + 1),
    ]
    assert loaded.trace.status.tolist() == [1, 0, 1, 1, 2, 1]
    assert loaded.notes == ("4 active requests were kept running until the trace stops.",)


def test_statuses_setting_maps_custom_labels(read_trace):
    text = "arrival,duration,class,status\n0,1,embb,DENIED\n1,1,embb,Completed\n2,1,embb,active\n"
    trace = read_trace(text, statuses={"Denied": "rejected", "Completed": "ended"})
    assert trace.status.tolist() == [RequestStatus.REJECTED, RequestStatus.ENDED, RequestStatus.ACTIVE]


def test_missing_end_without_status_is_active(read_trace):
    trace = read_trace("arrival,end,class\n1,,embb\n2,2,embb\n")
    assert (trace.duration.tolist(), trace.status.tolist()) == (
        [1e15 + 1, 0],
        [RequestStatus.ACTIVE, RequestStatus.ENDED],
    )


def test_rejected_durations_are_imputed_from_class(read_trace, get_load_error):
    slices = {**SLICES, "urllc": {**SLICES["urllc"], "duration": {"distribution": "fixed", "mean": 7}}}
    logged = "arrival,duration,class,status\n0,60,embb,ended\n0,120,embb,ended\n0,999,embb,active\n"
    text = logged + "1,,embb,rejected\n" * 40 + "2,,urllc,rejected\n"
    trace = read_trace(text, slices=slices, time_unit="minute")
    assert set(convert_to_hours(trace, trace.duration[3:-1])) == {1, 2}
    assert convert_to_hours(trace, trace.duration[-1:]) == [7]
    assert trace.duration.tolist() == read_trace(text, slices=slices, time_unit="minute").duration.tolist()
    assert re.search(r"line 45, column 'duration'.* set slices.urllc.duration", get_load_error(text))


@pytest.mark.parametrize("durations", [(0, 0, 0, 0), (0, 0.001, 0.002, 1)], ids=["zero", "mostly seconds"])
def test_rejection_latency_counts_as_missing_duration(load_content, durations):
    reference, actual = (
        load_content(build_log_with_rejections(*[None] * 4)),
        load_content(build_log_with_rejections(*durations)),
    )
    assert actual.trace.duration.tolist() == reference.trace.duration.tolist()
    assert actual.notes[-1:] == reference.notes


@pytest.mark.parametrize(
    ("durations", "settings"), [((0.001, 1, 7), {}), ((0, 0.001, 0.002), {"rejected_durations": "logged"})]
)
def test_rejected_rows_keep_requested_durations(read_trace, durations, settings):
    trace = read_trace(text := build_log_with_rejections(*durations), **settings)
    assert convert_to_hours(trace, trace.duration[trace.status == RequestStatus.REJECTED]) == list(durations)
    drawn = read_trace(text, rejected_durations="drawn")
    assert set(convert_to_hours(drawn, drawn.duration)) == {2, 3, 4}
