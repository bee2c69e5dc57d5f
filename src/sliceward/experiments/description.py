"""A scenario's summary, its offered load, and warnings about requests that are never feasible."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.actions import NO_ACTION, REJECT, ActionSpec
from sliceward.engine.engine import Engine
from sliceward.engine.resources.substrate import build_substrate
from sliceward.engine.workload.streams import TraceStream
from sliceward.experiments.locations import describe_resource
from sliceward.scenario import Scenario
from sliceward.scenario.feasibility import can_have_oversized_rows, find_oversized_graphs
from sliceward.scenario.network import Network
from sliceward.scenario.requests import Requests, build_representative_requests
from sliceward.scenario.trace import NO_SITE
from sliceward.solvers import pooled_constraints
from sliceward.solvers.bottleneck import Bottleneck
from sliceward.solvers.bounds import find_bottlenecks
from sliceward.solvers.mdp import MAX_FAST_MDP_SIZE, find_inexact_reason


def describe_scenario(scenario: Scenario) -> dict[str, Any]:
    """Return what `sliceward show --json` prints."""
    network, trace = scenario.network, scenario.trace
    names, values = pooled_constraints.get_constraint_names(network), _compute_offered_load(scenario).tolist()
    loads = {name: load for name, load in zip(names, values, strict=True) if np.isfinite(load)}
    is_exact = not trace and not find_inexact_reason(scenario, MAX_FAST_MDP_SIZE)
    counts = np.bincount(trace.slice_class, minlength=len(scenario.classes)) if trace else None
    bottlenecks = find_bottlenecks(scenario)
    return {
        "scenario": scenario.name,
        "time_unit": scenario.spec.time_unit,
        "nodes": len(network.nodes),
        "links": len(network.links),
        "components": len({int(np.argmax(row < len(row))) for row in build_substrate(network).hops}),
        "tiers": {
            name: {
                "nodes": int((network.tier_of == tier).sum()),
                "capacity": dict(zip(network.resources, network.tier_capacity[tier].tolist(), strict=True)),
            }
            for tier, name in enumerate(network.tiers)
        },
        "admission": scenario.admission.model_dump(mode="json"),
        "trace": trace and {"requests": len(trace), "training": trace.training_count},
        "classes": {
            name: {
                "functions": len(slice_class.graph.functions),
                "requests": None if counts is None else int(counts[index]),
                "arrival_rate": None if trace else float(scenario.mean_rates[index]),
                "duration": None if trace else float(scenario.mean_durations[index]),
            }
            for index, (name, slice_class) in enumerate(scenario.classes.items())
        },
        "offered_load": loads,
        "bottleneck": _name_main_constraint(network, loads, bottlenecks),
        "bottlenecks": describe_bottlenecks(network, bottlenecks),
        "bound": "hindsight" if trace else "exact" if is_exact else "fluid",
        "notes": [*scenario.notes, *list_feasibility_warnings(scenario)],
    }


def describe_rates(scenario: Scenario) -> dict[str, float] | None:
    """Return each class's mean arrival rate, or None for a trace."""
    return None if scenario.trace else dict(zip(scenario.classes, scenario.mean_rates.tolist(), strict=True))


def describe_resource_values(network: Network, shadow_prices: FloatVector | None) -> list[dict[str, Any]]:
    """Return the shadow price, per unit and time unit, of each tier's resources and of bandwidth."""
    names = pooled_constraints.get_constraint_names(network)
    capacities = pooled_constraints.get_aggregate_capacity(network)
    prices = () if shadow_prices is None else shadow_prices
    return [
        {"resource": name, "capacity": float(capacity), "value": float(price)}
        for name, capacity, price in zip(names, capacities, prices, strict=False)
        if capacity
    ]


def describe_bottlenecks(network: Network, bottlenecks: Sequence[Bottleneck]) -> list[dict[str, Any]]:
    """Return the entries of `bottlenecks` in results.json. Joint groups are numbered from 1, in order of appearance."""
    entries, group_numbers = [], dict[int, int]()
    for index, value, group, joint_value in bottlenecks:
        entry = describe_resource(network, index) | {"value": value}
        if group is not None:
            number = group_numbers.setdefault(group, len(group_numbers) + 1)
            entry |= {"joint_group": number, "joint_value": joint_value}
        entries.append(entry)
    return entries


