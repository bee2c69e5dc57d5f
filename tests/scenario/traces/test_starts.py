"""The columns `start` and `duration_known`."""

from decimal import Decimal

import numpy as np
import pytest
from trace_logs import convert_to_hours, get_duration_hours

import sliceward
from sliceward.errors import InputError


def get_lead_hours(scenario):
    return convert_to_hours(scenario.trace, scenario.trace.start - scenario.trace.arrival)


@pytest.mark.parametrize(
    "lines",
    [
        ["arrival,start,duration", "2,,3", "1,25,2"],
        ["arrival,start,end", "2,,5", "1,25,27"],
        ["arrival,start,duration,end", "2,2,3,5", "1,25,2,"],
        ["arrival,start,duration", "2026-03-01 02:00,,3", "2026-03-01 01:00,2026-03-02T02:00:00+01:00,2h"],
        [
            "arrival,start,end",
            "01.03.2026 02:00,,01.03.2026 05:00",
            "01.03.2026 01:00,02.03.2026 01:00,02.03.2026 03:00",
        ],
    ],
)
def test_duration_counts_from_start_and_rows_are_sorted_by_arrival(load_log, lines):
    scenario = load_log(lines)
    assert (get_lead_hours(scenario), get_duration_hours(scenario)) == ([24, 0], [2, 3])
    assert not any("disagree" in note for note in scenario.notes)


def test_each_end_equals_the_next_start_far_after_the_last_arrival(load_log):
    rows = [f"0.001,{Decimal('7000.1') + Decimal('0.2') * index},0.2" for index in range(200)]
    trace = load_log(["arrival,start,duration", *rows]).trace
    assert (trace.start + trace.duration)[:-1].tolist() == trace.start[1:].tolist()


def test_start_is_not_read_if_ignored_or_mapped_to_another_column(load_log):
    ignored = load_log(["arrival,start,end", "1,soon,9"], columns={"start": ""})
    mapped = load_log(["start,end", "1,9"], columns={"arrival": "start"})
    for scenario in (ignored, mapped):
        assert (scenario.trace.start, get_duration_hours(scenario)) == (None, [8])
    with pytest.raises(InputError, match=r"line 2, column 'start': 'soon' is not a .*columns.start = \"\""):
        load_log(["arrival,start,end", "1,soon,9"])


def test_start_before_arrival_is_ignored_with_a_note(load_log):
    scenario = load_log(["arrival,start,end", "5,-1,9"])
    assert (scenario.trace.start, get_duration_hours(scenario)) == (None, [4])
    assert "1 request whose start was ignored" in scenario.notes[0]


def test_start_at_the_end_of_the_window_is_no_reservation(load_with_overrides):
    lines = ["arrival,start,end", "0.05,0.1,1.1", "0.2,0.3,1.3"]
    scenario = load_with_overrides(lines, **{"admission.window": 0.1})
    assert (scenario.has_reservations, get_duration_hours(scenario)) == (False, [1, 1])
    scenario = load_with_overrides([*lines, "0.3,0.5,1.5"], **{"admission.window": 0.1})
    assert get_lead_hours(scenario) == [0, 0, 0.2]


def test_end_before_start_needs_a_status_that_explains_it(load_log):
    scenario = load_log(
        ["arrival,start,end,status", "0,10,14,ended", "1,10,2,rejected", "2,10,3,ended"],
        rejected_durations="logged",
    )
    assert get_duration_hours(scenario)[::2] == [4, 0]
    assert get_duration_hours(scenario)[1] in (4, 0)
    assert "1 reservation that ended before the start" in scenario.notes[0]
    with pytest.raises(InputError, match="line 2, column 'end': '3' is before the start"):
        load_log(["arrival,start,end", "2,10,3"])


def test_active_row_without_an_end_overlaps_every_reservation_unless_its_duration_is_hidden(load_log):
    rows = ["0,,,active,true", "0,,,active,false", "1,,5,active,true", "2,50,1,reserved,true"]
    scenario = load_log(["arrival,start,duration,status,duration_known", *rows])
    assert get_duration_hours(scenario) == pytest.approx([50, 2, 5, 1])


def test_end_long_after_the_last_arrival_is_no_placeholder_if_its_start_is_too(load_log):
    scenario = load_log(["arrival,start,end", "2026-01-01,2050-01-01,2050-01-02"])
    assert get_duration_hours(scenario) == [24]


def test_only_hidden_durations_are_censored_for_training(load_log):
    rows = ["0,20,30,false", "0,,40,TRUE", "0,,50,no", "10,,0,0", "11,,1,1"]
    scenario = load_log(["arrival,start,duration,duration_known", *rows], train=0.8)
    training = scenario.training_trace
    assert training.is_duration_known.tolist() == [False, True, False, False]
    assert convert_to_hours(training, training.duration) == pytest.approx([30, 40, 10, 0])
    assert scenario.mean_durations == pytest.approx([80 / 3])
    assert scenario.mean_lead_times == pytest.approx([5])


@pytest.mark.parametrize("cell", ["", "maybe"])
def test_duration_known_must_be_true_or_false(load_log, cell):
    with pytest.raises(InputError, match=r"line 3, column 'duration_known': .*write true or false"):
        load_log(["arrival,duration,duration_known", "0,1,true", f"1,1,{cell}"])


def test_reservation_made_before_the_log_began_is_carried_over(load_log):
    assert load_log(["arrival,start,duration", "-9,3,1", "-5,-2,4", "0,,1"]).trace.carried_over_count == 2


def test_hotel_bookings_load_as_reservations(shared):
    [path] = (shared / "data/bookings").glob("*.toml")
    trace = sliceward.load(path).trace
    dates = np.loadtxt(
        path.with_name("bookings.csv"), "datetime64[us]", delimiter=",", skiprows=1, usecols=(0, 1, 2)
    )
    assert np.array_equal(
        np.c_[trace.arrival, trace.start, trace.start + trace.duration], dates.astype(float)
    )
