"""Fits booking prices to a sample of demand, and on a log also to its earlier parts, for validation."""

import numpy as np

from sliceward.algorithms.planning.reservations.decomposition import BookingDecomposition, get_max_phase_count
from sliceward.algorithms.planning.reservations.forecast import forecast_demand, select_model
from sliceward.algorithms.planning.reservations.history import DemandHistory
from sliceward.algorithms.planning.reservations.usage import Usage, list_pool_usage, update_network_usage
from sliceward.algorithms.samplers import (
    BlockBootstrapSampler,
    ReplaySampler,
    RequestSample,
    RequestSampler,
    create_replay,
)
from sliceward.policies.base import Policy
from sliceward.policies.booking_prices import BookingPricePolicy
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests

_POOL_SIZE, _NETWORK_SIZE, _MIN_SIZE = 200_000, 25_000, 5000  # the requests to fit, at a budget of 1
_PRICE_ITERATIONS, _PLACEMENT_ROUNDS = 5, 4
_ORIGINS = (0.25, 0.5, 0.75)  # of a log's folds, as shares of its requests
_HORIZON_QUANTILE, _WARM_UP_HORIZONS, _TEST_HORIZONS = 0.95, 2, 3  # a horizon is a quantile of the lead times


def choose_sample_size(scenario: Scenario, budget: float) -> int:
    return max(int(budget * (_POOL_SIZE if scenario.network.is_pool else _NETWORK_SIZE)), _MIN_SIZE)


class BookingFit:
    """`policy` is fitted to `size` requests: generated ones, or a log's latest. All of a log show its seasons."""

    def __init__(self, sampler: RequestSampler, greedy: Policy, rng: np.random.Generator, size: int) -> None:
        scenario, self._greedy = sampler.scenario, greedy
        if isinstance(sampler, BlockBootstrapSampler):
            sample = create_replay(scenario, sampler.history[:0], sampler.history[-size:], rng)
            self.history = DemandHistory(scenario, sampler.history[-size:], rng)
            observed = DemandHistory(scenario, sampler.history, rng)
        else:
            sample = sampler.draw_sample(rng, size)
            self.history = observed = DemandHistory(
                scenario, Requests.concatenate_parts(sample.measured), rng
            )
        self._model = select_model(observed, observed is self.history, get_max_phase_count(self.history))
        decomposition = self._create_decomposition()
        if scenario.network.is_pool:
            self._usage = list_pool_usage(self.history)
        else:
            self._usage = self._place_requests(sample, decomposition)
        self.policy = decomposition.compute_policy(self._usage, greedy.action_spec, _PRICE_ITERATIONS)

    def _create_decomposition(self, until: float = np.inf) -> BookingDecomposition:
        return BookingDecomposition(
            self.history, self._model, forecast_demand(self.history, self._model, until)
        )

    def _place_requests(self, sample: RequestSample, decomposition: BookingDecomposition) -> Usage:
        """Alternate placement and pricing, by the method of successive averages."""
        usage = update_network_usage(self.history, sample, self._greedy, None, 1.0)
        for index in range(1, _PLACEMENT_ROUNDS):
            policy = decomposition.compute_policy(usage, self._greedy.action_spec, 1)
            usage = update_network_usage(self.history, sample, policy, usage, 2 / (index + 2))
        return usage

    def list_replays(self) -> list[tuple[ReplaySampler, BookingPricePolicy]]:
        """Return later parts of the log, each with the prices for the demand before it (rolling-origin validation)."""
        history, requests, times, replays = (
            self.history,
            self.history.requests,
            self.history.decision_time,
            [],
        )
        horizon = float(np.quantile(history.instants.lead_time, _HORIZON_QUANTILE))
        for origin, end in zip(_ORIGINS, (*_ORIGINS[1:], 1), strict=True):
            until, until_next = times[int(origin * len(times))], times[int(end * len(times)) - 1]
            first, split = np.searchsorted(times, [until - _WARM_UP_HORIZONS * horizon, until])
            stop = np.searchsorted(times, max(until_next, until + _TEST_HORIZONS * horizon), side="right")
            parts, decomposition = (
                (requests[first:split], requests[split:stop]),
                self._create_decomposition(until),
            )
            policy = decomposition.compute_policy(self._usage, self._greedy.action_spec, _PRICE_ITERATIONS)
            replays.append((ReplaySampler(create_replay(history.scenario, *parts, history.rng)), policy))
        return replays
