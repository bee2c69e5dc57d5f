"""Reservations, outages and preemption: the engine's cost among many slices, in its stationary state."""

import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

import sliceward
from benchmarks.cases import Document, build_network
from benchmarks.harness import Row, compare_with_baseline
from sliceward.engine.engine import Engine
from sliceward.engine.lifecycle import run_due_events
from sliceward.engine.workload.streams import RandomStreamId, SyntheticStream, create_rng
from sliceward.policies.constant import create_greedy_policy
from sliceward.scenario import list_builtin_scenarios

SLICE_COUNT = 10_000


class Simulation:
    """`greedy` on generated demand, after a warm-up of `warm_up` time units."""

    def __init__(self, document: Document, warm_up: float) -> None:
        scenario = sliceward.load(document)
        self.policy = create_greedy_policy(scenario)
        self.engine = Engine(scenario, self.policy.action_spec)
        self.stream = SyntheticStream(scenario, create_rng(0, RandomStreamId.SCORING))
        self.run_requests(until=scenario.convert_to_ticks(warm_up))

    def run_requests(self, **limits: float) -> None:
        for batch in self.stream.iterate_batches(**limits):
            self.engine.run_batch(batch, self.policy)

    def measure_request_seconds(self, count: int, repeats: int = 5) -> float:
        """Return the processor time per request, with its generation, in the best of `repeats` runs."""
        best = float("inf")
        for _ in range(repeats):
            start_time = time.process_time()
            self.run_requests(count=count)
            best = min(best, time.process_time() - start_time)
        return best / count


def load_builtin_document(name: str) -> Document:
    return tomllib.loads(list_builtin_scenarios()[name].read_text(encoding="utf-8"))


def simulate_reserved_pool(resource_count: int, size: int, is_gridded: bool, ahead: int) -> Simulation:
    """Return `pool-large` at `size` times its capacity and demand, with at least `ahead` reservations."""
    document = load_builtin_document("pool-large")
    document["pool"] = {name: size * total for name, total in list(document["pool"].items())[:resource_count]}
    lead_time = ahead / (40 * size)  # it holds 20 slices of half an hour
    for slices in document["slices"].values():
        slices["arrival_rate"] *= size
        slices["demand"] = {name: slices["demand"][name] for name in document["pool"]}
        slices["lead_time"] = lead_time
        if is_gridded:
            slices |= {"start_interval": 0.25, "duration": {"distribution": "fixed", "mean": 0.5}}
    return Simulation(document, 4 * lead_time)


