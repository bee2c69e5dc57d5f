"""The request generator. A seed determines the requests, whatever the batch sizes."""

import math
from collections.abc import Sequence

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.jit.decorators import inline_kernel, jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.scenario.distributions import DurationDistribution
from sliceward.scenario.requests import REQUEST_COLUMNS, Requests
from sliceward.scenario.scenario import Scenario
from sliceward.scenario.trace import NO_SITE

EXPONENTIAL, FIXED, LOGNORMAL = range(3)
_DISTRIBUTIONS = {"exponential": EXPONENTIAL, "fixed": FIXED, "lognormal": LOGNORMAL}
_MAX_LINEAR_SEARCH_LENGTH = 16  # up to here, counting without branches is faster than bisecting


class _Distributions(Struct):
    """A distribution of times for each class, in ticks."""

    family: IntVector
    mean: FloatVector
    sigma: FloatVector


class _StartRules(Struct):
    lead_times: _Distributions
    interval: FloatVector  # by class, in ticks; 0 if starts are not rounded
    window: float


class _ArrivalProcess(Struct):
    """A Poisson process at the classes' peak rates, thinned to the current rates (Lewis and Shedler)."""

    clock: float
    total_peak_rate: float
    mean_interarrival_time: float
    is_thinned: bool
    cumulative_peak_rate: FloatVector  # by class: the sum of the peaks of those before it
    period: FloatVector
    first_step: IntVector
    step_rate: FloatVector
    durations: _Distributions
    first_site: IntVector
    sites: IntVector
    cumulative_site_weight: FloatVector  # within a class, whose greatest weight is 1
    fee: FloatVector
    price: FloatVector


class RequestGenerator:
    """An endless stream of a scenario's requests."""

    def __init__(
        self, scenario: Scenario, rng: np.random.Generator, classes: BoolVector | None = None
    ) -> None:
        """Generate only the classes where the mask `classes` is true; by default, all."""
        rates = scenario.arrival_rates
        if classes is not None:
            rates = tuple(
                rate.scale_rates(included) for rate, included in zip(rates, classes.tolist(), strict=True)
            )
        steps = [rate.rates[:1] if rate.is_constant else rate.rates for rate in rates]
        per_tick = 1 / float(scenario.ticks_per_unit)
        peaks = np.cumsum([0, *map(max, steps)]) * per_tick
        self._rng, self._graphs = rng, scenario.graph_table
        self._process = _ArrivalProcess(
            total_peak_rate=peaks[-1],
            mean_interarrival_time=1 / peaks[-1],
            is_thinned=scenario.period > 0,
            cumulative_peak_rate=peaks[:-1],
            period=[scenario.convert_to_ticks(rate.period) for rate in rates],
            first_step=np.cumsum([0, *map(len, steps)]),
            step_rate=np.concatenate(steps) * per_tick,
            durations=_build_distributions(scenario, scenario.duration_distributions),
            first_site=np.cumsum([0, *map(len, scenario.sites)]),
            sites=np.concatenate(scenario.sites),
            cumulative_site_weight=np.concatenate(
                [np.cumsum(shares / shares.max(initial=0)) for shares in scenario.site_shares]
            ),
            fee=scenario.fees,
            price=scenario.prices,
        )
        self._start_rules = _build_start_rules(scenario) if scenario.has_reservations else None
        # With their own stream, lead times change no other property of the requests.
        self._lead_time_rng = rng.spawn(1)[0] if self._start_rules else rng

    def set_clock(self, time: float) -> None:
        """Continue from `time`, in ticks. Poisson arrivals have no memory, so any time is valid."""
        self._process.clock = time

    def extend_requests(self, buffered: Requests | None, count: int) -> Requests:
        """Return `count` requests: the `buffered` ones, which were generated last, and then new ones."""
        floats = np.empty((4, count))
        integers = np.empty((2, count), np.int64)
        buffered_count = len(buffered or ())
        (arrival, duration, fee, price), (slice_class, site) = floats, integers
        start = np.empty(count) if self._start_rules else None
        requests = Requests(
            self._graphs, slice_class, arrival, duration, slice_class, site, fee, price, start
        )
        for name in REQUEST_COLUMNS if buffered_count else ():
            getattr(requests, name)[:buffered_count] = getattr(buffered, name)
        _generate_requests(self._process, self._rng, floats, integers, buffered_count)
        if self._start_rules and start is not None:
            start[:buffered_count], new = (
                buffered.get_starts() if buffered else (),
                slice(buffered_count, None),
            )
            _generate_starts(
                self._start_rules, self._lead_time_rng, arrival[new], slice_class[new], start[new]
            )
        return requests


