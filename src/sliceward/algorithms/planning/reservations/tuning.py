"""Adjusts booking prices, and mixes them with stationary ones, by simulation against `greedy`."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from sliceward.algorithms.planning.parameterization import PREEMPTIBLE_FACTORS
from sliceward.algorithms.planning.racing import Fold, Race, Winner
from sliceward.algorithms.planning.reservations.fitting import BookingFit, choose_sample_size
from sliceward.algorithms.planning.tuning import BASE_WORK, plan_prices
from sliceward.algorithms.samplers import BlockBootstrapSampler, ReplaySampler, RequestSampler
from sliceward.arrays import BoolVector, FloatVector
from sliceward.policies.base import Policy
from sliceward.policies.booking_prices import BookingPricePolicy
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.progress import report_progress, use_progress_range

_STATIONARY_BUDGET = 0.5  # the share of the budget that planning stationary prices takes in addition
_START_SHARE, _COORDINATE_SHARE, _TEST_SHARE = 0.4, 0.25, 0.25  # of the work; the second is per coordinate
_PROBE_SIZE, _MIN_TEST_SAMPLES, _MIN_ALTERNATIVES = 1000, 3, 2
_LEVELS, _MIN_LEVEL = (0.8, 1.2, 0.9, 1.1, 0.5, 1.5, 0.2), 1e-6
_DEMAND_FACTORS = (1.15, 0.85, 1.35)
_STATED_FACTORS = (2.0, 0.6, 4.0)  # a reservation also keeps slices of hidden duration out until its end


class Mixture(NamedTuple):
    booking_weight: FloatVector  # this and the next: by class
    stationary_weight: FloatVector
    steers_placement: bool
    demand_factor: float = 1.0

    def scale_weights(self, factors: float | FloatVector) -> Mixture:
        return self._replace(
            booking_weight=self.booking_weight * factors, stationary_weight=self.stationary_weight * factors
        )


def plan_booking_prices(
    sampler: RequestSampler, greedy: Policy, rng: np.random.Generator, budget: float
) -> ShadowPricePolicy | None:
    """Return tuned prices for demand with reservations, or None if they do not beat `greedy`."""
    if isinstance(sampler, BlockBootstrapSampler):
        recent = sampler.history[-choose_sample_size(sampler.scenario, budget) :]
        if np.ptp(recent.arrival) <= sampler.scenario.convert_to_ticks(sampler.scenario.admission.window):
            return None  # no rate can be estimated
    return _BookingTuner(sampler, greedy, rng, budget).tune_policy()


class _BookingTuner:
    """Stationary prices compete where booking prices miss something: on a network, that resources are substitutes;
    with hidden durations, that a slice blocks all later times while it runs."""

    def __init__(
        self, sampler: RequestSampler, greedy: Policy, rng: np.random.Generator, budget: float
    ) -> None:
        self._scenario = scenario = sampler.scenario
        with use_progress_range(0, 0.3):
            fit = BookingFit(sampler, greedy, rng, choose_sample_size(scenario, budget))
            self._policy, self._is_log = fit.policy, isinstance(sampler, BlockBootstrapSampler)
            self._folds: Sequence[tuple[RequestSampler | ReplaySampler, BookingPricePolicy]] = (
                fit.list_replays() if self._is_log else [(sampler, fit.policy)]
            )
        requests, self._stationary = fit.history.requests, None
        votes = np.bincount(requests.slice_class, 0.5 - fit.history.is_duration_known, len(scenario.classes))
        self._is_hidden: BoolVector = votes > 0
        if self._is_hidden.any() or not scenario.network.is_pool:
            recent = BlockBootstrapSampler(scenario, requests) if self._is_log else sampler
            with use_progress_range(0.3, 0.6):
                self._stationary = plan_prices(recent, greedy, rng, _STATIONARY_BUDGET * budget)
        probe = self._folds[0][0].draw_sample(rng, _PROBE_SIZE)
        probe_work = probe.simulate_policy(fit.policy).work
        self._race, self._work = Race(greedy, rng, probe_work / max(len(probe), 1)), budget * BASE_WORK
        affordable_count = _COORDINATE_SHARE * self._work / probe_work
        self._alternative_count = max(int(affordable_count), _MIN_ALTERNATIVES)

    def tune_policy(self) -> ShadowPricePolicy | None:
        best, *others = self._list_starts()
        best = self._select_best([best, *others], _START_SHARE)[0] if others else best
        for classes, factors in self._list_coordinates():
            others = [best.scale_weights(np.where(classes, factor, 1.0)) for factor in factors]
            best = self._improve_mixture(best, others)
        if best.booking_weight.any() and self._alternative_count > _MIN_ALTERNATIVES:
            best = self._improve_mixture(best, [best._replace(demand_factor=f) for f in _DEMAND_FACTORS])
        report_progress(0.9)
        best, winner = self._select_best(
            [best, best.scale_weights(_MIN_LEVEL)], _TEST_SHARE, _MIN_TEST_SAMPLES
        )
        return self._build_policy(self._policy, best) if winner.gain > winner.error else None

    def _list_starts(self) -> Iterator[Mixture]:
        ones, is_network = np.ones(len(self._is_hidden)), not self._scenario.network.is_pool
        yield Mixture(ones, 0 * ones, is_network)
        if not self._stationary:
            yield from [Mixture(ones, 0 * ones, False)] * is_network
            return
        steers = bool(self._stationary.steers_placement)
        yield Mixture(0 * ones, ones, steers)
        yield Mixture(ones / 2, ones / 2, steers)
        if self._is_hidden.any():
            yield Mixture(ones * ~self._is_hidden, ones * self._is_hidden, steers)

    def _list_coordinates(self) -> Iterator[tuple[BoolVector, Sequence[float]]]:
        """Yield sets of classes, each with factors to try on their weights."""
        yield np.ones(len(self._is_hidden), bool), _LEVELS
        if self._is_hidden.any():
            yield ~self._is_hidden, _STATED_FACTORS
        if self._scenario.can_be_preempted.any():
            yield self._scenario.can_be_preempted, PREEMPTIBLE_FACTORS

    def _improve_mixture(self, best: Mixture, others: list[Mixture]) -> Mixture:
        return self._select_best([best, *others[: self._alternative_count]], _COORDINATE_SHARE)[0]

    def _select_best(
        self, mixtures: list[Mixture], share: float, min_samples: int = 1
    ) -> tuple[Mixture, Winner]:
        """Another mixture must be significantly ahead of the first. A replay is simulated once."""
        folds = [
            Fold(sampler, [self._build_policy(policy, m) for m in mixtures])
            for sampler, policy in self._folds
        ]
        work, min_samples = (0.0, 1) if self._is_log else (share * self._work, min_samples)
        winner = self._race.select_winner(folds, work, True, min_samples)
        return mixtures[winner.candidate], winner

    def _build_policy(self, policy: BookingPricePolicy, mixture: Mixture) -> ShadowPricePolicy:
        steers, stationary = int(mixture.steers_placement), self._stationary
        if stationary and mixture.stationary_weight.any():
            stationary = replace(stationary, markup=stationary.markup * mixture.stationary_weight)
            if not mixture.booking_weight.any():
                return stationary
            policy = _add_stationary_prices(policy, stationary)
        return replace(
            policy,
            booking_markup=mixture.booking_weight,
            load_factor=policy.load_factor * mixture.demand_factor,
            steers_placement=steers,
        )


def _add_stationary_prices(policy: BookingPricePolicy, stationary: ShadowPricePolicy) -> BookingPricePolicy:
    """Return `policy` with the base class's prices of `stationary`, whose rows for resources may be missing."""
    padding = (0, len(policy.resolution) - len(stationary.resolution))
    return replace(
        replace(policy, **{field.name: getattr(stationary, field.name) for field in fields(stationary)}),
        static_price=np.pad(stationary.static_price, (padding, (0, 0))),
        dynamic_price=np.pad(stationary.dynamic_price, ((0, 0), padding, (0, 0))),
        resolution=np.pad(stationary.resolution, padding, "edge"),
        relaxation_time=np.pad(stationary.relaxation_time, padding, "edge"),
        first_resource_row=policy.first_resource_row,
        capacity=policy.capacity,
    )
