"""The conversion of times to integer ticks."""

from fractions import Fraction

import pytest
from trace_logs import HEADER, convert_to_hours

from sliceward.scenario.schema import SECONDS_PER_UNIT


@pytest.mark.parametrize(("unit", "per_hour"), [("second", 3600), ("hour", 1), ("month", Fraction(1, 730))])
def test_equal_times_have_equal_ticks_in_every_unit(read_trace, unit, per_hour):
    trace = read_trace(HEADER + "0.1,0.2,embb\n0.3,0,embb\n", time_unit=unit)
    assert (trace.arrival.tolist(), trace.duration.tolist()) == ([1e14, 3e14], [2e14, 0])
    assert trace.ticks_per_unit == 10**15 * per_hour


@pytest.mark.parametrize(
    ("latest", "decimals"), [("2", 15), ("2.001", 14), ("0", 15), ("1e-9", 24), ("1e18", -3), ("1e-300", 100)]
)
def test_tick_length_scales_with_latest_arrival(read_trace, latest, decimals):
    trace = read_trace(f"{HEADER}0,4000,embb\n{latest},1,embb\n")
    assert trace.ticks_per_unit == Fraction(10) ** decimals
    assert convert_to_hours(trace, trace.duration)[0] == pytest.approx(4000, rel=1e-15)


@pytest.mark.parametrize("trace_unit", ["day", "week", "month"])
@pytest.mark.parametrize("scenario_unit", ["second", "hour", "week"])
def test_window_is_integer_tick_count_in_any_units(load_with_overrides, trace_unit, scenario_unit):
    settings = {"time_unit": scenario_unit, "trace.time_unit": trace_unit, "admission.window": 0.5}
    scenario = load_with_overrides(["arrival,duration,class", "0.1,0.2,a", "0.3,1,a", "900,1,a"], **settings)
    trace = scenario.trace
    assert (scenario.ticks_per_unit / 2).denominator == 1
    assert trace.arrival[0] + trace.duration[0] == trace.arrival[1]
    assert (
        int(trace.arrival[2]) / scenario.ticks_per_unit * SECONDS_PER_UNIT[scenario_unit]
        == 900 * SECONDS_PER_UNIT[trace_unit]
    )
