"""Runs of the engine with a schedule, as plain data, and a naive model that verifies and adopts their choices."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import naive
from naive_network import list_groups

from sliceward.engine.batch import ADMITTED, REASONS
from sliceward.engine.engine import Engine
from sliceward.engine.schedule.changes import NO_CAUSE, ChangeType
from sliceward.evaluation.decision_log import describe_placement
from sliceward.scenario.requests import get_graph_indices


@dataclass
class Run:
    """`decisions` is by request number. Times are in the scenario's unit."""

    engine: Engine
    decisions: list = field(default_factory=list)
    changes: list = field(default_factory=list)


def run_engine(scenario, policy, batches):
    """Decide `batches`, and settle the outages after them."""
    run, graphs = Run(engine := Engine(scenario, policy.action_spec)), []
    state, ticks_per_unit = engine.state, float(scenario.ticks_per_unit)
    state.placement_log.is_enabled = state.schedule.changes.is_enabled = True

    def describe_allocations(number, allocations):
        pairs = [allocation[:2] for allocation in allocations]
        placement = describe_placement(scenario.graphs[graphs[number]], scenario.network, pairs)
        return placement["nodes"], placement["paths"]

    for requests in batches:
        engine.run_batch(requests, policy)
        batch, log, allocations = state.batch, state.placement_log, defaultdict(list)
        rows = slice(batch.offset, batch.offset + len(requests))
        graphs.extend(get_graph_indices(scenario, scenario.trace, rows) if scenario.trace else requests.graph)
        for entry in range(log.count):
            allocations[log.request[entry]].append((log.element_index[entry], log.resource_index[entry]))
        for request, outcome in enumerate(batch.outcome[: len(requests)]):
            decision = {"reason": REASONS[outcome], "profit": batch.profit[request], "placement": None}
            if outcome == ADMITTED:
                decision["start"] = batch.start[request] / ticks_per_unit
                decision["placement"] = describe_allocations(batch.offset + request, allocations[request])
            run.decisions.append(decision)
    engine.finish_outages()
    for change in engine.pop_changes():
        number, is_move = change.request_number, change.change_type == ChangeType.MOVED
        run.changes.append(
            {
                "number": number,
                "type": change.change_type.name.lower(),
                "cause": None if change.cause == NO_CAUSE else change.cause,
                "placement": describe_allocations(number, change.allocations) if is_move else None,
                "time": change.time / ticks_per_unit,
                "profit_change": change.profit_change,
            }
        )
    return run


class VictimAdoptingModel(naive.Model):
    """It takes the victims of a request of several groups from `run`, and verifies them.

    A placer may fail on such a request with more capacity where it succeeds with less, so they depend on the search.
    """

    def __init__(self, case, run):
        super().__init__(case.document, case.topology)
        self.run, self.moves, self.victims = run, defaultdict(deque), defaultdict(list)
        for change in run.changes:
            if change["cause"] is None:
                self.moves[change["number"]].append(change["placement"] or "capacity")
            else:
                self.victims[change["cause"]].append(change["number"])

    def is_preemption_possible(self, new, place):
        return self.run.decisions[self.numbers[new.request]]["reason"] != "policy"

    def plan_preemption(self, new, place):
        if len(list_groups(new.request)) == 1:
            return super().plan_preemption(new, place)
        return self.adopt_preemption(new)

    def adopt_preemption(self, new):
        number = self.numbers[new.request]
        if (placement := self.run.decisions[number]["placement"]) is None:
            return None
        victims = [c for c in self.list_candidates(new) if self.numbers[c.request] in self.victims[number]]
        for kept in victims:
            fewer = [victim for victim in victims if victim is not kept]
            assert not self.can_keep_placement(new, placement, fewer), "a victim is unnecessary"
        return victims, placement


class AdoptingModel(VictimAdoptingModel):
    """For `compact`, which is a search: it also takes every placement from `run`, and verifies it."""

    def find_placement(self, new, others, place):
        number = self.numbers[new.request]
        decision = self.run.decisions[number]
        if new.placements:
            assert self.moves[number], f"the outage at {self.now} did not affect request {number}"
            result = self.moves[number].popleft()
        else:
            result = "capacity" if self.victims[number] else decision["placement"] or decision["reason"]
        self.select_interval(new, others)
        if not self.network.has_capacity(new.request):
            return "capacity"
        assert not isinstance(result, str) or len(new.request.functions) > 1, (
            "a single function was not placed"
        )
        return result

    def plan_preemption(self, new, place):
        if (plan := self.adopt_preemption(new)) is None and len(list_groups(new.request)) == 1:
            self.select_interval(new, self.list_others(self.list_candidates(new)))
            assert not self.network.has_capacity(new.request), "it fits without the candidates"
        return plan
