"""Means and 95% intervals: over replications, and on a trace also over consecutive blocks of its requests."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from sliceward.evaluation.metrics import CHANGE_METRICS

type Estimate = dict[str, Any]  # mean, low, high and values, as in results.json

_QUANTILE = 0.975  # of a two-sided 95% interval
_NEGLIGIBLE_MARGIN_SHARE = 0.1
_MIN_RELATIVE_RANGE = 1e-12  # blocks that vary by less differ only by rounding
_UNIT_INTERVAL = (0.0, 1.0)
_METRIC_RANGES = {
    **dict.fromkeys(("acceptance", "rejections", "utilization"), _UNIT_INTERVAL),
    **dict.fromkeys(("resource_utilization", "tier_utilization", "link_utilization"), _UNIT_INTERVAL),
    **dict.fromkeys(("efficiency", "running", *CHANGE_METRICS), (0.0, math.inf)),
}
_UNBOUNDED = (-math.inf, math.inf)


def estimate_mean(values: ArrayLike, unobserved: float = 0.0) -> Estimate:
    """Return the mean of the n finite `values`, with the interval mean +- t(0.975, n - 1) * s / sqrt(n).

    `unobserved` is what events too rare to occur in any replication could add to the mean. It is added to the
    half-width, unless it is negligible.
    """
    samples = np.asarray(values, float)
    finite = samples[np.isfinite(samples)]
    mean = low = high = None
    if len(finite):
        mean = float(finite.mean() if np.ptp(finite) else finite[0])
    if mean is not None and len(finite) > 1:
        standard_error = np.sqrt(np.square(finite - mean).sum() / (len(finite) - 1) / len(finite))
        margin = float(stdtrit(len(finite) - 1, _QUANTILE) * standard_error)
        margin += unobserved if unobserved > _NEGLIGIBLE_MARGIN_SHARE * margin else 0
        low, high = mean - margin, mean + margin
    json_values = [float(sample) if np.isfinite(sample) else None for sample in samples]
    estimate = {"mean": mean, "low": low, "high": high, "values": json_values}
    return estimate | {"unobserved": unobserved} if unobserved else estimate


def estimate_trace_mean(values: ArrayLike, blocks: ArrayLike = ()) -> Estimate:
    """Return the mean of `values` with a batch-means interval, or with none if `blocks` do not vary.

    `blocks` are the contributions of k consecutive parts of the trace to the mean, up to a constant. The n
    replications replay the same trace, so their `values` add only the variance of training. The half-width is
    t(0.975, k - 1) * sqrt(k * var(blocks) + var(values) / n).
    """
    result, samples, blocks = estimate_mean(values), np.asarray(values, float), np.asarray(blocks, float)
    has_variation = len(blocks) > 1 and np.ptp(blocks) > _MIN_RELATIVE_RANGE * np.abs(blocks).max()
    margin = 0.0
    if result["mean"] is not None and has_variation:
        training_variance = samples.var(ddof=1) / samples.size if samples.size > 1 else 0
        variance = len(blocks) * blocks.var(ddof=1) + training_variance
        margin = float(stdtrit(len(blocks) - 1, _QUANTILE) * np.sqrt(variance))
    low, high = (result["mean"] - margin, result["mean"] + margin) if margin else (None, None)
    return result | {"low": low, "high": high} | ({"blocks": blocks.tolist()} if len(blocks) else {})


def summarize_replications(replications: Sequence[dict[str, Any]], is_trace: bool = False) -> dict[str, Any]:
    """Return an estimate of each metric in `replications`, with its interval clipped to the metric's range."""

    def summarize_entry(entries: Sequence[Any], limits: tuple[float, float]) -> dict[str, Any]:
        if isinstance(entries[0], dict):
            return {key: summarize_entry([entry[key] for entry in entries], limits) for key in entries[0]}
        result = estimate_trace_mean(entries) if is_trace else estimate_mean(entries)
        if result["low"] is not None:
            result["low"], result["high"] = np.clip([result["low"], result["high"]], *limits).tolist()
        return result

    def summarize_table(tables: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return {
            key: {name: summarize_table([table[key][name] for table in tables]) for name in entry}
            if key == "classes"
            else summarize_entry([table[key] for table in tables], _METRIC_RANGES.get(key, _UNBOUNDED))
            for key, entry in tables[0].items()
        }

    return summarize_table(replications)


def estimate_paired_difference(first: Estimate, second: Estimate) -> Estimate:
    """Estimate `first - second` by pairing replications and blocks, which have common random numbers."""
    values = np.array(first["values"], float) - np.array(second["values"], float)
    if "blocks" in first or "blocks" in second:
        blocks = first.get("blocks", ()), second.get("blocks", ())
        return estimate_trace_mean(values, np.subtract(*blocks) if len(blocks[0]) == len(blocks[1]) else ())
    unobserved = max(first.get("unobserved", 0), second.get("unobserved", 0))
    return estimate_mean(values, unobserved * bool(values.any()))
