"""The demand that is still to come for a future instant, by its phase and the lead time."""

from typing import NamedTuple

import numpy as np

from sliceward.algorithms.planning.reservations.cycles import Cycle, find_cycle
from sliceward.algorithms.planning.reservations.history import DemandHistory
from sliceward.algorithms.planning.reservations.seasons import Season, find_season
from sliceward.arrays import FloatVector, IntVector

_MIN_EXPOSURE = 0.05  # of a lead bin, as a share of the time that was observed
_BLOCK_COUNT, _HALF_LIFE_DIVISORS = 32, (4, 8, 16)  # of the history's time span
_MIN_RECENT_COUNT, _MIN_RECENT_CYCLES = 500, 2  # within one half-life
_MIN_ERROR, _MAX_ERROR_RATIO = 0.05, 0.8  # of equal weights, and of decaying weights relative to that


class DemandModel(NamedTuple):
    cycle: Cycle
    season: Season
    half_life: float  # of a request's weight, in time units


class Forecast(NamedTuple):
    """By instant of the history, without the season."""

    first: IntVector  # by request: the offset of its instants
    phase: IntVector
    lead_bin: IntVector
    expected_count: FloatVector  # its part of the expected number of requests for one instant of its phase
    price_factor: FloatVector  # by which the season raised its request's prices


def select_model(history: DemandHistory, is_generated: bool, max_phase_count: int) -> DemandModel:
    cycle = find_cycle(history, is_generated, max_phase_count)
    if is_generated:
        return DemandModel(cycle, Season(1.0, np.ones(1), np.ones(1)), np.inf)
    model = DemandModel(cycle, find_season(history), np.inf)
    return model._replace(half_life=_select_half_life(history, model))


def forecast_demand(history: DemandHistory, model: DemandModel, until: float = np.inf) -> Forecast:
    """Estimate each lead bin's demand as a weighted sum over its exposure, from the decisions before `until`."""
    instants, grid, end = history.instants, history.exposure_grid, min(until, history.decision_time[-1])

    def compute_weights(arrival: FloatVector) -> FloatVector:
        return np.asarray(np.exp2(np.minimum(arrival - end, 0) / model.half_life) * (arrival < until))

    weights = compute_weights(grid.arrival)
    exposure = (grid.length * model.season.find_factors(grid.time)[0]).sum(axis=1) @ weights
    exposure = np.maximum(exposure, _MIN_EXPOSURE * exposure.max() + 1e-300)
    phase, phase_shares = model.cycle.find_phases(instants.time), np.bincount(model.cycle.phases)
    count = instants.length * compute_weights(history.decision_time)[instants.request]
    count /= exposure[history.lead_bin] * (phase_shares / phase_shares.sum())[phase]
    first = np.searchsorted(instants.request, np.arange(len(history.requests) + 1))
    return Forecast(first, phase, history.lead_bin, count, model.season.find_factors(instants.time)[1])


def _select_half_life(history: DemandHistory, model: DemandModel) -> float:
    """Return the half-life with which earlier blocks best predict the load and the prices of later ones.

    It is infinite unless equal weights have a material error, which decaying weights clearly reduce.
    """
    grid, forecast, span = (
        history.exposure_grid,
        forecast_demand(history, model),
        np.ptp(history.decision_time),
    )
    min_half_life = max(
        span * _MIN_RECENT_COUNT / len(history.requests), _MIN_RECENT_CYCLES * model.cycle.length
    )
    half_lives = [np.inf, *(span / d for d in _HALF_LIFE_DIVISORS if span / d >= min_half_life)]
    offsets = history.decision_time[history.instants.request] - history.decision_time[0]
    blocks = np.minimum(offsets / span * _BLOCK_COUNT, _BLOCK_COUNT - 1).astype(np.int64)
    loads, gains = (
        np.bincount(history.lead_bin, weights, len(grid.time))
        for weights in (history.load, history.gain / forecast.price_factor)
    )
    exposure = (grid.length * model.season.find_factors(grid.time)[0]).sum(axis=1)
    expected_load = (loads / np.maximum(exposure.sum(axis=1), 1e-300)) @ exposure
    expected_gain = (
        history.load * forecast.price_factor * (gains / np.maximum(loads, 1e-300))[history.lead_bin]
    )
    actual = np.array([np.bincount(blocks, w, _BLOCK_COUNT) for w in (history.load, history.gain)])
    expected = np.array(
        [
            expected_load.reshape(_BLOCK_COUNT, -1).sum(axis=1),
            np.bincount(blocks, expected_gain, _BLOCK_COUNT),
        ]
    )

    def compute_log_ratios(weights: np.ndarray) -> np.ndarray:
        return np.asarray(np.log((actual @ weights + 1e-300) / (expected @ weights + 1e-300)).clip(-3, 3))

    # Block x origin. Each origin in the second half predicts the next quarter of the history.
    ages = np.arange(_BLOCK_COUNT // 2, _BLOCK_COUNT - 1) - np.arange(_BLOCK_COUNT)[:, None]
    targets = compute_log_ratios((ages <= 0) & (ages > -_BLOCK_COUNT // 4))
    errors = [
        np.sqrt(
            np.mean(
                (compute_log_ratios((ages > 0) * np.exp2(-ages * span / _BLOCK_COUNT / h)) - targets) ** 2
            )
        )
        for h in half_lives
    ]
    is_drifting = errors[0] > _MIN_ERROR and min(errors) < _MAX_ERROR_RATIO * errors[0]
    return float(half_lives[np.argmin(errors) if is_drifting else 0])
