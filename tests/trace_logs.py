"""A reference log in CSV and as records, and conversions for asserting on a Trace."""

import json
from datetime import UTC, datetime

import numpy as np

SLICES = {"embb": {"demand": {"cpu": 1}}, "urllc": {"demand": {"cpu": 2}}}
TWO_FUNCTIONS = [{"name": "a", "demand": {"cpu": 1}}, {"name": "b", "demand": {"cpu": 2}}]
HEADER = "arrival,duration,class\n"
REFERENCE_CSV = "id,arrival,duration,class,cpu\n007,0.5,1250.25,embb,\n8,2,0,urllc,1.5\nx y,3.125,4,embb,3\n"
RECORDS = [
    {"id": "007", "arrival": 0.5, "duration": 1250.25, "class": "embb", "cpu": None},
    {"id": 8, "arrival": 2, "duration": 0, "class": "urllc", "cpu": 1.5},
    {"id": "x y", "arrival": 3.125, "duration": 4, "class": "embb", "cpu": 3},
]


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def convert_to_hours(trace, ticks):
    """Return the array `ticks` in the scenario's time unit, the hour, without intermediate rounding."""
    return [float(int(tick) / trace.ticks_per_unit) for tick in ticks]


def get_duration_hours(scenario):
    return (scenario.trace.duration / float(scenario.ticks_per_unit)).tolist()


def get_epoch_microseconds(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp() * 1e6


def assert_matches_records(trace):
    assert trace.list_request_ids(0, 9) == ["007", "8", "x y"]
    assert convert_to_hours(trace, trace.arrival) == [0.5, 2, 3.125]
    assert convert_to_hours(trace, trace.duration) == [1250.25, 0, 4]
    assert trace.slice_class.tolist() == [0, 1, 0]
    np.testing.assert_equal(trace.demand["cpu"], [np.nan, 1.5, 3])
