"""A trace's scored requests, and what each must use of every limit wherever it is placed.

The limits are the capacity constraints, then the quotas, and on a network the knapsack cuts of each node resource.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.accounting import compute_request_profits
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests
from sliceward.scenario.trace import Trace
from sliceward.solvers.constraints import AMOUNT_TOLERANCE, build_constraints, build_indicator
from sliceward.solvers.hindsight.background import build_outage_usage, collect_initial_slices
from sliceward.solvers.hindsight.choices import build_choices
from sliceward.solvers.hindsight.early_ends import EarlyEnds, build_early_ends
from sliceward.solvers.hindsight.timeline import Timeline
from sliceward.solvers.placements.oracles import compute_min_usage

_KNAPSACK_SLOTS = (1, 2, 3)


@dataclass(frozen=True, eq=False)
class HindsightProblem:
    scenario: Scenario
    requests: Requests  # those of `Choices` that can earn a profit on an empty network
    max_profit: FloatVector  # by request: at its minimum cost
    min_usage: sparse.csr_array  # request x limit, as a share of the limit
    sensitivity: sparse.csr_array  # limit x resource index: the share of the limit that one more unit adds
    scale: FloatVector  # by capacity constraint: 1 / capacity, or 0 if there is none
    timeline: Timeline
    base_profit: float  # see `Choices`
    early_ends: EarlyEnds | None

    def select_pooled_usage(self) -> sparse.csr_array:
        """Return `min_usage` of only the pooled constraints and the quotas."""
        if self.scenario.network.is_pool:
            return self.min_usage
        usage, first = self.min_usage.copy(), self.sensitivity.shape[1]
        usage.data *= (usage.indices >= first) & (
            usage.indices < len(self.scale) + len(self.scenario.quota_class_indices)
        )
        usage.eliminate_zeros()
        return usage


def build_problem(scenario: Scenario, trace: Trace, is_sample: bool) -> HindsightProblem:
    """A sample starts on an empty network, and no slice ends early. Its optimum is only an estimate."""
    network, constraints = scenario.network, build_constraints(scenario.network)
    if is_sample and scenario.has_early_ends:
        scenario = scenario.remove_early_ends()
    capacity = constraints.membership @ constraints.capacity
    scale = 1 / np.where(capacity > 0, capacity, np.inf)
    initial = collect_initial_slices(scenario, trace, starts_empty=is_sample)
    choices = build_choices(scenario, trace, initial)
    requests = choices.requests
    usage = compute_min_usage(requests.graphs, requests.graph, requests.site, network)
    profit = compute_request_profits(scenario, requests)
    is_candidate = profit > 0
    oversized = np.flatnonzero(usage.data > capacity[usage.indices] * (1 + AMOUNT_TOLERANCE))
    is_candidate[np.searchsorted(usage.indptr, oversized, "right") - 1] = False
    (candidates,) = np.nonzero(is_candidate)
    requests, usage, profit = requests[candidates], usage[candidates], profit[candidates]
    shares = _compute_shares(scenario, requests.slice_class, usage, scale)

    fixed, (outage_start, outage_end, outage_usage) = choices.fixed_slices, build_outage_usage(scenario)
    background_start = np.append(initial.start[fixed], outage_start)
    background_class = np.append(
        initial.slice_class[fixed], np.full(len(outage_start), len(scenario.classes))
    )
    background_usage = sparse.vstack([initial.usage[fixed], outage_usage], "csr") @ constraints.membership.T
    start = requests.get_starts()
    times = np.union1d(start, background_start)
    timeline = Timeline(
        start=np.searchsorted(times, start),
        end=np.searchsorted(times, start + requests.duration),
        time_count=len(times),
        background_start=np.searchsorted(times, background_start),
        background_end=np.searchsorted(times, np.append(initial.end[fixed], outage_end)),
        background_usage=_compute_shares(scenario, background_class, background_usage, scale),
    )
    early_ends = None
    if choices.end_times:
        early_ends = build_early_ends(
            choices.end_times, requests, choices.early_end_fee[candidates], times, shares
        )
    by_constraint = sparse.diags_array(scale) @ constraints.membership
    by_quota = sparse.csr_array((len(scenario.quota_class_indices), constraints.resource_count))
    by_cut = [by_constraint[: constraints.first_link]] * len(_list_knapsack_slots(scenario))
    sensitivity = sparse.vstack([by_constraint, by_quota, *by_cut], "csr")
    return HindsightProblem(
        scenario, requests, profit, shares, sensitivity, scale, timeline, choices.base_profit, early_ends
    )


def _list_knapsack_slots(scenario: Scenario) -> tuple[int, ...]:
    return () if scenario.network.is_pool else _KNAPSACK_SLOTS


def _compute_shares(
    scenario: Scenario, slice_class: IntVector, usage: sparse.csr_array, scale: FloatVector
) -> sparse.csr_array:
    """Return slice x limit, from `usage` by capacity constraint. An outage's class is the number of classes.

    A knapsack cut divides a node resource into k slots. A slice that takes more than j / (k + 1) of the resource
    takes j slots, and the slots of slices that fit together add up to at most k (Fekete and Schepers).
    """
    shares = sparse.csr_array((usage.data * scale[usage.indices], usage.indices, usage.indptr), usage.shape)
    blocks, quota_classes = [shares], scenario.quota_class_indices
    if len(quota_classes):
        quota_usage = build_indicator(slice_class, len(scenario.classes) + 1)[quota_classes]
        blocks.append(quota_usage.T @ sparse.diags_array(1 / np.maximum(scenario.quotas[quota_classes], 1)))
    for slot_count in _list_knapsack_slots(scenario):
        slots = shares[:, : scenario.network.capacity.size]
        slots.data = np.floor(slots.data * (slot_count + 1) * (1 - 2 * AMOUNT_TOLERANCE)) / slot_count
        slots.eliminate_zeros()
        blocks.append(slots)
    return sparse.hstack(blocks, "csr") if len(blocks) > 1 else shares
