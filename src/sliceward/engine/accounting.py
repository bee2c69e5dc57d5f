"""What a slice earns. Rewards, metrics, policies, bounds and the service all use `compute_profit`."""

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.batch import RequestBatch
from sliceward.engine.config import AdmissionConfig
from sliceward.engine.resources.allocator import NO_ALLOCATION, ResourceAllocator
from sliceward.engine.resources.substrate import Substrate
from sliceward.jit.decorators import inline_kernel, shared_kernel
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests


class Account(Struct):
    """The running totals that a policy may see, from which rewards are taken."""

    expected_profit: float  # a hidden duration counts as its class's mean
    admitted_count: int


@shared_kernel
def compute_profit[Amount: (float, FloatVector)](fee: Amount, margin: Amount, duration: Amount) -> Amount:
    """Return fee + margin * duration, where `margin` is the price less the cost, per time unit."""
    return fee + margin * duration


@shared_kernel
def compute_settlement(fee: float, earned: float, penalty: float, is_by_operator: bool) -> float:
    """Return the profit of a slice that ends early, after its margin has `earned` that much while it ran."""
    return earned - penalty if is_by_operator else earned + fee


def compute_class_profits(scenario: Scenario) -> FloatVector:
    """Return each class's profit at its mean duration and its minimum cost."""
    min_cost = scenario.graph_table.compute_min_cost(scenario.network)[: len(scenario.classes)]
    return compute_profit(scenario.fees, scenario.prices - min_cost, scenario.mean_durations)


def compute_request_profits(
    scenario: Scenario, requests: Requests, durations: FloatVector | None = None
) -> FloatVector:
    """Return each request's profit at its minimum cost, for `durations` in time units or else its own."""
    if durations is None:
        durations = requests.duration / float(scenario.ticks_per_unit)
    min_cost = requests.graphs.compute_min_cost(scenario.network)[requests.graph]
    return compute_profit(requests.fee, np.subtract(requests.price, min_cost), durations)


@inline_kernel
def get_start(batch: RequestBatch, request: int, now: float) -> float:
    """Return when a request that is decided `now` would start."""
    return float(max(batch.requested_start[request], now)) if len(batch.requested_start) else now


@inline_kernel
def is_duration_known(config: AdmissionConfig, batch: RequestBatch, request: int, now: float) -> bool:
    if get_start(batch, request, now) > now:
        return True
    return bool(batch.is_duration_known[request]) if len(batch.is_duration_known) else config.duration_known


@inline_kernel
def get_expected_duration(
    config: AdmissionConfig, batch: RequestBatch, request: int, now: float, means: FloatVector
) -> float:
    """Return the duration that a policy may see, in time units: the stated one, or its class's entry of `means`."""
    if is_duration_known(config, batch, request, now):
        return float(batch.duration[request] / config.ticks_per_unit)
    return float(means[batch.slice_class[request]])


@inline_kernel
def compute_min_cost_profit(batch: RequestBatch, request: int, duration: float) -> float:
    """Return a request's profit for `duration` time units on its cheapest tiers, with one hop per link."""
    margin = batch.price[request] - batch.graphs.min_cost[batch.graph[request]]
    return float(compute_profit(batch.fee[request], margin, duration))


@inline_kernel
def sum_tentative_allocations(allocator: ResourceAllocator, substrate: Substrate) -> tuple[float, float]:
    """Return the tentative placement's cost per time unit, and the sum of its amounts in the scenario's units."""
    cost, total_amount, record = 0.0, 0.0, allocator.tentative_head
    while record != NO_ALLOCATION:
        resource_index, amount = allocator.resource_index[record], allocator.amount[record]
        cost += amount * substrate.cost[resource_index]
        total_amount += amount * substrate.unit[resource_index]
        record = allocator.next[record]
    return cost, total_amount
