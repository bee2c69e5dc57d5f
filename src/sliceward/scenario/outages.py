"""Outages of nodes and links, resolved against the network."""

from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sliceward.arrays import IntVector
from sliceward.errors import InputError, prefix_errors, suggest_name
from sliceward.scenario.clock import convert_to_fraction
from sliceward.scenario.network import Network
from sliceward.scenario.schema import SECONDS_PER_UNIT, OutageSpec, ScenarioSpec
from sliceward.scenario.trace import Trace

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Outage(NamedTuple):
    """Resources that are unavailable during [start, end), in ticks."""

    resource_indices: IntVector
    start: float
    end: float
    is_planned: bool = False


def list_node_resources(network: Network, node: int) -> IntVector:
    """Return the resource indices of `node` and of its links."""
    type_count, links = len(network.resources), _find_incident_links(network, node)
    return np.concatenate([node * type_count + np.arange(type_count), network.capacity.size + links])


def find_outage_resources(network: Network, node: str | None, link: tuple[str, str] | None) -> IntVector:
    """Return the resource indices of the named `node` with its links, or else of `link`, or raise InputError."""
    if link is None:
        return list_node_resources(network, network.get_node_index(str(node)))
    first, second = map(network.get_node_index, link)
    links = _find_incident_links(network, first)
    neighbors = network.links[links].sum(axis=1) - first
    if second not in neighbors:
        hint = suggest_name(link[1], [network.labels[node] for node in neighbors])
        raise InputError(
            f"no link joins {link[0]!r} and {link[1]!r}; of the neighbours of {link[0]!r}, {hint}"
        )
    return np.asarray(network.capacity.size + links[neighbors == second])


def _find_incident_links(network: Network, node: int) -> IntVector:
    return np.flatnonzero(network.links.ravel() == node) // 2


def resolve_outages(
    spec: ScenarioSpec, network: Network, trace: Trace | None, ticks_per_unit: Fraction
) -> tuple[Outage, ...]:
    """Return `spec.outages` in the file's order, or raise an InputError that names the first invalid one."""
    outages = []
    for index, outage in enumerate(spec.outages):
        with prefix_errors(f"outages[{index}]"):
            resource_indices = find_outage_resources(network, outage.node, outage.link)
            start = _convert_start(outage, spec, trace)
        end = start + convert_to_fraction(outage.duration)
        outages.append(
            Outage(
                resource_indices, float(start * ticks_per_unit), float(end * ticks_per_unit), outage.planned
            )
        )
    return tuple(outages)


def _convert_start(outage: OutageSpec, spec: ScenarioSpec, trace: Trace | None) -> Fraction:
    """Return `outage.start` in the scenario's time unit."""
    if isinstance(outage.start, datetime):
        if not (trace and trace.has_timestamps):
            raise InputError(
                f"start is a date, which needs a trace with timestamps; give it in {spec.time_unit}s from time 0"
            )
        microseconds = (outage.start - _EPOCH) // timedelta(microseconds=1)
        return Fraction(microseconds, 10**6 * SECONDS_PER_UNIT[spec.time_unit])
    start = convert_to_fraction(outage.start)
    # A number that was meant to count from the first arrival lies decades before it.
    if trace and trace.has_timestamps and start * trace.ticks_per_unit < trace.arrival[len(trace) // 2] / 2:
        raise InputError(
            f"start = {outage.start:g} counts {spec.time_unit}s from 1970, as the trace has timestamps; "
            "write it as a date-time, such as 2026-01-31T14:05:00Z"
        )
    return start
