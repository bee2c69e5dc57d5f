"""Chooses among the decomposition's prices and adjusts them, by simulation against `greedy`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import log

import numpy as np
lazy from cmaes import CMA

from sliceward.algorithms.planning.acceleration import accelerate_slow_classes
from sliceward.algorithms.planning.decomposition import compute_prices
from sliceward.algorithms.planning.parameterization import (
    LEVEL,
    POOLING,
    RELAXATION,
    SLOPE,
    Adjustment,
    PriceParameterization,
)
from sliceward.algorithms.planning.price_rows import create_zero_prices
from sliceward.algorithms.planning.racing import Fold, Race, Winner
from sliceward.algorithms.samplers import (
    BlockBootstrapSampler,
    ParametricSampler,
    RequestSampler,
    concatenate_histories,
)
from sliceward.arrays import FloatVector
from sliceward.policies.base import Policy
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.progress import report_progress, use_progress_range

BASE_WORK = 8e6  # the `SimulationResult.work` of tuning, at a budget of 1
_PROBE_SIZE = 1000  # requests, to measure the work per request
_RECORDED_SHARE = 0.085  # the decomposition records so many of the requests that this work would decide
_START_SHARE, _COORDINATE_SHARE, _CMA_SHARE, _TEST_SHARE = 0.5, 0.15, 0.35, 0.15  # of the work
_FOLD_COUNT, _MIN_TEST_SAMPLES = 4, 3
_POPULATION_SIZE, _MIN_GENERATIONS, _MAX_GENERATIONS = 12, 6, 20  # of CMA-ES
_MIN_EFFECTIVE_SAMPLE_SIZE = 300  # of a trace, below which CMA-ES would overfit
_MIN_LEVEL = log(1e-6)  # at which prices only order a window's requests and break ties between placements
_COORDINATES = {
    LEVEL: (*map(log, (1, 0.88, 1.2, 0.65, 1.5, 0.35)), _MIN_LEVEL),
    SLOPE: (log(0.5), log(0.1)),
    RELAXATION: (0, 1, 4),
}
_TRACE_LEVELS, _TRACE_SHAPES = (
    (1, 0.8, 0.6, 1.3, 0.35),
    ((1, 2), (1, 0), (0.3, 2)),
)  # the slope and the relaxation
_ROUNDS_PER_START = 4  # the samples that there must be work for, per start
# On a network, the weight of pooled prices, the level, and whether prices steer placement.
_STARTS = ((0, log(0.8), True), (1, 0, False), (1, log(0.6), False), (0.5, 0, True))


def plan_prices(
    sampler: RequestSampler, greedy: Policy, rng: np.random.Generator, budget: float
) -> ShadowPricePolicy | None:
    """Return tuned prices for the demand of `sampler`, or None if they do not beat `greedy`."""
    if isinstance(sampler, BlockBootstrapSampler):
        return PriceTuner(sampler, greedy, rng, budget).tune_policy()
    accelerated = ParametricSampler(accelerate_slow_classes(sampler.scenario))
    # A relaxation time that suits the accelerated durations would not suit the real ones.
    policy = PriceTuner(accelerated, greedy, rng, budget).tune_policy(
        accelerated.scenario is sampler.scenario
    )
    return policy and replace(policy, durations=sampler.scenario.mean_durations)


class PriceTuner:
    """Simulates on `sampler`'s requests. `budget` is a factor on the simulated work."""

    def __init__(
        self, sampler: RequestSampler, greedy: Policy, rng: np.random.Generator, budget: float
    ) -> None:
        self._sampler, self._greedy, self._rng, self._work = sampler, greedy, rng, budget * BASE_WORK
        self._budget = budget
        self._probe = sampler.draw_sample(rng, _PROBE_SIZE)
        zero_prices = replace(
            create_zero_prices(sampler.scenario, greedy.action_spec, rng), steers_placement=1
        )
        recorded_count = _RECORDED_SHARE * self._work / self._measure_work_per_request(zero_prices)
        with use_progress_range(0, 0.5):
            self._space = self._fit_prices(sampler, recorded_count)
        self._folds = [(sampler, self._space)]
        if isinstance(sampler, BlockBootstrapSampler):
            # Each fold tries the prices that were fitted to the folds next to it.
            folds, self._folds = sampler.split_history(_FOLD_COUNT), []
            for parity in range(2):
                history = concatenate_histories(fold.history for fold in folds[parity::2])
                with use_progress_range(None):
                    space = self._fit_prices(sampler._replace(history=history), recorded_count / 3)
                self._folds += [(fold, space) for fold in folds[1 - parity :: 2]]
        self._work *= 1 + self._space.has_coarse_granularity
        work_per_request = self._measure_work_per_request(self._space.build_policy(self._space.default))
        self._race = Race(greedy, rng, work_per_request)

    def tune_policy(self, tunes_relaxation: bool = True) -> ShadowPricePolicy | None:
        """Return the best adjustment of the prices, or None if no gain over `greedy` exceeds its error."""
        self._space.step_sizes[RELAXATION] *= tunes_relaxation
        report_progress(0.5)
        best = self._select_best(self._list_starts(), _START_SHARE)[0]
        report_progress(0.7)
        for index in filter(self._space.step_sizes.item, _COORDINATES):
            others = [
                best.replace_entry(index, value)
                for value in _COORDINATES[index]
                if value != best.vector[index]
            ]
            share = _COORDINATE_SHARE / len(_COORDINATES)
            if others := others[: self._count_affordable(share) + 2 * (index == LEVEL)]:
                best = self._select_best([best, *others], share, keeps_first=True)[0]
        if discounts := self._space.list_preemption_discounts(best):
            best = self._select_best([best, *discounts], _COORDINATE_SHARE, keeps_first=True)[0]
        lowest = best.replace_entry(LEVEL, _MIN_LEVEL)
        finalists = [best, *self._run_cma_es(best), lowest]
        best, winner = self._select_best(finalists, _TEST_SHARE, min_samples=_MIN_TEST_SAMPLES)
        if winner.gain > winner.error:
            return self._space.build_policy(best)
        # At light load, the gain from ordering a window is too rare to show. So it is kept unless it loses.
        if self._sampler.scenario.admission.window and len(self._folds) == 1:
            ordering = lowest._replace(steers_placement=False)
            winner = self._select_best([ordering], _TEST_SHARE, min_samples=_MIN_TEST_SAMPLES)[1]
            return self._space.build_policy(ordering) if winner.gain + 2 * winner.error >= 0 else None
        return None

    def _measure_work_per_request(self, policy: Policy) -> float:
        return self._probe.simulate_policy(policy).work / max(len(self._probe), 1) or 1.0

    def _count_affordable(self, share: float) -> int:
        """Return how many simulations of the smallest sample this share of the work pays for."""
        return int(share * self._work / (len(self._probe) * self._race.work_per_request + 1))

    def _fit_prices(self, sampler: RequestSampler, recorded_count: float) -> PriceParameterization:
        candidates = compute_prices(
            sampler, self._greedy.action_spec, self._rng, recorded_count, self._budget
        )
        return PriceParameterization(sampler.scenario, candidates)

    def _list_starts(self) -> list[Adjustment]:
        """Return the adjustments to try first. On a network, some are mixtures with pooled prices."""
        default = self._space.default
        if len(self._folds) == 1:
            starts = [default._replace(candidate=index) for index in range(self._space.candidate_count)]
        else:  # each fold has its own candidates, so a trace has only the first, but in several shapes
            starts = [
                default.replace_entry(LEVEL, log(level))
                .replace_entry(SLOPE, log(slope))
                .replace_entry(RELAXATION, ratio)
                for level, (slope, ratio) in product(_TRACE_LEVELS, _TRACE_SHAPES)
            ]
        starts = starts[: 1 + self._count_affordable(_START_SHARE / _ROUNDS_PER_START)]
        for pooling, level, steers in () if self._sampler.scenario.network.is_pool else _STARTS:
            if self._space.has_pooled_prices or not pooling:
                start = default.replace_entry(POOLING, pooling).replace_entry(LEVEL, level)
                starts.append(start._replace(steers_placement=steers))
        return starts

    def _select_best(
        self, adjustments: Sequence[Adjustment], share: float, keeps_first: bool = False, min_samples: int = 1
    ) -> tuple[Adjustment, Winner]:
        folds = [Fold(sampler, [*map(space.build_policy, adjustments)]) for sampler, space in self._folds]
        winner = self._race.select_winner(folds, share * self._work, keeps_first, min_samples)
        return adjustments[winner.candidate], winner

    def _run_cma_es(self, start: Adjustment) -> list[Adjustment]:
        """Return the mean of the search distribution over the last third of the generations, if there is work for any.

        A generation's candidates share one sample (common random numbers). Each generation draws a new one.
        """
        space, sampler, work = self._space, self._sampler, _CMA_SHARE * self._work
        request_count = work / self._measure_work_per_request(space.build_policy(start)) / _POPULATION_SIZE
        if request_count < _MIN_GENERATIONS * len(self._probe):
            return []
        if (
            isinstance(sampler, BlockBootstrapSampler)
            and sampler.effective_sample_size < _MIN_EFFECTIVE_SAMPLE_SIZE
        ):
            return []
        search = CMA(
            0 * start.vector, 1, seed=int(self._rng.integers(2**31)), population_size=_POPULATION_SIZE
        )

        def build_adjustment(point: FloatVector) -> Adjustment:
            return start._replace(vector=start.vector + point * space.step_sizes)

        means, size = [search.mean.copy()], int(request_count / _MAX_GENERATIONS)
        while request_count > 0 and len(means) <= _MAX_GENERATIONS:
            sample, points = (
                sampler.draw_sample(self._rng, size),
                [search.ask() for _ in range(_POPULATION_SIZE)],
            )
            policies = (space.build_policy(build_adjustment(point)) for point in points)
            losses = [-sample.simulate_policy(policy).profit_rate for policy in policies]
            search.tell(list(zip(points, losses, strict=True)))
            means.append(search.mean.copy())
            request_count -= len(sample)
        return [build_adjustment(np.mean(means[len(means) * 2 // 3 :], axis=0))]
