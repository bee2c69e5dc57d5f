import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from sliceward.cli import options
from sliceward.cli.common import (
    load_scenario,
    print_output_directory,
    print_stderr,
    print_stdout,
    show_progress,
    stdout_console,
)
lazy from sliceward import api
lazy from sliceward.experiments.grid import build_grid, parse_vary
lazy from sliceward.report.sweep import list_most_common_notes, summarize_sweep, tabulate_grid_points
lazy from sliceward.report.terminal import print_notes, print_table

_MAX_PRINTED_GRID_POINTS = 40


def sweep(
    source: options.ScenarioArgument,
    vary: Annotated[
        list[str],
        Option(metavar="KEY=V1,V2", help="A dotted key of the scenario, and its values. Repeatable."),
    ],
    policies: options.PoliciesOption = None,
    assignments: options.SetOption = None,
    seed: options.SeedOption = 0,
    replications: options.ReplicationsOption = None,
    requests: options.RequestsOption = None,
    train_steps: options.TrainStepsOption = None,
    online: options.OnlineOption = False,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    out: options.ResumableOutOption = None,
    overwrite: options.OverwriteOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Run over a grid of settings. The same command resumes it."""
    build_grid(varied := parse_vary(vary))  # validates the grid before the slow imports
    scenario = load_scenario(source, assignments)
    with show_progress("Sweeping") as progress:
        results = api.sweep(
            scenario,
            varied,
            options.split_policies(policies),
            seed=seed,
            replications=replications,
            requests=requests,
            train_steps=train_steps,
            online=online,
            workers=workers,
            scheduler=scheduler,
            out=out or True,
            overwrite=overwrite,
            progress=progress,
        )
    if not as_json:
        rows = tabulate_grid_points(results, _MAX_PRINTED_GRID_POINTS)
        print_table(stdout_console, rows, text_column_count=len(varied) + 1)
        if len(results) > _MAX_PRINTED_GRID_POINTS:
            print_stdout(f"These are the first {_MAX_PRINTED_GRID_POINTS} grid points; results.csv has all.")
        print_stdout(summarize_sweep(results))
        notes = list_most_common_notes(point["results"] for point in results if point["results"])
        print_notes(stdout_console, notes)
    print_sweep_output(results.folder, results.reused_count, as_json)
    if results.errors:
        print_stderr("Some grid points failed. The same command tries only those again.", style="red")
        raise Exit(1)


def print_sweep_output(output_directory: Path | None, cached_count: int, as_json: bool) -> None:
    """Copy results.json to stdout if `as_json`, and report the cached grid points and the output directory."""
    assert output_directory
    if as_json:
        with (output_directory / "results.json").open(encoding="utf-8") as file:
            shutil.copyfileobj(file, sys.stdout)
    if cached_count:
        print_stderr(f"Grid points taken from an earlier run: {cached_count:,}.")
    print_output_directory(output_directory, as_json)