def measure_reserved_pools() -> Iterator[Row]:
    for resource_count, size, is_gridded in ((1, 1, False), (3, 1, False), (3, 100, False), (3, 1, True)):
        label = (
            f"pool of {resource_count} resources for {20 * size:,} slices" + ", gridded starts" * is_gridded
        )
        seconds, counts = [], []
        for ahead in (SLICE_COUNT, 10 * SLICE_COUNT):
            simulation = simulate_reserved_pool(resource_count, size, is_gridded, ahead // 2)
            seconds.append(simulation.measure_request_seconds(100_000))
            counts.append(simulation.engine.state.schedule.reserved_counts.sum())
        yield compare_with_baseline(f"{label}, {counts[0]:,} ahead", 1 / seconds[0], 5)
        ratio = seconds[1] / seconds[0]
        yield Row(
            f"the same, {counts[1]:,} ahead",
            f"{1 / seconds[1]:,.0f}/s",
            f"{ratio:.2f}x the cost",
            "2x",
            ratio <= 2,
        )


def scale_network(document: Document, factor: float) -> Document:
    """Multiply every capacity and arrival rate by `factor`, in place."""
    network = document["network"]
    network["link"]["bandwidth"] *= factor
    for capacity in [
        *(tier["capacity"] for tier in network["tiers"].values()),
        *network.get("nodes", {}).values(),
    ]:
        capacity.update({resource: factor * amount for resource, amount in capacity.items()})
    for slices in document["slices"].values():
        slices["arrival_rate"] *= factor
    return document


def measure_outage(label: str, document: Document, node: str, warm_up: float) -> Row:
    """Compare each of several outages of `node` with the plain engine's time to place as many slices."""
    request_seconds = Simulation(document, warm_up).measure_request_seconds(2000)
    starts = [warm_up * (1 + number / 2) for number in range(5)]
    outages = [{"node": node, "start": start, "duration": warm_up / 100} for start in starts]
    simulation, trials = Simulation(document | {"outages": outages}, 0), []
    engine = simulation.engine
    for start in map(engine.scenario.convert_to_ticks, starts):
        simulation.run_requests(until=start)
        engine.reset_statistics()
        engine.state.now = start
        run_due_events(engine.state)
        running_count, start_time = engine.state.slices.count, time.process_time()
        engine.handle_interrupt()
        seconds, statistics = time.process_time() - start_time, engine.state.statistics
        affected_count = statistics.moved.sum() + statistics.dropped.sum()
        trials.append((seconds / affected_count / request_seconds, seconds, affected_count, running_count))
    ratio, seconds, affected_count, running_count = min(trials)
    label = f"{label}: an outage affects {affected_count:,} of {running_count:,} slices"
    return Row(label, f"{1e3 * seconds:.2f} ms", f"{ratio:.2f}x placing them", "2x", ratio <= 2)


def compare_with_plain(label: str, document: Document, warm_up: float, changes: dict[str, Document]) -> Row:
    """Measure `document` with `changes` to its classes, against `document` itself."""
    classes = {name: slices | changes.get(name, {}) for name, slices in document["slices"].items()}
    plain, changed = Simulation(document, warm_up), Simulation(document | {"slices": classes}, warm_up)
    plain_seconds, seconds = (simulation.measure_request_seconds(2000) for simulation in (plain, changed))
    label = f"{label}, among {changed.engine.state.slices.count:,} slices"
    return Row(label, f"{1e6 * seconds:.3g} µs a request", f"{seconds / plain_seconds:.1f}x that without")


def measure_networks(directory: Path) -> Iterator[Row]:
    national, large = scale_network(load_builtin_document("national"), 25), build_network(directory, 500, 4)
    yield measure_outage("`national` x 25", national, "Frankfurt", 100)
    yield measure_outage("500 nodes", scale_network(build_network(directory, 500, 4), 20), "0", 3)
    for label, document, lead_time, warm_up in (
        ("`national`", load_builtin_document("national"), 48, 300),
        ("`national`", load_builtin_document("national"), 480, 2000),
        ("500 nodes", large, 2, 8),
    ):
        changes = {name: {"lead_time": lead_time} for name in document["slices"]}
        yield compare_with_plain(f"{label} with reservations", document, warm_up, changes)


def measure_preemption() -> Iterator[Row]:
    urgent = {"priority": 1, "always_admit": True}
    for size in (SLICE_COUNT // 200, SLICE_COUNT // 20):
        pool = load_builtin_document("pool-large")
        pool["pool"] = {name: size * total for name, total in pool["pool"].items()}
        for slices in pool["slices"].values():
            slices["arrival_rate"] *= size
        pool["slices"]["manufacturing"]["arrival_rate"] /= 10
        changes = {"utilities": {"preemptible": True}, "manufacturing": urgent}
        yield compare_with_plain("a pool where 5% of requests may preempt", pool, 1.5, changes)
    for size in (2.5, 25):
        national = scale_network(load_builtin_document("national"), size)
        national["slices"]["broadband"]["arrival_rate"] *= 2
        changes = {"broadband": {"preemptible": True}, "events": urgent}
        yield compare_with_plain("overloaded `national` where events preempt", national, 60, changes)


def run_suite() -> Iterator[Row]:
    yield from measure_reserved_pools()
    with tempfile.TemporaryDirectory() as directory:
        yield from measure_networks(Path(directory))
    yield from measure_preemption()
