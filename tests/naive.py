"""Admission as docs/ describes it, in lists and fractions. It shares no code with the engine."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby

from naive_network import Network, list_routed_links, sum_demands, to_fraction
from naive_schedule import Change, Outage, Slice, count_peak_slices, select_interval

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "month": 2628000}


class Request:
    """A row of a trace, laid over its class."""

    def __init__(self, document, row):
        slices, unit = document["slices"][row["class"]], document["time_unit"]
        to_unit = Fraction(SECONDS[document.get("trace", {}).get("time_unit", unit)], SECONDS[unit])
        self.id, self.name, self.site = row["id"], row["class"], row.get("site")
        self.arrival = to_fraction(row["arrival"]) * to_unit
        self.duration = to_fraction(row["duration"]) * to_unit
        self.start = to_fraction(row.get("start", row["arrival"])) * to_unit
        self.is_duration_known = row.get("duration_known", document["admission"].get("duration_known", False))
        self.could_state_duration = "duration_known" in row
        self.priority, self.penalty = slices.get("priority", 0), to_fraction(slices.get("penalty", 0))

        scale = to_fraction(row.get("scale", 1))
        graph, factor = (row, 1) if "functions" in row else (slices, scale)
        functions = graph.get("functions") or [{"name": "main", "demand": graph["demand"]}]
        self.functions = [
            f | {"demand": {r: to_fraction(amount) * factor for r, amount in f["demand"].items()}}
            for f in functions
        ]
        self.functions[0]["demand"] |= {r: to_fraction(row[r]) for r in ("cpu", "ram") if r in row}
        self.links = [
            link
            | {"bandwidth": to_fraction(link["bandwidth"]) * factor}
            | ({"max_latency": to_fraction(link["max_latency"])} if "max_latency" in link else {})
            for link in graph.get("links", [])
        ]

        self.demands = sum_demands(self.functions)
        self.demands["bandwidth"] = sum(link["bandwidth"] for link in list_routed_links(self))
        self.fee, self.price = (
            to_fraction(row[key]) if key in row else to_fraction(slices.get(key, 0)) * scale
            for key in ("fee", "price")
        )
        self.fee += sum(map(to_fraction, slices.get("extras", {}).values()))
        self.price += sum(
            to_fraction(price) * self.demands[r] for r, price in slices.get("unit_price", {}).items()
        )


def parse_requests(document, rows):
    return sorted((Request(document, row) for row in rows), key=lambda request: request.arrival)


@dataclass
class Decision:
    request: Request
    reason: str | None
    start: Fraction | None = None
    profit: Fraction = Fraction(0)  # as booked at the decision
    nodes: dict | None = None
    paths: list | None = None


class Model:
    """`running` holds the admitted slices that have not ended, reservations included."""

    def __init__(self, document, topology):
        self.network, self.classes = Network(document, topology), document["slices"]
        self.window = to_fraction(document["admission"]["window"])
        self.now, self.running, self.admitted, self.changes, self.numbers = Fraction(0), [], [], [], {}
        outages = sorted(map(Outage.parse_entry, document.get("outages", [])), key=lambda o: o.start)
        self.known_outages = [outage for outage in outages if outage.is_planned]
        self.pending_outages = [outage for outage in outages if not outage.is_planned]

    def get_decision_time(self, request):
        return (request.arrival // self.window + 1) * self.window if self.window else request.arrival

    def count_active_slices(self):
        """Let slices that have ended leave, and count those that have started by class."""
        self.running = [held for held in self.running if held.end > self.now]
        started = [held.request.name for held in self.running if held.start <= self.now]
        return tuple(map(started.count, self.classes))

    def advance_clock(self, time, place):
        while self.pending_outages and self.pending_outages[0].start <= time:
            self.start_outage(self.pending_outages.pop(0), place)
        self.now = time

    def start_outage(self, outage, place):
        self.now = outage.start
        self.count_active_slices()
        self.known_outages.append(outage)
        affected = [held for held in self.running if outage.affects_slice(held)]
        self.running = [held for held in self.running if held not in affected]
        for held in sorted(affected, key=lambda held: (-held.request.priority, self.numbers[held.request])):
            placement = self.find_placement(held, self.running, place)
            if isinstance(placement, str):
                self.end_slice(held, "dropped")
            else:
                profit = held.compute_profit()
                held.assign_placement(self.network, self.now, *placement)
                self.running.append(held)
                self.changes.append(
                    Change(self.now, "moved", held, held.compute_profit() - profit, *placement)
                )

    def end_slice(self, held, change_type, cause=None):
        profit = held.compute_profit()
        held.end, held.is_cancelled = max(held.start, self.now), True
        self.running = [other for other in self.running if other is not held]
        self.changes.append(Change(self.now, change_type, held, held.compute_profit() - profit, cause=cause))

    def run_requests(self, requests, place, accepts=lambda counts, index: True, weights=None, preempts=False):
        """Decisions in arrival order. `accepts` answers each request, unless `weights` answers each window."""
        decisions = {}
        self.numbers |= {request: number for number, request in enumerate(requests, len(self.numbers))}
        for now, together in groupby(requests, self.get_decision_time):
            self.advance_clock(now, place)
            waiting = list(together)
            if weights:
                for request, is_accepted in self.sort_window(waiting, weights(self.count_active_slices())):
                    decisions[request] = self.decide_request(request, is_accepted, place, preempts)
                continue
            for request in waiting:
                is_accepted = accepts(self.count_active_slices(), list(self.classes).index(request.name))
                decisions[request] = self.decide_request(request, is_accepted, place, preempts)
        return [decisions[request] for request in requests]

    def sort_window(self, waiting, weights):
        weight = {
            name: 1 if slices.get("always_admit") else to_fraction(given)
            for (name, slices), given in zip(self.classes.items(), weights, strict=True)
        }
        for request in sorted(
            waiting, key=lambda r: (-weight[r.name], -self.classes[r.name].get("priority", 0))
        ):
            peers = [other for other in waiting if other.name == request.name]
            yield (
                request,
                peers.index(request) < math.floor(weight[request.name] * len(peers) + Fraction(1, 2)),
            )

    def decide_request(self, request, is_accepted, place, preempts):
        self.count_active_slices()
        slices, new = self.classes[request.name], Slice(request, self.now)
        is_accepted = is_accepted or slices.get("always_admit")
        if self.exceeds_quota(new):
            return self.reject_request(request, "quota")
        placement = self.find_placement(new, self.running, place if is_accepted else lambda _: "policy")
        may_preempt = preempts or slices.get("always_admit")
        if isinstance(placement, str) and not (may_preempt and self.list_candidates(new)):
            return self.reject_request(request, placement)
        if not is_accepted:  # a policy that declines to preempt is not the reason
            failure = self.find_placement(new, self.running, place)
            is_declined = isinstance(failure, str) and self.is_preemption_possible(new, place)
            return self.reject_request(request, failure if is_declined else placement)
        if isinstance(placement, str):
            if not (plan := self.plan_preemption(new, place)):
                return self.reject_request(request, placement)
            victims, placement = plan
            for victim in victims:
                self.end_slice(victim, "preempted", request)
            self.select_interval(new, self.running)
        new.assign_placement(self.network, self.now, *placement)
        self.running.append(new)
        self.admitted.append(new)
        return Decision(request, None, new.start, new.compute_profit(), *placement)

    def reject_request(self, request, reason):
        penalty = to_fraction(self.classes[request.name].get("rejection_penalty", 0))
        return Decision(request, reason, profit=-penalty)

    def exceeds_quota(self, new):
        request, slices = new.request, self.classes[new.request.name]
        is_unlimited = request.could_state_duration and new.known_end == math.inf
        if "max_duration" in slices and (
            is_unlimited or request.duration > to_fraction(slices["max_duration"])
        ):
            return True
        peers = [held for held in self.running if held.request.name == request.name]
        return count_peak_slices(peers, new.start, new.known_end) >= slices.get("max_active", math.inf)

    def select_interval(self, new, others):
        select_interval(self.network, others, self.known_outages, max(new.start, self.now), new.known_end)

    def find_placement(self, new, others, place):
        """The nodes and paths for the rest of `new` beside the slices `others`, or the reason that there are none."""
        self.select_interval(new, others)
        return place(new.request) if self.network.has_capacity(new.request) else "capacity"

    def list_candidates(self, new):
        """The slices that `new` may preempt, in the order in which it prefers to."""
        candidates = [
            held
            for held in self.running
            if self.classes[held.request.name].get("preemptible")
            and held.request.priority < new.request.priority
            and held.overlaps_interval(new.start, new.known_end)
            and new.start < new.known_end
        ]
        return sorted(
            candidates, key=lambda c: (c.request.priority, self.compute_loss(c), -self.numbers[c.request])
        )

    def compute_loss(self, held):
        if held.known_end < math.inf:
            remaining_time = held.end - max(held.start, self.now)
        else:
            remaining_time = to_fraction(self.classes[held.request.name]["duration"]["mean"])
        return held.request.fee + held.request.penalty + held.placements[-1].margin * remaining_time

    def list_others(self, victims):
        return [held for held in self.running if held not in victims]

    def can_keep_placement(self, new, placement, victims):
        """Whether `placement` has capacity if only `victims` end."""
        self.select_interval(new, [])
        taken = self.network.verify_placement(new.request, *placement)
        self.select_interval(new, self.list_others(victims))
        return all(amount <= self.network.free[part] for part, amount in taken.items())

    def is_preemption_possible(self, new, place):
        return self.plan_preemption(new, place) is not None

    def plan_preemption(self, new, place):
        """The victims and the placement of `new`, or None if it does not fit even without every candidate."""
        victims = candidates = self.list_candidates(new)
        if isinstance(placement := self.find_placement(new, self.list_others(victims), place), str):
            return None
        for kept in reversed(candidates):
            fewer = [victim for victim in victims if victim is not kept]
            if not isinstance(attempt := self.find_placement(new, self.list_others(fewer), place), str):
                victims, placement = fewer, attempt
        for single in candidates if len(victims) > 1 else ():
            if (
                single.request.priority <= victims[-1].request.priority
                and self.compute_loss(single) <= sum(map(self.compute_loss, victims))
                and self.can_keep_placement(new, placement, [single])
                and not isinstance(
                    attempt := self.find_placement(new, self.list_others([single]), place), str
                )
            ):
                return [single], attempt
        for kept in victims[::-1]:  # which only changed the placer's choice
            if self.can_keep_placement(new, placement, fewer := [v for v in victims if v is not kept]):
                victims = fewer
        return victims, placement
