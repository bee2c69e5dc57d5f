"""Slices and outages in time, by brute force and in fractions. It shares no code with the engine."""

import math
from collections import Counter
from fractions import Fraction
from typing import Any, NamedTuple

from naive_network import list_hops, to_fraction


class Placement(NamedTuple):
    request: Any
    since: Fraction
    elements: set  # its nodes and links, including those of which it takes nothing
    taken: Counter
    margin: Fraction


class Slice:
    """A request as decided at `now`. Each move adds a placement, and its profit follows from those."""

    def __init__(self, request, now):
        self.request, self.start = request, max(request.start, now)
        self.end = self.start + request.duration
        self.known_end = self.end if request.is_duration_known or self.start > now else math.inf
        self.placements, self.is_cancelled = [], False

    @property
    def taken(self):
        return self.placements[-1].taken

    def assign_placement(self, network, now, nodes, paths):
        taken = network.verify_placement(self.request, nodes, paths)
        cost = sum(amount * network.cost[part] for part, amount in taken.items())
        elements = {*nodes.values(), *(hop for path in paths for hop in list_hops(path))}
        since = max(self.start, now)
        self.placements.append(Placement(self.request, since, elements, taken, self.request.price - cost))

    def overlaps_interval(self, start, end):
        """An empty interval counts as the instant of its start. An empty slice overlaps nothing."""
        return self.start <= start < self.known_end or start < self.start < min(end, self.known_end)

    def list_run_times(self, start=-math.inf, end=math.inf):
        """Each placement, with the time for which it is used within [start, end)."""
        ends = [*(placement.since for placement in self.placements[1:]), self.end]
        return [
            (placement, max(min(until, end) - max(placement.since, start), 0))
            for placement, until in zip(self.placements, ends, strict=True)
        ]

    def compute_profit(self):
        earned = sum(placement.margin * time for placement, time in self.list_run_times())
        return earned - self.request.penalty if self.is_cancelled else earned + self.request.fee


class Change(NamedTuple):
    time: Fraction
    change_type: str
    slice: Slice
    profit_change: Fraction
    nodes: dict | None = None
    paths: list | None = None
    cause: Any = None  # the request that preempted it


class Outage(NamedTuple):
    element: str | frozenset  # a node, or a link's two nodes
    start: Fraction
    end: Fraction
    is_planned: bool

    @classmethod
    def parse_entry(cls, entry):
        element, start = entry.get("node") or frozenset(entry["link"]), to_fraction(entry["start"])
        return cls(element, start, start + to_fraction(entry["duration"]), entry.get("planned", False))

    def covers_element(self, element):
        return element == self.element or (isinstance(element, frozenset) and self.element in element)

    def affects_slice(self, held):
        elements = held.placements[-1].elements
        return held.overlaps_interval(self.start, self.end) and any(map(self.covers_element, elements))


def list_simultaneous_slices(slices, start, end):
    """The slices that are known to run at `start`, and at each later start of one of them before `end`."""
    instants = {start, *(held.start for held in slices if start < held.start < end)}
    return [[held for held in slices if held.start <= instant < held.known_end] for instant in instants]


def count_peak_slices(slices, start, end):
    return max(map(len, list_simultaneous_slices(slices, start, end)))


def sum_usage(slices):
    usage = Counter()
    for held in slices:
        usage.update(held.taken)
    return usage


def select_interval(network, slices, outages, start, end):
    """Make `network` show what is free at every instant of [start, end), or at `start` if that is empty."""
    usages = list(map(sum_usage, list_simultaneous_slices(slices, start, end)))
    network.free = dict(network.capacity)
    for part in set().union(*usages):
        network.free[part] -= max(usage[part] for usage in usages)
    overlapping = [o for o in outages if o.start <= start < o.end or start < o.start < end]
    elements = [*network.nodes, *network.latency]
    network.unavailable = {e for e in elements if any(outage.covers_element(e) for outage in overlapping)}
    network.free |= dict.fromkeys(network.unavailable & network.latency.keys(), 0)