def _name_main_constraint(
    network: Network, loads: dict[str, float], bottlenecks: Sequence[Bottleneck]
) -> str | None:
    """Return the key of `loads` that is highest; on a network, where that can mislead, that of the first bottleneck."""
    if network.is_pool or not bottlenecks:
        return max(loads, key=loads.__getitem__, default=None)
    aggregate_index = build_substrate(network).aggregate_index[bottlenecks[0].resource_index]
    return pooled_constraints.get_constraint_names(network)[int(aggregate_index)]


def _compute_offered_load(scenario: Scenario) -> FloatVector:
    """Return each constraint's mean usage if every request were admitted, as a fraction of its capacity."""
    network, capacities = scenario.network, pooled_constraints.get_constraint_capacities(scenario.network)
    if trace := scenario.trace:
        resource_time, starts = np.zeros(len(capacities)), trace.get_starts()
        first_start, last_start = starts.min(), starts.max()
        for batch in TraceStream(scenario, trace, 0, len(trace)).iterate_batches():
            durations = np.minimum(batch.duration, last_start - batch.get_starts())
            usage = pooled_constraints.compute_constraint_usage(batch.graphs, network)
            resource_time += np.bincount(batch.graph, durations, len(batch.graphs)) @ usage
        load = resource_time / (last_start - first_start or np.nan)
    else:
        rates = np.where(find_oversized_graphs(scenario.graph_table, network), 0, scenario.mean_rates)
        usage = pooled_constraints.compute_constraint_usage(scenario.graph_table, network)
        load = rates * scenario.mean_durations @ usage
    return np.asarray(load / np.where(capacities > 0, capacities, np.nan))


def list_feasibility_warnings(scenario: Scenario) -> list[str]:
    """Return a note for each class that has requests rejected even in an empty network, and each unused resource."""
    names = list(scenario.classes)
    disabled = [name for name in names if scenario.classes[name].max_active == 0]
    notes = [f"Class {name!r} is never admitted, as its max_active is 0." for name in disabled]
    notes += [f"No request asks for the resource {name!r}." for name in scenario.unused_resource_hints]
    if trace := scenario.trace:
        if not can_have_oversized_rows(scenario, trace):
            return notes
        counts = np.zeros(len(names), int)
        for batch in TraceStream(scenario, trace, 0, len(trace)).iterate_batches():
            is_oversized = find_oversized_graphs(batch.graphs, scenario.network)[batch.graph]
            counts += np.bincount(batch.slice_class[is_oversized], minlength=len(names))
        return notes + [
            f"{count:,} of the requests of class {name!r} can never fit: they ask for more than any node or link has."
            for name, count in zip(names, counts, strict=True)
            if count
        ]
    action_spec = ActionSpec("compact", scenario.admission.effort)
    engine = None if scenario.network.is_pool else Engine(scenario.replace_outages(()), action_spec)
    requests = replace(build_representative_requests(scenario), duration=np.zeros(len(names)), start=None)
    for index, is_oversized in enumerate(find_oversized_graphs(scenario.graph_table, scenario.network)):
        if is_oversized:
            notes.append(f"Class {names[index]!r} can never fit: it asks for more than any node or link has.")
        elif engine and scenario.quotas[index] and not _can_place_in_empty_network(engine, requests, index):
            notes.append(
                f"Class {names[index]!r} can never fit: it finds no placement even in the empty network. "
                "Check its tiers, sites, pinned nodes, max_latency and max_hops."
            )
    return notes


def _can_place_in_empty_network(engine: Engine, requests: Requests, slice_class: int) -> bool:
    """Try the entry of `requests` for `slice_class` at each of the class's sites, and leave `engine` empty."""
    sites = engine.scenario.sites[slice_class]
    sites = sites if len(sites) else np.array([NO_SITE])
    engine.load_batch(replace(requests[np.full(len(sites), slice_class)], site=sites))
    is_placed, has_request = False, engine.step(NO_ACTION)
    while has_request and not is_placed:
        is_placed, has_request = engine.can_admit(), engine.step(REJECT)
    engine.release_all_slices()  # an `always_admit` request cannot be rejected
    return is_placed
