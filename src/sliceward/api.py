"""The public functions of the package, which the command line also calls."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sliceward.algorithms.registry import resolve_algorithms
from sliceward.envs.agents import AgentLike, wrap_custom_policies
from sliceward.errors import InputError
from sliceward.experiments.comparison import BOUND_TASK, Comparison
from sliceward.experiments.description import list_feasibility_warnings
from sliceward.experiments.executor import Executor, ProgressFunction, scale_progress
from sliceward.experiments.grid import build_grid
from sliceward.experiments.options import RunOptions
from sliceward.experiments.output import OutputTarget, choose_resumable_directory, stage_output_directory
from sliceward.experiments.results import Results
from sliceward.experiments.scores import build_results
from sliceward.experiments.sweep import Sweep
from sliceward.experiments.sweep_results import ResultCache, SweepResults
from sliceward.experiments.upgrades.ranking import DEFAULT_SIMULATED_COUNT, UpgradeOptions, rank_upgrades
from sliceward.scenario.loading import ScenarioSource, ensure_scenario
from sliceward.solvers import exact
from sliceward.solvers.fluid import compute_fluid_bound
lazy from sliceward.experiments.fitting import Fit, fit_trace
lazy from sliceward.papers.reproduction import Reproduction, ReproductionPlan
lazy from sliceward.report import writing
lazy from sliceward.report.run import build_run_page
lazy from sliceward.report.sweep import build_sweep_page
lazy from sliceward.report.terminal import format_results

_SCORING_PROGRESS_FRACTION = 0.875  # of a run that also ranks upgrades


class _PrintableResults(Results):
    """`Results` whose `str` is the ranking table. `experiments` cannot import `report`, which formats it."""

    def __str__(self) -> str:
        return format_results(self)


def run(
    scenario: ScenarioSource,
    policies: Iterable[AgentLike] | Mapping[str, AgentLike] | None = None,
    *,
    seed: int = 0,
    replications: int | None = None,
    requests: int | None = None,
    train_steps: int | None = None,
    online: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    out: OutputTarget = False,
    decisions: bool = False,
    upgrades: int | None = None,
    overwrite: bool = False,
    progress: ProgressFunction | None = None,
) -> Results:
    """Train policies, evaluate them on the same requests, and rank them against an upper bound on profit.

    Args:
        scenario: A `Scenario`, a built-in name, a TOML file, or a dictionary with a TOML file's structure.
        policies: Built-in names, `.policy` files and custom policies (see `Agent`), or a mapping from labels
            to those. The default depends on the scenario.
        seed: Determines the requests and the training.
        replications: The number of independent runs of each policy, each trained from scratch. The default
            is 5, or 1 on a trace if no policy learns.
        requests: The number of scored requests per replication. The default depends on the scenario.
        train_steps: Overrides the number of training steps of the built-in learning algorithms.
        online: Whether those algorithms continue to learn during evaluation.
        workers: The number of threads, by default one per CPU. It does not affect the results.
        scheduler: The address of a Dask scheduler, whose workers then run the replications.
        out: The output directory, True for a new one in `runs`, or False to write no files.
        decisions: Whether to write the first replication's decision logs. Requires `out`.
        upgrades: The number of upgrades to confirm by simulation; with 0, none is ranked either. The default is 5
            with `out`, and otherwise 0.
        overwrite: Whether to replace existing results in `out`.
        progress: Called periodically with the completed fraction, from 0 to 1.

    Returns:
        A mapping with the structure of `results.json`, whose `"policies"` are in descending order of profit.

    Raises:
        InputError: An argument is invalid, or the output cannot be written.

    Example:
        >>> import sliceward
        >>> results = sliceward.run("pool-large", ["greedy", "optimal"], requests=20_000, replications=2)
        >>> list(results["policies"])
        ['optimal', 'greedy']
    """
    scenario = ensure_scenario(scenario)
    options = {"seed": seed, "replications": replications, "requests": requests, "train_steps": train_steps}
    algorithms = resolve_algorithms(scenario, wrap_custom_policies(policies))
    comparison = Comparison(scenario, algorithms, RunOptions.parse_table(options | {"online": online}))

    default_count = 0 if out is False else DEFAULT_SIMULATED_COUNT
    upgrade_count = UpgradeOptions.parse_table(
        {"upgrades": default_count if upgrades is None else upgrades}
    ).upgrades

    def run_comparison(log_directory: Path | None) -> Results:
        with Executor(workers, scheduler) as executor:
            split = _SCORING_PROGRESS_FRACTION if upgrade_count else 1
            tasks = comparison.build_tasks(log_directory)
            task_results = executor.run_tasks(tasks, scale_progress(progress, 0, split))
            results, (bound, _) = build_results(comparison, task_results), task_results[BOUND_TASK]
            if upgrade_count:
                bottlenecks, last_progress = (
                    bound.bottlenecks if bound else (),
                    scale_progress(progress, split, 1),
                )
                results.data["upgrades"] = rank_upgrades(
                    comparison, results, bottlenecks, upgrade_count, executor, last_progress
                )
        return _PrintableResults(**vars(results))

    if out is False:
        if decisions:
            raise InputError("decisions=True writes files; pass an output directory as `out`")
        return run_comparison(None)
    with stage_output_directory(out, scenario.name, overwrite) as (output_directory, staging_directory):
        (staging_directory / "decisions").mkdir()
        results = run_comparison(staging_directory / "decisions" if decisions else None)
        results.write_files(staging_directory)
        writing.write_report(build_run_page(results, results.scenario.network), staging_directory)
    return replace(results, folder=output_directory)


def sweep(
    scenario: ScenarioSource,
    vary: Mapping[str, Iterable[Any]],
    policies: Iterable[AgentLike] | Mapping[str, AgentLike] | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    out: OutputTarget = False,
    overwrite: bool = False,
    progress: ProgressFunction | None = None,
    **options: Any,
) -> SweepResults:
    """Call `run` at every point of a grid of scenario or policy settings, with the same seed.

    Args:
        vary: The values of each dotted key. The grid is their Cartesian product; the last key varies fastest.
        out: As for `run`. Each grid point is saved when it completes, and repeating the call resumes the sweep.
        scenario, policies, workers, scheduler, overwrite, progress: As for `run`.
        **options: `seed`, `replications`, `requests`, `train_steps` and `online`, as for `run`.

    Returns:
        The `settings`, `results` and `error` of each grid point. A failure at one does not stop the others,
        so check the attribute `errors`.

    Raises:
        InputError: An argument or a grid point is invalid, or the output cannot be written.

    Example:
        >>> import sliceward
        >>> results = sliceward.sweep("pool-small", {"slices.utilities.fee": [1, 2]}, ["greedy"], requests=1000)
        >>> [point["settings"] for point in results]
        [{'slices.utilities.fee': 1}, {'slices.utilities.fee': 2}]
    """
    grid, scenario = build_grid(vary), ensure_scenario(scenario)
    plan = Sweep(scenario, grid, wrap_custom_policies(policies), RunOptions.parse_table(options))
    output_directory = choose_resumable_directory(out, f"{plan.name}-sweep", plan.identity, overwrite)
    with Executor(workers, scheduler) as executor:
        results = plan.run_grid(ResultCache(output_directory), executor, progress)
    if output_directory:
        with stage_output_directory(output_directory, plan.name, overwrite=True) as (_, staging_directory):
            results.write_files(staging_directory, plan.identity)
            writing.write_report(build_sweep_page(results), staging_directory)
    return replace(results, folder=output_directory)


def reproduce(
    paper: str,
    *,
    quick: bool = False,
    seed: int = 0,
    replications: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    out: OutputTarget = False,
    overwrite: bool = False,
    progress: ProgressFunction | None = None,
) -> Reproduction:
    """Run a paper's experiments at its published settings, and test its claims against the results.

    Args:
        paper: `"huynh2019"` or `"ibrahim2023"`.
        quick: Whether to run fewer replications and grid points, at the same settings.
        replications: Overrides the number of replications of each experiment.
        seed, workers, scheduler, out, overwrite, progress: As for `sweep`, including resumption.

    Returns:
        The `claims` with their verdicts, and the `SweepResults` of the `studies` that they are based on.

    Example:
        >>> import sliceward
        >>> reproduction = sliceward.reproduce("huynh2019", quick=True, out=True)  # doctest: +SKIP
    """
    plan = ReproductionPlan(paper, quick, seed, replications)
    output_directory = choose_resumable_directory(out, paper, plan.identity, overwrite)
    with Executor(workers, scheduler) as executor:
        reproduction = plan.run_studies(ResultCache(output_directory), executor, progress)
    if output_directory:
        with stage_output_directory(output_directory, paper, overwrite=True) as (_, staging_directory):
            plan.write_results(reproduction, staging_directory)
    return replace(reproduction, folder=output_directory)


def fit(scenario: ScenarioSource) -> Fit:
    """Fit arrival rates, durations and sizes to all requests of a trace.

    Args:
        scenario: A scenario with a trace, in any form that `run` accepts.

    Returns:
        An object whose `scenario` generates similar demand, and whose `quality` rates the fit.

    Example:
        >>> import sliceward
        >>> fitted = sliceward.fit("examples/operator.toml")
    """
    return fit_trace(ensure_scenario(scenario))


def solve(scenario: ScenarioSource) -> dict[str, Any]:
    """Compute the optimal long-run profit rate of a pool by solving its semi-Markov decision process.

    Args:
        scenario: A pool with constant rates, hidden exponential durations and no window, in any form that
            `run` accepts.

    Returns:
        What `sliceward solve --json` prints. `optimum` lies between the certified bounds `optimum_low` and
        `optimum_high`. Like `greedy` and `fluid_bound`, they are profits per time unit. `running_under_optimum`
        is the mean number of active slices of each of the `classes`.

    Raises:
        InputError: The exact solver does not apply to `scenario`.

    Example:
        >>> import sliceward
        >>> solution = sliceward.solve("pool-large")
        >>> solution["greedy"] < solution["optimum"] < solution["fluid_bound"]
        True
    """
    scenario = ensure_scenario(scenario)
    solution = exact.solve_mdp(scenario)
    return {
        "scenario": scenario.name,
        "time_unit": scenario.spec.time_unit,
        "states": len(solution.mdp),
        "optimum": solution.optimum.value,
        "optimum_low": solution.optimum.lower,
        "optimum_high": solution.optimum.upper,
        "greedy": exact.compute_greedy_profit_rate(solution.mdp),
        "fluid_bound": compute_fluid_bound(scenario).profit_rate,
        "running_under_optimum": exact.compute_mean_active_counts(solution.mdp, solution.accepts),
        "classes": list(scenario.classes),
        "notes": list_feasibility_warnings(scenario),
    }
