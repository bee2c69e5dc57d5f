"""Shadow prices by decomposition: one admission problem for each node's resource, each link and each quota.

A resource's problem depends on the prices of the others, through what requests have left to pay and through their
other placements. So prices are a fixed point: simulate, solve every problem for the demand seen so far, and repeat.
The same iteration with a problem for each aggregate gives pooled prices.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sliceward.algorithms.planning import price_rows
from sliceward.algorithms.planning.demand_curves import OfferedLoad, solve_rows
from sliceward.algorithms.planning.opportunities import Opportunities, measure_opportunities
from sliceward.algorithms.samplers import BlockBootstrapSampler, RequestSampler
from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.actions import ActionSpec
from sliceward.engine.resources.substrate import build_substrate
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.progress import report_progress, use_progress_range

_MIN_ITERATIONS, _MAX_ITERATIONS, _ITERATION_SIZE = 12, 48, 3500  # the last is the mean of recorded requests
_PROBE_ITERATIONS = 3  # after which it is clear whether anything is scarce
_FULL_BUDGET = 0.25  # a lower `budget` also has fewer iterations
_MAX_POOLED_COUNT, _POOLED_SHARE = 40_000, 0.25  # of the recorded requests; the share applies on a network
# A request leaves a resource once its price has risen by the advantage over the best other placement. But the
# prices of substitutes rise together, so the advantage counts several times.
_ADVANTAGE_FACTOR = 1.8
_PRIOR_COUNT = 4  # an aggregate's mean demand counts as so many opportunities of each of its resources
_IDLE_DEVIATIONS = (
    5  # a resource is free if its offered load is so many standard deviations below its capacity
)


class DecomposedPrices(NamedTuple):
    """The policy's dynamic prices apply to a slice's whole life."""

    policy: ShadowPricePolicy
    holding_times: FloatVector  # by row: the mean, weighted by load
    slice_counts: FloatVector  # by row: its capacity, in slices of the load-weighted mean size


def compute_prices(
    sampler: RequestSampler,
    action_spec: ActionSpec,
    rng: np.random.Generator,
    recorded_count: float,
    budget: float,
) -> list[DecomposedPrices]:
    """Return the later iterates, latest first, from about `recorded_count` recorded requests.

    They differ by chance, and where nodes can specialize they visit several fixed points. On a network, each has
    two complete sets of prices: pooled ones, and those per node and link.
    """
    scenario, pooled_count = sampler.scenario, min(recorded_count, _MAX_POOLED_COUNT)
    min_count = int(np.clip(_MIN_ITERATIONS * budget / _FULL_BUDGET, _PROBE_ITERATIONS, _MIN_ITERATIONS))
    start = price_rows.create_zero_prices(scenario, action_spec, rng)
    if scenario.network.is_pool:
        return _Decomposition(sampler, start, rng).iterate_prices(pooled_count, min_count)
    with use_progress_range(None):
        pooled = _Decomposition(sampler, start, rng).iterate_prices(_POOLED_SHARE * pooled_count, min_count)[
            0
        ]
    rows = slice(scenario.network.tier_capacity.size + 1)
    start = replace(start, first_resource_row=rows.stop + len(scenario.classes), steers_placement=1)
    candidates = _Decomposition(sampler, start, rng).iterate_prices(recorded_count, min_count)
    for policy, holding_times, _ in candidates:
        policy.dynamic_price[:, rows] = pooled.policy.dynamic_price[:, rows]
        policy.static_price[rows] = pooled.policy.static_price[rows]
        policy.resolution[rows], holding_times[rows] = (
            pooled.policy.resolution[rows],
            pooled.holding_times[rows],
        )
    return candidates


class _Decomposition:
    """Prices the resources if `policy` has rows for them, and else the aggregates."""

    def __init__(self, sampler: RequestSampler, policy: ShadowPricePolicy, rng: np.random.Generator) -> None:
        self._sampler, self._scenario, self._policy, self._rng = sampler, sampler.scenario, policy, rng
        self._capacity = price_rows.list_scaled_capacities(sampler.scenario)

    def iterate_prices(self, recorded_count: float, min_count: int) -> list[DecomposedPrices]:
        """Later samples are larger and count more, and the earliest expire."""
        count = int(np.clip(recorded_count / _ITERATION_SIZE, min_count, _MAX_ITERATIONS))
        mean_size, parts, times = (
            min(recorded_count / count, _ITERATION_SIZE),
            list[Opportunities](),
            list[float](),
        )
        iterates = deque[DecomposedPrices](maxlen=count // 2)
        for iteration in range(1, count + 1):
            size = int(mean_size * (0.5 + iteration / count)) + 1
            sample = self._sampler.draw_sample(self._rng, size)
            parts.append(measure_opportunities(sample, self._policy, size, self._rng))
            parts[-1]["weight"] *= iteration**2
            times.append(iteration**2 * sample.measured_time)
            retained = slice(max(iteration // 3, iteration - _MIN_ITERATIONS), None)
            iterates.appendleft(self._solve_problems(np.concatenate(parts[retained]), sum(times[retained])))
            self._policy = iterates[0].policy
            report_progress(iteration / count)
            if iteration == _PROBE_ITERATIONS and not any(p.policy.static_price.any() for p in iterates):
                return [iterates[0]]  # nothing is scarce
        return list(iterates)

    def _solve_problems(self, opportunities: Opportunities, time: float) -> DecomposedPrices:
        """Return the prices for `opportunities` that were offered over `time`."""
        policy, row_count = self._policy, len(self._capacity)
        opportunities = opportunities[np.argsort(opportunities["row"], kind="stable")]
        rows, share, holding_time = (opportunities[name] for name in ("row", "share", "holding_time"))
        load = opportunities["weight"] * self._compute_shrinkage(opportunities) * holding_time / time
        utilization, variance, weighted_time = (
            np.bincount(rows, load * share * factor, row_count) for factor in (1, share, holding_time)
        )
        mean_share, holding_times = (
            np.divide(total, utilization, out=np.ones(row_count), where=total > 0)
            for total in (variance, weighted_time)
        )
        first, (phase_count, _, level_count) = (
            np.searchsorted(rows, range(row_count + 1)),
            policy.dynamic_price.shape,
        )
        resolution = price_rows.choose_resolution(
            self._compute_units(opportunities, first), mean_share, level_count
        )
        peak = phase_count * (utilization + _IDLE_DEVIATIONS * np.sqrt(variance))
        is_scarce = (utilization > 0) & (peak + mean_share > 1)
        static, dynamic = policy.static_price * is_scarce[:, None], np.zeros_like(policy.dynamic_price)
        offered = self._build_offered_load(opportunities, first, share * resolution[rows], load)
        solve_rows(offered, np.flatnonzero(is_scarce), resolution, static, dynamic)
        link_price = price_rows.compute_mean_link_price(self._scenario, static)
        policy = replace(
            policy,
            static_price=static,
            dynamic_price=dynamic,
            resolution=resolution,
            mean_link_price=link_price,
        )
        return DecomposedPrices(policy, holding_times, 1 / mean_share)

    def _build_offered_load(
        self, opportunities: Opportunities, first: IntVector, size: FloatVector, load: FloatVector
    ) -> OfferedLoad:
        policy, classes, lifetime = self._policy, opportunities["slice_class"], opportunities["holding_time"]
        multiples = policy.lifetimes[classes, np.arange(len(classes)) % policy.lifetimes.shape[1]]
        lifetime = np.where(opportunities["is_known"], lifetime, lifetime * multiples)
        phase_length = (policy.period or 1.0) / len(policy.dynamic_price)
        gain = np.minimum(opportunities["surplus"], _ADVANTAGE_FACTOR * opportunities["advantage"])
        return OfferedLoad(
            first=first,
            size=size,
            max_price=opportunities["price"] + gain,
            load=load,
            is_forced=self._scenario.always_admit[classes],
            start=opportunities["start"] / phase_length,
            lifetime=lifetime / phase_length,
        )

    def _compute_shrinkage(self, opportunities: Opportunities) -> FloatVector | float:
        """Return factors on the weights that move each resource's demand toward the mean of its aggregate's.

        The fewer opportunities there are, the further they move it. Demand that a resource was never free or cheap
        enough to show is taken from that mean alone.
        """
        if not (first_row := self._policy.first_resource_row):
            return 1.0
        # The rows before the resources' form group 0, which is not shrunk.
        groups = np.append(
            np.zeros(first_row, np.int64), build_substrate(self._scenario.network).aggregate_index + 1
        )
        is_pooled, by_opportunity = opportunities["is_pooled"], groups[opportunities["row"]]
        sizes = np.bincount(groups, self._capacity > 0)
        counts = np.bincount(by_opportunity, ~is_pooled, len(sizes)).astype(float)
        if isinstance(self._sampler, BlockBootstrapSampler):  # which repeats the requests of its history
            counts *= min(len(self._sampler.history) / max(len(np.unique(opportunities["start"])), 1), 1)
        prior_counts = _PRIOR_COUNT * sizes * (sizes > 1) * (np.arange(len(sizes)) > 0)
        shrinkage = (prior_counts / np.maximum(prior_counts + counts, 1e-100))[by_opportunity]
        return np.where(is_pooled, np.where(opportunities["is_observable"], shrinkage, 1), 1 - shrinkage)

    def _compute_units(self, opportunities: Opportunities, first: IntVector) -> FloatVector:
        """Return, as a share of each row's capacity, the greatest common divisor of that and of its amounts."""
        divisor, rows = self._capacity.copy(), np.flatnonzero(np.diff(first))
        if len(rows):
            divisor[rows] = np.gcd(divisor[rows], np.gcd.reduceat(opportunities["amount"], first[rows]))
        return np.asarray(np.maximum(divisor, 1) / np.maximum(self._capacity, 1))
