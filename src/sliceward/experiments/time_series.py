"""A policy's `time_series` and `booked_ahead` in results.json, and the outages that the report marks."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.evaluation.time_series import TimeSeries
from sliceward.scenario import Scenario
from sliceward.scenario.schema import SECONDS_PER_UNIT

_SHARE_DECIMAL_PLACES = 6


def summarize_time_series(scenario: Scenario, replications: Sequence[TimeSeries]) -> dict[str, list[Any]]:
    """Return the mean of each series over `replications`. A share is a ratio of those means, or None."""
    means = _average_columns(replications)
    shares = {
        "utilization": _list_shares(means.pop("used_time"), means["end"] - means["start"]),
        "acceptance": _list_shares(means["admitted"], means["requests"]),
    }
    columns = {key: values.tolist() for key, values in means.items()} | shares
    if scenario.trace and scenario.trace.has_timestamps:
        seconds = (means["start"] * SECONDS_PER_UNIT[scenario.spec.time_unit]).round(3).tolist()
        return {"date": [datetime.fromtimestamp(time, UTC).isoformat() for time in seconds]} | columns
    return columns


def summarize_bookings(replications: Sequence[TimeSeries]) -> dict[str, list[Any]]:
    shares = _average_columns(replications)["utilization"]
    return {"time": replications[0]["time"], "utilization": _list_shares(shares, np.ones_like(shares))}


def describe_outages(scenario: Scenario) -> list[dict[str, Any]]:
    """Return the `[[outages]]`, with times as in the time series."""
    ticks_per_unit = float(scenario.ticks_per_unit)
    return [
        ({"link": list(spec.link)} if spec.link else {"node": spec.node})
        | {
            "start": outage.start / ticks_per_unit,
            "end": outage.end / ticks_per_unit,
            "planned": spec.planned,
        }
        for spec, outage in zip(scenario.spec.outages, scenario.outages, strict=True)
    ]


def _average_columns(replications: Sequence[TimeSeries]) -> dict[str, FloatVector]:
    return {key: np.mean([series[key] for series in replications], axis=0) for key in replications[0]}


def _list_shares(parts: FloatVector, totals: FloatVector) -> list[float | None]:
    shares = (parts / np.where(totals > 0, totals, np.nan)).round(_SHARE_DECIMAL_PLACES)
    return [None if np.isnan(share) else share for share in shares.tolist()]