def _build_distributions(
    scenario: Scenario, distributions: Sequence[DurationDistribution | None]
) -> _Distributions:
    """None is the constant 0."""
    return _Distributions(
        family=[_DISTRIBUTIONS[entry.distribution] if entry else FIXED for entry in distributions],
        mean=[scenario.convert_to_ticks(entry.mean) if entry else 0.0 for entry in distributions],
        sigma=[entry.sigma if entry else 0.0 for entry in distributions],
    )


def _build_start_rules(scenario: Scenario) -> _StartRules:
    classes = scenario.classes.values()
    return _StartRules(
        lead_times=_build_distributions(scenario, [c.lead_time for c in classes]),
        interval=[scenario.convert_to_ticks(c.start_interval or 0) for c in classes],
        window=scenario.convert_to_ticks(scenario.admission.window),
    )


@jit_entry_point
def _generate_requests(
    process: _ArrivalProcess, rng: np.random.Generator, floats: FloatMatrix, integers: IntMatrix, start: int
) -> None:
    """Fill the columns from `start` on. The rows are those that `extend_requests` unpacks."""
    arrival, duration, fee, price = floats[0], floats[1], floats[2], floats[3]
    for request in range(start, len(arrival)):
        slice_class = _draw_arrival(process, rng)
        arrival[request], duration[request] = process.clock, _draw_time(process.durations, rng, slice_class)
        integers[0, request], integers[1, request] = slice_class, _draw_site(process, rng, slice_class)
        fee[request], price[request] = process.fee[slice_class], process.price[slice_class]


@jit_entry_point
def _generate_starts(
    rules: _StartRules,
    rng: np.random.Generator,
    arrival: FloatVector,
    slice_class: IntVector,
    start: FloatVector,
) -> None:
    for request in range(len(arrival)):
        time = arrival[request] + _draw_time(rules.lead_times, rng, slice_class[request])
        interval = rules.interval[slice_class[request]]
        if interval > 0:
            if rules.window > 0:  # an earlier start would be delayed to the decision, off the grid
                time = max(time, (arrival[request] // rules.window + 1) * rules.window)
            time = np.ceil(time / interval) * interval
        start[request] = time


@inline_kernel
def _find_class(process: _ArrivalProcess, mark: float) -> int:
    """Return the last class whose `cumulative_peak_rate` is at most `mark`."""
    first, count = 0, len(process.cumulative_peak_rate)
    while count > _MAX_LINEAR_SEARCH_LENGTH:
        half = count // 2
        first += half * (mark >= process.cumulative_peak_rate[first + half])
        count -= half
    slice_class = first
    for offset in range(1, count):
        slice_class += mark >= process.cumulative_peak_rate[first + offset]
    return slice_class


@inline_kernel
def _draw_arrival(process: _ArrivalProcess, rng: np.random.Generator) -> int:
    """Advance the clock to the next arrival, and return its class."""
    while True:
        process.clock += rng.standard_exponential() * process.mean_interarrival_time
        mark = rng.random() * process.total_peak_rate
        slice_class = _find_class(process, mark)
        if not process.is_thinned:
            return slice_class
        first_step = process.first_step[slice_class]
        step_count = process.first_step[slice_class + 1] - first_step
        step = int(process.clock / process.period[slice_class] * step_count) % step_count
        if mark - process.cumulative_peak_rate[slice_class] < process.step_rate[first_step + step]:
            return slice_class


@inline_kernel
def _draw_site(process: _ArrivalProcess, rng: np.random.Generator, slice_class: int) -> int:
    """Invert the cumulative weights by binary search, or directly if all weights are 1."""
    low, high = process.first_site[slice_class], process.first_site[slice_class + 1] - 1
    if high < low:
        return NO_SITE
    total_weight = process.cumulative_site_weight[high]
    mark = rng.random() * total_weight
    if total_weight == high - low + 1:
        return int(process.sites[low + int(mark)])
    while low < high:
        middle = (low + high) // 2
        if mark < process.cumulative_site_weight[middle]:
            high = middle
        else:
            low = middle + 1
    return int(process.sites[low])


@inline_kernel
def _draw_time(distributions: _Distributions, rng: np.random.Generator, slice_class: int) -> float:
    mean, sigma = float(distributions.mean[slice_class]), distributions.sigma[slice_class]
    if distributions.family[slice_class] == EXPONENTIAL:
        return mean * rng.standard_exponential()
    if distributions.family[slice_class] == LOGNORMAL:
        return mean * math.exp(sigma * (rng.standard_normal() - sigma / 2))
    return mean
