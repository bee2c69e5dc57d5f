"""Parquet's column types and duration units."""

import json

import duckdb
import pytest
from trace_logs import REFERENCE_CSV, assert_matches_records, get_epoch_microseconds

from sliceward.errors import InputError

# What PyArrow stores for a schema of one field, `duration`. The schemas differ only in their last bytes.
ARROW_PREFIX = (
    "/////3gAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAEAAAAUAAAAEAAUAAgABgAHAAwAAAAQABAA"
    "AAAAAAESEAAAACAAAAAEAAAAAAAAAAgAAABkdXJhdGlvbgAA"
)
ARROW_SUFFIXES = {1: "BgAIAAYABgAAAAAAAAA=", 10**3: "AAAEAAQABAAAAAAAAAA="}
ARROW_SUFFIXES |= {10**6: "BgAIAAYABgAAAAAAAgA=", 10**9: "BgAIAAYABgAAAAAAAwA="}
SPARK_KEY = "org.apache.spark.sql.parquet.row.metadata"


def build_spark_metadata(spark_type):
    return {SPARK_KEY: json.dumps({"fields": [{"name": "duration", "type": spark_type}]})}


@pytest.fixture
def load_parquet(load_log, tmp_path):
    def load_parquet(duration, metadata):
        query = f"SELECT TIMESTAMP '2026-01-01' AS arrival, {duration} AS duration"
        options = f"KV_METADATA {metadata or {'writer': 'test'}}"
        duckdb.sql(f"COPY ({query}) TO '{tmp_path / 'log.parquet'}' ({options})")
        return load_log(name="log.parquet")

    return load_parquet


def test_typed_columns_keep_their_values(read_trace, get_load_error, tmp_path):
    (tmp_path / "log.csv").write_text(REFERENCE_CSV)
    duckdb.read_csv(str(tmp_path / "log.csv")).write_parquet(str(tmp_path / "log.parquet"))
    assert_matches_records(read_trace(name="log.parquet"))

    query = "SELECT TIMESTAMPTZ '2026-01-02 03:00:00+01' arrival, {} duration, 'embb' AS class, 7::DOUBLE id"
    duckdb.sql(query.format("0.1::FLOAT")).write_parquet(str(tmp_path / "log.parquet"))
    trace = read_trace(name="log.parquet")
    assert (trace.arrival[0], trace.duration[0]) == (get_epoch_microseconds(2026, 1, 2, 2), 360e6)
    assert trace.list_request_ids(0, 1) == ["7"]

    duckdb.sql(query.format("'nan'::DOUBLE")).write_parquet(str(tmp_path / "log.parquet"))
    assert "row 1, column 'duration': 'nan' is not a number" in get_load_error(name="log.parquet")


@pytest.mark.parametrize(
    ("duration", "metadata", "expected_hours"),
    [
        *(
            (f"{5400 * per_second}::BIGINT", {"ARROW:schema": ARROW_PREFIX + suffix}, 1.5)
            for per_second, suffix in ARROW_SUFFIXES.items()
        ),
        ("5400000000", build_spark_metadata("interval day to second"), 1.5),
        ("2", build_spark_metadata("interval year to month"), 1460),
        ("2", build_spark_metadata("integer"), 2),
        ("INTERVAL '13 months 2 days 30 hours'", {}, 13 * 730 + 78),
        ("TIME '01:30:00'", {}, 1.5),
        ("'01:30:00'::TIME_NS", {}, 1.5),
    ],
)
def test_duration_keeps_its_unit(load_parquet, duration, metadata, expected_hours):
    assert load_parquet(duration, metadata).trace.duration.tolist() == [expected_hours * 3600e6]


def test_corrupt_arrow_schema_is_reported(load_parquet):
    with pytest.raises(InputError, match="corrupt schema"):
        load_parquet("1", {"ARROW:schema": ARROW_PREFIX[:40]})
