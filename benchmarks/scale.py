"""Time and memory of each interface on large scenarios, relative to a tenth of their size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import tomli_w
import uvloop

import sliceward
from benchmarks.cases import CASES
from benchmarks.environments import measure_step_rate, measure_vector_step_rate
from benchmarks.harness import Row, measure_command, measure_seconds
from benchmarks.traffic import (
    CONNECTION_COUNT,
    create_request_factory,
    generate_load,
    measure_resident_megabytes,
    run_service,
)
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.registry import ALGORITHMS
from sliceward.engine.workload.streams import estimate_request_budget

Measurements = Iterator[tuple[str, float]]  # a label that includes the unit, and the value


def measure_python_api(path: Path) -> Measurements:
    scenario = sliceward.load(path)
    requests = min(estimate_request_budget(scenario, 1), 2_000_000)

    def time_evaluation(count: int) -> float:
        return measure_seconds(lambda: sliceward.run(scenario, ["greedy"], replications=1, requests=count), 2)

    yield (
        "Python, scoring `greedy`, µs a request",
        1e6 * (time_evaluation(requests) - time_evaluation(1)) / requests,
    )
    for name in ("planner", "adaptive", "q-learning", "dueling"):
        algorithm = ALGORITHMS[name]()
        yield (
            f"Python, training `{name}`, s",
            measure_seconds(lambda a=algorithm: a.train(scenario, TrainingContext()), 2),
        )


def measure_gymnasium(path: Path) -> Measurements:
    yield "Gymnasium, µs a step", 1e6 / measure_step_rate(str(path), 5000)
    yield "Gymnasium, with graphs, µs a step", 1e6 / measure_step_rate(str(path), 3000, observation="graph")
    yield "Gymnasium, a vector of 16, µs a step", 1e6 / measure_vector_step_rate(str(path), 16, 500)


def measure_cli(path: Path) -> Measurements:
    run = ("run", str(path), "-p", "greedy,planner", "--replications", "1")
    with tempfile.TemporaryDirectory() as cache_directory:
        for cache_state in ("cold", "warm"):
            seconds, peak_megabytes = measure_command(*run, NUMBA_CACHE_DIR=cache_directory)
            yield from ((f"`run`, {cache_state}, s", seconds), (f"`run`, {cache_state}, MB", peak_megabytes))
    yield "`show`, s", measure_command("show", str(path))[0]


def measure_http(path: Path) -> Measurements:
    """Fill about half of the network with permanent slices, then time requests for slices that expire at once."""
    scenario = sliceward.load(path)
    sites = [None] if scenario.network.is_pool else scenario.network.nodes
    templates = [{"class": name, "site": site} for site in sites for name in scenario.classes]
    permanent_count = scenario.mean_rates @ scenario.mean_durations / 3
    with (
        tempfile.TemporaryDirectory(dir=".") as directory,
        run_service(Path(directory, "ledger.db"), str(path), "--set=time_unit=second") as service,
    ):
        build_request = create_request_factory(templates, fee=1e9)
        for _ in range(int(permanent_count / CONNECTION_COUNT)):
            uvloop.run(generate_load(service.port, build_request, 0))
        for endpoint in ("slices", "quotes"):
            load = uvloop.run(
                generate_load(service.port, create_request_factory(templates, endpoint, duration=1e-6), 3)
            )
            assert load.statuses.keys() <= {200, 201, 202, 409}, load.statuses
            yield f"HTTP, `/v1/{endpoint}`, µs a call", 1e6 / load.rate
        yield "HTTP, MB", measure_resident_megabytes(service)


def run_suite() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        for label, sizes, build_document in CASES:
            paths = [Path(directory, f"{size}.toml") for size in sizes]
            for size, path in zip(sizes, paths, strict=True):
                path.write_text(tomli_w.dumps(build_document(Path(directory), size)))
            for measure_interface in (measure_python_api, measure_gymnasium, measure_cli, measure_http):
                small, large = (dict(measure_interface(path)) for path in paths)
                for measurement, value in large.items():
                    growth = (
                        f"{value / small[measurement]:.1f}x that of {sizes[0]:,} ({small[measurement]:.3g})"
                    )
                    yield Row(f"{label.format(sizes[1])}: {measurement}", f"{value:.3g}", growth)
