"""The shape of a policy's price tables: its rows, the phases of its period, and the levels of each row."""

from dataclasses import replace

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector, IntVector
from sliceward.engine.actions import ActionSpec
from sliceward.engine.placement.priced.state import MAX_LIFETIME_COUNT
from sliceward.engine.resources.substrate import build_substrate
from sliceward.policies.shadow_prices import ShadowPricePolicy, list_row_capacities
from sliceward.scenario import Scenario

_MAX_PHASES, _PHASES_PER_DURATION = 48, 8
_MIN_LEVELS, _MAX_LEVELS = 32, 256
_TARGET_TABLE_SIZE, _MAX_TABLE_SIZE = (
    500_000,
    2_000_000,
)  # in prices: the first limits levels, the second phases
_MAX_LEVELS_PER_SLICE = 24  # of mean size; the time to solve a row's problem is quadratic in this
_COVERED_DEVIATIONS = 8  # the levels cover so many standard deviations of the use, below full
_NO_RELAXATION = 1e100


def list_scaled_capacities(scenario: Scenario) -> IntVector:
    """Return `list_row_capacities` in scaled units, as kernels see them."""
    substrate = build_substrate(scenario.network)
    resources = substrate.capacity[: 0 if scenario.network.is_pool else None]
    return np.concatenate([substrate.aggregate_capacity, scenario.quotas, resources])


def create_zero_prices(
    scenario: Scenario, action_spec: ActionSpec, rng: np.random.Generator
) -> ShadowPricePolicy:
    """Return a policy with all its rows, of which it uses only those of aggregates and quotas."""
    row_count = len(list_scaled_capacities(scenario))
    phase_count = max(min(_count_phases(scenario), _MAX_TABLE_SIZE // (row_count * _MIN_LEVELS)), 1)
    level_count = int(np.clip(_TARGET_TABLE_SIZE // (row_count * phase_count), _MIN_LEVELS, _MAX_LEVELS))
    return replace(
        create_minimal_prices(scenario, action_spec),
        lifetimes=_compute_lifetimes(scenario, rng),
        period=float(scenario.period),
        static_price=np.zeros((row_count, phase_count)),
        dynamic_price=np.zeros((phase_count, row_count, level_count)),
        first_resource_row=0,
        steers_placement=0,
    )


def create_minimal_prices(scenario: Scenario, action_spec: ActionSpec) -> ShadowPricePolicy:
    """Return prices of 0 in the smallest tables. On a network, they steer placement."""
    capacity, class_count, network = list_row_capacities(scenario), len(scenario.classes), scenario.network
    return ShadowPricePolicy(
        action_spec,
        durations=scenario.mean_durations,
        lifetimes=np.zeros((class_count, 0)),
        markup=np.ones(class_count),
        period=0.0,
        static_price=np.zeros((len(capacity), 1)),
        dynamic_price=np.zeros((1, len(capacity), 1)),
        resolution=np.ones(len(capacity)),
        relaxation_time=np.full(len(capacity), _NO_RELAXATION),
        first_resource_row=0 if network.is_pool else network.tier_capacity.size + 1 + class_count,
        fragmentation_weight=np.zeros(0),
        steers_placement=int(not network.is_pool),
        capacity=capacity,
    )


def choose_resolution(unit: FloatVector, mean_share: FloatVector, level_count: int) -> FloatVector:
    """Return each row's levels per capacity. A level is a multiple of `unit`, the share that divides all amounts."""
    covered = np.minimum(_COVERED_DEVIATIONS * np.sqrt(mean_share), 1)
    min_step = np.maximum(covered / level_count, mean_share / _MAX_LEVELS_PER_SLICE)
    return np.asarray(1 / (unit * np.maximum(np.ceil(min_step / unit - 1e-9), 1)))


def compute_mean_link_price(scenario: Scenario, static_price: FloatMatrix) -> float:
    """Return the mean over links and phases of a link's own static price plus its aggregate's."""
    network = scenario.network
    if network.is_pool or not len(network.links):
        return 0.0
    return float(static_price[network.tier_capacity.size].mean() + static_price[-len(network.links) :].mean())


def _count_phases(scenario: Scenario) -> int:
    """Return the steps of the finest periodic rate, subdivided where slices last long enough to cross them."""
    if not scenario.period:
        return 1
    rates = (rate for rate in scenario.arrival_rates if not rate.is_constant)
    step_count = round(max(len(rate.rates) * scenario.period / rate.period for rate in rates))
    parts = round(_PHASES_PER_DURATION * scenario.mean_durations.max() * step_count / scenario.period)
    return int(min(step_count * max(min(parts, _MAX_PHASES // step_count), 1), _MAX_PHASES))


def _compute_lifetimes(scenario: Scenario, rng: np.random.Generator) -> FloatMatrix:
    """Return each class's mean duration within each of a few quantile ranges, as a multiple of its mean."""
    if not scenario.period:
        return np.ones((len(scenario.classes), MAX_LIFETIME_COUNT))
    count = 1000 * MAX_LIFETIME_COUNT
    samples = np.sort([duration.draw_samples(rng, count) for duration in scenario.duration_distributions])
    means = samples.reshape(len(samples), MAX_LIFETIME_COUNT, -1).mean(axis=2)
    return np.asarray(means / means.mean(axis=1, keepdims=True))
