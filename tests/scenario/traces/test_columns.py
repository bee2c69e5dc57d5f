"""Column mapping, ids, null values and row order."""

import pickle

import numpy as np
import pytest
from trace_logs import HEADER, convert_to_hours

from sliceward.errors import InputError
from sliceward.scenario import load


def test_columns_can_be_renamed_and_ignored(read_trace, get_load_error):
    text = "Start Time,end,class,status\n1,3,embb,Running\n"
    trace = read_trace(text, columns={"arrival": "start time", "duration": "end", "status": ""})
    assert (convert_to_hours(trace, trace.duration), trace.status) == ([3], None)
    assert "unknown name 'arival'; did you mean 'arrival'?" in get_load_error(
        text, columns={"arival": "Start Time"}
    )
    assert "did you mean 'Start Time'?" in get_load_error(text, columns={"arrival": "start_time"})


def test_class_column_is_optional_only_with_one_class(load_log):
    scenario = load_log(["Requests by arrival", "arrival,duration", "0,900", "300,1200", "600,2400"])
    assert scenario.trace.slice_class.tolist() == [0, 0, 0]
    with pytest.raises(InputError, match="has no column 'class'"):
        load(scenario.spec.model_dump(exclude_defaults=True) | {"slices": {"a": {}, "b": {}}})


def test_sort_is_stable_and_row_index_is_default_id(read_trace):
    trace = read_trace(HEADER + "2,1,embb\n1,1,embb\n" * 20)
    assert trace.list_request_ids(0, 40) == [str(row) for row in [*range(1, 40, 2), *range(0, 40, 2)]]


def test_ids_are_text_and_survive_pickling(read_trace):
    trace = read_trace("id," + HEADER + '1e3,3,1,embb\n,2,1,embb\n"é, ""a""\n\\b",1,1,embb\n')
    assert pickle.loads(pickle.dumps(trace)).list_request_ids(0, 3) == ['é, "a"\n\\b', "1", "1e3"]


def test_training_count_has_no_rounding_error(read_trace):
    assert read_trace(HEADER + "1,1,embb\n" * 100, train=0.29).training_count == 29


def test_null_values_are_empty_cells(load_log):
    def build_log(first, second):
        return [
            "arrival,end,duration,id,status,site,fee,cpu",
            "2026-03-01T08:00:00,2026-03-01T09:00:00,1,a,ended,pool,2,3",
            "2026-03-01T08:30:00" + f",{first}" * 7,
            "2026-03-01T08:40:00" + f",{second}" * 7,
        ]

    expected = load_log(build_log("", "")).trace
    actual = load_log(build_log(" UNKNOWN", "-1"), null_values=["Unknown", -1]).trace
    assert actual.list_request_ids(0, 3) == expected.list_request_ids(0, 3)
    for column in ("duration", "status", "site", "fee", "demand"):
        np.testing.assert_equal(getattr(actual, column), getattr(expected, column))


@pytest.mark.parametrize("end", ["Unknown", "0"])
def test_invalid_end_error_suggests_null_values(load_log, end):
    with pytest.raises(InputError, match=rf"line 2, column 'end': '{end}' .*trace\.null_values"):
        load_log(["arrival,end", f"5,{end}"])


def test_null_values_do_not_apply_to_arrival(load_log):
    assert load_log(["arrival,end", "0,0", "1,2"], null_values=[0]).trace.status.tolist() == [1, 0]


@pytest.mark.parametrize("null", ["NULL", " null ", r"\N"])
def test_database_null_is_empty_cell(read_trace, null):
    log = "arrival,end,class,cpu\n2026-01-01 10:00,2026-01-01 12:00,embb,{0}\n2026-01-01 11:00,{0},embb,2\n"
    empty, exported = read_trace(log.format("")), read_trace(log.format(null))
    np.testing.assert_equal(
        (exported.duration, exported.status, exported.demand), (empty.duration, empty.status, empty.demand)
    )
