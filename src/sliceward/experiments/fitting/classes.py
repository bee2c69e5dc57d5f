"""Fit one slice class: its table in the fitted scenario, and its goodness-of-fit statistics."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from sliceward.arrays import IntVector
from sliceward.errors import InputError
from sliceward.experiments.fitting.arrivals import HOURS_PER_DAY, SIGNIFICANCE_LEVEL, ArrivalSample
from sliceward.experiments.fitting.durations import sample_durations
from sliceward.experiments.fitting.lead_times import fit_lead_times
from sliceward.experiments.fitting.sizes import SizeStatistics, round_significant
from sliceward.scenario import Scenario
from sliceward.scenario.distributions import DurationDistribution
from sliceward.scenario.requests import get_graph_indices
from sliceward.scenario.schema import SECONDS_PER_UNIT
from sliceward.scenario.trace import RequestStatus, Trace

_FITTED_KEYS = ("demand", "functions", "links", "fee", "price", "lead_time", "start_interval")

# Thresholds beyond which a difference from the log is reported as a shortfall.
_MIN_ENDED_COUNT = 100  # the mean of a smaller sample can have an error of 20%
_MAX_DISPERSION = 1.5
_MAX_TAIL_SHARE = 0.2
_MAX_KS_DISTANCE = 0.05
_MAX_DEVIATION = 0.1  # relative to the mean


class ClassFit:
    """The fit of the class at `index` in `scenario.classes` to its rows in `trace`."""

    def __init__(self, scenario: Scenario, trace: Trace, index: int, sizes: SizeStatistics) -> None:
        self._scenario, self._sizes = scenario, sizes
        self.name, self._slice_class = list(scenario.classes.items())[index]
        rows = np.flatnonzero(trace.slice_class == index)
        self._status = np.full(len(rows), RequestStatus.ENDED) if trace.status is None else trace.status[rows]
        self._hours_per_unit = SECONDS_PER_UNIT[scenario.spec.time_unit] / 3600
        hour_ticks = float(trace.ticks_per_unit * 3600 / SECONDS_PER_UNIT[scenario.spec.time_unit])
        self._arrivals = ArrivalSample(trace.arrival[rows] / hour_ticks, *trace.arrival[[0, -1]] / hour_ticks)
        self._rates = self._arrivals.estimate_rates()
        self._graph_indices = np.unique(get_graph_indices(scenario, trace, slice(None))[rows])
        self._site_counts: dict[int, int] = {}  # requests by node index, if the class needs a site
        if trace.site is not None and any(scenario.graphs[g].needs_site for g in self._graph_indices):
            sites, counts = np.unique(trace.site[rows][trace.site[rows] >= 0], return_counts=True)
            self._site_counts = dict(zip(sites.tolist(), counts.tolist(), strict=True))
        self._durations = sample_durations(trace, rows, self._status)
        self._distribution = self._fit_distribution(trace, rows)
        self._lead_times = fit_lead_times(scenario, trace, rows)

    def _fit_distribution(self, trace: Trace, rows: IntVector) -> DurationDistribution:
        """If no row ended, fall back on the class's `duration`, and then on the mean duration of `rows`."""
        if self._durations:
            return self._durations.fit_distribution()
        if self._slice_class.duration or not len(rows):
            return self._slice_class.duration or DurationDistribution(mean=1)
        if not (durations := trace.duration[rows] / float(trace.ticks_per_unit)).any():
            raise InputError(f"every request of class {self.name!r} lasts 0; set slices.{self.name}.duration")
        return DurationDistribution(mean=float(durations.mean()))

    def build_class_table(self) -> dict[str, Any]:
        """Return the class's [slices.NAME] table, with the fitted values in place of the configured ones."""
        scenario = self._scenario
        configured = self._slice_class.model_dump(mode="json", exclude_defaults=True)
        rates = [round_significant(rate * self._hours_per_unit) for rate in self._rates]
        profile = {"period": HOURS_PER_DAY / self._hours_per_unit, "rates": rates}
        timing: dict[str, Any] = {"arrival_rate": profile if len(rates) > 1 else rates[0]}
        timing["duration"] = _format_distribution(self._distribution)
        if lead_time := self._lead_times.distribution:
            timing["lead_time"] = _format_distribution(lead_time)
        if start_interval := self._lead_times.start_interval:
            timing["start_interval"] = start_interval
        if not len(self._status):
            return ({} if self._slice_class.functions else {"demand": {}}) | configured | timing
        graph_index = self._sizes.find_nearest_graph(scenario, self._graph_indices)
        request = self._sizes.build_mean_request(scenario, graph_index)
        if self._slice_class.functions is None and graph_index < len(scenario.classes):
            request["demand"] = request.pop("functions")[0]["demand"]
        if (root := scenario.graphs[graph_index].groups[0]).at_site:
            request["sites"] = self._build_sites(root.tiers)
        return {key: value for key, value in configured.items() if key not in _FITTED_KEYS} | timing | request

    def _build_sites(self, tiers: set[str]) -> list[str] | dict[str, int]:
        """Return the logged sites that `tiers` allows, weighted by their request counts unless these are equal."""
        network, weights = self._scenario.network, {}
        for site, count in self._site_counts.items():
            if tiers <= {network.tiers[network.tier_of[site]]}:
                label = network.labels[site]
                weights[label if network.node_index.get(label) == site else network.nodes[site]] = count
        return weights if len(set(weights.values())) > 1 else list(weights)

    def summarize_fit(self) -> dict[str, Any]:
        """Return the class's entry in `Fit.quality["classes"]`."""
        sample, fitted, lead_time = self._durations, self._distribution, self._lead_times.distribution
        mean_hours = (sample.restricted_mean if sample else fitted.mean) * self._hours_per_unit
        return {
            "requests": len(self._status),
            **{status.name.lower(): int((self._status == status).sum()) for status in RequestStatus},
            "arrival_rate": float(self._rates.mean() * self._hours_per_unit),
            "daily_profile": len(self._rates) > 1,
            "burstiness": self._arrivals.estimate_dispersion(self._rates, mean_hours),
            "distribution": fitted.distribution,
            "duration": fitted.mean,
            "logged_duration": sample and sample.restricted_mean,
            "duration_distance": sample and sample.compute_ks_distance(fitted),
            "tail_share": sample and sample.tail_share,
            "lead_time": lead_time.mean if lead_time else 0.0,
            "start_interval": self._lead_times.start_interval or None,
            "demand_cv": self._sizes.demand_cv,
            "payment_cv": self._sizes.payment_cv,
            "graphs": len(self._graph_indices),
        }

    def iterate_shortfalls(self, summary: dict[str, Any]) -> Iterator[str]:
        """Yield a message for each feature of the log that the fit lacks. `summary` is from `summarize_fit`."""
        if not summary["requests"]:
            yield "the log has no request of this class, so its rate is 0"
            return
        if (dispersion := summary["burstiness"] or 0) > _MAX_DISPERSION:
            yield f"arrivals come in bursts or drift ({dispersion:,.1f} times the Poisson variance)"
        if not self._durations:
            yield "no slice ended after a positive time, so the duration is a guess"
        elif summary["ended"] < _MIN_ENDED_COUNT:
            yield f"the duration is estimated from a sample of only {summary['ended']}"
        if (tail_share := summary["tail_share"] or 0) > _MAX_TAIL_SHARE:
            yield f"durations have a heavy tail (the longest 1% hold {tail_share:.0%} of the time)"
        critical_value = stats.kstwobign.isf(SIGNIFICANCE_LEVEL) / np.sqrt(max(summary["ended"], 1))
        if (distance := summary["duration_distance"] or 0) > max(_MAX_KS_DISTANCE, critical_value):
            detail = f"its survival function is off by up to {100 * distance:.0f} percentage points"
            yield f"durations are not {summary['distribution']}, the best-fitting distribution ({detail})"
        # With active rows, the log's restricted mean is only a lower bound.
        ratio = summary["duration"] / (summary["logged_duration"] or summary["duration"])
        if ratio < 1 - _MAX_DEVIATION or (ratio > 1 + _MAX_DEVIATION and not summary["active"]):
            yield f"the fitted mean duration is {ratio:.2f} times the log's"
        yield from self._lead_times.iterate_shortfalls()
        for key, label in (("demand_cv", "sizes"), ("payment_cv", "fees or prices")):
            if summary[key] > _MAX_DEVIATION:
                yield f"{label} vary (by {summary[key]:.0%} of the mean), but the fit uses only the mean"
        if summary["graphs"] > 1:
            yield f"requests have {summary['graphs']:,} different graphs, but the fit uses one typical graph"


def _format_distribution(fitted: DurationDistribution) -> dict[str, Any]:
    # A fixed duration may be an integer number of windows, which rounding must preserve.
    mean = round_significant(fitted.mean, 12 if fitted.distribution == "fixed" else 6)
    table = {"distribution": fitted.distribution, "mean": mean}
    return table | ({"cv": round_significant(fitted.cv)} if fitted.cv else {})
